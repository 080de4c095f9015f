// The cause `device_removed`: the adapter went away while the process had it open.
#include "analysis/causes/rule.h"

namespace verbscope {
namespace {

Ruling test_device_removed(const Inquiry& inquiry, Event& /*event*/) {
  return inquiry.call.device_was_removed ? Ruling::Proven : Ruling::NoSign;
}

std::string device_removed_text(const Event& event) {
  return fmt::format(
      "{} had been removed while the process had it open, as when its driver is unbound or reloaded. Every "
      "later call on that context fails too, even once the device is back.",
      event.device);
}

Fix device_removed_fix(const Event& /*event*/) {
  return privileged(
      {"Start the job again once `ibv_devices` lists the device. The node's log says why it was removed:",
       "dmesg", ". Drain a node before its driver is reloaded."},
      {.own = "Start the job again once `ibv_devices` lists the device.",
       .request = "Find in the node's kernel log why its adapter was removed."});
}

}  // namespace

CauseRule device_removed_rule() {
  return {.name = "device_removed",
          .test = test_device_removed,
          .text = device_removed_text,
          .fix = device_removed_fix};
}

}  // namespace verbscope
