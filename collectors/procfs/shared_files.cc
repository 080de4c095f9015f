#include "collectors/procfs/shared_files.h"

namespace verbscope {
namespace {

struct File {
  const FileHolder* holder;
  int descriptor;
};

// Without kcmp, the best sign is the same descriptor number in the parent.
const FileHolder* parent_with(const std::vector<FileHolder>& holders, const FileHolder& child,
                              const OpenNode& node) {
  const FileHolder* parent = find_by(holders, &FileHolder::pid, child.parent);
  const OpenNode* same =
      parent == nullptr ? nullptr : find_by(parent->nodes, &OpenNode::descriptor, node.descriptor);
  return same != nullptr && same->device == node.device ? parent : nullptr;
}

}  // namespace

std::vector<FileShares> share_out_files(const std::vector<FileHolder>& holders) {
  std::vector<File> distinct;  // In the kernel's order.

  // The search is written out because a comparison can fail, when a process exits.
  const auto first_holder = [&](const FileHolder& holder, const OpenNode& node) -> const FileHolder* {
    size_t low = 0;
    for (size_t high = distinct.size(); low < high;) {
      const size_t middle = (low + high) / 2;
      const File& other = distinct[middle];
      const auto order =
          compare_files(holder.live_thread, node.descriptor, other.holder->live_thread, other.descriptor);
      if (!order) return parent_with(holders, holder, node);
      if (std::is_eq(*order)) return other.holder;
      if (std::is_lt(*order)) {
        high = middle;
      } else {
        low = middle + 1;
      }
    }
    distinct.insert(distinct.begin() + static_cast<ptrdiff_t>(low), {&holder, node.descriptor});
    return nullptr;
  };

  std::vector<FileShares> shares;
  for (const FileHolder& holder : holders) {
    FileShares& by_device = shares.emplace_back();
    for (const OpenNode& node : holder.nodes) {
      FileShare& share = by_device[node.device];
      const FileHolder* first = first_holder(holder, node);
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
