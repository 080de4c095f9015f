#include "collectors/procfs/process.h"

#include <linux/capability.h>
#include <linux/magic.h>
#include <sys/stat.h>
#include <sys/statfs.h>

#include "base/files.h"
#include "base/text.h"

namespace verbscope {
namespace {

constexpr uint64_t kInitialUserNamespace = 0xeffffffd;

// The kernel honours CAP_IPC_LOCK only there. The map is the lesser evidence, but anyone may read it.
bool in_initial_user_namespace(const std::string& folder) {
  if (const Count inode = inode_of(folder + "/ns/user")) return inode == kInitialUserNamespace;
  const auto map = read_attribute(folder + "/uid_map");
  return !map || map->ends_with(" 4294967295");
}

// A leader that has exited before its threads shows no memory and no files.
Result<std::string> read_live_status(const std::string& procfs, ProcessReading& reading) {
  const std::string leader = process_folder(procfs, reading.process.pid);
  reading.live_thread = reading.process.pid;
  auto status = read_file(leader + "/status");
  if (!status || contains(*status, "\nVmSize:")) return status;
  for (const Pid thread : list_pids(leader + "/task").value_or(std::vector<Pid>())) {
    status = read_file(process_folder(procfs, thread) + "/status");
    reading.live_thread = thread;
    if (status && contains(*status, "\nVmSize:")) return status;
  }
  return fail(ErrorKind::Absent, "the process is exiting");
}

// Returns the text of `status`.
Result<std::string> read_usage(const std::string& procfs, ProcessReading& reading) {
  Process& process = reading.process;
  auto status = read_live_status(procfs, reading);
  if (!status) return fail(without_pid(status.error(), process.pid));
  reading.virtual_bytes = bytes_after(*status, "VmSize:").value_or(0);
  process.pinned_bytes = bytes_after(*status, "VmPin:");
  process.anonymous_bytes = bytes_after(*status, contains(*status, "\nRssAnon:") ? "RssAnon:" : "VmRSS:");
  process.page_table_bytes = bytes_after(*status, "VmPTE:");

  const auto open_files = count_open_files(process_folder(procfs, reading.live_thread));
  process.open_files = if_known(open_files);
  reading.open_files_error.reset();
  if (!open_files) reading.open_files_error = without_pid(open_files.error(), reading.live_thread);
  return status;
}

}  // namespace

Result<uint64_t> count_open_files(const std::string& folder) {
  // Since Linux 6.2 the folder's size is the count.
  const std::string path = folder + "/fd";
  struct stat status {};
  struct statfs system {};
  if (stat(path.c_str(), &status) == 0 && status.st_size > 0 && statfs(path.c_str(), &system) == 0 &&
      system.f_type == PROC_SUPER_MAGIC)
    return static_cast<uint64_t>(status.st_size);
  const uint64_t the_listing_itself = folder.ends_with("/self") ? 1 : 0;
  return list_folder(path).map(
      [&](const auto& entries) { return minus(entries.size(), the_listing_itself); });
}

Result<std::vector<Pid>> list_pids(const std::string& procfs) {
  const auto entries = list_folder(procfs);
  if (!entries) return fail(entries.error());
  std::vector<Pid> pids;
  for (const auto& entry : *entries) {
    if (const Count pid = parse_number(entry.name)) pids.push_back(static_cast<Pid>(*pid));
  }
  std::ranges::sort(pids);
  return pids;
}

Result<Pid> read_thread_group(const std::string& procfs, Pid thread) {
  const auto status = read_file(process_folder(procfs, thread) + "/status");
  if (!status) return fail(without_pid(status.error(), thread));
  if (const Count pid = parse_number(word_after(*status, "Tgid:"))) return static_cast<Pid>(*pid);
  return fail(ErrorKind::Malformed, procfs + "/PID/status has no Tgid");
}

Error without_pid(Error error, Pid pid) {
  const std::string part = "/" + std::to_string(pid) + "/";
  if (const size_t at = error.message.rfind(part); at != std::string::npos) {
    error.message.replace(at, part.size(), "/PID/");
  }
  return error;
}

// "PID (NAME) STATE PARENT ...", where NAME may hold anything, a ')' too.
Result<void> parse_stat(std::string_view text, ProcessReading& reading) {
  constexpr size_t kParent = 1;
  constexpr size_t kStartTime = 19;
  const size_t open = text.find('(');
  const size_t close = text.rfind(')');
  const auto fields = open < close && close != std::string_view::npos ? split(text.substr(close + 1), ' ')
                                                                      : std::vector<std::string_view>();
  const Count start = fields.size() > kStartTime ? parse_number(fields[kStartTime]) : std::nullopt;
  if (!start) return fail(ErrorKind::Malformed, "a process's stat file has no start time");
  reading.process.comm = text.substr(open + 1, close - open - 1);
  reading.process.start_ticks = *start;
  reading.parent = static_cast<Pid>(parse_number(fields[kParent]).value_or(0));
  return {};
}

Result<ProcessLimits> parse_limits(std::string_view text) {
  const auto memlock = word_after(text, "Max locked memory");
  const auto files = word_after(text, "Max open files");
  const ProcessLimits limits{parse_number(memlock), parse_number(files)};
  if ((limits.memlock_bytes || memlock == "unlimited") && (limits.open_files || files == "unlimited"))
    return limits;
  // The file of an exiting process is empty.
  return fail(text.empty() ? ErrorKind::Absent : ErrorKind::Malformed,
              "a process's limits file lacks a soft limit");
}

// Lines are "ID:CONTROLLERS:PATH". A v1 hierarchy that has a controller beats the v2 one, which names none.
void parse_cgroups(std::string_view text, Process& process) {
  std::string unified;
  for (auto path : split(text, '\n')) {
    take_until(path, ':');
    const auto controllers = split(take_until(path, ':'), ',');
    if (!path.starts_with('/')) continue;
    if (path.ends_with(" (deleted)")) path.remove_suffix(std::string_view(" (deleted)").size());
    if (controllers.empty()) unified = path;
    if (std::ranges::count(controllers, "rdma") != 0) process.rdma_cgroup = path;
    if (std::ranges::count(controllers, "memory") != 0) process.memory_cgroup = path;
    if (std::ranges::count(process.cgroups, path) == 0) process.cgroups.emplace_back(path);
  }
  if (process.rdma_cgroup.empty()) process.rdma_cgroup = unified;
  if (process.memory_cgroup.empty()) process.memory_cgroup = unified;
}

Result<ProcessReading> read_process(const std::string& procfs, Pid pid) {
  ProcessReading reading{.process = {.pid = pid}};
  Process& process = reading.process;
  const auto status = read_usage(procfs, reading);
  if (!status) return fail(status.error());
  const std::string folder = process_folder(procfs, reading.live_thread);
  if (const Count uid = parse_number(word_after(*status, "Uid:"))) process.uid = static_cast<uint32_t>(*uid);
  const uint64_t capabilities = parse_number(word_after(*status, "CapEff:"), 16).value_or(0);
  process.has_ipc_lock = (capabilities >> CAP_IPC_LOCK & 1U) != 0 && in_initial_user_namespace(folder);

  const auto keep = [&](const auto& result) {
    if (!result && result.error().kind != ErrorKind::Absent) {
      reading.errors.push_back(without_pid(result.error(), reading.live_thread));
    }
    return if_known(result);
  };
  process.limits = keep(read_attribute(folder + "/limits").and_then(parse_limits));
  parse_cgroups(keep(read_file(folder + "/cgroup")).value_or(""), process);

  // Last, so that a process which ended meanwhile is dropped whole.
  const auto stat = read_attribute(process_folder(procfs, pid) + "/stat");
  if (!stat) return fail(without_pid(stat.error(), pid));
  if (const auto parsed = parse_stat(*stat, reading); !parsed) return fail(parsed.error());
  return reading;
}

}  // namespace verbscope
