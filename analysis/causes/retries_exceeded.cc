// The cause `retries_exceeded`: the peer stopped answering.
//
// A dead peer, a switch that drops packets and a switch's small MTU all look alike from this side.
#include "analysis/causes/connection.h"

namespace verbscope {
namespace {

constexpr std::string_view kOwnLinkFact = "own_link";  // "up"

// A connection that never carried anything may never have been able to.
void add_suspect(const Inquiry& inquiry, Event& event) {
  constexpr uint64_t kLargestWithoutJumboFrames = 1024;
  const Port* port = port_of(inquiry);
  const Gid* own = own_gid(inquiry);
  if (inquiry.call.had_succeeded || port == nullptr || !port->is_ethernet()) return;
  const bool crosses_no_router = own != nullptr && !own->is_routable();
  if (crosses_no_router && add_any_routable_gid(inquiry, event)) {
    event.add_fact(kSuspectFact, "gid_index");
  } else if (first_connection(event).path_mtu > kLargestWithoutJumboFrames) {
    event.add_fact(kSuspectFact, "path_mtu");
  }
}

Ruling test_retries_exceeded(const Inquiry& inquiry, Event& event) {
  if (inquiry.call.status != kRetriesExceeded) return Ruling::NoSign;
  const Port* port = port_of(inquiry);
  if (port != nullptr && port->is_active() && change_behind(inquiry, DeviceChange::LinkDown) == nullptr)
    event.add_fact(kOwnLinkFact, "up");
  add_own_gid(inquiry, event);
  add_suspect(inquiry, event);
  return Ruling::Proven;
}

std::string retries_exceeded_text(const Event& event) {
  std::string text = "The peer stopped answering.";
  if (event.fact(kOwnLinkFact) != nullptr)
    text += " This node's link was up, and was not seen to drop at that time.";
  const std::string suspect = event.fact_text(kSuspectFact);
  if (suspect.empty()) return text;
  text += " No good completion was seen before, so a suspect is ";
  if (suspect == "gid_index")
    return text + fmt::format("the GID index, {}: it is link-local or RoCE v1, and crosses no router.",
                              first_connection(event).gid_index.value_or(0));
  return text + fmt::format("the path MTU of {}, which needs jumbo frames on every hop.",
                            first_connection(event).path_mtu.value_or(0));
}

Fix retries_exceeded_fix(const Event& event) {
  if (const auto fix = fitting_gid_fix(event)) return *fix;
  const std::string own = look_at_peer_text(event) + ", and see whether its rank ended or its link dropped.";
  const char* suspect = event.fact(kSuspectFact) != nullptr ? "MTU" : "counters of errors and drops";
  return privileged(
      {fmt::format(
          "{} If both ends are in order, the fabric between them is the suspect: check the switches' {}.",
          own, suspect)},
      {.own = own, .request = fmt::format("If neither did, check the switches' {}.", suspect)});
}

}  // namespace

CauseRule retries_exceeded_rule() {
  return {.name = "retries_exceeded",
          .test = test_retries_exceeded,
          .text = retries_exceeded_text,
          .fix = retries_exceeded_fix};
}

}  // namespace verbscope
