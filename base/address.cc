#include "base/address.h"

#include <arpa/inet.h>

#include <array>

namespace verbscope {

in6_addr as_gid(in_addr ipv4) {
  in6_addr gid{};
  gid.s6_addr32[2] = htonl(0xffff);
  gid.s6_addr32[3] = ipv4.s_addr;
  return gid;
}

std::string address_text(const in6_addr& address) {
  std::array<char, INET6_ADDRSTRLEN> text{};
  const bool is_ipv4 = IN6_IS_ADDR_V4MAPPED(&address);
  return inet_ntop(is_ipv4 ? AF_INET : AF_INET6, address.s6_addr + (is_ipv4 ? 12 : 0), text.data(),
                   text.size());
}

std::optional<in6_addr> parse_address(const std::string& text) {
  in6_addr address{};
  const std::string whole = text.find(':') == std::string::npos ? "::ffff:" + text : text;
  return inet_pton(AF_INET6, whole.c_str(), &address) == 1 ? std::optional(address) : std::nullopt;
}

AddressKind kind_of_address(const std::string& text) {
  const auto address = parse_address(text);
  if (!address) return AddressKind::None;
  if (IN6_IS_ADDR_UNSPECIFIED(&*address)) return AddressKind::Empty;
  if (IN6_IS_ADDR_V4MAPPED(&*address)) return AddressKind::Ipv4;
  return IN6_IS_ADDR_LINKLOCAL(&*address) ? AddressKind::LinkLocal : AddressKind::Ipv6;
}

}  // namespace verbscope
