#include "collectors/objects/kernel_layout.h"

#include <fmt/format.h>

#include "base/text.h"
#include "tests/unit/support/checks.h"
#include "tests/unit/support/tree.h"

namespace verbscope {
namespace {

// The types of a kernel, or of a module on top of those.
class TypeList {
 public:
  struct Member {
    const char* name;
    int type;
    uint32_t bit;
    uint32_t bitfield_bits = 0;
  };

  explicit TypeList(const TypeList* kernel = nullptr)
      : types_(kernel == nullptr ? btf__new_empty() : btf__new_empty_split(kernel->get())) {}

  btf* get() const { return types_.get(); }
  int number(size_t bytes) const { return btf__add_int(get(), "number", bytes, 0); }
  int pointer_to(int type) const { return btf__add_ptr(get(), type); }
  int declare(const std::string& name) const { return btf__add_fwd(get(), name.c_str(), BTF_FWD_STRUCT); }

  int define(const std::string& name, const std::vector<Member>& members, bool is_union = false) const {
    const int id = (is_union ? btf__add_union : btf__add_struct)(get(), name.c_str(), 256);
    for (const Member& member : members)
      EXPECT_EQ(btf__add_field(get(), member.name, member.type, member.bit, member.bitfield_bits), 0);
    return id;
  }

  // Such as "id next*node head:list": a number, a pointer and a structure. Each starts 64 bytes after the
  // last.
  void sketch(const std::string& name, std::string_view text) {
    std::vector<std::string> names;
    std::vector<Member> members;
    names.reserve(text.size());
    for (const std::string_view word : split(text, ' ')) {
      const size_t mark = word.find_first_of("*:");
      const bool is_number = mark == std::string_view::npos;
      const std::string other(is_number ? "" : word.substr(mark + 1));
      const int type = is_number           ? number(4)
                       : word[mark] == '*' ? pointer_to(declare(other))
                                           : ids_.at(other);
      const auto bit = static_cast<uint32_t>(512 * members.size());
      members.push_back({names.emplace_back(word.substr(0, mark)).c_str(), type, bit});
    }
    ids_[name] = define(name, members);
  }

  std::string_view bytes() const {
    uint32_t size = 0;
    const void* data = btf__raw_data(get(), &size);
    return {static_cast<const char*>(data), size};
  }

 private:
  std::unique_ptr<btf, Release<btf__free>> types_;
  std::map<std::string, int> ids_;
};

// Such as "8 16 bit 32+32": the offsets of the pointers and of the word, and the field's place in that.
std::string way_to(const std::optional<kernel_field>& field) {
  if (!field) return "none";
  return fmt::format("{} bit {}+{}{}", fmt::join(std::span(field->offsets).first(field->hops + 1U), " "),
                     field->first_bit, field->bits, field->is_umem != 0 ? " pointer" : "");
}

class FindField : public testing::Test {
 protected:
  std::string find(std::string_view path, std::string_view embedded = {}) const {
    return way_to(find_field(*types.get(), path, embedded));
  }

