#include "analysis/causes/rule.h"

#include "analysis/usage/process_limits.h"

namespace verbscope {

// Registering makes every page resident. What the process has resident already may be that very buffer, so
// 40 GiB that it has filled need nothing of the 20 GiB that are free.
std::optional<LimitUse> Inquiry::memory_limit_in_the_way() const {
  const uint64_t resident = process == nullptr ? 0 : process->facts.anonymous_bytes.value_or(0);
  std::optional<LimitUse> found;
  for (const LimitUse& use : memory_limits({.memory_cgroup = call.memory_cgroup}, now.cgroups, now.host)) {
    if (use.quota && minus(call.requested_bytes.value_or(0), resident) > use.room()) found = use;
  }
  return found;
}

bool Inquiry::is_unwatched_suspect(LimitKind kind) const {
  if (std::ranges::count(call.unwatched, kind) == 0) return false;
  if (kind != LimitKind::Memlock || call.call == kMapCall) return call.error == "EAGAIN";
  const auto resource = resource_named(call.resource);
  const bool may_pin = !resource || resource == Resource::Mr || std::ranges::count(kQueues, *resource) > 0;
  return may_pin && (call.error == "ENOMEM" || call.error == "EPERM");
}

std::string_view objects_of(const Event& event) {
  if (const auto resource = resource_named(event.resource)) return plural_of(*resource);
  return "objects";
}

std::string run_out_text(const Event& event, std::string_view what) {
  const std::string text = fmt::format("{} had run out of {}", event.device, what);
  if (!event.used) return text + ". How many were in use at that moment is not known.";
  return fmt::format("{}: {}{} were in use.", text, *event.used,
                     event.limit ? fmt::format(" of {}", *event.limit) : "");
}

// A job that asked last may hold next to nothing, so the text says whose doing it was.
std::string holders_text(const Event& event) {
  if (event.holders.empty()) return {};
  const auto amount = [&](uint64_t used) {
    return event.limit_is_in_bytes ? bytes_text(used) : std::to_string(used);
  };
  const OwnerUse& largest = event.holders.front();
  std::string text = fmt::format(" The largest holder was {}{}, with {}.", largest.owner.describe(),
                                 largest.owner == event.owner ? " itself" : "", amount(largest.used));
  std::vector<std::string> others;
  for (const OwnerUse& next : std::span(event.holders).subspan(1))
    others.push_back(with_remark(next.owner.describe(), amount(next.used)));
  return others.empty() ? text : fmt::format("{} Next came {}.", text, list_text(others));
}

Fix configured_limit_fix() {
  return privileged(
      {"This limit comes from `limits` in the config file. Use less, or raise it there if the device allows "
       "more."},
      {.own = "Have the job hold less on this device, or run it on another node.",
       .request = "See who fills the device, or raise `limits` in verbscope's config."});
}

Fix lasting_configured_limit_fix() {
  Fix fix = configured_limit_fix();
  if (fix.for_user)
    fix.for_user->request = "If the device allows more, raise `limits` in verbscope's config.";
  return fix;
}

}  // namespace verbscope
