// The cause `link_down`: the job's own port was down.
#include "analysis/causes/connection.h"

namespace verbscope {
namespace {

// The others have a reason of their own, whatever the link did.
bool can_come_of_a_dead_link(const Inquiry& inquiry) {
  const FailedCall& call = inquiry.call;
  if (call.source == EventSource::Completion)
    return call.status == kRetriesExceeded || call.status == kFlushed;
  // An interface that is set down loses its GIDs and its routes.
  return is_set_up(inquiry) && (call.error == "ETIMEDOUT" || call.error == "ENETUNREACH" ||
                                call.error == "EHOSTUNREACH" || call.error == "ENODATA");
}

Ruling test_link_down(const Inquiry& inquiry, Event& event) {
  if (!can_come_of_a_dead_link(inquiry)) return Ruling::NoSign;
  const Port* port = port_of(inquiry);
  const bool is_down = port != nullptr && port->state && !port->is_active();
  // A set-up's failure is seen at once, but a work request's may be found after the link is back. A job that
  // came after the loss has nothing to do with it.
  const DeviceEvent* loss = inquiry.call.source == EventSource::Completion
                                ? change_behind(inquiry, DeviceChange::LinkDown)
                                : nullptr;
  const bool was_hit = loss != nullptr && (loss->has_more_users ||
                                           find_by(loss->users, &DeviceUser::owner, event.owner) != nullptr);
  if (!is_down && !was_hit) return Ruling::NoSign;
  add_own_gid(inquiry, event);
  return Ruling::Inferred;
}

std::string link_down_text(const Event& /*event*/) {
  return "This node's own port was down at about that time, so the peer is not the first suspect.";
}

Fix link_down_fix(const Event& /*event*/) {
  return privileged({"Have this node's cable, transceiver and switch port checked. For the state of the port "
                     "now, run this on the node:",
                     "rdma link", ". `dmesg` tells when the link went and came."},
                    {.own = "Start the job again, on another node if the link is still down.",
                     .request = "Check the node's cable, transceiver and switch port."});
}

}  // namespace

CauseRule link_down_rule() {
  return {.name = "link_down", .test = test_link_down, .text = link_down_text, .fix = link_down_fix};
}

}  // namespace verbscope
