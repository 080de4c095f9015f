#include "collectors/procfs/tracked_process.h"

namespace verbscope {

std::vector<WantedUverbs> TrackedProcess::wanted_uverbs(const UverbsNames& names,
                                                        const std::string& procfs) const {
  FileShares shares = files;
  for (const auto& [device, contexts] : listed_contexts) shares.try_emplace(device);
  std::vector<WantedUverbs> wanted;
  for (const auto& [device, share] : shares) {
    const auto name = names.find(device);
    if (name == names.end() || (share.own == 0 && !listed_contexts.contains(device))) continue;
    const auto& open = descriptors.value();
    const OpenUverbs* file = open ? find_by(open->uverbs, &OpenUverbs::device, device) : nullptr;
    wanted.push_back({device, name->second, file == nullptr ? std::nullopt : Count(file->inode),
                      share.inherited, process_folder(procfs, share.inherited_from)});
  }
  return wanted;
}

Process TrackedProcess::describe(const UverbsNames& names) const {
  Process process = reading.process;
  const auto& open = descriptors.value();
  const auto& mapped = mappings.value();
  const auto wanted = wanted_uverbs(names, "");
  process.uverbs.reserve(wanted.size());
  for (const WantedUverbs& one : wanted) {
    UverbsUse& use = process.uverbs.emplace_back(
        UverbsUse{.device = one.device, .inherited_descriptors = one.inherited_contexts});
    const auto share = files.find(one.device);
    if (open) use.descriptors = share == files.end() ? 0 : share->second.own;
    if (mapped && mapped->devices.contains(one.device)) use.mappings = mapped->devices.at(one.device);
  }
  for (const auto& [device, count] : open ? open->psm : std::map<std::string, uint64_t>()) {
    if (!names.contains(device)) continue;
    if (find_by(process.uverbs, &UverbsUse::device, device) == nullptr) process.uverbs.push_back({device, 0});
    find_by(process.uverbs, &UverbsUse::device, device)->psm_descriptors = count;
  }
  if (mapped) process.mappings = mapped->count;
  if (counted_mappings) process.mappings = counted_mappings;
  process.has_foreign_memory = (open && open->foreign_memory) || (mapped && mapped->foreign_memory);
  return process;
}

bool TrackedProcess::has_more_files_than_contexts() const {
  uint64_t listed = 0;
  for (const auto& [device, contexts] : listed_contexts) listed += contexts;
  return descriptors.value() && descriptors.value()->uverbs.size() > listed;
}

}  // namespace verbscope
