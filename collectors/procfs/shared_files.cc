#include "collectors/procfs/shared_files.h"

namespace verbscope {
namespace {

struct File {
  const FileHolder* holder;
  int descriptor;
};

// Without kcmp, the best sign is the same descriptor number in the parent.
const FileHolder* parent_with(const std::vector<FileHolder>& holders, const FileHolder& child,
                              const OpenUverbs& file) {
  const FileHolder* parent = find_by(holders, &FileHolder::pid, child.parent);
  const OpenUverbs* same =
      parent == nullptr ? nullptr : find_by(parent->uverbs, &OpenUverbs::descriptor, file.descriptor);
  return same != nullptr && same->device == file.device ? parent : nullptr;
}

}  // namespace

std::vector<FileShares> share_out_files(const std::vector<FileHolder>& holders,
                                        decltype(&compare_files) compare) {
  std::vector<File> distinct;  // In the kernel's order.

  // The search is written out because a comparison can fail, when a process exits.
  const auto first_holder = [&](const FileHolder& holder, const OpenUverbs& file) -> const FileHolder* {
    if (compare == nullptr) return parent_with(holders, holder, file);
    size_t low = 0;
    for (size_t high = distinct.size(); low < high;) {
      const size_t middle = (low + high) / 2;
      const File& other = distinct[middle];
      const auto order =
          compare(holder.live_thread, file.descriptor, other.holder->live_thread, other.descriptor);
      if (!order) return parent_with(holders, holder, file);
      if (std::is_eq(*order)) return other.holder;
      if (std::is_lt(*order)) {
        high = middle;
      } else {
        low = middle + 1;
      }
    }
    distinct.insert(distinct.begin() + static_cast<ptrdiff_t>(low), {&holder, file.descriptor});
    return nullptr;
  };

  std::vector<FileShares> shares;
  for (const FileHolder& holder : holders) {
    FileShares& by_device = shares.emplace_back();
    for (const OpenUverbs& file : holder.uverbs) {
      FileShare& share = by_device[file.device];
      const FileHolder* first = first_holder(holder, file);
      if (first == nullptr) {
        ++share.own;
      } else if (first != &holder) {
        ++share.inherited;
        share.inherited_from = first->live_thread;
      }
    }
  }
  return shares;
}

}  // namespace verbscope
