#include "agent/client/http_client.h"

#include <fmt/core.h>
#include <sys/resource.h>

#include <algorithm>
#include <list>
#include <map>

#include "agent/client/transfer.h"
#include "base/files.h"
#include "base/text.h"

namespace verbscope {
namespace {

using std::chrono::milliseconds;

// Each takes about 30 KiB, or 100 with TLS.
constexpr size_t kMostTransfers = 512;
// Each is a thread.
constexpr size_t kMostNewLookUps = 32;
// After its turn, a server that is silent no longer keeps others from being asked. While bytes still come,
// the servers or this machine are only slow, and to begin again would waste what was done.
constexpr Duration kTurn = std::chrono::seconds(1);
constexpr Duration kLull = milliseconds(500);
constexpr Duration kFirstPause = milliseconds(100);
constexpr Duration kLongestPause = milliseconds(1600);

// How many transfers the limit on open files has room for. The soft limit is raised only as far as needed.
size_t room_for_transfers(size_t wanted) {
  constexpr size_t kFilesEach = 3;  // A look-up's pair of sockets, and its socket to the name server.
  constexpr size_t kSpareFiles = 16;
  wanted = std::min(wanted, kMostTransfers);
  rlimit limit{};
  if (wanted == 1 || getrlimit(RLIMIT_NOFILE, &limit) != 0) return 1;
  const size_t taken = entries_or_none("/proc/self/fd").size() + kSpareFiles;
  const rlimit raised{std::min<rlim_t>(taken + wanted * kFilesEach, limit.rlim_max), limit.rlim_max};
  if (raised.rlim_cur > limit.rlim_cur && setrlimit(RLIMIT_NOFILE, &raised) == 0) limit = raised;
  return std::clamp<size_t>((std::max<size_t>(limit.rlim_cur, taken) - taken) / kFilesEach, 1, wanted);
}

class Exchange {
 public:
  Exchange(const Libcurl& curl, std::span<const HttpRequest> requests, const HttpOptions& options,
           ClientTls* tls, const TakeReply& take)
      : curl_(curl),
        requests_(requests),
        options_(options),
        tls_(tls),
        take_(take),
        slots_(room_for_transfers(requests.size())),
        multi_(curl.multi_init(), curl.multi_cleanup) {}

  Result<void> run() {
    if (!multi_)
      return fail(ErrorKind::Io, "cannot start libcurl; check the limits on open files and memory.");
    const std::stop_callback wake(options_.stop, [&] { curl_.multi_wakeup(multi_.get()); });
    while (answered_ < requests_.size() && SteadyClock::now() < options_.deadline &&
           !options_.stop.stop_requested()) {
      fill_slots();
      int running = 0;
      if (curl_.multi_perform(multi_.get(), &running) != CURLM_OK) break;
      if (!collect() && answered_ < requests_.size() && !wait()) break;
    }
    give_up();
    return {};
  }

 private:
  struct Attempt {
    size_t index = 0;
    Duration pause = kFirstPause;
    std::optional<Result<HttpReply>> last_outcome;  // Stands if the deadline comes before a better one.
  };
  struct Running {
    Attempt attempt;
    TimePoint turn_end;
    std::unique_ptr<Transfer> transfer;
  };

  void answer(size_t index, Result<HttpReply> outcome) {
    ++answered_;
    take_(index, std::move(outcome));
  }

  void start(Attempt attempt) {
    auto transfer = std::make_unique<Transfer>(curl_, multi_.get(), options_);
    if (const auto started = transfer->start(requests_[attempt.index], tls_); !started) {
      answer(attempt.index, fail(started.error()));
      return;
    }
    running_.push_back({std::move(attempt), SteadyClock::now() + kTurn, std::move(transfer)});
  }

  // Puts off the one that has been silent for longest, until every other has been asked. One that looks up
  // its name stays, since its thread and files would outlive it.
  bool free_slot(TimePoint now) {
    if (quiet_for_ >= kLull) last_lull_ = now;
    for (auto it = running_.begin(); it != running_.end() && it->turn_end <= last_lull_; ++it) {
      if (it->transfer->has_heard() || it->transfer->is_looking_up()) continue;
      it->attempt.last_outcome = fail(it->transfer->lateness());
      put_off_.emplace(now, std::move(it->attempt));
      running_.erase(it);
      return true;
    }
    return false;
  }

  void fill_slots() {
    const TimePoint now = SteadyClock::now();
    auto look_ups = static_cast<size_t>(std::ranges::count_if(
        running_, [&](const Running& it) { return it.transfer->is_looking_up() && it.turn_end > now; }));
    const auto admit = [&](size_t index) {
      return !requests_[index].address.empty() || ++look_ups <= most_look_ups_;
    };
    while (next_ < requests_.size() && admit(next_) && (running_.size() < slots_ || free_slot(now)))
      start({.index = next_++});
    if (next_ < requests_.size()) return;
    while (!put_off_.empty() && put_off_.begin()->first <= now && running_.size() < slots_ &&
           admit(put_off_.begin()->second.index))
      start(std::move(put_off_.extract(put_off_.begin()).mapped()));
  }

