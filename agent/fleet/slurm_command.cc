#include "agent/fleet/slurm_command.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <poll.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <csignal>
#include <thread>

#include "base/files.h"
#include "base/text.h"

namespace verbscope {
namespace {

constexpr size_t kMostSlurmOutput = 32 << 20;

// The user's, less all that changes which rows the commands print, and how.
std::vector<std::string> slurm_environment() {
  std::vector<std::string> variables{"SLURM_TIME_FORMAT=%s", "LC_ALL=C"};
  constexpr std::array kDropped{"SACCT_", "SQUEUE_", "SINFO_", "SLURM_TIME_FORMAT=", "LC_ALL="};
  for (char** entry = environ; *entry != nullptr; ++entry) {
    const std::string_view variable = *entry;
    if (std::ranges::none_of(kDropped, [&](const char* start) { return variable.starts_with(start); }))
      variables.emplace_back(variable);
  }
  return variables;
}

std::vector<char*> c_strings(std::vector<std::string>& texts) {
  std::vector<char*> pointers;
  pointers.reserve(texts.size() + 1);
  for (std::string& text : texts) pointers.push_back(text.data());
  pointers.push_back(nullptr);
  return pointers;
}

struct OutputPipe {
  Descriptor reader{-1};
  Descriptor writer{-1};
  std::string text;
};
using OutputPipes = std::array<OutputPipe, 2>;  // Of stdout and stderr.

Result<pid_t> start_slurm_command(std::vector<std::string> words, OutputPipes& pipes) {
  for (OutputPipe& pipe : pipes) {
    std::array<int, 2> ends{};
    if (pipe2(ends.data(), O_CLOEXEC) != 0) return fail_errno(errno, "run", words[0]);
    pipe.reader = Descriptor(ends[0]);
    pipe.writer = Descriptor(ends[1]);
  }
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_adddup2(&actions, pipes[0].writer.get(), STDOUT_FILENO);
  posix_spawn_file_actions_adddup2(&actions, pipes[1].writer.get(), STDERR_FILENO);
  posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
  std::vector<std::string> environment = slurm_environment();
  pid_t child = 0;
  const int code = posix_spawnp(&child, words[0].c_str(), &actions, nullptr, c_strings(words).data(),
                                c_strings(environment).data());
  posix_spawn_file_actions_destroy(&actions);
  for (OutputPipe& pipe : pipes) pipe.writer = Descriptor(-1);
  if (code == ENOENT) return fail(ErrorKind::Unavailable, words[0] + " is not on the PATH");
  if (code != 0) return fail_errno(code, "run", words[0]);
  return child;
}

// Gives the status of waitpid().
Result<int> read_until_exit(pid_t child, OutputPipes& pipes, TimePoint deadline) {
  std::array<pollfd, 2> open{{{pipes[0].reader.get(), POLLIN, 0}, {pipes[1].reader.get(), POLLIN, 0}}};
  std::array<char, 16384> buffer;
  while (SteadyClock::now() < deadline) {
    const bool has_closed_both = open[0].fd < 0 && open[1].fd < 0;
    // With SIGCHLD ignored there is no status to be had, and the output must speak for itself.
    if (int status = 0; has_closed_both && waitpid(child, &status, WNOHANG) != 0) return status;
    if (poll(open.data(), open.size(), has_closed_both ? 1 : 20) <= 0) continue;
    for (size_t i = 0; i < open.size(); ++i) {
      if (open[i].revents == 0) continue;
      const ssize_t length = TEMP_FAILURE_RETRY(read(open[i].fd, buffer.data(), buffer.size()));
      if (length <= 0) open[i].fd = -1;
      if (length > 0) pipes[i].text.append(buffer.data(), static_cast<size_t>(length));
      if (pipes[i].text.size() > kMostSlurmOutput) return fail(ErrorKind::Budget, "printed more than 32 MiB");
    }
  }
  return fail(ErrorKind::Stuck, "did not answer in time");
}

}  // namespace

Result<std::string> run_slurm_command(const std::vector<std::string>& words, TimePoint deadline) {
  OutputPipes pipes;
  const auto child = start_slurm_command(words, pipes);
  if (!child) return fail(child.error());
  const auto status = read_until_exit(*child, pipes, deadline);
  if (!status) {
    kill(*child, SIGKILL);
    // One that hangs on a file server does not end even now.
    std::thread([pid = *child] { waitpid(pid, nullptr, 0); }).detach();
    return fail(status.error().kind, words[0] + " " + status.error().message);
  }
  // Some releases exit with 0 after a query that the database has refused.
  const bool has_only_complained = pipes[0].text.empty() && contains(pipes[1].text, "error: ");
  if (*status == 0 && !has_only_complained) return std::move(pipes[0].text);

  std::string_view complaint = trim(pipes[1].text);
  complaint.remove_prefix(complaint.rfind('\n') + 1);
  for (const std::string& label : {words[0] + ": ", std::string("error: "), std::string("fatal: ")}) {
    if (complaint.starts_with(label)) complaint.remove_prefix(label.size());
  }
  if (complaint.empty()) return fail(ErrorKind::Io, words[0] + " failed");
  return fail(ErrorKind::Io, fmt::format("{} says \"{}\"", words[0], printable(complaint.substr(0, 200))));
}

}  // namespace verbscope
