// The cause `firmware_fault`: the adapter's firmware had stopped.
#include "analysis/causes/connection.h"

namespace verbscope {
namespace {

constexpr std::string_view kFirmwareFact = "firmware";  // "stopped" or "late".

// A call that met a limit or lacked a permission never came as far as the firmware.
Ruling test_firmware_fault(const Inquiry& inquiry, Event& event) {
  const FailedCall& call = inquiry.call;
  const DeviceEvent* fault = change_behind(inquiry, DeviceChange::FirmwareFault);
  if (fault == nullptr || inquiry.refusal != nullptr || call.refused_by || call.error == "EMFILE" ||
      call.error == "EACCES" || call.error == "EPERM" || call.error == "EFAULT")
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
    return {"Start the job again. If this comes back, keep the output of", "dmesg",
            " for the adapter's vendor."};
  return {"Run the job on another node. Drain this one, keep the output of", "dmesg",
          " for the adapter's vendor, and reset the adapter or reboot."};
}

}  // namespace

CauseRule firmware_fault_rule() {
  return {.name = "firmware_fault",
          .test = test_firmware_fault,
          .text = firmware_fault_text,
          .fix = firmware_fault_fix};
}

}  // namespace verbscope
