// Which ports are read, which count as failed, and how often their links were lost: from sysfs to the
// findings.
#include <fmt/core.h>

#include "agent/metrics/exposition.h"
#include "analysis/findings/findings.h"
#include "tests/unit/support/sampler_fixture.h"

namespace verbscope {
namespace {

class SamplerOfPorts : public SamplerFixture {
 protected:
  void set_port(const char* state, const char* physical_state, int number = 1) const {
    const std::string port = fmt::format("{}/ports/{}", device, number);
    host.write(port + "/state", state);
    host.write(port + "/phys_state", physical_state);
    host.write(port + "/rate", "100 Gb/sec");
    host.write(port + "/link_layer", link_layer);
  }
  void bring_up() const { set_port("4: ACTIVE", "5: LinkUp"); }
  void pull_cable() const { set_port("1: DOWN", link_layer == "Ethernet" ? "3: Disabled" : "2: Polling"); }
  void unassign() const { set_port("1: DOWN", "5: LinkUp"); }
  void make_vf() const { host.link(device + "/device/physfn", "../0000:00:00.0"); }

  void set_interface(bool is_up, int carrier_ups, int carrier_downs) const {
    host.write(device + "/ports/1/gid_attrs/ndevs/0", "net0");
    for (const std::string& folder : {device + "/device/net/net0", std::string("sys/class/net/net0")}) {
      host.write(folder + "/dev_port", "0");
      host.write(folder + "/flags", is_up ? "0x1003" : "0x1002");
      host.write(folder + "/carrier_up_count", std::to_string(carrier_ups));
      host.write(folder + "/carrier_down_count", std::to_string(carrier_downs));
    }
  }

  void end_jobs() const {
    host.remove(fmt::format("proc/{}", kFakePid));
    host.netlink() = FakeNldev{.name = "mlx5_0"};
  }

  // After the ports have been read again.
  Report next_report() { return analyze(sample_for(std::chrono::minutes(1)), {}); }
  std::string finding() {
    std::string text;
    for (const Finding& found : findings_of(next_report())) {
      if (found.id == FindingId::PortDown) text += found.text + " " + found.fix.text;
    }
    return text;
  }
  uint64_t link_downs() { return next_report().devices.at(0).ports.at(0).history.value().link_downs; }
  std::vector<std::string> port_numbers() {
    const Report report = next_report();
    std::vector<std::string> numbers;
    for (const Port& port : report.devices.at(0).ports) numbers.push_back(port.number);
    return numbers;
  }

