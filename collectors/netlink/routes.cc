#include "collectors/netlink/routes.h"

#include <ifaddrs.h>
#include <linux/rtnetlink.h>
#include <net/if.h>

#include "base/address.h"
#include "collectors/netlink/attributes.h"
#include "collectors/netlink/session.h"

namespace verbscope {
namespace {

class RouteRequest {
 public:
  template <class Header>
  RouteRequest(uint16_t type, const Header& first) {
    mnl_nlmsg_put_header(bytes_.data());
    header().nlmsg_type = type;
    header().nlmsg_flags = NLM_F_REQUEST;
    std::memcpy(mnl_nlmsg_put_extra_header(&header(), sizeof first), &first, sizeof first);
  }

  void add_address(uint16_t type, const in6_addr& address) {
    const size_t skipped = IN6_IS_ADDR_V4MAPPED(&address) ? 12 : 0;
    mnl_attr_put(&header(), type, sizeof address - skipped, address.s6_addr + skipped);
  }
  nlmsghdr& header() { return *reinterpret_cast<nlmsghdr*>(bytes_.data()); }

 private:
  alignas(nlmsghdr) std::array<char, 128> bytes_{};
};

uint8_t ip_family_of(const in6_addr& address) { return IN6_IS_ADDR_V4MAPPED(&address) ? AF_INET : AF_INET6; }

std::optional<in6_addr> address_in(const nlattr& attribute) {
  if (const auto ipv4 = attribute_value<in_addr>(attribute)) return as_gid(*ipv4);
  return attribute_value<in6_addr>(attribute);
}

// Visits the attributes that follow a reply's `Header`, and gives that header.
template <class Header, class Visit>
Result<Header> ask(NetlinkSession& session, RouteRequest& request, Visit visit) {
  Header first{};
  const auto asked = session.exchange(request.header(), [&](const nlmsghdr& reply) -> Result<void> {
    const size_t bytes = mnl_nlmsg_get_payload_len(&reply);
    if (bytes < sizeof first) return fail(ErrorKind::Malformed, "routing netlink sent a cut reply");
    std::memcpy(&first, mnl_nlmsg_get_payload(&reply), sizeof first);
    for_each_attribute(mnl_nlmsg_get_payload_offset(&reply, sizeof first), bytes - sizeof first, visit);
    return {};
  });
  return asked.map([&] { return first; });
}

RouteRequest route_request(const in6_addr& peer, const std::optional<in6_addr>& source, unsigned interface,
                           unsigned flags) {
  const uint8_t bits = ip_family_of(peer) == AF_INET ? 32 : 128;
  RouteRequest request(RTM_GETROUTE, rtmsg{.rtm_family = ip_family_of(peer),
                                           .rtm_dst_len = bits,
                                           .rtm_src_len = source ? bits : uint8_t{0},
                                           .rtm_flags = flags});
  request.add_address(RTA_DST, peer);
  if (source) request.add_address(RTA_SRC, *source);
  if (interface != 0) mnl_attr_put_u32(&request.header(), RTA_OIF, interface);
  return request;
}

bool has_neighbour(NetlinkSession& session, const in6_addr& address, unsigned interface) {
  RouteRequest request(
      RTM_GETNEIGH, ndmsg{.ndm_family = ip_family_of(address), .ndm_ifindex = static_cast<int>(interface)});
  request.add_address(NDA_DST, address);
  const auto neighbour = ask<ndmsg>(session, request, [](uint16_t, const nlattr&) {});
  return neighbour && neighbour->ndm_state != NUD_NONE &&
         (neighbour->ndm_state & (NUD_INCOMPLETE | NUD_FAILED)) == 0;
}

void add_interface(Route& route, NetlinkSession& session, unsigned interface) {
  RouteRequest request(RTM_GETLINK, ifinfomsg{.ifi_index = static_cast<int>(interface)});
  // Without its figures the route still stands.
  std::ignore = ask<ifinfomsg>(session, request, [&](uint16_t type, const nlattr& attribute) {
    if (type == IFLA_IFNAME) route.interface = attribute_text(attribute);
    if (type == IFLA_MTU) route.interface_mtu = attribute_value<uint32_t>(attribute);
  });
}

}  // namespace

Result<std::string> interface_with(const std::string& address) {
  ifaddrs* first = nullptr;
  if (getifaddrs(&first) != 0) return fail_errno(errno, "list", "the network interfaces");
  const std::unique_ptr<ifaddrs, void (*)(ifaddrs*)> owned(first, freeifaddrs);
  for (const ifaddrs* each = first; each != nullptr; each = each->ifa_next) {
    const sockaddr* own = each->ifa_addr;
    if (own == nullptr || (own->sa_family != AF_INET && own->sa_family != AF_INET6)) continue;
    const in6_addr gid = own->sa_family == AF_INET
                             ? as_gid(reinterpret_cast<const sockaddr_in*>(own)->sin_addr)
                             : reinterpret_cast<const sockaddr_in6*>(own)->sin6_addr;
    // An IPv4 address may have a label, such as "eth0:1".
    if (address_text(gid) == address) return std::string(each->ifa_name, strcspn(each->ifa_name, ":"));
  }
  return "";
}

Result<Route> find_route(const std::string& peer, const std::string& source, const std::string& interface) {
  const auto target = parse_address(peer);
  unsigned index = interface.empty() ? 0 : if_nametoindex(interface.c_str());
  if (!target || (index == 0 && !interface.empty())) return fail(ErrorKind::Absent, "the interface has gone");
  auto channel = open_netlink_socket(NETLINK_ROUTE);
  if (!channel) return fail(channel.error());
  NetlinkSession session(std::move(*channel), "routing netlink");

  // Told the interface, IPv4 takes an address that has no route to be on the link
  // (ip_route_output_key_hash_rcu in net/ipv4/route.c), and RDMA then times out. Only a match of the table
  // itself tells the two apart.
  Route route{.interface = interface};
  RouteRequest match = route_request(*target, parse_address(source), index, RTM_F_FIB_MATCH);
  if (const auto found = ask<rtmsg>(session, match, [](uint16_t, const nlattr&) {}); !found) {
    const int refusal = session.last_refusal();
    // The last two are of the routes "prohibit" and "blackhole".
    if (refusal == ENETUNREACH || refusal == EHOSTUNREACH || refusal == EACCES || refusal == EINVAL)
      return route;
    return fail(found.error());
  }

  std::optional<in6_addr> gateway;
  RouteRequest chosen = route_request(*target, parse_address(source), index, 0);
  const auto way = ask<rtmsg>(session, chosen, [&](uint16_t type, const nlattr& attribute) {
    if (const auto own = type == RTA_PREFSRC ? address_in(attribute) : std::nullopt)
      route.source = address_text(*own);
    if (type == RTA_GATEWAY) gateway = address_in(attribute);
    if (type == RTA_OIF && interface.empty()) index = attribute_value<uint32_t>(attribute).value_or(0);
  });
  if (!way) return fail(way.error());
  route.exists = true;
  if (gateway) route.gateway = address_text(*gateway);
  route.is_resolved = way->rtm_type == RTN_LOCAL || has_neighbour(session, gateway.value_or(*target), index);
  add_interface(route, session, index);
  return route;
}

}  // namespace verbscope
