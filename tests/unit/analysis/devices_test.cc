#include "analysis/drivers/driver.h"
#include "tests/unit/support/checks.h"
#include "tests/unit/support/scene.h"

namespace verbscope {
namespace {

Count held_by(const Scene& scene, Scope scope, const std::string& device, Resource resource) {
  for (const OwnerReport& owner : scene.report().owners) {
    if (owner.owner.scope == scope && owner.usage.contains(device))
      return owner.usage.at(device).used[resource];
  }
  return std::nullopt;
}

TEST(Mlx4, OpensLeftFollowFromTheBar) {
  Scene scene;
  scene.open(1, "mlx4_0", {.idle = true}, 600);
  EXPECT_EQ(scene.figure("mlx4_0", Resource::Context).headroom, 294U);
  EXPECT_EQ(scene.figure("mlx4_0", Resource::Uar).basis, Basis::Derived);
  scene.snapshot.host.mlx4_en_loaded = true;
  EXPECT_EQ(scene.figure("mlx4_0", Resource::Context).headroom, 293U);
}

TEST(Mlx4, NoLimitIsMadeUp) {
  Scene unopened;
  unopened.device("mlx4_0").probe.reset();
  EXPECT_EQ(unopened.figure("mlx4_0", Resource::Uar).limit, std::nullopt);
  Scene guest;
  guest.device("mlx4_0").identity.function = "vf";
  EXPECT_EQ(guest.figure("mlx4_0", Resource::Context).headroom, std::nullopt);
}

TEST(Mlx4, WithEthernetTheRoomIsAnUpperBound) {
  Scene scene;
  EXPECT_FALSE(scene.figures("mlx4_0").uar_room_is_upper_bound);
  scene.device("mlx4_0").ports = {{"1", "InfiniBand"}, {"2", "Ethernet"}};
  EXPECT_TRUE(scene.figures("mlx4_0").uar_room_is_upper_bound);
}

TEST(Mthca, EachContextTakesAUar) {
  Scene scene;
  scene.open(1, "mlx4_0", {.idle = true}, 10);
  scene.device("mlx4_0").identity.driver = "mthca";
  EXPECT_EQ(scene.usage(1, "mlx4_0").used[Resource::Uar], 10U);
  // The BAR has 2,048 pages, and the kernel holds one.
  EXPECT_EQ(scene.figure("mlx4_0", Resource::Context).headroom, 2037U);
  EXPECT_TRUE(scene.figures("mlx4_0").uar_room_is_upper_bound);
}

TEST(Siw, ACqHasEntriesOf32BytesAndTheOtherMappingsAreQps) {
  Scene scene;
  scene.open(1, "rxe0", {.qps = 2});
  scene.device("rxe0").identity.driver = "siw";
  // 1,024 entries fill 8 pages, and the control word takes a ninth.
  scene.device("rxe0").inventory.contexts.at(0).cq_depths = {{1024, 1}};
  scene.process(1).uverbs.at(0).mappings.value().bytes = 15 * kPage;
  EXPECT_EQ(scene.figures("rxe0").cq_bytes, 9 * kPage);
  EXPECT_EQ(scene.figures("rxe0").qp_bytes, 6 * kPage);
  EXPECT_EQ(scene.figure("rxe0", Resource::Uar).used, std::nullopt);
}

TEST(Psm, TheHardwaresContextsCountAndNoVerbsContextIsOneOfThem) {
  Scene scene;
  scene.open(1, "rxe0", {.idle = true}, 3);
  scene.device("rxe0").identity = {.driver = "hfi1", .hardware_context_limit = 40};
  scene.device("rxe0").now.hardware_contexts = 30;
  EXPECT_EQ(scene.figure("rxe0", Resource::Context).headroom, 10U);
  EXPECT_EQ(scene.usage(1, "rxe0").used[Resource::Context], 0U);
  EXPECT_EQ(held_by(scene, Scope::Unknown, "rxe0", Resource::Context), 30U);
}

TEST(Mlx5, DcTargetsCountAsQpsOfNoKnownOwner) {
  Scene scene;
  scene.open(1, "mlx5_0", {.qps = 2});
  scene.device("mlx5_0").firmware.value().dcts = 4;
  EXPECT_EQ(scene.figure("mlx5_0", Resource::Qp).used, 7U);
  EXPECT_EQ(scene.usage(1, "mlx5_0").used[Resource::Qp], 2U);
  EXPECT_EQ(held_by(scene, Scope::Unknown, "mlx5_0", Resource::Qp), 4U);
}

TEST(Mlx5, AContextWithAQpTakesTwoUars) {
  Scene scene;
  scene.open(1, "mlx5_0", {.qps = 1}, 9);
  EXPECT_EQ(scene.figure("mlx5_0", Resource::Uar).used, 20U);
  EXPECT_EQ(scene.figure("mlx5_0", Resource::Uar).limit, 1020U);
  EXPECT_EQ(scene.figure("mlx5_0", Resource::Context).headroom, 500U);
  EXPECT_EQ(held_by(scene, Scope::Kernel, "mlx5_0", Resource::Uar), 2U);
}

TEST(Mlx5, WithoutDebugfsTheKernelsUarsAreAllowedFor) {
  Scene scene;
  scene.open(1, "mlx5_0", {.qps = 1}, 9);
  scene.device("mlx5_0").firmware.reset();
  scene.device("mlx5_0").now.firmware = {};
  EXPECT_EQ(scene.figure("mlx5_0", Resource::Uar).used, 18U);
  EXPECT_EQ(scene.figure("mlx5_0", Resource::Context).headroom, 500U);
}

TEST(Mlx5, UarsThatOutliveAnExecStayInTheTotalBesideTheKernels) {
  Scene scene;
  scene.open(1, "mlx5_0", {.idle = true}, 300);
  Device& device = scene.device("mlx5_0");
  scene.process(1).uverbs.at(0).mappings = UverbsMappings();
  device.now.doorbell_pages = 0;
  EXPECT_EQ(scene.figure("mlx5_0", Resource::Uar).used, 302U);
  EXPECT_EQ(scene.usage(1, "mlx5_0").used[Resource::Uar], std::nullopt);
  EXPECT_EQ(held_by(scene, Scope::Unknown, "mlx5_0", Resource::Uar), 302U);

  for (Context& context : device.inventory.contexts) {
    context.held[Resource::Uar] = 1;
    context.queues = SeenQueues{.source = QueueSource::Census};
  }
  EXPECT_EQ(scene.figure("mlx5_0", Resource::Uar).used, 302U);
  EXPECT_EQ(scene.usage(1, "mlx5_0").used[Resource::Uar], 300U);
  EXPECT_EQ(held_by(scene, Scope::Kernel, "mlx5_0", Resource::Uar), 2U);

  // A count that the contexts cannot explain is still not believed.
  device.now.firmware[Resource::Uar] = 900;
  EXPECT_EQ(scene.figure("mlx5_0", Resource::Uar).used, 300U);
}

TEST(Mlx5, OldStacksTakeEightUarsAtTheOpen) {
  Scene scene;
  scene.device("mlx5_0").probe.value().doorbells = {{0, 1}};
  EXPECT_EQ(scene.figure("mlx5_0", Resource::Context).headroom, 1018U / 8);
}

TEST(Mlx5, DevxQpsCountButHaveNoKnownOwner) {
  Scene scene;
  scene.open(1, "mlx5_0", {.qps = 2});
  scene.device("mlx5_0").now.firmware[Resource::Qp] = 33;
  EXPECT_EQ(scene.figure("mlx5_0", Resource::Qp).used, 33U);
  EXPECT_EQ(held_by(scene, Scope::Unknown, "mlx5_0", Resource::Qp), 30U);
}

TEST(Mlx5, IpoibsQpsAreTheKernels) {
  Scene scene;
  scene.open(1, "mlx5_0", {.qps = 2});
  scene.device("mlx5_0").now.firmware[Resource::Qp] = 5;
  scene.device("mlx5_0").firmware.value().ipoib_interfaces = 2;
  EXPECT_EQ(held_by(scene, Scope::Kernel, "mlx5_0", Resource::Qp), 3U);
  EXPECT_EQ(held_by(scene, Scope::Unknown, "mlx5_0", Resource::Qp), std::nullopt);
}

TEST(Mlx5, RefusalsThatAnOldKernelDoesNotCountAreNoUse) {
  Scene scene;
  scene.open(1, "mlx5_0", {.qps = 2});
  Device& device = scene.device("mlx5_0");
  device.firmware.value().refusals = {};
  device.firmware.value().unlisted_when_idle[Resource::Qp] = 5000;
  device.now.firmware[Resource::Qp] = 5003;
  device.now.firmware[Resource::Uar] = 204;
  EXPECT_EQ(scene.figure("mlx5_0", Resource::Qp).used, 3U);
  EXPECT_EQ(scene.figure("mlx5_0", Resource::Uar).used, 2U);
}

TEST(Mlx5, WithoutWriteCombiningAnIdleDeviceHasRoomForAContextOnEachUar) {
  Scene scene;
  EXPECT_EQ(scene.figure("mlx5_0", Resource::Context).headroom, 509U);
  scene.device("mlx5_0").probe.value().lacks_write_combining = true;
  EXPECT_EQ(scene.figure("mlx5_0", Resource::Context).headroom, 1018U);
}

TEST(Mlx5, AContextsUarsDependOnThePageSize) {
  const auto uars = [](uint64_t page_bytes) {
    std::vector<uint64_t> counts;
    for (const uint64_t qps : {0U, 1U, 4U, 5U, 10U, 32U, 33U, 500U})
      counts.push_back(driver_for({.driver = "mlx5"}).context_uars(qps, {}, page_bytes));
    return counts;
  };
  EXPECT_THAT(uars(4096), ElementsAre(1, 2, 3, 4, 9, 9, 9, 9));
  EXPECT_THAT(uars(65536), ElementsAre(1, 2, 2, 2, 2, 2, 3, 3));
}

TEST(ConfiguredLimits, TheLaterOfTwoWins) {
  Scene scene;
  scene.policy.limits = {{.device = "mlx*", .uars_per_context = 10}, {.device = "mlx5_0"}};
  scene.policy.limits[0].limits[Resource::Uar] = 50;
  scene.policy.limits[1].limits[Resource::Uar] = 402;
  EXPECT_EQ(scene.figure("mlx4_0", Resource::Uar).limit, 50U);
  EXPECT_EQ(scene.figure("mlx5_0", Resource::Uar).basis, Basis::Configured);
  EXPECT_EQ(scene.figure("mlx5_0", Resource::Context).headroom, 40U);
  EXPECT_EQ(scene.figure("rxe0", Resource::Uar).limit, std::nullopt);
}

TEST(Holders, TheContextOfAThreadThatExitedGoesToItsProcess) {
  Scene scene;
  scene.open(1, "rxe0", {.qps = 4});
  scene.open(2, "rxe0", {.qps = 6});
  scene.device("rxe0").inventory.contexts[1].pid.reset();
  EXPECT_EQ(scene.usage(2, "rxe0").used[Resource::Qp], 6U);
}

TEST(Holders, WhereTwoCouldHaveMadeThemTheObjectsAreOfNoKnownOwner) {
  Scene scene;
  scene.open(1, "rxe0", {.qps = 4});
  scene.open(2, "rxe0", {.qps = 6});
  for (Context& context : scene.device("rxe0").inventory.contexts) context.pid.reset();
  EXPECT_EQ(scene.usage(2, "rxe0").used[Resource::Context], 1U);
  EXPECT_EQ(held_by(scene, Scope::Unknown, "rxe0", Resource::Qp), 10U);
}

TEST(Holders, WithoutNetlinkTimesTellWhoseQueuesAreAfterPidsWrap) {
  Scene scene;
  scene.open(500, "mlx5_0", {.qps = 5});
  scene.process(500).start_ticks = 1000;
  Device& device = scene.device("mlx5_0");
  device.inventory = {};
  device.now.tracked = {};
  device.now.descriptors = 1;
  Mlx5Firmware& firmware = device.firmware.value();
  firmware.queues_complete = true;
  firmware.listed[Resource::Qp] = device.now.firmware[Resource::Qp] = 10;
  // The kernel's, under a higher id and under the one that the process has since got. Then its own two.
  firmware.queues = {{.thread = 30'000, .qps = 1, .created_ticks = 10},
                     {.thread = 500, .pid = 500, .qps = 4, .created_ticks = 20},
                     {.thread = 501, .pid = 500, .qps = 3, .created_ticks = 1000},
                     {.thread = 7, .qps = 2, .created_ticks = 1100}};
  EXPECT_EQ(scene.usage(500, "mlx5_0").used[Resource::Qp], 3U);
  EXPECT_EQ(held_by(scene, Scope::Kernel, "mlx5_0", Resource::Qp), 5U);
  EXPECT_EQ(held_by(scene, Scope::Unknown, "mlx5_0", Resource::Qp), 2U);
}

}  // namespace
}  // namespace verbscope
