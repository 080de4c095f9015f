// The cause `receiver_not_ready`: the peer had no receive posted.
#include "analysis/causes/connection.h"

namespace verbscope {
namespace {

Ruling test_receiver_not_ready(const Inquiry& inquiry, Event& /*event*/) {
  return inquiry.call.status == kReceiverNotReady ? Ruling::Proven : Ruling::NoSign;
}

std::string receiver_not_ready_text(const Event& /*event*/) {
  return "The peer answered, but had no receive posted for as long as the job tried. So the network works.";
}

Fix receiver_not_ready_fix(const Event& /*event*/) {
  return {
      "See whether the peer's process is stalled or far behind. Have it post more receives, or let the "
      "sender wait for ever with an `rnr_retry` of 7 (UCX_RC_RNR_RETRY_COUNT=7)."};
}

}  // namespace

CauseRule receiver_not_ready_rule() {
  return {.name = "receiver_not_ready",
          .test = test_receiver_not_ready,
          .text = receiver_not_ready_text,
          .fix = receiver_not_ready_fix};
}

}  // namespace verbscope
