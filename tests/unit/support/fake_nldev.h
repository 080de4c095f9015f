// The kernel's side of RDMA netlink.
#pragma once

#include <deque>
#include <functional>
#include <map>

#include "collectors/netlink/nldev.h"

namespace verbscope {

// One device.
struct FakeNldev {
  using Pages = std::deque<std::string>;

  std::string name;
  uint32_t driver_id = 0;
  bool is_sub_device = false;
  std::map<Resource, std::vector<ObjectRow>> objects;
  Counts claimed;  // What the summary says, where that is not the number of objects.
  ByResource<int> dumps;
  int driver_questions = 0;
  std::function<void(Resource, Pages&)> tamper;  // Gets each dump's pages, of which the last is NLMSG_DONE.

  // A context with one PD and one CQ, all three numbered `id`.
  void open(uint32_t id, Pid thread, uint32_t qps, uint32_t mrs = 0);

  Netlink connect();
};

// A socket to a kernel whose devices have their positions as indexes. A null one has been removed.
std::unique_ptr<NetlinkChannel> connect_to(std::vector<std::shared_ptr<FakeNldev>> devices);

// A message that ends a reply, in place of the one in `page`.
std::string closing_message(const std::string& page, uint16_t type, int error_number);

}  // namespace verbscope
