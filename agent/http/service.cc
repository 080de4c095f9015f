#include "agent/http/service.h"

#include <fmt/format.h>
#define ZLIB_CONST
#include <zlib.h>

#include <new>

#include "agent/render/html.h"
#include "agent/render/json.h"
#include "agent/version.h"
#include "base/files.h"
#include "base/text.h"
#include "collectors/procfs/process.h"

namespace verbscope {
namespace {

constexpr std::string_view kMetricsType = "text/plain; version=0.0.4; charset=utf-8";
constexpr std::string_view kHtmlType = "text/html; charset=utf-8";

// The agent's figures about itself change all the time. Reusing them this long keeps many scrapers cheap.
constexpr Duration kOwnFiguresLast = std::chrono::seconds(1);

std::string gzip(std::string_view text) {
  constexpr int kWindowBits = 13;  // Lines repeat their neighbours, so a small window and table do.
  constexpr int kGzipWrapper = 16;
  constexpr int kMemoryLevel = 5;
  z_stream stream{};
  if (deflateInit2(&stream, Z_BEST_SPEED, Z_DEFLATED, kWindowBits + kGzipWrapper, kMemoryLevel,
                   Z_DEFAULT_STRATEGY) != Z_OK) {
    throw std::bad_alloc();
  }
  std::string packed(deflateBound(&stream, text.size()), '\0');
  stream.next_in = reinterpret_cast<const Bytef*>(text.data());
  stream.avail_in = static_cast<uInt>(text.size());
  stream.next_out = reinterpret_cast<Bytef*>(packed.data());
  stream.avail_out = static_cast<uInt>(packed.size());
  deflate(&stream, Z_FINISH);  // With room for deflateBound, one call always finishes.
  deflateEnd(&stream);
  return packed.substr(0, stream.total_out);
}

std::string addresses_text(const HttpServer& server) {
  std::vector<std::string> texts;
  for (const ListenAddress& address : server.addresses()) texts.push_back(address.text());
  return fmt::format("{}", fmt::join(texts, " and "));
}

// Whoever writes a node's own address after :14791 may think that it replaces that one.
void warn_of_wider_addresses(const std::vector<ListenAddress>& addresses) {
  for (const ListenAddress& wide : without_overlaps(addresses)) {
    for (const ListenAddress& narrow : addresses) {
      if (narrow.is_wildcard() || narrow == wide || !wide.includes(narrow)) continue;
      log(LogLevel::Warn, fmt::format("The listen address {} is part of {}, and the agent listens on all of "
                                      "that. Remove one of the two.",
                                      narrow.text(), wide.text()));
    }
  }
}

Result<void> check_apart(const ListenAddress& probes, const std::vector<ListenAddress>& addresses) {
  for (const ListenAddress& address : addresses) {
    if (!address.includes(probes) && !probes.includes(address)) continue;
    return fail(ErrorKind::Malformed, fmt::format("the probe address {} overlaps the listen address {}. Give "
                                                  "--web.probe-address a port of its own.",
                                                  probes.text(), address.text()));
  }
  return {};
}

}  // namespace

// Made by the first request that needs it.
template <class T>
class Lazy {
 public:
  template <class Make>
  const T& get(Make make) {
    const std::lock_guard lock(mutex_);
    if (!value_) value_.emplace(make());
    return *value_;
  }

 private:
  std::mutex mutex_;
  std::optional<T> value_;
};

// One report, and each of its forms, rendered once.
class Routes::RenderedReport {
 public:
  // The age is kept by the steady clock, so that a step of the other one changes nothing.
  explicit RenderedReport(Report report)
      : report_(std::move(report)),
        age_at_start_(std::max(unix_time() - report_.taken_at, 0.0)),
        metrics_(report_metrics(report_)) {}

  double age_seconds() const { return age_at_start_ + Seconds(SteadyClock::now() - start_).count(); }

  bool is_stale() const { return verbscope::is_stale(age_seconds(), report_.next_in_seconds); }

  const Report& report() const { return report_; }
  const std::string& metrics() const { return metrics_; }

  // The whole exposition, which ends in `own_metrics`. It is compressed anew only when those have expired.
  std::shared_ptr<const std::string> gzipped_metrics(const std::string& own_metrics) {
    const std::lock_guard lock(gzipped_mutex_);
    if (SteadyClock::now() >= gzipped_expires_) {
      gzipped_ = std::make_shared<const std::string>(gzip(metrics_ + own_metrics));
      gzipped_expires_ = SteadyClock::now() + kOwnFiguresLast;
    }
    return gzipped_;
  }

  const std::string& page(bool with_details) {
    return page_.get([&] { return status_page(report_, with_details); });
  }
  const std::string& json() {
    return json_.get([&] { return report_json(report_); });
  }

