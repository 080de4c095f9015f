// The cause `map_count`: the most memory mappings that a process may have, vm.max_map_count.

#include "analysis/causes/launchers.h"
#include "analysis/causes/rule.h"

namespace verbscope {

namespace {

Ruling test_map_count(const Inquiry& inquiry, Event& event) {
  const FailedCall& call = inquiry.call;
  event.used = call.mappings;
  event.limit = inquiry.now.host.max_map_count;
  if (call.call == kMapCall && call.error == "ENOMEM" && reaches(event.used, event.limit, 1))
    return Ruling::Inferred;
  return event.used && event.used < event.limit ? Ruling::RuledOut : Ruling::NoSign;
}

std::string map_count_text(const Event& event) {
  return fmt::format("A process may have {} memory mappings (vm.max_map_count), and this one had {}.",
                     event.limit.value_or(0), event.used.value_or(0));
}

Fix map_count_fix(const Event& event) {
  return privileged(
      {is_container(event.launcher.value_or(Launcher::Shell))
           ? "No container can set this. On the host, as root, run"
           : "As root, run",
       fmt::format("sysctl -w vm.max_map_count={}", raised_limit(event)), ". Keep it in /etc/sysctl.d."},
      {.own = "Have each process make fewer QPs, CQs and other mappings.",
       .request = fmt::format("Raise the node's vm.max_map_count to {}.", raised_limit(event))});
}

}  // namespace

CauseRule map_count_rule() {
  return {.name = "map_count", .test = test_map_count, .text = map_count_text, .fix = map_count_fix};
}

}  // namespace verbscope
