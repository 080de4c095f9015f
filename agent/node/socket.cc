#include "agent/node/socket.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <poll.h>
#include <sys/eventfd.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

#include <filesystem>
#include <set>

#include "collectors/bpf/loading.h"
#include "store/format.h"
#include "store/snapshot_file.h"

namespace verbscope {

namespace {

using namespace std::chrono_literals;

// Calls bind or connect. An address holds only 107 bytes, so it names the folder by a descriptor.
Result<void> at_address(decltype(&connect) call, const Descriptor& socket,
                        const std::filesystem::path& path) {
  const Descriptor folder(
      open(path.has_parent_path() ? path.parent_path().c_str() : ".", O_PATH | O_CLOEXEC));
  if (folder.get() < 0) return fail_errno(errno, "reach", path.native());
  sockaddr_un address{.sun_family = AF_UNIX};
  fmt::format_to_n(address.sun_path, sizeof address.sun_path - 1, "/proc/self/fd/{}/{}", folder.get(),
                   path.filename().native());
  if (call(socket.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address) == 0) return {};
  if (errno == ECONNREFUSED) return fail(ErrorKind::Absent, "no agent listens at " + path.native());
  return fail_errno(errno, "reach", path.native());
}

Result<Descriptor> connect_to(const std::string& path, Duration patience) {
  Descriptor connection(socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0));
  const timeval timeout{.tv_sec = std::chrono::ceil<std::chrono::seconds>(patience).count()};
  for (const int option : {SO_SNDTIMEO, SO_RCVTIMEO})
    setsockopt(connection.get(), SOL_SOCKET, option, &timeout, sizeof timeout);
  return at_address(connect, connection, path).map([&] { return std::move(connection); });
}

// Returns once the answer has begun to arrive.
Result<Descriptor> ask(Question question, const std::string& state_folder, const Settings& settings) {
  // A sample takes this long at most.
  const Duration patience = settings.sampler.budget + settings.sampler.timeout + 1s;
  Result<Descriptor> connection = fail(ErrorKind::Absent, "no agent listens");
  if (!state_folder.empty()) connection = connect_to(socket_in(state_folder), patience);
  // Whoever names a folder means the agent that keeps it, and no other.
  const bool names_a_folder = !settings.state_dir.empty() && settings.state_dir != Settings().state_dir;
  const std::string peak_file = names_a_folder ? "" : peak_file_of(settings);
  if (!connection && connection.error().kind == ErrorKind::Absent && !peak_file.empty())
    connection = connect_to(socket_beside(peak_file), patience);
  if (!connection) return connection;

  char first = 0;
  if (send(connection->get(), &question, 1, MSG_NOSIGNAL) == 1 &&
      TEMP_FAILURE_RETRY(recv(connection->get(), &first, 1, MSG_PEEK)) == 1)
    return connection;
  if (errno != EAGAIN)
    return fail(ErrorKind::Stuck, "the agent is stopping, or has too many questions at once");
  return fail(ErrorKind::Stuck,
              fmt::format("the agent did not answer in {:.0f} seconds", Seconds(patience).count()));
}

bool is_in_group(const Descriptor& connection, const ucred& peer, gid_t group) {
  std::vector<gid_t> groups(1024);
  auto bytes = static_cast<socklen_t>(groups.size() * sizeof(gid_t));
  if (getsockopt(connection.get(), SOL_SOCKET, SO_PEERGROUPS, groups.data(), &bytes) != 0) bytes = 0;
  groups.resize(bytes / sizeof(gid_t));
  return peer.gid == group || std::ranges::count(groups, group) > 0;
}

}  // namespace

std::string state_folder_of(const Settings& settings) {
  const bool is_default = settings.state_dir == Settings().state_dir;
  return is_default && !is_kernels_sysfs(settings.sampler.paths.sysfs) ? "" : settings.state_dir;
}

std::string peak_file_of(const Settings& settings) {
  std::error_code ignored;
  return std::filesystem::is_other(settings.peak_file, ignored) ? "" : settings.peak_file;
}

Result<NodeState> ask_for_state(Question question, const Settings& settings) {
  return ask(question, state_folder_of(settings), settings).and_then([](const Descriptor& connection) {
    return read_snapshot(connection, "the agent's answer");
  });
}

// The history does not depend on sysfs, which a container that runs `why` may lack.
Result<StoredHistory> ask_for_history(const Settings& settings, Question question) {
  return ask(question, settings.state_dir, settings)
      .and_then([](const Descriptor& connection) {
        return read_document(connection, "the agent's answer", kMaxRecordBytes);
      })
      .map(decode_history);
}

