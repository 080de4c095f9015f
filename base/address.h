// IP addresses and GIDs. An IPv4 address is held as a GID holds it, as ::ffff:203.0.113.2, and is written
// without that prefix.
#pragma once

#include <netinet/in.h>

#include <optional>
#include <string>

namespace verbscope {

in6_addr as_gid(in_addr ipv4);
std::string address_text(const in6_addr& address);
std::optional<in6_addr> parse_address(const std::string& text);

// Only addresses of one kind can reach each other.
enum class AddressKind { None, Empty, Ipv4, LinkLocal, Ipv6 };
AddressKind kind_of_address(const std::string& text);

}  // namespace verbscope
