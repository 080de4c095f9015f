// How the methods, users, modules and calibrations are printed.
#include <nlohmann/json.hpp>

#include "agent/commands/calibrate.h"
#include "agent/metrics/exposition.h"
#include "agent/render/json.h"
#include "agent/render/text.h"
#include "config/config_file.h"
#include "tests/unit/support/checks.h"
#include "tests/unit/support/devx_scene.h"

namespace verbscope {
namespace {

nlohmann::json status_of(const Scene& scene) { return nlohmann::json::parse(report_json(scene.report())); }

TEST(Methods, EachFigureThatIsThereHasOneAndNoOtherDoes) {
  DevxScene scene;
  scene.start(1, {.qps = 1, .mrs = 1, .cq_depth = 31}, {.qps = 8, .cqs = 2, .uars = 1});
  const auto methods = [&] { return status_of(scene)["processes"][0]["devices"][kMlx5]["methods"]; };
  EXPECT_EQ(methods(), nlohmann::json::parse(R"({"context": "netlink", "uar": "mappings", "pd": "netlink",
      "qp": "only_user", "srq": "netlink", "mr": "netlink", "cm_id": "netlink", "registered_bytes": "netlink"})"));
  scene.see_by(QueueSource::Census);
  EXPECT_EQ(methods(), nlohmann::json::parse(R"({"context": "netlink", "uar": "census", "pd": "census",
      "cq": "census", "qp": "census", "srq": "census", "mr": "census", "cm_id": "netlink", "ah": "census",
      "qp_bytes": "census", "cq_bytes": "census", "registered_bytes": "census"})"));
}

TEST(Methods, ASumOfFiguresFromTwoIsMixed) {
  DevxScene scene;
  scene.start_job(1, 2, {.qps = 4, .cq_depth = 31});
  scene.see_by(QueueSource::Calls);
  scene.mlx5().inventory.contexts.front().queues.reset();
  const nlohmann::json device = status_of(scene)["devices"][2];
  EXPECT_EQ(device["methods"]["qp_bytes"], "mixed");
  EXPECT_EQ(device["methods"]["qp"], "firmware_counts");
  EXPECT_EQ(device["buffer_bytes"]["qp"], 16 * kPage);
}

TEST(Metrics, UsersBatchJobsModulesAndFirmwareMemoryHaveTheirSeries) {
  DevxScene scene;
  scene.start(1, {.qps = 3});
  scene.join(1, "/torque/7.head");
  scene.process(1).uid = 1000;
  scene.snapshot.users = {{1000, "ada"}};
  scene.firmware().memory_bytes = 8192;
  scene.mlx5().inventory.modules.emplace_back(ModuleUse{.module = "nvme_rdma"}).held[Resource::Qp] = 1;
  const std::string metrics = report_metrics(scene.report());
  for (const char* line :
       {R"(verbscope_owner_info{user="ada",scope="process",batch_job_id="7.head"} 1)",
        R"(verbscope_owner_used{device="mlx5_0",resource="qp",scope="kernel",comm="nvme_rdma"} 1)",
        R"(verbscope_device_firmware_memory_bytes{device="mlx5_0"} 8192)"})
    EXPECT_THAT(metrics, HasSubstr(line + std::string("\n")));
  EXPECT_THAT(metrics, Not(HasSubstr(R"(resource="ah")")));
  EXPECT_THAT(status_text(selection_of(scene.report()), {}), HasSubstr("kernel module nvme_rdma"));
}

// The device refused a UAR, and the QPs ended at the cap on memory.
Calibration calibration_of(const std::string& name) {
  Calibration calibration{
      .kernel = "6.12.0 x86_64",
      .page_bytes = kPage,
      .device = Scene().figures(kMlx5),
      .max_memory_bytes = 64 * kMiB,
      .trials = {{Resource::Uar, 1020, 1007, "ibv_create_qp", "ENOMEM", true},
                 {Resource::Qp, 100'000, 4000, "", "", false, LimitKind::Memory}},
      .checks = {{"uars", 1005, 1005, Method::Census}, {"queue_bytes", kMiB, {}, {}, true}}};
  calibration.device.name = name;
  return calibration;
}

TEST(CalibrationOutput, EndsInLinesThatTheConfigTakesWithOnlyTheLimitsThatTheDeviceSet) {
  for (const char* name : {"mlx5_0", "null"}) {
    const std::string text = calibration_text(calibration_of(name), {});
    const Settings settings = value_of(parse_config(text.substr(text.rfind("limits:")), "pasted.yaml"));
    ASSERT_THAT(settings.policy.limits, SizeIs(1));
    EXPECT_EQ(settings.policy.limits[0].device, name);
    EXPECT_EQ(settings.policy.limits[0].limits[Resource::Uar], 1007U);
    EXPECT_EQ(settings.policy.limits[0].limits[Resource::Qp], std::nullopt);
    EXPECT_THAT(text, AllOf(HasSubstr("--max-memory"), HasSubstr("not known"), Not(HasSubstr("WRONG"))));
  }
}

TEST(CalibrationOutput, AWrongFigureIsCalledOutAndAnOwnLimitGivesNoLines) {
  Calibration calibration = calibration_of(kMlx5);
  calibration.checks[0].reported = 900;
  calibration.trials[0].was_refused_by_device = false;
  calibration.trials[0].stopped_by = LimitKind::Memlock;
  EXPECT_THAT(calibration_text(calibration, {}),
              AllOf(HasSubstr("WRONG"), HasSubstr("(ulimit -l)"), Not(HasSubstr("limits:"))));
}

TEST(CalibrationOutput, TheJsonHasTheConfigsKeys) {
  const auto json = nlohmann::json::parse(calibration_json(calibration_of(kMlx5)));
  EXPECT_EQ(json["limits"], nlohmann::json::parse(R"({"device": "mlx5_0", "uar": 1007})"));
  EXPECT_EQ(json["trials"][0]["stopped_by"], "device");
  EXPECT_EQ(json["trials"][1]["stopped_by"], "memory");
  EXPECT_EQ(json["checks"][0]["right"], true);
  EXPECT_FALSE(json["checks"][1].contains("right"));
}

}  // namespace
}  // namespace verbscope
