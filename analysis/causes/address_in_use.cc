// The cause `address_in_use`: another process has that port of rdma_cm.
#include "analysis/causes/connection.h"

namespace verbscope {
namespace {

Ruling test_address_in_use(const Inquiry& inquiry, Event& event) {
  const FailedCall& call = inquiry.call;
  const bool has_address = call.own_address.empty() || !call.surroundings.interface.empty();
  const bool is_own_port = first_connection(event).peer.empty();
  if (!call.may_have_found_port_taken() || !is_own_port || (call.error != "EADDRINUSE" && !has_address))
    return Ruling::NoSign;
  event.add_fact(kServicePortFact, call.service_port.value_or(0));
  add_own_gid(inquiry, event);
  // Of several, some may be in another network namespace, which netlink does not tell.
  const std::vector<Pid>& listeners = call.surroundings.listeners;
  for (const ProcessReport& process : inquiry.now.processes) {
    if (listeners.size() == 1 && process.facts.pid == listeners.front())
      event.holders = {{.owner = process.owner, .used = 1, .pid = process.facts.pid}};
  }
  return Ruling::Proven;
}

std::string address_in_use_text(const Event& event) {
  const std::string port = event.fact_text(kServicePortFact);
  return fmt::format(
      "{} of rdma_cm was taken{}. `ss` does not list such a port.",
      port.empty() ? "That port" : "Port " + port,
      event.holders.empty() ? "" : ": " + event.holders.front().owner.describe() + " listens on it");
}

Fix address_in_use_fix(const Event& /*event*/) {
  return {"Use another port, or end the process that has this one. For its pid, run this on the node:",
          "rdma resource show cm_id", "."};
}

}  // namespace

CauseRule address_in_use_rule() {
  return {.name = "address_in_use",
          .test = test_address_in_use,
          .text = address_in_use_text,
          .fix = address_in_use_fix};
}

}  // namespace verbscope