 private:
  Report report_;
  TimePoint start_ = SteadyClock::now();
  double age_at_start_;
  std::string metrics_;
  std::mutex gzipped_mutex_;
  std::shared_ptr<const std::string> gzipped_;
  TimePoint gzipped_expires_ = TimePoint::min();
  Lazy<std::string> page_;
  Lazy<std::string> json_;
};

void Routes::publish(Report report) {
  auto rendered = std::make_shared<RenderedReport>(std::move(report));
  const std::lock_guard lock(mutex_);
  latest_.swap(rendered);
}

AgentUsage Routes::usage() {
  const std::lock_guard lock(mutex_);
  if (SteadyClock::now() >= usage_expires_) {
    usage_expires_ = SteadyClock::now() + kOwnFiguresLast;
    const std::string statm = read_attribute("/proc/self/statm").value_or("");
    const auto fields = split(statm, ' ');
    const Count pages = fields.size() > 1 ? parse_number(fields[1]) : std::nullopt;
    usage_ = {cpu_time().count(), pages ? Count(*pages * page_bytes()) : std::nullopt,
              if_known(count_open_files("/proc/self"))};
  }
  return usage_;
}

Response Routes::metrics(const std::shared_ptr<RenderedReport>& report, bool with_gzip) {
  const std::string own =
      agent_metrics(report ? std::optional(report->age_seconds()) : std::nullopt, usage());
  if (!report || report->is_stale()) return {.content_type = kMetricsType, .body = own};
  if (with_gzip)
    return {.content_type = kMetricsType, .gzipped = true, .shared_body = report->gzipped_metrics(own)};
  return {.content_type = kMetricsType, .shared_body = {report, &report->metrics()}, .body = own};
}

Response Routes::answer(const Request& request) {
  std::shared_ptr<RenderedReport> report;
  {
    const std::lock_guard lock(mutex_);
    report = latest_;
  }
  const auto path = request.path;
  if (path == "/metrics") return metrics(report, request.accepts_gzip);
  if (path == "/-/healthy") return {.body = "Healthy.\n"};
  if (path == "/api/v1/report" && !with_details_)
    return {.status = 404, .body = "This is served only with --web.details.\n"};
  if (path != "/" && path != "/-/ready" && path != "/api/v1/report" && path != "/api/v1/failures")
    return {.status = 404, .body = "Not found. Try / or /metrics.\n"};

  if (!report || report->is_stale()) {
    const std::string notice =
        report ? fmt::format("The last sample is {:.0f} seconds old, so its figures are not shown.",
                             report->age_seconds())
               : "There is no sample yet.";
    if (path == "/") return {.status = 503, .content_type = kHtmlType, .body = notice_page(notice)};
    return {.status = 503, .body = notice + "\n"};
  }
  if (path == "/-/ready") return {.body = "Ready.\n"};
  if (path == "/api/v1/failures") return failures_.answer(request, report->report());
  if (path == "/") return {.content_type = kHtmlType, .shared_body = {report, &report->page(with_details_)}};
  return {.content_type = "application/json", .shared_body = {report, &report->json()}};
}

Response Routes::answer_probe(const Request& request) {
  if (request.path == "/-/healthy" || request.path == "/-/ready") return answer(request);
  return {.status = 403, .body = "This port answers only /-/healthy and /-/ready.\n"};
}

Result<WebService> WebService::prepare(const Settings& settings) {
  auto access = WebAccess::load(settings.web_config_file);
  if (!access) return fail(access.error());
  WebService service;
  service.access_ = std::move(*access);
  service.for_all_routes_ = {.addresses = settings.listen_addresses, .access = service.access_.get()};
  if (settings.listen_addresses.empty()) service.for_all_routes_.addresses.emplace_back();
  warn_of_wider_addresses(settings.listen_addresses);
  auto supported = HttpServer::check_support(service.for_all_routes_);
  if (supported && settings.probe_address) {
    // Threads of its own, so that a crowd of scrapers cannot make the kubelet restart the agent.
    const ServerOptions options{
        .addresses = {*settings.probe_address}, .flag = "--web.probe-address", .threads = 8};
    supported = HttpServer::check_support(options).and_then(
        [&] { return check_apart(*settings.probe_address, service.for_all_routes_.addresses); });
    service.for_probes_ = options;
  }
  return supported.map([&] { return std::move(service); });
}

Result<void> WebService::listen(Routes& routes) {
  auto server = HttpServer::start(for_all_routes_, std::bind_front(&Routes::answer, &routes));
  if (!server) return fail(server.error());
  const std::string safeguards = access_->description();
  std::string notice = fmt::format("verbscope {} is listening on {}{}{}.", kVersion, addresses_text(**server),
                                   safeguards.empty() ? "" : ", with ", safeguards);
  servers_.push_back(std::move(*server));
  if (for_probes_) {
    server = HttpServer::start(*for_probes_, std::bind_front(&Routes::answer_probe, &routes));
    if (!server) return fail(server.error());
    notice += fmt::format(" It answers probes on {}.", addresses_text(**server));
    servers_.push_back(std::move(*server));
  }
  log(LogLevel::Info, notice);
  return {};
}

}  // namespace verbscope
