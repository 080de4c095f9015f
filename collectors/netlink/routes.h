// Asks the kernel how it would reach an address, in the calling thread's network namespace. No packet is
// sent.
#pragma once

#include "base/result.h"
#include "model/connection.h"

namespace verbscope {

// The name of the interface that has the address. Empty if none has.
Result<std::string> interface_with(const std::string& address);

// `source` and `interface` may be empty, and the kernel then chooses them.
Result<Route> find_route(const std::string& peer, const std::string& source, const std::string& interface);

}  // namespace verbscope
