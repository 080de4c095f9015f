// The kernel's side of RDMA netlink, for one device.
#pragma once

#include <deque>
#include <functional>
#include <map>

#include "collectors/netlink/nldev.h"

namespace verbscope {

struct FakeNldev {
  using Pages = std::deque<std::string>;

  std::map<Resource, std::vector<ObjectRow>> objects;
  Counts claimed;  // What the summary says, where that is not the number of objects.
  ByResource<int> dumps;
  std::function<void(Resource, Pages&)> tamper;  // Gets each dump's pages, of which the last is NLMSG_DONE.

  // A context with one PD and one CQ, all three numbered `id`.
  void open(uint32_t id, Pid thread, uint32_t qps, uint32_t mrs = 0);

  Netlink connect();
};

// A message that ends a reply, in place of the one in `page`.
std::string closing_message(const std::string& page, uint16_t type, int error_number);

}  // namespace verbscope
