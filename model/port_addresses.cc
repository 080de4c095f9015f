#include "model/port_addresses.h"

namespace verbscope {

std::vector<std::string> addresses_of(const Port& port) {
  std::vector<std::string> addresses;
  if (port.lid) addresses.push_back("LID " + std::to_string(*port.lid));
  for (const Gid& gid : port.gids) {
    const bool is_link_local = port.is_ethernet() && gid.address.starts_with("fe80:");
    if (!is_link_local && std::ranges::count(addresses, gid.address) == 0) addresses.push_back(gid.address);
  }
  return addresses;
}

}  // namespace verbscope
