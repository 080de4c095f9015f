// The cause `local_error`: this side's adapter refused a request's key, access or length.
#include "analysis/causes/connection.h"

namespace verbscope {
namespace {

constexpr std::string_view kProtectionError = "IBV_WC_LOC_PROT_ERR";

Ruling test_local_error(const Inquiry& inquiry, Event& /*event*/) {
  const std::string& status = inquiry.call.status;
  return status.starts_with("IBV_WC_LOC_") || status == "IBV_WC_MW_BIND_ERR" ? Ruling::Proven
                                                                             : Ruling::NoSign;
}

std::string local_error_text(const Event& event) {
  if (event.status == kProtectionError)
    return "This node's adapter could not use the request's buffer: its key is wrong, or does not cover or "
           "allow it.";
  if (event.status == "IBV_WC_LOC_LEN_ERR")
    return "A message was longer than its buffer on this side, or than the adapter can send.";
  const Count mtu = first_connection(event).path_mtu;
  return fmt::format(
      "This node's adapter refused a request of the job's, or one that came from the peer.{}",
      mtu ? fmt::format(" The QP's path MTU is {}, which must be the same at both ends.", *mtu) : "");
}

Fix local_error_fix(const Event& event) {
  if (event.status != kProtectionError)
    return {
        "Give both ends the same message sizes, path MTU and library version. Otherwise the program has a "
        "bug."};
  return privileged(
      {"See whether the program frees or deregisters a buffer that is in use. For GPU memory, check this "
       "node's IOMMU and PCIe ACS settings."},
      {.own = "See whether the program frees or deregisters a buffer that is in use.",
       .request = "For GPU memory, check the node's IOMMU and PCIe ACS settings."});
}

}  // namespace

CauseRule local_error_rule() {
  return {.name = "local_error", .test = test_local_error, .text = local_error_text, .fix = local_error_fix};
}

}  // namespace verbscope
