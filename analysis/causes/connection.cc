#include "analysis/causes/connection.h"

#include <set>

namespace verbscope {

namespace {

constexpr std::string_view kFittingAddressFact = "fitting_address";

const Route* route_from(const Inquiry& inquiry, Count gid_index) {
  return find_by(inquiry.call.surroundings.routes, &Route::gid_index, gid_index);
}

// Libraries print a QP's number in either base.
std::string qpn_text(uint64_t qpn) { return fmt::format("{0} ({0:#x})", qpn); }

bool add_gid_of_kind(const Inquiry& inquiry, Event& event, AddressKind kind, bool needs_route) {
  const Port* port = port_of(inquiry);
  if (port == nullptr || kind == AddressKind::LinkLocal) return false;
  for (const Gid& gid : port->gids) {
    const Route* route = route_from(inquiry, gid.index);
    if (&gid == own_gid(inquiry) || !gid.is_routable() || kind_of_address(gid.address) != kind ||
        (needs_route && (route == nullptr || !route->exists)))
      continue;
    event.add_fact(kFittingGidFact, gid.index);
    event.add_fact(kFittingAddressFact, gid.address);
    return true;
  }
  return false;
}

}  // namespace

const Port* port_of(const Inquiry& inquiry) {
  const auto& connection = inquiry.call.connection;
  return connection && inquiry.device != nullptr ? port_of(*connection, inquiry.device->ports) : nullptr;
}

const Gid* own_gid(const Inquiry& inquiry) {
  const auto& connection = inquiry.call.connection;
  const Port* port = port_of(inquiry);
  return connection && port != nullptr ? find_by(port->gids, &Gid::index, connection->gid_index) : nullptr;
}

const Route* own_route(const Inquiry& inquiry) {
  const auto& connection = inquiry.call.connection;
  return connection ? route_from(inquiry, connection->gid_index) : nullptr;
}

bool is_set_up(const Inquiry& inquiry) {
  const FailedCall& call = inquiry.call;
  if (!call.connection || call.source != EventSource::Call || call.connection->peer.empty() ||
      ran_out(call.error))
    return false;
  const Gid* own = own_gid(inquiry);
  return call.call != kCreateAhCall || own == nullptr || own->address != call.connection->peer;
}

// A ring says nothing of when an entry was written, except that the last sample did not see it. And an
// adapter gives up on a request only after its retries, which can outlast the loss of the link by one
// timeout.
const DeviceEvent* change_behind(const Inquiry& inquiry, DeviceChange change) {
  constexpr double kTimeoutSeconds = 5;
  const FailedCall& call = inquiry.call;
  const double from =
      call.source == EventSource::Completion ? std::min(inquiry.last_sample_time, call.time) : call.time;
  const Count port = call.connection ? call.connection->port : std::nullopt;
  const DeviceEvent* latest = nullptr;
  for (const DeviceEvent& event : inquiry.device_events) {
    const bool is_its_port = event.port.empty() || (port && event.port == std::to_string(*port));
    if (event.change == change && event.device == call.device && is_its_port &&
        event.overlaps(from - kTimeoutSeconds, call.time))
      latest = &event;
  }
  return latest;
}

bool add_fitting_gid(const Inquiry& inquiry, Event& event, AddressKind kind) {
  return add_gid_of_kind(inquiry, event, kind, true);
}

bool add_any_routable_gid(const Inquiry& inquiry, Event& event) {
  return add_gid_of_kind(inquiry, event, AddressKind::Ipv4, false) ||
         add_gid_of_kind(inquiry, event, AddressKind::Ipv6, false);
}

void add_own_gid(const Inquiry& inquiry, Event& event) {
  const Gid* gid = own_gid(inquiry);
  const Route* route = own_route(inquiry);
  event.add_fact(kAddressFact, gid != nullptr ? gid->address : inquiry.call.own_address);
  event.add_fact(kInterfaceFact, gid != nullptr     ? gid->interface
                                 : route != nullptr ? route->interface
                                                    : inquiry.call.surroundings.interface);
}

const Connection& first_connection(const Event& event) {
  static const Connection kUnknown;
  return event.connections.empty() ? kUnknown : event.connections.front();
}

std::string peer_text(const Event& event) {
  const std::string& peer = first_connection(event).peer;
  return peer.empty() ? "the peer" : peer;
}

std::string on_interface_text(const Event& event) {
  const std::string interface = event.fact_text(kInterfaceFact);
  return interface.empty() ? "" : " on " + interface;
}

std::string_view kind_text(const std::string& address) {
  switch (kind_of_address(address)) {
    case AddressKind::Ipv4:
      return "an IPv4 address";
    case AddressKind::LinkLocal:
      return "a link-local address";
    case AddressKind::Ipv6:
      return "an IPv6 address";
    default:
      return "no address";
  }
}

std::optional<Fix> fitting_gid_fix(const Event& event) {
  const Fact* index = event.fact(kFittingGidFact);
  if (index == nullptr || !index->number) return std::nullopt;
  return Fix{
      fmt::format("On this node, use GID index {} ({}). For NCCL, UCX and libfabric, set", *index->number,
                  event.fact_text(kFittingAddressFact)),
      fmt::format("export NCCL_IB_GID_INDEX={0} UCX_IB_GID_INDEX={0} FI_VERBS_GID_IDX={0}", *index->number),
      fmt::format(". Give perftest `-x {}`. The index can differ from node to node, and between pods.",
                  *index->number)};
}

std::string look_at_peer_text(const Event& event) {
  const std::string& peer = first_connection(event).peer;
  return fmt::format("Look at {} first: run `verbscope why` there",
                     peer.empty() ? "the peer's node" : "the node that has " + peer);
}

std::string connection_details_text(const Event& event) {
  const Connection& first = first_connection(event);
  std::string text;
  if (first.qpn && event.source == EventSource::Completion) {
    text = " The job's QP is " + qpn_text(*first.qpn);
    text += first.peer_qpn ? ", and the peer's is " + qpn_text(*first.peer_qpn) + "." : ".";
  }
  if (event.source == EventSource::Completion && event.vendor_error > 0U)
    text += fmt::format(" The adapter's own code is {:#x}.", *event.vendor_error);
  std::vector<std::string> others;
  std::set<std::string_view> named{"", first.peer};
  for (const Connection& other : event.connections) {
    if (named.insert(other.peer).second) others.push_back(other.peer);
  }
  return others.empty() ? text
                        : fmt::format("{} It failed in the same way with {}.", text, list_text(others));
}

}  // namespace verbscope