Result<void> AgentSocket::listen(const std::string& path) {
  if (path == path_ && inode_of(path) == inode_) return {};
  if (connect_to(path, 1s)) return fail(ErrorKind::Denied, "another agent listens at " + path);
  std::error_code ignored;  // The bind says what is wrong.
  std::filesystem::create_directory(std::filesystem::path(path).parent_path(), ignored);
  unlink(path.c_str());
  Descriptor listener(socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
  if (auto bound = at_address(bind, listener, path); !bound) return bound;

  // To connect takes the right to write. It goes to all whom the umask lets read the agent's files.
  struct stat status {};
  if (stat(path.c_str(), &status) != 0) return fail_errno(errno, "listen at", path);
  const mode_t readers = status.st_mode & (S_IRUSR | S_IRGRP | S_IROTH);
  if (chmod(path.c_str(), readers | readers >> 1U) != 0 || ::listen(listener.get(), SOMAXCONN) != 0)
    return fail_errno(errno, "listen at", path);

  const std::lock_guard lock(mutex_);
  if (!thread_.joinable()) {
    changed_ = Descriptor(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK));
    if (changed_.get() < 0) return fail_errno(errno, "listen at", path);
    try {
      thread_ = std::jthread([this](const std::stop_token& stop) { serve(stop); });
    } catch (const std::system_error& error) {
      return fail_errno(error.code().value(), "start a thread for", path);
    }
  }
  listener_ = std::move(listener);
  group_ = status.st_gid;
  path_ = path;
  inode_ = status.st_ino;
  eventfd_write(changed_.get(), 1);
  return {};
}

std::vector<Asker> AgentSocket::take_askers() {
  const std::lock_guard lock(mutex_);
  return std::exchange(askers_, {});
}

void AgentSocket::answer(const Asker& asker, const std::shared_ptr<const std::string>& text) {
  const std::lock_guard lock(mutex_);
  if (const auto connection = connections_.find(asker.id); connection != connections_.end())
    connection->second.answer = text;
  // Each sample's answer is another text, of tens of MiB on a large node, and stays until it has been read.
  std::set<const std::string*> held{text.get()};
  size_t held_bytes = 0;
  for (auto each = connections_.rbegin(); each != connections_.rend(); ++each) {
    Connection& older = each->second;
    if (!older.answer || older.asker.uid == 0 || held.contains(older.answer.get())) continue;
    held_bytes += older.answer->size();
    held.insert(older.answer.get());
    if (held_bytes > kMostBytesOfOlderAnswers) {
      held.erase(older.answer.get());
      older.deadline = {};
    }
  }
  eventfd_write(changed_.get(), 1);
}

void AgentSocket::serve(const std::stop_token& stop) {
  const std::stop_callback wake(stop, [this] { eventfd_write(changed_.get(), 1); });
  std::unique_lock lock(mutex_);
  while (!stop.stop_requested()) {
    std::vector<pollfd> waited{{changed_.get(), POLLIN, 0}, {listener_.get(), POLLIN, 0}};
    for (const auto& [id, connection] : connections_) {
      if (connection.answer) waited.push_back({connection.socket.get(), POLLOUT, 0});
      if (!connection.has_asked) waited.push_back({connection.socket.get(), POLLIN, 0});
    }
    const int timeout_ms = connections_.empty() ? -1 : 1000;
    lock.unlock();
    ::poll(waited.data(), waited.size(), timeout_ms);
    lock.lock();

    eventfd_t ignored = 0;
    eventfd_read(changed_.get(), &ignored);
    if (waited[1].revents != 0) accept_one();
    for (auto each = connections_.begin(); each != connections_.end();)
      each = make_progress(each->second) ? std::next(each) : connections_.erase(each);
    std::erase_if(askers_, [this](const Asker& asker) { return !connections_.contains(asker.id); });
  }
}

void AgentSocket::accept_one() {
  Descriptor socket(accept4(listener_.get(), nullptr, nullptr, SOCK_CLOEXEC | SOCK_NONBLOCK));
  if (socket.get() < 0) {
    if (errno == EMFILE || errno == ENFILE)
      std::this_thread::sleep_for(100ms);  // It would be offered again at once.
    return;
  }
  ucred peer{};
  socklen_t bytes = sizeof peer;
  if (getsockopt(socket.get(), SOL_SOCKET, SO_PEERCRED, &peer, &bytes) != 0) return;
  const auto of_that_user = static_cast<size_t>(
      std::ranges::count(connections_, peer.uid, [](const auto& each) { return each.second.asker.uid; }));
  if (peer.uid != 0 && (of_that_user >= kMostOfOneUser || connections_.size() >= kMostOfAllButRoot)) return;

  const Asker asker{
      .id = ++last_id_,
      .uid = peer.uid,
      .may_see_all = peer.uid == 0 || peer.uid == geteuid() || is_in_group(socket, peer, group_)};
  connections_.emplace(asker.id, Connection{std::move(socket), asker, SteadyClock::now() + 30s});
}

// Returns whether the connection stays open.
bool AgentSocket::make_progress(Connection& connection) {
  if (SteadyClock::now() > connection.deadline) return false;
  if (!connection.has_asked) {
    Question& question = connection.asker.question;
    if (const ssize_t received = recv(connection.socket.get(), &question, 1, 0); received != 1)
      return received < 0 && errno == EAGAIN;
    constexpr std::array kKnown{Question::State, Question::StateWithPorts, Question::LatestState,
                                Question::History, Question::HistoryForAnybody};
    if (std::ranges::count(kKnown, question) == 0) return false;
    connection.has_asked = true;
    askers_.push_back(connection.asker);
    on_question_();
  }
  if (!connection.answer) return true;
  const std::string_view rest = std::string_view(*connection.answer).substr(connection.sent);
  const ssize_t sent = send(connection.socket.get(), rest.data(), rest.size(), MSG_NOSIGNAL);
  if (sent < 0) return errno == EAGAIN;
  connection.sent += static_cast<size_t>(sent);
  return connection.sent < connection.answer->size();
}

}  // namespace verbscope
