#include "collectors/objects/kernel_layout.h"

#include <fmt/core.h>

#include "base/files.h"
#include "base/text.h"

namespace verbscope {
namespace {

constexpr std::string_view kUverbsModule = "ib_uverbs";

struct FieldPath {
  kernel_field_id id;
  std::string_view path;
  bool is_optional = false;
};

// clang-format off
constexpr auto kCoreFields = std::to_array<FieldPath>({
  {FIELD_TASK_DESCRIPTORS,   "task_struct.files.fdt.fd"},
  {FIELD_FILE_SYSFS_NODE,    "file.f_inode.i_private"},
  {FIELD_SYSFS_NODE_KOBJECT, "kernfs_node.priv"},
  {FIELD_UVERBS_KOBJECT,     "ib_uverbs_device.dev.kobj"},
  {FIELD_UVERBS_NUMBER,      "ib_uverbs_device.dev.devt"},
  {FIELD_UVERBS_DEVICE,      "ib_uverbs_device.ib_dev"},
  {FIELD_UVERBS_FILES,       "ib_uverbs_device.uverbs_file_list"},
  {FIELD_FILE_LINK,          "ib_uverbs_file.list"},
  {FIELD_FILE_UVERBS,        "ib_uverbs_file.device"},
  {FIELD_FILE_OBJECTS,       "ib_uverbs_file.uobjects"},
  {FIELD_FILE_CONTEXT,       "ib_uverbs_file.ucontext"},
  {FIELD_CONTEXT_NUMBER,     "ib_ucontext.res.id"},
  {FIELD_CONTEXT_OPENER,     "ib_ucontext.res.task"},
  {FIELD_TASK_PID,           "task_struct.tgid"},
  {FIELD_TASK_LIVE_THREADS,  "task_struct.signal.live.counter"},
  {FIELD_TASK_MAPPINGS,      "task_struct.group_leader.mm.map_count"},
  {FIELD_OBJECT_LINK,        "ib_uobject.list"},
  {FIELD_OBJECT_FILE,        "ib_uobject.ufile"},
  {FIELD_OBJECT_TYPE,        "ib_uobject.uapi_object.id"},
  {FIELD_OBJECT_BODY,        "ib_uobject.object"},
  {FIELD_QP_TYPE,            "ib_qp.qp_type"},
  {FIELD_MR_LENGTH,          "ib_mr.length"},
});

constexpr auto kUmemFields = std::to_array<FieldPath>({
  {FIELD_UMEM_DEVICE,       "ib_umem.ibdev"},
  {FIELD_UMEM_ADDRESS,      "ib_umem.address"},
  {FIELD_UMEM_LENGTH,       "ib_umem.length"},
  {FIELD_UMEM_IS_ON_DEMAND, "ib_umem.is_odp"},
  {FIELD_UMEM_IS_DMA_BUF,   "ib_umem.is_dmabuf"},
});
// clang-format on

std::string_view name_in(const btf& types, uint32_t offset) { return btf__name_by_offset(&types, offset); }

// A module's own types follow the kernel's, and win over them.
const btf_type* find_struct(const btf& types, std::string_view name) {
  const btf* kernel = btf__base_btf(&types);
  for (uint32_t id = kernel == nullptr ? 1 : btf__type_cnt(kernel); id < btf__type_cnt(&types); ++id) {
    const btf_type* type = btf__type_by_id(&types, id);
    if (btf_is_struct(type) && name_in(types, type->name_off) == name) return type;
  }
  return kernel == nullptr ? nullptr : find_struct(*kernel, name);
}

// Past typedefs and qualifiers. btf__resolve_type would refuse a structure that is only declared.
const btf_type* plain_type(const btf& types, uint32_t id) {
  const btf_type* type = btf__type_by_id(&types, id);
  while (type != nullptr && (btf_is_mod(type) || btf_is_typedef(type)))
    type = btf__type_by_id(&types, type->type);
  return type;
}

struct Member {
  const btf_type* type = nullptr;
  uint32_t first_bit = 0;
  uint32_t bitfield_bits = 0;
};

// It also looks within unions and structures that have no name.
std::optional<Member> find_member(const btf& types, const btf_type* parent,
                                  const std::function<bool(std::string_view, const btf_type&)>& is_wanted) {
  for (uint32_t index = 0; parent != nullptr && btf_is_composite(parent) && index < btf_vlen(parent);
       ++index) {
    const btf_member& member = btf_members(parent)[index];
    const std::string_view name = name_in(types, member.name_off);
    const btf_type* type = plain_type(types, member.type);
    const uint32_t first_bit = btf_member_bit_offset(parent, index);
    if (type != nullptr && is_wanted(name, *type))
      return Member{type, first_bit, btf_member_bitfield_size(parent, index)};
    if (auto inner = name.empty() ? find_member(types, type, is_wanted) : std::nullopt) {
      inner->first_bit += first_bit;
      return inner;
    }
  }
  return std::nullopt;
}

const btf_type* target_of(const btf& types, const btf_type& pointer) {
  const btf_type* target = plain_type(types, pointer.type);
  const bool is_only_declared = target != nullptr && btf_is_fwd(target);
  return is_only_declared ? find_struct(types, name_in(types, target->name_off)) : target;
}

Unexpected lacks(std::string_view module, std::string_view path) {
  return fail(ErrorKind::Unavailable, fmt::format("the type information of {} has no {}", module, path));
}

Result<void> add_fields(kernel_layout& layout, const btf& types, std::string_view module,
                        std::span<const FieldPath> fields) {
  for (const auto& [id, path, is_optional] : fields) {
    const auto field = find_field(types, path);
    if (!field && !is_optional) return lacks(module, path);
    layout.fields[id] = field.value_or(kernel_field());
  }
  return {};
}

Result<void> add_driver_fields(kernel_layout& layout, const btf& types, const ObjectTypes& driver) {
  // In the order of enum buffer_holder. The core has a pointer to its own part of the driver's structure.
  const std::array<std::pair<const ObjectTypes::Paths*, std::string_view>, BUFFER_HOLDERS> holders{
      {{&driver.qp, "ib_qp"},
       {&driver.cq, "ib_cq"},
       {&driver.srq, "ib_srq"},
       {&driver.mr, "ib_mr"},
       {&driver.devx_umem, ""}}};
  for (size_t holder = 0; holder < holders.size(); ++holder) {
    const auto& [paths, embedded] = holders.at(holder);
    const auto buffers =
        std::span(layout.fields).subspan(FIELD_BUFFERS + holder * kMostBuffers, kMostBuffers);
    for (size_t index = 0; index < std::min(paths->size(), buffers.size()); ++index) {
      const auto field = find_field(types, paths->at(index), embedded);
      if (!field) return lacks(driver.module, paths->at(index));
      buffers[index] = *field;
    }
  }
  const std::array devx{FieldPath{FIELD_DEVX_ID, driver.devx_id, !driver.has_devx()}};
  return add_fields(layout, types, driver.module, devx).and_then([&] {
    return add_fields(layout, types, driver.module, kUmemFields);
  });
}

}  // namespace

std::optional<kernel_field> find_field(const btf& types, std::string_view path, std::string_view embedded) {
  Member found{.type = path.empty() ? nullptr : find_struct(types, take_until(path, '.'))};
  int64_t bit = 0;
  if (!embedded.empty()) {
    const auto start = find_member(types, found.type, [&](std::string_view, const btf_type& type) {
      return btf_is_struct(&type) && name_in(types, type.name_off) == embedded;
    });
    if (!start) return std::nullopt;
    bit = -int64_t{start->first_bit};
  }

  kernel_field field{};
  const auto offsets = std::span(field.offsets);
  while (found.type != nullptr && !path.empty()) {
    if (btf_is_ptr(found.type)) {
      if (field.hops == kMostHops) return std::nullopt;
      offsets[field.hops++] = static_cast<int32_t>(std::exchange(bit, 0) / 8);
      found.type = target_of(types, *found.type);
    }
    const std::string_view name = take_until(path, '.');
    const auto has_name = [&](std::string_view seen, const btf_type&) { return seen == name; };
    found = find_member(types, found.type, has_name).value_or(Member());
    bit += found.first_bit;
  }
  if (found.type == nullptr) return std::nullopt;

  // Both architectures are little-endian. Of a structure, only the place is wanted.
  const bool is_number = btf_is_int(found.type) || btf_is_enum(found.type);
  field.bits = static_cast<uint8_t>(found.bitfield_bits != 0 ? found.bitfield_bits
                                    : is_number              ? 8 * found.type->size
                                                             : 64);
  field.first_bit = static_cast<uint8_t>(bit & 63);
  field.is_umem = btf_is_ptr(found.type) ? 1 : 0;
  offsets[field.hops] = static_cast<int32_t>((bit - field.first_bit) / 8);
  if (field.first_bit + field.bits > 64) return std::nullopt;
  return field;
}

// A module that is built into the kernel has no `initstate`, and its types are among the kernel's.
Result<void> KernelTypes::check_has_types(std::string_view module) const {
  const bool is_loaded = exists(fmt::format("{}/module/{}/initstate", sysfs_, module));
  if (!is_loaded || exists(fmt::format("{}/kernel/btf/{}", sysfs_, module))) return {};
  return fail(ErrorKind::Unavailable,
              fmt::format("the module {} was built without type information (BTF)", module));
}

Result<const btf*> KernelTypes::types_of(std::string_view module) {
  const std::string folder = sysfs_ + "/kernel/btf/";
  if (!kernel_) kernel_.reset(btf__parse_raw((folder + "vmlinux").c_str()));
  if (!kernel_) return bpf_unavailable(fail_errno(errno, "read", folder + "vmlinux").value(), sysfs_);
  const std::string path = folder + std::string(module);
  if (!exists(path)) return kernel_.get();
  Types& types = modules_[module];
  if (!types) types.reset(btf__parse_raw_split(path.c_str(), kernel_.get()));
  if (!types) return fail(ErrorKind::Unavailable, fail_errno(errno, "read", path).value().message);
  return types.get();
}

Result<kernel_layout> KernelTypes::layout_for(const ObjectTypes& driver) {
  kernel_layout layout{};
  const auto add_drivers = [&]() -> Result<void> {
    if (driver.module.empty()) return {};
    return types_of(driver.module).and_then([&](const btf* types) {
      return add_driver_fields(layout, *types, driver);
    });
  };
  // The checks come first, because reading the kernel's types takes a while.
  return check_has_types(kUverbsModule)
      .and_then([&] { return check_has_types(driver.module); })
      .and_then([&] { return types_of(kUverbsModule); })
      .and_then([&](const btf* types) { return add_fields(layout, *types, kUverbsModule, kCoreFields); })
      .and_then(add_drivers)
      .map([&] { return layout; });
}

}  // namespace verbscope