  std::string device = host.add_device("mlx5_0", "mlx5_core");
  std::string link_layer = "InfiniBand";
};

TEST_F(SamplerOfPorts, APortThatWasNeverCabledIsQuietButOneThatLostItsCableStaysLoud) {
  pull_cable();
  EXPECT_EQ(finding(), "");
  bring_up();
  EXPECT_EQ(finding(), "");
  pull_cable();
  sample_for(std::chrono::minutes(10));
  EXPECT_THAT(finding(), HasSubstr("Port 1 of mlx5_0 is down. It was active earlier"));
  EXPECT_THAT(report_metrics(next_report()),
              HasSubstr("verbscope_port_outage{device=\"mlx5_0\",port=\"1\"} 1"));
  bring_up();
  EXPECT_EQ(finding(), "");
}

TEST_F(SamplerOfPorts, ACabledPortWithoutASubnetManagerIsLoudUnlessItIsAnIdleVf) {
  set_port("2: INIT", "5: LinkUp");
  EXPECT_THAT(finding(), HasSubstr("subnet manager"));
  make_vf();
  EXPECT_EQ(finding(), "");
}

TEST_F(SamplerOfPorts, TheInterfaceRemembersALinkFromBeforeTheAgentStarted) {
  link_layer = "Ethernet";
  pull_cable();
  set_interface(true, 0, 1);
  EXPECT_EQ(finding(), "");
  set_interface(true, 1, 2);
  EXPECT_THAT(finding(), HasSubstr("It was active earlier"));
  set_interface(false, 1, 2);
  EXPECT_EQ(finding(), "");
}

TEST_F(SamplerOfPorts, ADownVfIsLoudOnlyOnceAProgramWorksWithIt) {
  make_vf();
  unassign();
  EXPECT_EQ(finding(), "");
  host.start_job(kFakePid, 1);
  EXPECT_THAT(finding(), HasSubstr("Programs were using the device"));
  EXPECT_THAT(finding(), HasSubstr("has a GUID"));
}

TEST_F(SamplerOfPorts, AContextThatMerelyHasTheDeviceOpenIsNoUse) {
  pull_cable();
  Snapshot snapshot = sample();
  Device& facts = snapshot.devices.at(0);
  facts.now.tracked[Resource::Context] = 1;
  Context& context = facts.inventory.contexts.emplace_back(Context{.number = 1});
  context.held[Resource::Context] = context.held[Resource::Pd] = 1;
  EXPECT_THAT(analyze(snapshot, {}).devices.at(0).outages, IsEmpty());
  context.held[Resource::Cq] = 1;
  EXPECT_THAT(analyze(snapshot, {}).devices.at(0).outages, SizeIs(1));
}

TEST_F(SamplerOfPorts, AJobOnOnePortDoesNotNeedTheUncabledOther) {
  set_port("1: DOWN", "2: Polling", 2);
  host.start_job(kFakePid, 1);
  EXPECT_EQ(finding(), "");
}

TEST_F(SamplerOfPorts, AVfThatIsHandedBackIsQuietButNotOneThatLosesItsCable) {
  make_vf();
  bring_up();
  EXPECT_EQ(finding(), "");
  unassign();
  EXPECT_EQ(finding(), "");
  EXPECT_EQ(link_downs(), 0U);
  pull_cable();
  EXPECT_THAT(finding(), HasSubstr("Check the cable"));
}

TEST_F(SamplerOfPorts, AnEthernetVfIsHandedBackWithItsInterfaceDown) {
  link_layer = "Ethernet";
  make_vf();
  bring_up();
  set_interface(true, 1, 1);
  EXPECT_EQ(finding(), "");
  pull_cable();
  set_interface(false, 1, 2);
  EXPECT_EQ(finding(), "");
  set_interface(true, 1, 2);
  EXPECT_THAT(finding(), HasSubstr("Check the cable"));
}

TEST_F(SamplerOfPorts, AVfThatGoesDownUnderAJobStaysLoudAfterTheJobHasDied) {
  make_vf();
  bring_up();
  host.start_job(kFakePid, 1);
  EXPECT_EQ(finding(), "");
  unassign();
  EXPECT_EQ(link_downs(), 1U);
  end_jobs();
  EXPECT_EQ(next_report().devices.at(0).resources[Resource::Context].used, 0U);
  EXPECT_THAT(finding(), HasSubstr("Programs were using the device"));
}

TEST_F(SamplerOfPorts, EachLossOfTheLinkCountsOnceWhetherItWasSeenOrNot) {
  bring_up();
  set_interface(true, 8, 7);
  EXPECT_EQ(link_downs(), 0U);
  set_interface(true, 11, 10);
  EXPECT_EQ(link_downs(), 3U);
  pull_cable();
  set_interface(true, 11, 11);
  EXPECT_EQ(link_downs(), 4U);
  EXPECT_EQ(link_downs(), 4U);
  bring_up();
  set_interface(true, 1, 0);  // It was made anew.
  EXPECT_EQ(link_downs(), 4U);
}

TEST_F(SamplerOfPorts, WithoutAnInterfaceTheLossesThatAreSeenCount) {
  for (uint64_t losses = 0; losses < 3; ++losses) {
    bring_up();
    EXPECT_EQ(link_downs(), losses);
    pull_cable();
    EXPECT_EQ(link_downs(), losses + 1);
  }
}

TEST_F(SamplerOfPorts, OfADeviceWithRepresentorsOnlyTheUplinkIsRead) {
  options.collectors.insert(Collector::Counters);
  link_layer = "Ethernet";
  for (int number = 1; number <= 12; ++number) {
    set_port("1: DOWN", "3: Disabled", number);
    host.write(fmt::format("{}/ports/{}/hw_counters/out_of_buffer", device, number), "0");
  }
  EXPECT_THAT(port_numbers(), ElementsAre("12"));
  EXPECT_THAT(sample().devices.at(0).counters, ElementsAre(testing::Field(&Counter::port, "12")));
  host.write(device + "/ports/1/gid_attrs/ndevs/0", "p0");
  EXPECT_THAT(port_numbers(), ElementsAre("1"));
}

TEST_F(SamplerOfPorts, AllPortsOfAnInfiniBandDeviceAreRead) {
  for (int number = 1; number <= 4; ++number) set_port("4: ACTIVE", "5: LinkUp", number);
  EXPECT_THAT(port_numbers(), ElementsAre("1", "2", "3", "4"));
}

TEST_F(SamplerOfPorts, TheGidsThatAreSetAreListedAndFollowed) {
  const auto set_gid = [&](int index, const char* gid) {
    host.write(fmt::format("{}/ports/1/gids/{}", device, index), gid);
    host.write(fmt::format("{}/ports/1/gid_attrs/types/{}", device, index), "RoCE v2");
    host.write(fmt::format("{}/ports/1/gid_attrs/ndevs/{}", device, index), "net0");
  };
  const auto gids = [&] { return next_report().devices.at(0).ports.at(0).gids; };
  for (int index = 0; index < 16; ++index) set_gid(index, "0000:0000:0000:0000:0000:0000:0000:0000");
  set_gid(0, "fe80:0000:0000:0000:0202:c9ff:fe00:0001");
  set_gid(2, "fe80:0000:0000:0000:0000:0000:0000:0000");
  const Gid first{0, "fe80::202:c9ff:fe00:1", "RoCE v2", "net0"};
  EXPECT_THAT(gids(), ElementsAre(first));
  set_gid(1, "0000:0000:0000:0000:0000:ffff:cb00:7102");
  EXPECT_THAT(gids(), ElementsAre(first, Gid{1, "203.0.113.2", "RoCE v2", "net0"}));
}

TEST_F(SamplerOfPorts, ARefusedRateIsNoFaultButAStateThatCannotBeReadIs) {
  host.remove(device + "/ports/1/rate");
  EXPECT_THAT(report_metrics(next_report()), HasSubstr("verbscope_collector_success{collector=\"ports\"} 1"));
  host.remove(device + "/ports/1/state");
  EXPECT_THAT(report_metrics(next_report()), HasSubstr("verbscope_collector_success{collector=\"ports\"} 0"));
}

}  // namespace
}  // namespace verbscope