  TypeList types;
  const int u8 = types.number(1);
  const int u32 = types.number(4);
  const int u64 = types.number(8);
};

TEST_F(FindField, ANumberIsFoundWithinItsAlignedWord) {
  types.define("qp", {{"size", u64, 0}, {"type", u32, 64}, {"state", u32, 96}, {"port", u8, 136}});
  EXPECT_EQ(find("qp.size"), "0 bit 0+64");
  EXPECT_EQ(find("qp.state"), "8 bit 32+32");
  EXPECT_EQ(find("qp.port"), "16 bit 8+8");
}

TEST_F(FindField, ABitfieldHasItsOwnWidth) {
  types.define("umem", {{"writable", u32, 256, 1}, {"is_odp", u32, 257, 1}, {"mode", u32, 290, 3}});
  EXPECT_EQ(find("umem.is_odp"), "32 bit 1+1");
  EXPECT_EQ(find("umem.mode"), "32 bit 34+3");
}

TEST_F(FindField, AFieldAcrossTwoWordsIsRefused) {
  types.define("packed", {{"address", u64, 32}});
  EXPECT_EQ(find("packed.address"), "none");
}

TEST_F(FindField, TypedefsQualifiersAndEnumsAreSeenThrough) {
  const int kind = btf__add_enum(types.get(), "kind", 4);
  const int inner = types.define("inner", {{"kind", btf__add_volatile(types.get(), kind), 32}});
  const int alias = btf__add_const(types.get(), btf__add_typedef(types.get(), "inner_t", inner));
  types.define("outer", {{"inner", alias, 128}});
  EXPECT_EQ(find("outer.inner.kind"), "16 bit 32+32");
}

TEST_F(FindField, UnionsAndStructuresWithoutANameAreSearchedAndNamedOnesAreNot) {
  const int umem = types.pointer_to(types.declare("umem"));
  const int user = types.define("", {{"umem", umem, 64}});
  const int either = types.define("", {{"index", u32, 0}, {nullptr, user, 0}}, true);
  const int named = types.define("buffer", {{"hidden", u32, 0}});
  types.define("mr", {{"buffer", named, 0}, {nullptr, either, 256}});
  EXPECT_EQ(find("mr.index"), "32 bit 0+32");
  EXPECT_EQ(find("mr.umem"), "40 bit 0+64 pointer");
  EXPECT_EQ(find("mr.hidden"), "none");
}

TEST_F(FindField, EachPointerIsAHopAlsoToAStructureThatIsOnlyDeclaredThere) {
  types.sketch("qp", "id queue*queue lost*nowhere");
  types.sketch("ring", "head tail size");
  types.sketch("queue", "id ring:ring");
  EXPECT_EQ(find("qp.queue.ring.size"), "64 192 bit 0+32");
  EXPECT_EQ(find("qp.lost"), "128 bit 0+64 pointer");
  EXPECT_EQ(find("qp.lost.size"), "none");
}

TEST_F(FindField, NoMoreHopsThanTheProgramTakes) {
  types.sketch("node", "id next*node");
  EXPECT_EQ(find("node.next.next.next.next.id"), "64 64 64 64 0 bit 0+32");
  EXPECT_EQ(find("node.next.next.next.next.next.id"), "none");
}

TEST_F(FindField, TheWayStartsAtTheEmbeddedStructure) {
  types.sketch("ib_cq", "depth");
  types.sketch("queue", "id size");
  types.sketch("own_cq", "before*queue lock core:ib_cq after");
  EXPECT_EQ(find("own_cq.after", "ib_cq"), "64 bit 0+32");
  EXPECT_EQ(find("own_cq.lock", "ib_cq"), "-64 bit 0+32");
  EXPECT_EQ(find("own_cq.before.size", "ib_cq"), "-128 64 bit 0+32");
  EXPECT_EQ(find("own_cq.after", "ib_qp"), "none");
}

TEST_F(FindField, WhatIsMissingIsNeverAnOffsetOfZero) {
  types.sketch("qp", "id");
  types.declare("cq");
  for (const char* path : {"", "srq.id", "cq.id", "qp.size", "qp.id.more", "qp..id"})
    EXPECT_EQ(find(path), "none") << path;
  EXPECT_EQ(find("srq.id", "ib_srq"), "none");
}

TEST_F(FindField, AModulesOwnStructureWinsOverTheKernels) {
  types.sketch("umem", "length");
  types.sketch("task", "state pid");
  TypeList module(&types);
  module.sketch("umem", "peer length owner*task");
  EXPECT_EQ(way_to(find_field(*module.get(), "umem.length")), "64 bit 0+32");
  EXPECT_EQ(way_to(find_field(*module.get(), "umem.owner.pid")), "128 64 bit 0+32");
}

// A sysfs with the types of a kernel and of ib_uverbs.
class KernelTypesTest : public testing::Test {
 protected:
  KernelTypesTest() {
    kernel.sketch("atomic", "counter");
    kernel.sketch("signal_struct", "live:atomic");
    kernel.sketch("task_struct",
                  "tgid files*files_struct signal*signal_struct group_leader*task_struct mm*mm");
    kernel.sketch("files_struct", "fdt*fdtable");
    kernel.sketch("fdtable", "fd");
    kernel.sketch("mm", "map_count");
    kernel.sketch("file", "f_inode*inode");
    kernel.sketch("inode", "i_private");
    kernel.sketch("kernfs_node", "priv");
  }

  static void add_uverbs_types(TypeList& types) {
    types.sketch("device", "kobj devt");
    types.sketch("restrack", "id task");
    types.sketch("ib_uverbs_device", "dev:device ib_dev uverbs_file_list");
    types.sketch("ib_uverbs_file", "list device uobjects ucontext");
    types.sketch("ib_ucontext", "res:restrack");
    types.sketch("api_object", "id");
    types.sketch("ib_uobject", "list ufile uapi_object*api_object object");
    types.sketch("ib_qp", "qp_type");
    types.sketch("ib_mr", "device length");
  }

