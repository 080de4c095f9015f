// The cause `remote_error`: the peer refused a request's key, access or length.
#include "analysis/causes/connection.h"

namespace verbscope {
namespace {

constexpr std::string_view kAccessError = "IBV_WC_REM_ACCESS_ERR";

Ruling test_remote_error(const Inquiry& inquiry, Event& event) {
  const std::string& status = inquiry.call.status;
  if (status == kInvalidRequest) event.add_fact(kSuspectFact, "path_mtu");
  return status.starts_with("IBV_WC_REM_") ? Ruling::Proven : Ruling::NoSign;
}

std::string remote_error_text(const Event& event) {
  if (event.status == kAccessError) {
    return "The peer refused the access: the remote key is wrong or has been deregistered, or it does not "
           "cover that range or that kind of access.";
  }
  if (event.status != kInvalidRequest) return "The peer's adapter could not carry out the request.";
  const Count mtu = first_connection(event).path_mtu;
  return fmt::format(
      "The peer found the request invalid. The suspects are a message longer than the receive's buffer, an "
      "operation that its QP does not allow, and a path MTU other than this side's{}.",
      mtu ? fmt::format(" {}", *mtu) : "");
}

Fix remote_error_fix(const Event& event) {
  const std::string look = look_at_peer_text(event);
  if (event.status == kInvalidRequest)
    return {look + ". Give both ends the same path MTU, message sizes and library version."};
  const std::string own = look +
                          ". A rank that is ending frees its memory under its peers. If that one was "
                          "running, suspect the program's buffers";
  return privileged(
      {own + ", or for GPU memory the peer's IOMMU and PCIe ACS settings."},
      {.own = own + ".", .request = "For GPU memory, check the peer's IOMMU and PCIe ACS settings."});
}

}  // namespace

CauseRule remote_error_rule() {
  return {
      .name = "remote_error", .test = test_remote_error, .text = remote_error_text, .fix = remote_error_fix};
}

}  // namespace verbscope
