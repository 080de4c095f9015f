// The cause `firmware_fault`: the adapter's firmware had stopped.
#include "analysis/causes/connection.h"

namespace verbscope {
namespace {

constexpr std::string_view kFirmwareFact = "firmware";  // "stopped" or "late".

// A call that met a limit, or lacked a permission, a GID, a route or a port, never came as far as the
// firmware. And where the peer has answered, the adapter was at work.
bool can_come_of_the_firmware(const FailedCall& call) {
  constexpr auto kKernelsOwn = std::to_array<std::string_view>(
      {"EMFILE", "EACCES", "EPERM", "EFAULT", "ENODATA", "ENETUNREACH", "EADDRINUSE", "EADDRNOTAVAIL"});
  const bool peer_has_answered =
      call.status.starts_with("IBV_WC_REM_") || call.status == kReceiverNotReady || call.status == kRejected;
  return !call.refused_by && !call.was_oom_killed && std::ranges::count(kKernelsOwn, call.error) == 0 &&
         !peer_has_answered;
}

Ruling test_firmware_fault(const Inquiry& inquiry, Event& event) {
  const FailedCall& call = inquiry.call;
  const DeviceEvent* fault = change_behind(inquiry, DeviceChange::FirmwareFault);
  if (fault == nullptr || inquiry.refusal != nullptr || !can_come_of_the_firmware(call))
    return Ruling::NoSign;
  // One late command explains only a call that timed out.
  if (!fault->is_fault && call.error != "ETIMEDOUT") return Ruling::NoSign;
  event.add_fact(kFirmwareFact, fault->is_fault ? "stopped" : "late");
  event.log_line = fault->log_line;
  return Ruling::Inferred;
}

std::string firmware_fault_text(const Event& event) {
  return fmt::format("The firmware of {} had {}, which is no fault of the job's.", event.device,
                     event.fact_text(kFirmwareFact) == "late" ? "left a command unanswered" : "stopped");
}

Fix firmware_fault_fix(const Event& event) {
  if (event.fact_text(kFirmwareFact) == "late")
    return privileged(
        {"Start the job again. If this comes back, keep the kernel's log for the adapter's vendor:", "dmesg",
         "."},
        {.own = "Start the job again.",
         .request = "The adapter's firmware was slow to answer; check the kernel log."});
  return privileged(
      {"Run the job on another node. Drain this one, and keep the kernel's log for the adapter's vendor:",
       "dmesg", ". Then reset the adapter or reboot."},
      {.own = "Run the job on another node.",
       .request = "Drain the node and reset its adapter, whose firmware has stopped."});
}

}  // namespace

CauseRule firmware_fault_rule() {
  return {.name = "firmware_fault",
          .test = test_firmware_fault,
          .text = firmware_fault_text,
          .fix = firmware_fault_fix};
}

}  // namespace verbscope
