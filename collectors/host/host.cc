#include "collectors/host/host.h"

#include <pwd.h>

#include "base/files.h"
#include "base/text.h"
#include "collectors/sources.h"

namespace verbscope {
namespace {

// On Grace Hopper and its like, NVIDIA's driver gives each GPU's memory to the kernel as a NUMA node without
// CPUs. It is then part of MemAvailable, although no process gets it unless it asks for that node.
void read_gpu_memory(const std::string& sysfs, Host& host) {
  if (!exists(sysfs + "/module/nvidia")) return;
  const std::string folder = sysfs + "/devices/system/node/";
  uint64_t total_bytes = 0;
  uint64_t free_bytes = 0;
  for (const FolderEntry& node : entries_or_none(folder)) {
    if (!node.name.starts_with("node") || read_attribute(folder + node.name + "/cpulist") != "") continue;
    const std::string text = read_file(folder + node.name + "/meminfo").value_or("");
    const std::string prefix = "Node " + node.name.substr(4);
    total_bytes += bytes_after(text, prefix + " MemTotal:").value_or(0);
    free_bytes += bytes_after(text, prefix + " MemFree:").value_or(0);
  }
  host.gpu_memory_bytes = total_bytes;
  host.free_gpu_memory_bytes = free_bytes;
}

// What only matters with a device is read only `with_devices`.
Partial<Host> read_host(const Paths& paths, bool with_devices) {
  const std::string& procfs = paths.procfs;
  Partial<Host> reading;
  Host& host = reading.value;
  const auto keep = [&](const auto& result) {
    if (!result) reading.errors.push_back(result.error());
    return if_known(result);
  };
  host.name = read_attribute(procfs + "/sys/kernel/hostname").value_or("");
  host.boot_id = read_attribute(procfs + "/sys/kernel/random/boot_id").value_or("");
  if (!with_devices) return reading;

  host.max_map_count = keep(read_number(procfs + "/sys/vm/max_map_count"));
  const std::string meminfo = keep(read_file(procfs + "/meminfo")).value_or("");
  host.memory_bytes = bytes_after(meminfo, "MemTotal:");
  host.available_memory_bytes = bytes_after(meminfo, "MemAvailable:");
  read_gpu_memory(paths.sysfs, host);
  return reading;
}

// A service or a container may have a /proc of its own, without the option. Users see the same /proc as
// process 1 does, so its mounts are read too.
Result<bool> proc_hides_processes(const std::string& procfs) {
  bool hides = false;
  // "proc /proc proc rw,gid=27,hidepid=invisible 0 0". The kernel leaves the option out when it is off.
  const auto take_mount = [&hides](std::string_view line) {
    take_word(line);
    hides |= take_word(line) == "/proc" && contains(line, "hidepid=");
  };
  for (const char* process : {"/self", "/1"}) {
    const auto done = for_each_line(procfs + process + "/mounts", take_mount);
    if (hides) return true;
    if (!done && done.error().kind != ErrorKind::Absent) return fail(done.error());
  }
  return false;
}

class HostSource final : public Source {
 public:
  void read(Sample& sample) override {
    Host& host = sample.snapshot.host;
    host.page_bytes = page_bytes();
    sample.read(
        {},
        [paths = sample.options.paths, with_devices = !sample.devices.empty()] {
          return read_host(paths, with_devices);
        },
        // One by one, as the drivers' sources fill in other fields.
        [&host, given = sample.options.node_name](Host found) {
          host.name = given.empty() ? found.name : given;
          host.boot_id = std::move(found.boot_id);
          host.max_map_count = found.max_map_count;
          host.available_memory_bytes = found.available_memory_bytes;
          host.free_gpu_memory_bytes = found.free_gpu_memory_bytes;
          host.memory_bytes = found.memory_bytes;
          host.gpu_memory_bytes = found.gpu_memory_bytes;
        });
    host.hides_processes = true;  // Unless it is known not to.
    sample.refresh(
        {.what = "mounts"}, hides_processes_, Fingerprint().add({sample.changes.value_or(0)}),
        [procfs = sample.options.paths.procfs] { return proc_hides_processes(procfs); },
        into(host.hides_processes));
  }

 private:
  Cached<bool> hides_processes_{every(std::chrono::minutes(1))};
};

class UserSource final : public Source {
 public:
  void read(Sample& sample) override {
    std::set<uint32_t> uids;
    for (const Process& process : sample.snapshot.processes) {
      if (process.uid) uids.insert(*process.uid);
    }
    std::erase_if(names_, [&](const auto& known) { return !uids.contains(known.first); });
    for (const uint32_t uid : uids) {
      // The first answer stays while the user has processes, so that no label changes.
      sample.refresh(
          {.what = "users", .instance = uid}, names_.try_emplace(uid, kOnce).first->second, {},
          [uid] { return Result<std::string>(name_of_user(uid)); },
          [&users = sample.snapshot.users, uid](const std::string& name) {
            if (!name.empty()) users.push_back({uid, name});
          });
    }
  }

 private:
  std::map<uint32_t, Cached<std::string>> names_;
};

}  // namespace

SourceType host_source() { return source_type<HostSource>(Collector::Procfs); }

SourceType user_source() { return source_type<UserSource>(Collector::Procfs); }

std::string name_of_user(uint32_t uid) {
  passwd entry{};
  passwd* found = nullptr;
  std::array<char, 16384> text;
  getpwuid_r(uid, &entry, text.data(), text.size(), &found);
  return found == nullptr ? "" : found->pw_name;
}

}  // namespace verbscope
