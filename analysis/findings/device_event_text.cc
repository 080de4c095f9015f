#include "analysis/findings/device_event_text.h"

#include <fmt/core.h>

#include "analysis/wording.h"

namespace verbscope {
namespace {

// Rounded up, since it is given as a bound.
std::string length_text(const DeviceEvent& event) {
  const double seconds = std::max(std::ceil(event.until.value_or(event.last_time) - event.since), 1.0);
  const double unit = seconds <= 120 ? 1 : seconds <= 7200 ? 60 : seconds <= 2 * 86400 ? 3600 : 86400;
  return duration_text(std::ceil(seconds / unit) * unit);
}

std::string times_text(const DeviceEvent& event) {
  return event.count > 1 ? fmt::format(", {} times within {}", event.count, length_text(event)) : "";
}

// `lasting` is what to say while it lasts.
std::string outcome_text(const DeviceEvent& event, const char* lasting) {
  if (!event.until) return lasting;
  if (event.end_is_unknown) return ", and that was not seen to end";
  return event.count == 1 ? ", for at most " + length_text(event) : "";
}

std::string place_of(const DeviceEvent& event) {
  return event.port.empty() ? event.device : fmt::format("port {} of {}", event.port, event.device);
}

std::string link_loss_text(const DeviceEvent& event, const std::string& when) {
  return fmt::format("Port {} of {} lost its link{}{}{}.{}", event.port, event.device, when,
                     times_text(event), outcome_text(event, ", and has not got it back"),
                     event.was_switched_off ? " Its network interface had been set down." : "");
}

std::string address_change_text(const DeviceEvent& event, const std::string& when) {
  std::vector<std::string> parts;
  if (!event.removed_addresses.empty()) parts.push_back("lost " + list_text(event.removed_addresses, 4));
  if (!event.added_addresses.empty()) parts.push_back("got " + list_text(event.added_addresses, 4));
  return fmt::format("The addresses of {} changed{}{}: it {}.", place_of(event), when, times_text(event),
                     list_text(parts));
}

std::string removal_text(const DeviceEvent& event, const std::string& when) {
  return fmt::format(
      "{} went away{}{}{}.{}", event.device, when, times_text(event),
      outcome_text(event, ", and has not come back"),
      event.has_left_bus ? fmt::format(" Its function {} left the PCI bus.", event.pci_address) : "");
}

std::string firmware_fault_text(const DeviceEvent& event, const std::string& when) {
  const std::string logged =
      fmt::format(" The kernel's log has: {}{}", event.log_line, event.log_line.ends_with('.') ? "" : ".");
  return fmt::format("The firmware of {} {}{}{}{}.{}", event.device,
                     event.is_fault ? "stopped" : "did not answer a command in time", when, times_text(event),
                     event.is_fault && event.until && !event.end_is_unknown ? ", and that is over" : "",
                     event.log_line.empty() ? "" : logged);
}

std::string transport_errors_text(const DeviceEvent& event, const std::string& when) {
  return fmt::format(
      "The error counters of {} rose by {}{}, within {}: {}. They do not tell whose errors those were.",
      place_of(event), event.count, when, length_text(event), list_text(event.counters));
}

}  // namespace

Severity severity_of(const DeviceEvent& event) {
  if (event.is_lasting_fault()) return Severity::Critical;
  const bool is_nodes_trouble = event.is_fault || event.change == DeviceChange::FirmwareFault;
  // The counters may have risen for errors that their job got past.
  const bool has_hit_jobs = event.may_have_harmed_jobs() && event.change != DeviceChange::TransportErrors;
  return is_nodes_trouble || has_hit_jobs ? Severity::Warning : Severity::Info;
}

std::string what_happened(const DeviceEvent& event, std::string_view when) {
  const std::string phrase = when.empty() ? "" : " " + std::string(when);
  switch (event.change) {
    case DeviceChange::LinkDown:
      return link_loss_text(event, phrase);
    case DeviceChange::AddressChange:
      return address_change_text(event, phrase);
    case DeviceChange::Removed:
      return removal_text(event, phrase);
    case DeviceChange::FirmwareFault:
      return firmware_fault_text(event, phrase);
    case DeviceChange::TransportErrors:
      return transport_errors_text(event, phrase);
  }
  return {};
}

std::string users_text(const DeviceEvent& event) {
  std::vector<std::string> names;
  for (const DeviceUser& user : event.users) {
    if (std::ranges::count(names, user.owner.describe()) == 0) names.push_back(user.owner.describe());
  }
  if (names.empty()) return {};
  if (event.change == DeviceChange::TransportErrors)
    return fmt::format(" They rose while {} ran, whose own errors the agent cannot read.",
                       list_text(names, 4));
  return fmt::format(" At about that time, {} {} using the device.", list_text(names, 4),
                     names.size() == 1 ? "was" : "were");
}

Fix device_event_fix(const DeviceEvent& event) {
  switch (event.change) {
    case DeviceChange::LinkDown:
      if (event.was_switched_off)
        return privileged(
            {"Find what set the interface down, such as a network manager, and drain the node before such "
             "work."},
            {.own = "Start again any job that lost its connections.",
             .request = "Find what set the node's RDMA interface down."});
      return privileged(
          {"Unless somebody was at work on it, check the cable, its transceivers and the log of the switch "
           "port."},
          {.own = "Start again any job that lost its connections.",
           .request = "Check the node's cable, transceivers and switch port."});
    case DeviceChange::AddressChange:
      return {
          "None is needed if that was meant. Connections from an address that has gone fail, and a fixed GID "
          "index may now name another address."};
    case DeviceChange::Removed:
      if (event.has_left_bus && !event.until)
        return privileged({"Drain the node, and look for PCIe errors:", "dmesg",
                           ". Power-cycle it, and reseat or replace the adapter."},
                          {.own = "Run the job on another node.",
                           .request = "Drain the node; its adapter has left the PCI bus."});
      return privileged(
          {"For why it was removed, read", "dmesg",
           ". Its jobs must be started again once it is back. Drain a node before its driver is reloaded."},
          {.own = "Start the job again once the device is back.",
           .request = "Find in the node's kernel log why its adapter was removed."});
    case DeviceChange::FirmwareFault:
      if (event.is_lasting_fault())
        return privileged({"Drain the node, and keep the kernel's log for the vendor:", "dmesg",
                           ". Then reload the driver, or else power-cycle the node."},
                          {.own = "Run the job on another node.",
                           .request = "Drain the node and reset its adapter, whose firmware has stopped."});
      return privileged(
          {"If it happens again, drain the node, and give the vendor the output of", "dmesg", "."},
          {.own = "Start again any job that lost its connections.",
           .request = "The adapter's firmware had a fault; check the kernel log."});
    case DeviceChange::TransportErrors:
      return {
          "If a job failed or hangs, look in its output for a completion with an error, and then at its "
          "peers."};
  }
  return {};
}

}  // namespace verbscope