  // Whether any transfer had ended.
  bool collect() {
    const size_t before = running_.size();
    int left = 0;
    while (const CURLMsg* message = curl_.multi_info_read(multi_.get(), &left)) {
      const auto done = std::ranges::find(running_, message->easy_handle,
                                          [](const Running& it) { return it.transfer->handle(); });
      auto outcome = done->transfer->finish(message->data.result);
      const bool lacked_thread = done->transfer->lacked_thread();
      Attempt attempt = std::move(done->attempt);
      running_.erase(done);

      if (lacked_thread && most_look_ups_ > 1) --most_look_ups_;
      const TimePoint again = SteadyClock::now() + attempt.pause;
      if ((lacked_thread || (outcome && outcome->status == 429)) && again < options_.deadline) {
        put_off_.emplace(
            again, Attempt{attempt.index, std::min(2 * attempt.pause, kLongestPause), std::move(outcome)});
      } else {
        answer(attempt.index, std::move(outcome));
      }
    }
    return running_.size() < before;
  }

  bool wait() {
    // A look-up that has ended, a turn that is over and a pause all let another request start.
    const bool has_more = next_ < requests_.size() || !put_off_.empty();
    const auto left = std::chrono::ceil<milliseconds>(options_.deadline - SteadyClock::now());
    const milliseconds longest(has_more ? 10 : 1000);
    const auto timeout = static_cast<int>(std::clamp(left, milliseconds(0), longest).count());
    int ready = 0;
    const CURLMcode code = curl_.multi_poll(multi_.get(), nullptr, 0, timeout, &ready);
    quiet_for_ = ready > 0 ? Duration() : quiet_for_ + milliseconds(timeout);
    return code == CURLM_OK;
  }

  void give_up() {
    for (Running& it : running_)
      answer(it.attempt.index, std::move(it.attempt.last_outcome).value_or(fail(it.transfer->lateness())));
    const Unexpected unasked = not_attempted(ErrorKind::Stuck, "there was no time to ask it");
    for (auto& [time, attempt] : put_off_)
      answer(attempt.index, std::move(attempt.last_outcome).value_or(unasked));
    while (next_ < requests_.size()) answer(next_++, unasked);
  }

  const Libcurl& curl_;
  std::span<const HttpRequest> requests_;
  const HttpOptions& options_;
  ClientTls* tls_;
  const TakeReply& take_;
  size_t slots_;
  size_t most_look_ups_ = kMostNewLookUps;
  size_t next_ = 0;  // The first request that has never been started.
  size_t answered_ = 0;
  Duration quiet_for_{};
  TimePoint last_lull_;
  std::unique_ptr<CURLM, decltype(Libcurl::multi_cleanup)> multi_;
  std::list<Running> running_;  // The oldest first.
  std::multimap<TimePoint, Attempt> put_off_;
};

}  // namespace

Result<void> send_all(std::span<const HttpRequest> requests, const HttpOptions& options,
                      const TakeReply& take) {
  if (requests.empty()) return {};
  const Result<Libcurl>& curl = libcurl();
  if (!curl) return fail(curl.error());
  const auto uses_tls = [](const HttpRequest& request) {
    return lower_case(request.url).starts_with("https:");
  };
  if (std::ranges::none_of(requests, uses_tls))
    return Exchange(*curl, requests, options, nullptr, take).run();
  auto tls = ClientTls::prepare(options.config.tls);
  if (!tls) return fail(tls.error());
  return Exchange(*curl, requests, options, &*tls, take).run();
}

Result<HttpReply> send_one(const HttpRequest& request, const HttpOptions& options) {
  Result<HttpReply> reply;
  const auto keep = [&](size_t /*index*/, Result<HttpReply> outcome) { reply = std::move(outcome); };
  return send_all({&request, 1}, options, keep).and_then([&] { return std::move(reply); });
}

std::string url_host(const std::string& host) {
  return contains(host, ":") && !host.starts_with('[') ? "[" + host + "]" : host;
}

std::string url_encoded(std::string_view text) {
  std::string encoded;
  for (const char letter : text) {
    const auto byte = static_cast<unsigned char>(letter);
    const bool is_plain = (byte < 0x80 && std::isalnum(byte) != 0) || contains("-._~", {&letter, 1});
    encoded += is_plain ? std::string(1, letter) : fmt::format("%{:02X}", byte);
  }
  return encoded;
}

}  // namespace verbscope
