// What the causes of connections share: the port and the GIDs of a failure, and the words for them.
#pragma once

#include "analysis/causes/rule.h"
#include "base/address.h"

namespace verbscope {

// --- For the tests. Each gives null where it is not known.

const Port* port_of(const Inquiry& inquiry);
const Gid* own_gid(const Inquiry& inquiry);
const Route* own_route(const Inquiry& inquiry);

// Whether a call failed that was to find the way to a peer. UCX makes an address handle to each of its own
// GIDs, only to learn which of them work.
bool is_set_up(const Inquiry& inquiry);

// Whether the history has that change of the failure's device, at a time when it could have caused the
// failure.
const DeviceEvent* change_behind(const Inquiry& inquiry, DeviceChange change);

// Notes the GID index that the job should use instead, if there is one: RoCE v2, of that kind, and with a
// route to the peer. Returns whether there is.
bool add_fitting_gid(const Inquiry& inquiry, Event& event, AddressKind kind);

// The same where the peer's address tells nothing, and so neither does a route to it. IPv4 comes first.
bool add_any_routable_gid(const Inquiry& inquiry, Event& event);

void add_own_gid(const Inquiry& inquiry, Event& event);

// --- The names of their facts.

inline constexpr std::string_view kAddressFact = "address";  // The job's own.
inline constexpr std::string_view kInterfaceFact = "interface";
inline constexpr std::string_view kFittingGidFact = "fitting_gid_index";
inline constexpr std::string_view kServicePortFact = "service_port";

// --- For the texts, which must do with any event.

const Connection& first_connection(const Event& event);

// "203.0.113.2", or "the peer".
std::string peer_text(const Event& event);

// " on eth0". Empty if the interface is not known.
std::string on_interface_text(const Event& event);

// "an IPv4 address"
std::string_view kind_text(const std::string& address);

// How to make the usual libraries take the index that fits. Empty if none does.
std::optional<Fix> fitting_gid_fix(const Event& event);

// Where to go on looking when this side is in order.
std::string look_at_peer_text(const Event& event);

// Sentences on the QP numbers, the adapter's own code and the other peers. Each begins with a space.
std::string connection_details_text(const Event& event);

}  // namespace verbscope
