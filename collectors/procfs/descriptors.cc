#include "collectors/procfs/descriptors.h"

#include <linux/kcmp.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cerrno>

#include "collectors/base/files.h"
#include "collectors/base/text.h"
#include "collectors/procfs/process.h"

namespace verbscope {

bool is_foreign_memory(std::string_view path) {
  constexpr std::array kSigns{"/dev/nvidia", "/dev/kfd",   "/dev/dri/", "/dev/accel", "/dev/neuron",
                              "/dev/hl",     "/dev/iommu", "dmabuf",    "[io_uring]"};
  return std::ranges::any_of(kSigns, [&](std::string_view sign) { return contains(path, sign); });
}

Result<Descriptors> read_descriptors(const std::string& folder, const DeviceNames& names) {
  const auto entries = list_folder(folder + "/fd");
  if (!entries) return fail(entries.error());
  Descriptors descriptors;
  for (const auto& entry : *entries) {
    const std::string link = folder + "/fd/" + entry.name;
    std::array<char, 256> buffer;
    const ssize_t length = readlink(link.c_str(), buffer.data(), buffer.size());
    if (length < 0 && errno != ENOENT) return fail_errno(errno, "read the links in", folder + "/fd");
    const std::string_view target(buffer.data(), static_cast<size_t>(std::max<ssize_t>(length, 0)));
    descriptors.foreign_memory |= is_foreign_memory(target);

    // Following any other link could wait on a network file system. A removed device's file has no links.
    struct stat status {};
    if (!target.starts_with("/dev/") && !contains(target, "/uverbs")) continue;
    if (stat(link.c_str(), &status) != 0 || !S_ISCHR(status.st_mode) || status.st_nlink == 0) continue;
    if (const auto name = names.find(status.st_rdev); name != names.end()) {
      descriptors.uverbs.push_back(
          {name->second, static_cast<int>(parse_number(entry.name).value_or(0)), status.st_ino});
    }
  }
  return descriptors;
}

Result<Search> search_for_holders(const std::string& procfs, const DeviceNames& names,
                                  std::optional<Pid> below, const Budget& budget) {
  const auto pids = list_pids(procfs);
  if (!pids) return fail(pids.error());
  Search search;
  for (auto pid = pids->rbegin(); pid != pids->rend(); ++pid) {
    if (below && *pid >= *below) continue;
    const auto descriptors = read_descriptors(process_folder(procfs, *pid), names);
    if (descriptors && !descriptors->uverbs.empty()) search.found.push_back(*pid);
    if (!descriptors && descriptors.error().cause != Cause::Absent) {
      search.blind = without_pid(descriptors.error(), *pid);
    }
    if (budget.spent()) {
      search.resume_below = *pid;
      break;
    }
  }
  return search;
}

std::optional<std::strong_ordering> compare_files(Pid a, int a_descriptor, Pid b, int b_descriptor) {
  switch (syscall(SYS_kcmp, a, b, KCMP_FILE, a_descriptor, b_descriptor)) {
    case 0:
      return std::strong_ordering::equal;
    case 1:
      return std::strong_ordering::less;
    case 2:
      return std::strong_ordering::greater;
    default:
      return std::nullopt;
  }
}

}  // namespace verbscope