  static void add_driver_types(TypeList& types, const std::string& more_of_umem = " is_dmabuf") {
    types.sketch("ib_umem", "ibdev address length is_odp" + more_of_umem);
    types.sketch("ib_cq", "cqe");
    types.sketch("toy_cq", "lock core:ib_cq id umem*ib_umem");
  }

  void load(const std::string& module, const std::function<void(TypeList&)>& add_types) {
    sysfs.write("kernel/btf/vmlinux", kernel.bytes());
    sysfs.write("module/" + module + "/initstate", "live\n");
    if (!add_types) return;
    TypeList types(&kernel);
    add_types(types);
    sysfs.write("kernel/btf/" + module, types.bytes());
  }

  Result<kernel_layout> layout() const { return KernelTypes(sysfs.path()).layout_for(driver); }

  static constexpr int kCqBuffer = FIELD_BUFFERS + int{OF_CQ} * kMostBuffers;

  Tree sysfs;
  TypeList kernel;
  ObjectTypes driver{.module = "toy", .cq = {"toy_cq.umem"}};
};

TEST_F(KernelTypesTest, EachFieldComesFromTheModuleThatOwnsIt) {
  kernel.sketch("ib_mr", "length");
  load("ib_uverbs", add_uverbs_types);
  load("toy", [](TypeList& types) { add_driver_types(types); });
  const kernel_layout found = value_of(layout());
  EXPECT_EQ(way_to(found.fields[FIELD_MR_LENGTH]), "64 bit 0+32");
  EXPECT_EQ(way_to(found.fields[FIELD_TASK_MAPPINGS]), "192 256 0 bit 0+32");
  EXPECT_EQ(way_to(found.fields[FIELD_UMEM_LENGTH]), "128 bit 0+32");
  EXPECT_EQ(way_to(found.fields[kCqBuffer]), "128 bit 0+64 pointer");
  for (const int unused : {kCqBuffer + 1, int{FIELD_BUFFERS}, int{FIELD_DEVX_ID}})
    EXPECT_EQ(found.fields[unused].bits, 0) << unused;
}

TEST_F(KernelTypesTest, ModulesThatAreBuiltInHaveTheirTypesInTheKernels) {
  add_uverbs_types(kernel);
  add_driver_types(kernel);
  sysfs.write("kernel/btf/vmlinux", kernel.bytes());
  EXPECT_EQ(way_to(value_of(layout()).fields[kCqBuffer]), "128 bit 0+64 pointer");
}

TEST_F(KernelTypesTest, AVendorsModuleWithoutTypesNeverBorrowsTheKernels) {
  add_uverbs_types(kernel);
  add_driver_types(kernel);
  load("toy", nullptr);
  EXPECT_THAT(error_of(layout()), StartsWith("unavailable: the module toy was built without"));
  load("ib_uverbs", nullptr);
  EXPECT_THAT(error_of(layout()), StartsWith("unavailable: the module ib_uverbs was built without"));
}

TEST_F(KernelTypesTest, AMissingFieldIsNamed) {
  load("ib_uverbs", add_uverbs_types);
  load("toy", [](TypeList& types) { add_driver_types(types, ""); });
  EXPECT_EQ(error_of(layout()), "unavailable: the type information of toy has no ib_umem.is_dmabuf");
  driver.cq = {"toy_cq.ring"};
  EXPECT_EQ(error_of(layout()), "unavailable: the type information of toy has no toy_cq.ring");
  driver = {.module = "toy", .devx_id = "devx_obj.obj_id"};
  EXPECT_EQ(error_of(layout()), "unavailable: the type information of toy has no devx_obj.obj_id");
}

TEST_F(KernelTypesTest, ADriverThatNamesNoModuleNeedsOnlyTheCoresTypes) {
  load("ib_uverbs", add_uverbs_types);
  driver = {};
  EXPECT_EQ(value_of(layout()).fields[FIELD_UMEM_LENGTH].bits, 0);
}

TEST_F(KernelTypesTest, TypesThatCannotBeReadMakeItUnavailable) {
  EXPECT_THAT(error_of(layout()), StartsWith("unavailable:"));
  load("ib_uverbs", add_uverbs_types);
  sysfs.write("kernel/btf/toy", "not BTF");
  EXPECT_THAT(error_of(layout()), AllOf(StartsWith("unavailable:"), HasSubstr("btf/toy")));
}

}  // namespace
}  // namespace verbscope
