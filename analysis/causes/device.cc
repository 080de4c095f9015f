// The cause `device`: the adapter's own maximum of QPs, CQs, MRs and the like, or its table of registered
// pages.

#include "analysis/causes/rule.h"
#include "analysis/drivers/driver.h"

namespace verbscope {

namespace {

// An entry covers a page at least, so these are 1 GiB with pages of 4 KiB, and 16 GiB with those of 64.
uint64_t fewer_bytes_than_any_table_covers(const Host& host) { return (uint64_t{1} << 18) * host.page_bytes; }

// How much a process had registered is not known once it has exited. Without a call, any may have.
Count registered_then(const Inquiry& inquiry) {
  const DeviceReport& device = *inquiry.device;
  const Figure& mrs = device.resources[Resource::Mr];
  const bool has_freed_some =
      inquiry.refusal != nullptr
          ? mrs.peak > mrs.used || device.registered_bytes == 0U
          : inquiry.call.held[Resource::Mr] > still_held_by(inquiry.process, device.name, Resource::Mr);
  return has_freed_some ? std::nullopt : device.registered_bytes;
}

void add_registered_bytes(const Inquiry& inquiry, Event& event) {
  const DeviceReport& device = *inquiry.device;
  event.used = registered_then(inquiry);
  event.limit = device.registered_limit_bytes;
  event.limit_is_in_bytes = true;
  event.limit_is_configured = device.registered_limit_bytes.has_value();
  if (event.used) event.holders = holders_of(device.name, std::nullopt, inquiry.now);
  event.identity = device.identity;
}

// A device that refuses an MR with most of their number unused has run out of entries for their pages.
bool refused_mr_for_its_pages(const Inquiry& inquiry, const Event& event) {
  const DeviceReport& device = *inquiry.device;
  const Moment* moment = inquiry.shared.moment_at(device, Resource::Mr, event.time);
  if (moment != nullptr &&
      reaches(moment->used_with_earlier, device.resources[Resource::Mr].limit, kFullRatio))
    return false;
  return device.driver->registration_table_fix() ||
         plus(registered_then(inquiry), event.requested_bytes.value_or(0)) >=
             fewer_bytes_than_any_table_covers(inquiry.now.host);
}

// By the errno and the figures.
bool was_at_maximum(const Inquiry& inquiry, std::optional<Resource> resource) {
  const FailedCall& call = inquiry.call;
  const DeviceReport& device = *inquiry.device;
  if (call.call == kAllocUarCall || (call.call == kOpenDeviceCall && device.driver->uar_bar)) return false;
  // Before Linux 5.18, DEVX turns the firmware's refusal into an errno.
  if (call.call == kDevxCreateCall && !counts_refusals(device) && ran_out(call.error)) return true;

  const Moment* moment = resource ? inquiry.shared.moment_at(device, *resource, call.time) : nullptr;
  if (moment == nullptr) return false;
  const Count limit = device.resources[*resource].limit;
  if (ran_out(call.error)) return reaches(moment->used_with_earlier, limit, kFullRatio);
  // Soft-RoCE says EINVAL at its maxima, and so has mlx5 some 300 short of max_qp. As that is also the errno
  // of a bad argument, it counts only at the very top.
  constexpr double kTopRatio = 0.995;
  return (call.error == "EINVAL" || call.error == "EREMOTEIO") && reaches(moment->used, limit, kTopRatio);
}

// The table's size cannot be read, so all that can be said is that much may have been registered.
bool may_have_filled_page_table(const Inquiry& inquiry) {
  const FailedCall& call = inquiry.call;
  const Count configured = inquiry.device->registered_limit_bytes;
  if (call.call != kRegisterCall || call.error != "ENOMEM") return false;
  if (!configured && !inquiry.device->driver->registration_table_fix()) return false;
  const Count wanted = plus(registered_then(inquiry), call.requested_bytes);
  if (!wanted) return true;
  return configured ? reaches(wanted, configured, kFullRatio)
                    : wanted >= fewer_bytes_than_any_table_covers(inquiry.now.host);
}

Ruling test_device(const Inquiry& inquiry, Event& event) {
  if (inquiry.device == nullptr) return Ruling::NoSign;
  const DeviceReport& device = *inquiry.device;
  const auto resource = resource_named(event.resource);
  const bool was_refused = inquiry.refusal != nullptr ? inquiry.refusal->limit == LimitKind::Device
                                                      : inquiry.shared.device_refused(device, inquiry.call);
  const bool may_infer = inquiry.refusal == nullptr && !inquiry.may_have_met_unwatched_limit();

  if (was_refused && resource == Resource::Mr && refused_mr_for_its_pages(inquiry, event)) {
    add_registered_bytes(inquiry, event);
    return Ruling::Inferred;
  }
  if (was_refused || (may_infer && was_at_maximum(inquiry, resource))) {
    event.identity = device.identity;
    if (resource) inquiry.shared.add_figures(event, device, *resource, inquiry.call);
    return Ruling::Inferred;
  }
  if (may_infer && may_have_filled_page_table(inquiry)) {
    add_registered_bytes(inquiry, event);
    return Ruling::ByElimination;
  }
  return resource && inquiry.shared.had_room(device, *resource, inquiry.call) ? Ruling::RuledOut
                                                                              : Ruling::NoSign;
}

std::string device_text(const Event& event) {
  if (!event.limit_is_in_bytes) return run_out_text(event, objects_of(event)) + holders_text(event);
  return fmt::format(
      "{} could register no more memory{}. All its users share one table of registered pages.{}",
      event.device, event.used ? ", with " + bytes_text(*event.used) + " registered" : "",
      holders_text(event));
}

Fix device_fix(const Event& event) {
  if (event.limit_is_configured) return configured_limit_fix();
  const Identity identity = event.identity.value_or(Identity());
  const Driver& driver = driver_for(identity);
  const auto resource = resource_named(event.resource);
  const UserFix for_user{
      .own = resource == Resource::Qp
                 ? "Use fewer ranks on this node, or a transport with fewer QPs (UD, XRC or DC)."
                 : "Have the job hold less on this device, or run it on another node.",
      .request =
          fmt::format("See who fills {}, and whether its maximum can be raised.", shell_word(event.device))};
  if (auto fix = event.limit_is_in_bytes ? driver.registration_table_fix() : std::nullopt)
    return privileged(*fix, for_user);
  if (auto fix = resource ? driver.maximum_fix(identity, *resource) : std::nullopt)
    return privileged(*fix, for_user);
  return privileged({fmt::format("This maximum is set by the adapter's firmware or driver. Have its jobs {}.",
                                 resource == Resource::Qp
                                     ? "use fewer ranks on it, or a transport with fewer QPs (UD, XRC or DC)"
                                     : "hold fewer at a time, or spread the work over more devices")},
                    for_user);
}

Fix lasting_device_fix(const Event& event) {
  if (event.limit_is_configured) return lasting_configured_limit_fix();
  Fix fix = device_fix(event);
  if (fix.for_user)
    fix.for_user->request =
        fmt::format("For larger jobs, see if {}'s maximum can be raised.", shell_word(event.device));
  return fix;
}

}  // namespace

CauseRule device_rule() {
  return {.name = "device",
          .test = test_device,
          .text = device_text,
          .fix = device_fix,
          .lasting_fix = lasting_device_fix};
}

}  // namespace verbscope
