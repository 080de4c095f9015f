// The cause `uar`: the adapter had no doorbell page (UAR) left. It is the one limit that is learnt.

#include "analysis/causes/rule.h"
#include "analysis/drivers/driver.h"

namespace verbscope {

namespace {

// The figure is the device's own bound, which is never below its real limit, whatever a sample or a hook has
// missed. It may be above, so it is taken only when the agent's own count comes to the same.
//
// No other limit is learnt. Nothing else tells a device's refusal from the host's, or counts what was freed.
// And a device that refuses QPs or MRs far below its maximum has run out of memory or of pages, not of their
// number.
Count learn_uar_limit(const Inquiry& inquiry, const Moment& moment) {
  const DeviceReport& device = *inquiry.device;
  std::vector<ObservedLimit>& learnt = inquiry.shared.learnt;
  if (const ObservedLimit* known = find_by(learnt, &ObservedLimit::device, device.name)) return known->count;
  const Figure& uars = device.resources[Resource::Uar];
  const Count most = device.most_uars;
  const Count highest = highest_use(device, Resource::Uar);
  if (!most || uars.basis == Basis::Configured || (uars.stated_limit && most >= uars.stated_limit))
    return std::nullopt;
  const bool is_confirmed = highest == most || (highest < most && moment.used == most);
  const auto is_of_user_space = [](const OwnerUse& share) { return share.owner.scope != Scope::Kernel; };
  if (!is_confirmed || std::ranges::none_of(moment.holders_with_earlier, is_of_user_space))
    return std::nullopt;
  learnt.push_back({.device = device.name,
                    .identity = device.identity,
                    .resource = std::string(name_of(Resource::Uar)),
                    .count = *most,
                    .time = inquiry.now.taken_at,
                    .is_proven = true});
  return most;
}

bool wanted_uar_in_vain(const Inquiry& inquiry) {
  const FailedCall& call = inquiry.call;
  const DeviceReport& device = *inquiry.device;
  SharedLimits& shared = inquiry.shared;
  if (inquiry.refusal != nullptr) return inquiry.refusal->limit == LimitKind::Uar;
  if (shared.device_refused(device, call)) return call.resource == name_of(Resource::Uar);
  if (!ran_out(call.error)) return false;

  // An old stack takes its UARs with the open.
  const bool is_open = call.call == kOpenDeviceCall;
  if (is_open && shared.device_told_of_refusal(device, name_of(Resource::Uar))) return true;
  if (inquiry.may_have_met_unwatched_limit()) return false;
  if (call.call == kAllocUarCall) return true;
  if (!is_open || !device.driver->uar_bar) return false;

  // An open takes little but a UAR. Its errno is also that of a host which is short of memory.
  if (!counts_refusals(device) && !call.is_repeat && !shared.had_room(device, Resource::Uar, call))
    return true;
  const Moment* moment = shared.moment_at(device, Resource::Uar, call.time);
  return moment != nullptr &&
         reaches(moment->used_with_earlier, shared.limit_of(device, Resource::Uar), kFullRatio);
}

Ruling test_uar(const Inquiry& inquiry, Event& event) {
  if (inquiry.device == nullptr) return Ruling::NoSign;
  const DeviceReport& device = *inquiry.device;
  if (!wanted_uar_in_vain(inquiry))
    return inquiry.shared.had_room(device, Resource::Uar, inquiry.call) ? Ruling::RuledOut : Ruling::NoSign;
  const Moment* moment = inquiry.shared.moment_at(device, Resource::Uar, event.time);
  inquiry.shared.add_figures(event, device, Resource::Uar, inquiry.call,
                             moment != nullptr ? learn_uar_limit(inquiry, *moment) : std::nullopt);
  return Ruling::Inferred;
}

std::string uar_text(const Event& event) {
  return run_out_text(event, explained_plural_of(Resource::Uar)) + holders_text(event);
}

// However many QPs it has, a context of libmlx5 takes 9 UARs at most. Each further one was asked for by name,
// through a thread domain or DEVX. So a holder with 250 UARs in one context gains nothing by opening less
// often.
bool has_many_uars_per_context(const OwnerUse& holder) {
  constexpr uint64_t kMoreThanQpsTake = 16;
  return holder.contexts > 0U && holder.used > *holder.contexts * kMoreThanQpsTake;
}

// `first_step` has a place for the way in which a program takes fewer UARs.
Fix fix_that_begins(const Event& event, std::string_view first_step, std::string request) {
  const bool is_of_threads = !event.holders.empty() && has_many_uars_per_context(event.holders.front());
  const Identity identity = event.identity.value_or(Identity());
  const uint64_t factor = event.limit > 0U ? divide_up(raised_limit(event), *event.limit) : 2;
  std::optional<Fix> fix = driver_for(identity).uar_limit_fix(identity, factor);
  if (!fix)
    return {is_of_threads ? "Use fewer threads, or share thread domains among them."
                          : "Open fewer contexts on this device."};
  fix->for_user = {
      .own = "Use fewer ranks or threads on this node, open the device less often, or run on another node.",
      .request = std::move(request)};
  fix->text =
      fmt::format(fmt::runtime(first_step),
                  is_of_threads ? "use fewer threads or thread domains (ibv_alloc_td, or UARs of DEVX)"
                                : "open the device less often") +
      ", or move work to another device. " + fix->text;
  return *fix;
}

// A failure may be read long after its holders have gone.
Fix uar_fix(const Event& event) {
  if (event.limit_is_configured) return configured_limit_fix();
  const std::string device = shell_word(event.device);
  if (event.count > 0) {
    return fix_that_begins(event, "If the device is still full, end the largest holder, have it {}",
                           fmt::format("If {} is still full, free its UARs or give it more.", device));
  }
  return fix_that_begins(event, "First free UARs: end the largest holder, have it {}",
                         fmt::format("Free doorbell pages (UARs) on {}, or give it more.", device));
}

Fix lasting_uar_fix(const Event& event) {
  if (event.limit_is_configured) return lasting_configured_limit_fix();
  return fix_that_begins(
      event, "To stay within its UARs, run fewer processes, have each {}",
      fmt::format("For larger jobs, give {} more doorbell pages (UARs).", shell_word(event.device)));
}

}  // namespace

CauseRule uar_rule() {
  return {.name = "uar", .test = test_uar, .text = uar_text, .fix = uar_fix, .lasting_fix = lasting_uar_fix};
}

}  // namespace verbscope
