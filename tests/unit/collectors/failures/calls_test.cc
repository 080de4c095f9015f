#include "collectors/failures/calls.h"

#include "tests/unit/support/checks.h"
#include "tests/unit/support/fake_hooks.h"

namespace verbscope {
namespace {

SeenCall decoded(const failure_event& event) {
  return decode_event(std::as_bytes(std::span(&event, 1)), 4096).value();
}

TEST(FailedCalls, MemlockIsProvenWithTheBytesThatWereAskedFor) {
  failure_event event = event_of(7, CALL_CREATE_CQ, ENOMEM);
  event.memlock_limit = 65536;
  event.pinned_pages = 8;
  event.note = {.pinned_pages = 2056, .check = CHECK_MEMLOCK};
  const FailedCall call = decoded(event).call;
  EXPECT_EQ(std::tie(call.call, call.resource, call.error), std::tuple("ibv_create_cq", "cq", "ENOMEM"));
  EXPECT_EQ(call.refused_by, LimitKind::Memlock);
  EXPECT_EQ(call.requested_bytes, 2048U * 4096);
  EXPECT_EQ(call.quota.value().used, 8U * 4096);
}

TEST(FailedCalls, ACompletionHasItsStatusAndBothEnds) {
  failure_event event = event_of(7, CALL_WORK_REQUEST, 0);
  std::tie(event.key.status, event.key.vendor_error) = std::tuple(12, 0x81);
  event.connection = {.peer = {{0, 0, htonl(0xffff), htonl(0xcb007102)}},
                      .qpn = 17,
                      .peer_qpn = 18,
                      .port = 1,
                      .gid_index = 3,
                      .mtu = 5,
                      .has_peer = 1,
                      .has_gid = 1,
                      .has_qpn = 1};
  const FailedCall call = decoded(event).call;
  EXPECT_EQ(std::tie(call.source, call.call, call.error, call.status, call.vendor_error),
            std::tuple(EventSource::Completion, "", "", "IBV_WC_RETRY_EXC_ERR", 0x81U));
  const Connection ends = call.connection.value();
  EXPECT_EQ(std::tie(ends.port, ends.gid_index, ends.path_mtu, ends.qpn, ends.peer, ends.peer_qpn),
            std::tuple(1U, 3U, 4096U, 17U, "203.0.113.2", 18U));

  event.connection = {.peer_qpn = 18, .peer_lid = 9, .mtu = 200, .has_peer = 1};
  event.key.status = 255;
  const FailedCall other = decoded(event).call;
  EXPECT_EQ(std::tie(other.status, other.connection.value().peer, other.connection.value().gid_index,
                     other.connection.value().path_mtu),
            std::tuple("IBV_WC_GENERAL_ERR", "LID 9", std::nullopt, std::nullopt));
}

TEST(FailedCalls, AnEventOfRdmaCmHasItsAddressesButNoDevice) {
  failure_event event = event_of(7, CALL_CM_CONNECT, 0);
  std::tie(event.key.status, event.key.vendor_error) = std::tuple(8, 28);
  event.cm = {
      .own = {{0, 0, htonl(0xffff), 0}}, .peer = {{htonl(0x20010db8), 0, 0, htonl(2)}}, .service_port = 7174};
  const SeenCall seen = decoded(event);
  const FailedCall& call = seen.call;
  EXPECT_EQ(std::tie(call.status, call.vendor_error, call.own_address, call.connection.value().peer,
                     call.service_port),
            std::tuple("RDMA_CM_EVENT_REJECTED", 28U, "", "2001:db8::2", 7174U));
  EXPECT_FALSE(seen.uverbs_number);
}

TEST(FailedCalls, TheUsualMemlockLimitIsOnePageOf64KiB) {
  failure_event event = event_of(7, CALL_CREATE_CQ, ENOMEM);
  event.memlock_limit = 65536;
  event.pinned_pages = 1;
  event.note = {.pinned_pages = 2, .check = CHECK_MEMLOCK};
  const FailedCall call = decode_event(std::as_bytes(std::span(&event, 1)), 65536).value().call;
  EXPECT_EQ(call.refused_by, LimitKind::Memlock);
  EXPECT_EQ(call.requested_bytes, 65536U);
  EXPECT_EQ(call.quota.value().used, 65536U);
}

TEST(FailedCalls, ACapabilityThatWasDeniedForAnotherReasonIsNoMemlock) {
  failure_event event = event_of(7, CALL_REG_MR, ENOMEM);
  event.memlock_limit = 65536;
  event.note = {.pinned_pages = 16, .check = CHECK_MEMLOCK};
  EXPECT_EQ(decoded(event).call.refused_by, std::nullopt);
  event.key.error = EPERM;
  EXPECT_EQ(decoded(event).call.refused_by, std::nullopt);
  event.memlock_limit = 0;
  EXPECT_EQ(decoded(event).call.refused_by, LimitKind::Memlock);
}

TEST(FailedCalls, TheLimitingCgroupIsFoundInEitherVersion) {
  const auto limiting = [](const std::vector<std::string>& paths) {
    failure_event event = event_of(7, CALL_GET_CONTEXT, EAGAIN, paths);
    event.note = {.check = CHECK_CGROUP_HANDLES, .cgroup_level = 2, .cgroup_used = 4, .cgroup_limit = 4};
    return decoded(event).call;
  };
  EXPECT_EQ(limiting({"/a/b/c"}).limiting_cgroup, "/a/b");
  const FailedCall v1 = limiting({"", "/r/s/t", "/slurm/uid_1/job_2", "/slurm/uid_1/job_2"});
  EXPECT_EQ(v1.limiting_cgroup, "/r/s");
  EXPECT_EQ(v1.memory_cgroup, "/slurm/uid_1/job_2");
  EXPECT_THAT(v1.cgroups, ElementsAre("/r/s/t", "/slurm/uid_1/job_2"));
}

TEST(FailedCalls, DevxIsNamedByItsOpcodeAndTellsWhatWasHeld) {
  failure_event event = event_of(7, CALL_DEVX_OBJ_CREATE, EREMOTEIO);
  event.key.devx_opcode = 0x500;
  event.key.firmware_status = 8;
  event.held.counts[HELD_QP] = 12;
  const FailedCall call = decoded(event).call;
  EXPECT_EQ(call.resource, "qp");
  EXPECT_EQ(call.firmware_status, 8U);
  EXPECT_EQ(call.held[Resource::Qp], 12U);
}

TEST(FailedCalls, EveryCallHasANameAndOtherBytesAreNoEvent) {
  for (int call = CALL_NONE + 1; call <= CALL_CM_ACCEPT; ++call)
    EXPECT_NE(decoded(event_of(7, static_cast<verbs_call>(call), EINVAL)).call.call, "");
  const failure_event event = event_of(7, CALL_NONE, EINVAL);
  EXPECT_FALSE(decode_event(std::as_bytes(std::span(&event, 1)), 4096));
  EXPECT_FALSE(decode_event(std::as_bytes(std::span(&event.key, 1)), 4096));
}

}  // namespace
}  // namespace verbscope
