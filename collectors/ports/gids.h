// A port's GID table. The kernel answers from its own copy, so no read is a firmware command.
#pragma once

#include <string>
#include <vector>

#include "model/connection.h"

namespace verbscope {

// The entries that are not empty. `folder` is the port's, in sysfs.
std::vector<Gid> read_gids(const std::string& folder);

// As read_gids, but it reads only a few entries unless those differ from `known`.
std::vector<Gid> refresh_gids(const std::string& folder, const std::vector<Gid>& known);

}  // namespace verbscope
