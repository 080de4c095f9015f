// Finds the node at the other end of a failed connection.
#pragma once

#include <map>
#include <set>
#include <span>
#include <tuple>

#include "analysis/job/node_answer.h"

namespace verbscope {

// It points into the answers.
class PeerFinder {
 public:
  explicit PeerFinder(std::span<const NodeAnswer> nodes);

  // Null if no node has that end, or several may.
  const NodeAnswer* peer_of(const NodeAnswer& node, const Connection& connection) const;

  bool is_known(std::string_view address) const { return by_address_.contains(address); }

 private:
  using Nodes = std::set<const NodeAnswer*>;
  using FailedEnd = std::tuple<std::string_view, uint64_t, uint64_t>;  // Its peer, its QP and the peer's QP.

  std::map<std::string_view, Nodes> by_address_;
  std::map<FailedEnd, Nodes> by_failed_end_;
};

}  // namespace verbscope
