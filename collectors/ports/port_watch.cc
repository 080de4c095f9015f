#include "collectors/ports/port_watch.h"

#include "model/device_use.h"
#include "model/port_addresses.h"

namespace verbscope {
namespace {

// Ports are read once a minute, and most links are back sooner. But the kernel counts each loss of an
// interface's carrier (netif_carrier_off in net/sched/sch_generic.c): from 2 to 5 is three losses, although
// the port was active at both readings. Taking an interface down is no loss of the link.
uint64_t link_downs_between(const Port& before, const Port& now) {
  if (now.is_switched_off() && now.is_ethernet()) return 0;
  uint64_t losses = before.is_active() && !now.is_active() ? 1 : 0;
  if (before.link_downed && now.link_downed)
    losses = std::max(losses, minus(*now.link_downed, *before.link_downed));
  if (!before.interface || !now.interface || now.is_switched_off()) return losses;
  return std::max(losses, minus(now.interface->carrier_downs, before.interface->carrier_downs));
}

std::vector<std::string> without(std::vector<std::string> all, const std::vector<std::string>& some) {
  std::erase_if(all, [&](const std::string& address) { return std::ranges::count(some, address) > 0; });
  return all;
}

// A port that is not active has no LID, which is no change of its address.
std::optional<PortChange> address_change_between(Port before, Port now, PortChange change) {
  if (!before.lid || !now.lid) before.lid = now.lid = std::nullopt;
  change.change = DeviceChange::AddressChange;
  change.since = before.read_at;
  change.added_addresses = without(addresses_of(now), addresses_of(before));
  change.removed_addresses = without(addresses_of(before), addresses_of(now));
  if (change.added_addresses.empty() && change.removed_addresses.empty()) return std::nullopt;
  return change;
}

}  // namespace

bool PortWatch::note_interface(const std::string& port, const std::optional<PortInterface>& interface,
                               double now) {
  const auto found = known_.find(port);
  if (found == known_.end() || !interface) return false;
  Known& known = found->second;
  const bool is_news = !known.has_changed && interface != known.port.interface;
  known.has_changed |= is_news;
  known.was_switched_off |= !interface->is_up;
  // IP over InfiniBand that is switched off does not follow the link.
  if (!known.has_changed && interface->is_up) known.unchanged_at = now;
  return is_news;
}

void PortWatch::note_calm(double from, double to) {
  for (auto& [number, known] : known_) {
    const bool follows_the_link = known.port.interface && known.port.interface->is_up;
    if (follows_the_link && !known.has_changed && known.unchanged_at >= from)
      known.unchanged_at = std::max(known.unchanged_at, to);
  }
}

std::vector<PortChange> PortWatch::follow(Device& device, bool is_fresh, bool was_in_use) {
  const bool in_use = is_in_use(device);
  stayed_in_use_ = stayed_in_use_ && in_use;
  // A function that is lent out goes down, and loses its addresses, each time that it is handed back.
  const bool is_followed = stayed_in_use_ || !device.identity.is_lent_out();
  const bool is_needed = device.identity.is_vf_or_sf() ? was_in_use && in_use : was_in_use;
  std::vector<PortChange> changes;
  for (Port& port : device.ports) {
    Known& known = known_[port.number];
    const Port& last = known.port;
    port.history = last.history;
    if (!is_fresh || !port.state) continue;

    PortChange loss{
        .device = device.name, .port = port.number, .since = known.unchanged_at, .was_in_use = was_in_use};
    if (const auto change = address_change_between(last, port, loss); change && last.state && is_followed)
      changes.push_back(*change);
    // For the programs on a port, an interface that is set down is as bad as a cable that is pulled.
    loss.was_switched_off = is_needed && last.is_active() && port.is_ethernet() &&
                            (known.was_switched_off || port.is_switched_off());
    loss.count =
        std::max<uint64_t>(is_followed ? link_downs_between(last, port) : 0, loss.was_switched_off ? 1 : 0);
    if (loss.count > 0) changes.push_back(loss);

    PortHistory history = last.history.value_or(PortHistory());
    history.link_downs += loss.count;
    history.was_lost_in_use = !port.is_active() && (history.was_lost_in_use || (last.is_active() && in_use));
    history.was_active = history.was_active || port.is_active();
    port.history = history;
    known = {.port = port, .unchanged_at = port.read_at};
  }
  if (is_fresh) stayed_in_use_ = in_use;
  return changes;
}

}  // namespace verbscope
