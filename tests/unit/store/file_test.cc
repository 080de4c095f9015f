#include <filesystem>
#include "base/files.h"
#include "store/snapshot_file.h"
#include "tests/unit/support/checks.h"
#include "tests/unit/support/scene.h"
#include "tests/unit/support/tree.h"

namespace verbscope {
namespace {

NodeState busy() {
  Scene scene;
  scene.open(1, "mlx5_0", {.qps = 3, .mrs = 2});
  scene.snapshot.problems.push_back({Collector::Verbs, "rxe0", ErrorKind::Denied, "refused", "rxe0"});
  return {scene.snapshot};
}

TEST(SnapshotFile, ComesBackAsItWasSavedAndLeavesNoDraft) {
  const Tree tree;
  ASSERT_TRUE(save_snapshot(tree.path("saved.json"), busy()));
  const NodeState loaded = value_of(load_snapshot(tree.path("saved.json")));
  EXPECT_EQ(encode_snapshot(loaded), encode_snapshot(busy()));
  EXPECT_EQ(loaded.snapshot.devices.at(2).now.tracked[Resource::Srq], 0U);
  EXPECT_EQ(loaded.snapshot.devices.at(2).now.tracked[Resource::Uar], std::nullopt);
  EXPECT_THAT(value_of(list_folder(tree.path())), SizeIs(1));
}

TEST(SnapshotFile, ItIsCompressedOnRequestOrByItsName) {
  const Tree tree;
  ASSERT_TRUE(save_snapshot(tree.path("plain.json"), busy()));
  ASSERT_TRUE(save_snapshot(tree.path("named.json.gz"), busy()));
  ASSERT_TRUE(save_snapshot(tree.path("asked.json"), busy(), Readers::Everybody, true));
  EXPECT_EQ(value_of(read_file(tree.path("plain.json"))), encode_snapshot(busy()));
  for (const char* name : {"named.json.gz", "asked.json"}) {
    EXPECT_THAT(value_of(read_file(tree.path(name))), StartsWith("\x1f\x8b"));
    EXPECT_EQ(encode_snapshot(value_of(load_snapshot(tree.path(name)))), encode_snapshot(busy()));
  }
}

TEST(SnapshotFile, ACompressedOneThatIsCutOrDamagedIsRefused) {
  const Tree tree;
  ASSERT_TRUE(save_snapshot(tree.path("whole.gz"), busy()));
  std::string packed = value_of(read_file(tree.path("whole.gz")));
  EXPECT_THAT(error_of(load_snapshot(tree.write("cut.gz", packed.substr(0, packed.size() / 2)))),
              HasSubstr("is cut short"));
  packed[packed.size() - 6] ^= 1;  // In its checksum.
  EXPECT_THAT(error_of(load_snapshot(tree.write("damaged.gz", packed))), HasSubstr("damaged gzip"));
}

TEST(SnapshotFile, AFullDiskIsAnError) {
  for (const bool compressed : {false, true}) {
    EXPECT_THAT(error_of(save_snapshot("/dev/full", busy(), Readers::Everybody, compressed)),
                HasSubstr("o space left"));
  }
}

TEST(SnapshotFile, AReaderOfTheOldFileNeverSeesTheNew) {
  const Tree tree;
  std::filesystem::create_hard_link(tree.write("saved.json", "old"), tree.path("being-read"));
  ASSERT_TRUE(save_snapshot(tree.path("saved.json"), busy()));
  EXPECT_EQ(value_of(read_file(tree.path("being-read"))), "old");
}

TEST(SnapshotFile, OneThatIsCutAnywhereIsRefused) {
  const std::string text = encode_snapshot(busy());
  for (size_t length = 0; length < text.size() - 1; length += 37)
    ASSERT_THAT(error_of(decode_snapshot(text.substr(0, length))), HasSubstr("is cut short")) << length;
}

TEST(SnapshotFile, EachOtherFaultHasItsOwnMessage) {
  const auto refusal = [](const std::string& text) { return error_of(decode_snapshot(text)); };
  EXPECT_THAT(refusal(R"({"verbscope_snapshot": 2})"), HasSubstr("Upgrade verbscope"));
  EXPECT_THAT(refusal(R"({"devices": 7, "verbscope_snapshot": 2})"), HasSubstr("Upgrade verbscope"));
  EXPECT_THAT(refusal(R"({"devices": [{"firmware": "20.1"}]})"), HasSubstr("is not a snapshot"));
  EXPECT_THAT(refusal(R"({"verbscope_snapshot": 1, "taken_at": 1e999})"), HasSubstr("out of range"));
  EXPECT_THAT(refusal(R"({"verbscope_snapshot": 1, "pods": {}})"), HasSubstr("\"pods\" is not a list"));
  EXPECT_THAT(refusal(R"({"devices": []})"), HasSubstr("is not a snapshot"));
  EXPECT_THAT(refusal("# HELP"), HasSubstr("not valid JSON"));
  EXPECT_THAT(refusal(std::string(100'000, '[')), HasSubstr("nested"));
  EXPECT_THAT(refusal(R"({"verbscope_snapshot": 1, "processes": [{"pid": -1}]})"),
              HasSubstr("\"pid\" is not a count"));
  EXPECT_THAT(refusal(R"({"verbscope_snapshot": 1, "host": {"page_bytes": 0}})"), HasSubstr("page size"));
  EXPECT_THAT(refusal(R"({"verbscope_snapshot": 1, "devices": [{"name": "a"}, {"name": "a"}]})"),
              HasSubstr("distinct"));
}

TEST(SnapshotFile, BracketsInANameAreNoNesting) {
  Snapshot snapshot = busy().snapshot;
  snapshot.host.name = "\"" + std::string(40, '[') + "\\";
  EXPECT_EQ(value_of(decode_snapshot(encode_snapshot({snapshot}))).snapshot.host.name, snapshot.host.name);
}

TEST(SnapshotFile, AnEndlessOneIsRefused) {
  EXPECT_THAT(error_of(load_snapshot("/dev/zero")), HasSubstr("the limit is 128 MiB"));
}

TEST(SnapshotFile, OneThatWouldTakeFarMoreMemoryThanItsSizeIsRefused) {
  std::string sparse = R"({"verbscope_snapshot": 1, "devices": [)";
  for (int device = 0; device < 50'000; ++device) sparse += R"({"name":"a"},)";
  EXPECT_THAT(error_of(decode_snapshot(sparse + "{}]}")), HasSubstr("filled objects"));
  EXPECT_THAT(error_of(decode_snapshot(std::string(2 * kMiB, '\n'))), HasSubstr("short values"));
}

TEST(SnapshotFile, WhatALaterReleaseAddsIsSkipped) {
  const Snapshot snapshot = value_of(decode_snapshot(R"({"verbscope_snapshot": 1,
      "collectors": [{"collector": "later", "seconds": 1}, {"collector": "verbs", "later": {"seconds": []}}],
      "problems": [{"collector": "verbs", "cause": "later"}, {"collector": "later", "cause": "io"},
                   {"collector": "pods", "cause": "denied"}],
      "devices": [{"name": "a", "now": {"tracked": {"later": 1, "qp": 2}},
                   "inventory": {"qp_method": "later", "mr_method": "dump"}}]})"))
                                .snapshot;
  ASSERT_THAT(snapshot.collectors, SizeIs(1));
  EXPECT_EQ(snapshot.collectors[0].collector, Collector::Verbs);
  ASSERT_THAT(snapshot.problems, SizeIs(1));
  EXPECT_EQ(snapshot.problems[0].collector, Collector::Pods);
  const Device& device = snapshot.devices.at(0);
  EXPECT_EQ(device.now.tracked[Resource::Qp], 2U);
  EXPECT_EQ(device.inventory.qp_method, std::nullopt);
  EXPECT_EQ(device.inventory.mr_method, CountMethod::Dump);
}

TEST(SnapshotFile, RawCountsThatAreZeroTakeNoRoom) {
  EXPECT_THAT(encode_snapshot(busy()), AllOf(Not(HasSubstr("cq_users")), Not(HasSubstr("inherited"))));
}

TEST(SnapshotFile, AProblemWithoutADeviceGetsTheOneThatItsSubjectNames) {
  Snapshot snapshot = busy().snapshot;
  snapshot.problems.at(0).device.clear();
  snapshot.problems.push_back({Collector::Procfs, "fd", ErrorKind::Denied, "refused"});
  const Snapshot loaded = value_of(decode_snapshot(encode_snapshot({snapshot}))).snapshot;
  EXPECT_EQ(loaded.problems.at(0).device, "rxe0");
  EXPECT_EQ(loaded.problems.at(1).device, "");
}

TEST(SnapshotFile, AByteOrderMarkAndUnknownKeysDoNoHarm) {
  const Tree tree;
  const std::string path = tree.write(
      "saved.json", "\xef\xbb\xbf{\r\n\"verbscope_snapshot\": 1, \"later\": [1], \"taken_at\": 5}\r\n");
  EXPECT_EQ(value_of(load_snapshot(path)).snapshot.taken_at, 5);
}

}  // namespace
}  // namespace verbscope
