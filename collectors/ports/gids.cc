#include "collectors/ports/gids.h"

#include <arpa/inet.h>
#include <fmt/core.h>

#include "base/files.h"

namespace verbscope {
namespace {

// A request names its GID by one byte (`sgid_index` in struct ibv_global_route), so no job can use more.
constexpr uint64_t kMostEntries = 256;

// Empty past the table's end.
std::optional<std::string> read_address(const std::string& folder, uint64_t index) {
  return if_known(read_attribute(fmt::format("{}/gids/{}", folder, index)).map(address_of_gid));
}

}  // namespace

std::string address_of_gid(std::string_view text) {
  in6_addr gid{};
  if (inet_pton(AF_INET6, std::string(text).c_str(), &gid) != 1) return {};
  // On InfiniBand an empty entry may still have the subnet's prefix, and lacks only the GUID.
  const bool has_no_guid = std::all_of(gid.s6_addr + 8, gid.s6_addr + 16, std::logical_not());
  if (IN6_IS_ADDR_UNSPECIFIED(&gid) || (has_no_guid && IN6_IS_ADDR_LINKLOCAL(&gid))) return {};
  std::array<char, INET6_ADDRSTRLEN> address{};
  if (IN6_IS_ADDR_V4MAPPED(&gid)) {
    inet_ntop(AF_INET, gid.s6_addr + 12, address.data(), address.size());
  } else {
    inet_ntop(AF_INET6, &gid, address.data(), address.size());
  }
  return address.data();
}

std::vector<Gid> read_gids(const std::string& folder) {
  std::vector<Gid> gids;
  for (uint64_t index = 0; index < kMostEntries; ++index) {
    const auto address = read_address(folder, index);
    if (!address) break;
    if (address->empty()) continue;
    const auto attribute = [&](std::string_view name) {
      return read_attribute(fmt::format("{}/gid_attrs/{}/{}", folder, name, index)).value_or("");
    };
    gids.push_back({index, *address, attribute("types"), attribute("ndevs")});
  }
  return gids;
}

// The kernel puts a new address into the first free entry (find_gid in drivers/infiniband/core/cache.c). So
// with entries 0 to 3 in use, a change shows in those or in the next few. An address has one entry for each
// version of RoCE, and another may have come and gone before it.
std::vector<Gid> refresh_gids(const std::string& folder, const std::vector<Gid>& known) {
  constexpr uint64_t kSpareEntries = 4;
  const uint64_t end = std::min((known.empty() ? 0 : known.back().index + 1) + kSpareEntries, kMostEntries);
  auto next = known.begin();
  for (uint64_t index = 0; index < end; ++index) {
    const bool is_known = next != known.end() && next->index == index;
    if (read_address(folder, index).value_or("") != (is_known ? next++->address : ""))
      return read_gids(folder);
  }
  return known;
}

}  // namespace verbscope
