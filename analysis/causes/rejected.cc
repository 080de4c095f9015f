// The cause `rejected`: the peer refused a connection of rdma_cm.
#include "analysis/causes/connection.h"

namespace verbscope {
namespace {

// iWARP is refused by TCP, with an errno.
Ruling test_rejected(const Inquiry& inquiry, Event& event) {
  const FailedCall& call = inquiry.call;
  if (call.status != kRejected) return Ruling::NoSign;
  if (call.service_port) event.add_fact(kServicePortFact, *call.service_port);
  // When two ranks of libfabric connect to each other at once, one of them rejects the other as a matter of
  // course.
  if (call.vendor_error == kRejectedByProgram) event.outcome = EventOutcome::Probe;
  return Ruling::Proven;
}

bool has_no_listener(const Event& event) {
  constexpr uint64_t kInvalidServiceId = 8;  // Of enum ib_cm_rej_reason.
  return event.vendor_error == kInvalidServiceId || event.error == "ECONNREFUSED";
}

std::string rejected_text(const Event& event) {
  const std::string port = event.fact_text(kServicePortFact);
  if (has_no_listener(event))
    return fmt::format("Nothing was listening through rdma_cm at {}{}.", peer_text(event),
                       port.empty() ? "" : ", port " + port);
  if (event.vendor_error == kRejectedByProgram)
    return "The program at the other end turned the connection down.";
  return fmt::format("The peer's connection manager refused it{}.",
                     event.vendor_error ? fmt::format(", with the reason {}", *event.vendor_error) : "");
}

Fix rejected_fix(const Event& event) {
  if (!has_no_listener(event))
    return {"Look in the log of the program at " + peer_text(event) + " for its reason."};
  return {
      "Start the server first, and check the address and the port. For what listens, run this on the peer's "
      "node:",
      "rdma resource show cm_id", "."};
}

}  // namespace

CauseRule rejected_rule() {
  return {.name = "rejected", .test = test_rejected, .text = rejected_text, .fix = rejected_fix};
}

}  // namespace verbscope
