// The addresses by which peers know a port.
#pragma once

#include "model/snapshot.h"

namespace verbscope {

// Each once, as a Connection writes its peer: "LID 9" first, and then in the order of the GID table.
// Ethernet's link-local ones are left out: they come and go with each interface, and name no node.
std::vector<std::string> addresses_of(const Port& port);

}  // namespace verbscope
