#include <fmt/core.h>
#include "collectors/drivers/mlx5_commands.h"
#include "collectors/drivers/mlx5_queues.h"
#include "collectors/procfs/process.h"
#include "tests/unit/support/checks.h"
#include "tests/unit/support/fake_host.h"

namespace verbscope {
namespace {

class Mlx5Test : public testing::Test {
 protected:
  Mlx5Test() {
    for (const char* command :
         {"ALLOC_UAR", "DEALLOC_UAR", "CREATE_QP", "DESTROY_QP", "CREATE_CQ", "DESTROY_CQ"})
      count(command, 0);
    host.start(kFakePid, "job", 1);
  }

  void count(const std::string& command, int sent, int refused = 0) const {
    host.write("mlx5/commands/" + command + "/n", fmt::format("{}\n", sent));
    host.write("mlx5/commands/" + command + "/failed_mbox_status", fmt::format("{}\n", refused));
  }

  // It has 64 KiB to send and 64 KiB to receive.
  void add_qp(int number) const {
    const std::string folder = fmt::format("mlx5/QPs/{:#x}/", number);
    host.write(folder + "pid", fmt::format("{:#x}\n", kFakePid));
    host.write(folder + "num_send", "0x400\n");
    host.write(folder + "num_recv", "0x200\n");
    host.write(folder + "rcv_wqe_sz", "0x80\n");
  }

  CommandReading commands() { return value_of(command_reader.read(host.path("mlx5"))); }

  QueueReading queues(uint64_t budget) {
    return value_of(queue_reader.read({.folder = host.path("mlx5"),
                                       .procfs = host.path("proc"),
                                       .processes = {kFakePid},
                                       .commands = budget,
                                       .budget = std::chrono::minutes(1)}));
  }

  FakeHost host;
  CommandReader command_reader;
  QueueReader queue_reader;
};

TEST_F(Mlx5Test, RefusedCommandsMadeNothing) {
  count("ALLOC_UAR", 100, 7);
  count("DEALLOC_UAR", 30);
  const CommandReading reading = commands();
  EXPECT_EQ(reading.live[Resource::Uar], 63U);
  EXPECT_EQ(reading.firmware.refusals[Resource::Uar], 7U);
}

TEST_F(Mlx5Test, OnlyStatusesThatMeanExhaustionAreRefusals) {
  const auto refusals_after = [&](const std::string& command, int refused, int status) {
    count(command, 100, refused);
    host.write("mlx5/commands/" + command + "/last_failed_mbox_status", fmt::format("{}\n", status));
    return commands().firmware.refusals[Resource::Qp];
  };
  EXPECT_EQ(refusals_after("CREATE_QP", 1, 0x3), 0U);
  EXPECT_EQ(refusals_after("CREATE_QP", 3, 0x8), 2U);
  EXPECT_EQ(refusals_after("CREATE_QP", 9, 0x3), 2U);
  EXPECT_EQ(refusals_after("CREATE_DCT", 1, 0xf), 3U);
  EXPECT_EQ(commands().live[Resource::Qp], 91U);
}

TEST_F(Mlx5Test, TheMostUarsAreThoseGrantedLessThoseFreedBeforeTheRefusal) {
  const auto most_after = [&](int granted, int refused, int freed, int status) {
    count("ALLOC_UAR", granted + refused, refused);
    count("DEALLOC_UAR", freed);
    host.write("mlx5/commands/ALLOC_UAR/last_failed_mbox_status", fmt::format("{}\n", status));
    return commands().firmware.most_uars;
  };
  EXPECT_EQ(most_after(100, 3, 98, 0x8), std::nullopt);  // Nothing tells when those were refused.
  EXPECT_EQ(most_after(114, 4, 112, 0x3), std::nullopt);
  EXPECT_EQ(most_after(170, 5, 168, 0x8), 58U);
  EXPECT_EQ(most_after(180, 5, 168, 0x8), 68U);
}

TEST_F(Mlx5Test, ACounterThatWasResetIsNeverTrustedAgain) {
  count("ALLOC_UAR", 100);
  count("CREATE_QP", 9);
  commands();
  for (const int sent : {0, 500}) {
    count("ALLOC_UAR", sent);
    const CommandReading reading = commands();
    EXPECT_EQ(reading.live[Resource::Uar], std::nullopt);
    EXPECT_EQ(reading.live[Resource::Qp], 9U);
    EXPECT_THAT(reading.errors.at(0).message, HasSubstr("ALLOC_UAR was reset"));
  }
}

TEST_F(Mlx5Test, MoreDestroyedThanMadeShowsAnEarlierReset) {
  count("DEALLOC_UAR", 5);
  EXPECT_EQ(commands().live[Resource::Uar], std::nullopt);
}

TEST_F(Mlx5Test, QpsAreSizedWithinTheBudgetAndOnlyOnce) {
  for (int number = 0; number < 4; ++number) add_qp(number);
  const QueueReading first = queues(10);
  EXPECT_FALSE(first.complete);
  EXPECT_EQ(first.groups.at(0).qps, 2U);

  const QueueReading second = queues(10);
  EXPECT_TRUE(second.complete);
  EXPECT_EQ(second.groups.at(0).pid, kFakePid);
  EXPECT_EQ(second.groups.at(0).qp_bytes, 4U * 131072);
}

TEST_F(Mlx5Test, AQueryThatFailedIsRepeated) {
  add_qp(1);
  host.write("mlx5/QPs/0x1/num_recv", "0x0\n");
  EXPECT_THAT(queues(100).groups, IsEmpty());
  add_qp(1);
  EXPECT_EQ(queues(100).groups.at(0).qp_bytes, 131072U);
}

TEST_F(Mlx5Test, AQueueIsDatedOnTheClockOfProcesses) {
  const auto start_ticks = [](Pid pid) { return value_of(read_process("/proc", pid)).process.start_ticks; };
  const auto ticks_now = [] {
    return time_on(CLOCK_BOOTTIME).count() * static_cast<double>(sysconf(_SC_CLK_TCK));
  };
  add_qp(1);
  const uint64_t created = queues(100).groups.at(0).created_ticks.value();
  EXPECT_GE(created, start_ticks(static_cast<Pid>(getpid())));
  EXPECT_LE(static_cast<double>(created), ticks_now() + 3);
}

TEST_F(Mlx5Test, TheKernelsUmrQpIsLeftOut) {
  add_qp(1);
  host.write("mlx5/QPs/0x1/num_recv", "0x1\n");
  host.write("mlx5/QPs/0x1/rcv_wqe_sz", "0x10\n");
  host.write("mlx5/QPs/0x1/transport", "REG_UMR\n");
  EXPECT_THAT(queues(100).groups, IsEmpty());
}

}  // namespace
}  // namespace verbscope
