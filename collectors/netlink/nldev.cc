#include "collectors/netlink/nldev.h"

#include <fmt/core.h>
#include <infiniband/ib_user_ioctl_verbs.h>
#include <netinet/in.h>
#include <rdma/rdma_netlink.h>

#include <cstring>
#include <unordered_set>

#include "base/address.h"
#include "collectors/netlink/attributes.h"

namespace verbscope {
namespace {

// RDMA_NLDEV_ATTR_DRIVER_DETAILS of Linux 6.10, without which EFA's and mlx5's own QP types are left out.
constexpr uint16_t kDriverDetails = 97;
constexpr uint16_t kSubDeviceType = 99;  // RDMA_NLDEV_ATTR_DEV_TYPE of Linux 6.11. No other device has it.

struct Kind {
  Resource resource;
  std::string_view summary_name;
  uint16_t command, table, id;
};

constexpr std::array<Kind, 7> kKinds{{
    {Resource::Context, "ctx", RDMA_NLDEV_CMD_RES_CTX_GET, RDMA_NLDEV_ATTR_RES_CTX, RDMA_NLDEV_ATTR_RES_CTXN},
    {Resource::Pd, "pd", RDMA_NLDEV_CMD_RES_PD_GET, RDMA_NLDEV_ATTR_RES_PD, RDMA_NLDEV_ATTR_RES_PDN},
    {Resource::Cq, "cq", RDMA_NLDEV_CMD_RES_CQ_GET, RDMA_NLDEV_ATTR_RES_CQ, RDMA_NLDEV_ATTR_RES_CQN},
    {Resource::Qp, "qp", RDMA_NLDEV_CMD_RES_QP_GET, RDMA_NLDEV_ATTR_RES_QP, RDMA_NLDEV_ATTR_RES_LQPN},
    {Resource::Srq, "srq", RDMA_NLDEV_CMD_RES_SRQ_GET, RDMA_NLDEV_ATTR_RES_SRQ, RDMA_NLDEV_ATTR_RES_SRQN},
    {Resource::Mr, "mr", RDMA_NLDEV_CMD_RES_MR_GET, RDMA_NLDEV_ATTR_RES_MR, RDMA_NLDEV_ATTR_RES_MRN},
    {Resource::CmId, "cm_id", RDMA_NLDEV_CMD_RES_CM_ID_GET, RDMA_NLDEV_ATTR_RES_CM_ID,
     RDMA_NLDEV_ATTR_RES_CM_IDN},
}};

// In the order of enum rdma_driver_id.
constexpr std::array kDrivers{"",    "mlx5",  "mlx4",       "cxgb3", "cxgb4", "mthca", "bnxt_re", "ocrdma",
                              "nes", "irdma", "vmw_pvrdma", "qedr",  "hns",   "usnic", "rxe",     "hfi1",
                              "qib", "efa",   "siw",        "erdma", "mana",  "ionic"};
static_assert(std::string_view(kDrivers[RDMA_DRIVER_SIW]) == "siw");

class Request {
 public:
  Request(uint16_t command, uint16_t flags) {
    mnl_nlmsg_put_header(bytes_.data());
    header().nlmsg_type = static_cast<uint16_t>(RDMA_NL_GET_TYPE(RDMA_NL_NLDEV, command));
    header().nlmsg_flags = NLM_F_REQUEST | flags;
  }
  Request(uint16_t command, uint16_t flags, uint32_t device) : Request(command, flags) {
    mnl_attr_put_u32(&header(), RDMA_NLDEV_ATTR_DEV_INDEX, device);
  }

  // A kernel that does not know the attribute skips it.
  nlmsghdr& with_driver_details() {
    mnl_attr_put_u8(&header(), kDriverDetails, 1);
    return header();
  }
  nlmsghdr& header() { return *reinterpret_cast<nlmsghdr*>(bytes_.data()); }

 private:
  alignas(nlmsghdr) std::array<char, 64> bytes_{};
};

void take_own_address(ObjectRow& row, const sockaddr_storage& address) {
  const auto& ipv4 = reinterpret_cast<const sockaddr_in&>(address);
  const auto& ipv6 = reinterpret_cast<const sockaddr_in6&>(address);
  row.service_port = ntohs(ipv4.sin_port);  // Both families have it in the same place.
  if (address.ss_family == AF_INET && ipv4.sin_addr.s_addr != INADDR_ANY)
    row.own_address = as_gid(ipv4.sin_addr);
  if (address.ss_family == AF_INET6 && !IN6_IS_ADDR_UNSPECIFIED(&ipv6.sin6_addr))
    row.own_address = ipv6.sin6_addr;
}

ObjectRow parse_row(const nlattr& entry, const Kind& kind) {
  ObjectRow row;
  for_each_attribute(entry, [&](uint16_t type, const nlattr& attribute) {
    if (type == kind.id) row.id = attribute_value<uint32_t>(attribute);
    switch (type) {
      case RDMA_NLDEV_ATTR_RES_CTXN:
        row.context = attribute_value<uint32_t>(attribute);
        break;
      case RDMA_NLDEV_ATTR_RES_PDN:
        row.pd = attribute_value<uint32_t>(attribute);
        break;
      case RDMA_NLDEV_ATTR_RES_PID:
        row.thread = attribute_value<uint32_t>(attribute);
        break;
      case RDMA_NLDEV_ATTR_RES_KERN_NAME:
        row.kernel = true;
        row.module = attribute_text(attribute);
        break;
      case RDMA_NLDEV_ATTR_RES_USECNT:
        row.users = attribute_value<uint64_t>(attribute).value_or(0);
        break;
      case RDMA_NLDEV_ATTR_RES_CQE:
        row.size = attribute_value<uint32_t>(attribute).value_or(0);
        break;
      case RDMA_NLDEV_ATTR_RES_MRLEN:
        row.size = attribute_value<uint64_t>(attribute).value_or(0);
        break;
      case RDMA_NLDEV_ATTR_RES_TYPE:
        row.type = attribute_value<uint8_t>(attribute).value_or(0);
        break;
      case RDMA_NLDEV_ATTR_RES_STATE:
        row.state = attribute_value<uint8_t>(attribute).value_or(0);
        break;
      case RDMA_NLDEV_ATTR_RES_SRC_ADDR:
        if (const auto address = attribute_value<sockaddr_storage>(attribute))
          take_own_address(row, *address);
        break;
      case RDMA_NLDEV_ATTR_DRIVER:
        for_each_attribute(attribute, [&](uint16_t inner, const nlattr& detail) {
          row.on_demand |= inner == RDMA_NLDEV_ATTR_DRIVER_STRING && attribute_text(detail) == "odp";
        });
        break;
      default:
        break;
    }
  });
  if (row.thread == 0U) row.thread.reset();  // Older kernels say 0 where newer ones say nothing.
  return row;
}

// Paging is by position, so an object made during a dump pushes another into a second page.
class RepeatFilter {
 public:
  bool is_new(Resource resource, std::optional<uint32_t> id) {
    if (!id) return true;
    // QPs do not come in the order of their numbers, and each port has its own QP 0 and QP 1.
    if (resource == Resource::Qp) return *id <= 1 || qps_.insert(*id).second;
    if (id <= highest_) return false;
    highest_ = id;
    return true;
  }

 private:
  std::optional<uint32_t> highest_;
  std::unordered_set<uint32_t> qps_;
};

}  // namespace

Result<std::vector<NetlinkDevice>> Netlink::devices() {
  std::vector<NetlinkDevice> devices;
  const auto done =
      session_.exchange(Request(RDMA_NLDEV_CMD_GET, NLM_F_DUMP).header(), [&](const nlmsghdr& message) {
        NetlinkDevice device;
        std::optional<uint32_t> index;
        for_each_attribute(message, [&](uint16_t type, const nlattr& attribute) {
          if (type == RDMA_NLDEV_ATTR_DEV_INDEX) index = attribute_value<uint32_t>(attribute);
          if (type == RDMA_NLDEV_ATTR_DEV_NAME) device.name = attribute_text(attribute);
          if (type == RDMA_NLDEV_ATTR_FW_VERSION) device.firmware = attribute_text(attribute);
          if (type == kSubDeviceType) device.is_sub_device = true;
        });
        device.index = index.value_or(0);
        if (index) devices.push_back(device);
        return Result<void>();
      });
  if (!done) return fail(done.error());
  return devices;
}

Result<std::string> Netlink::driver(uint32_t device) {
  Request request(RDMA_NLDEV_CMD_GET_CHARDEV, 0, device);
  mnl_attr_put_strz(&request.header(), RDMA_NLDEV_ATTR_CHARDEV_TYPE, "uverbs");
  uint32_t id = 0;
  const auto done = session_.exchange(request.header(), [&](const nlmsghdr& message) {
    for_each_attribute(message, [&](uint16_t type, const nlattr& attribute) {
      if (type == RDMA_NLDEV_ATTR_UVERBS_DRIVER_ID) id = attribute_value<uint32_t>(attribute).value_or(0);
    });
    return Result<void>();
  });
  if (!done) return fail(done.error());
  return id < kDrivers.size() ? kDrivers.at(id) : "";
}

Result<Counts> Netlink::summary(uint32_t device) {
  Counts counts;
  const auto take_entry = [&](uint16_t, const nlattr& entry) {
    const Kind* kind = nullptr;
    Count count;
    for_each_attribute(entry, [&](uint16_t type, const nlattr& field) {
      if (type == RDMA_NLDEV_ATTR_RES_SUMMARY_ENTRY_NAME)
        kind = find_by(kKinds, &Kind::summary_name, attribute_text(field));
      if (type == RDMA_NLDEV_ATTR_RES_SUMMARY_ENTRY_CURR) count = attribute_value<uint64_t>(field);
    });
    if (kind != nullptr) counts[kind->resource] = count;
  };
  Request request(RDMA_NLDEV_CMD_RES_GET, 0, device);
  const auto done = session_.exchange(request.with_driver_details(), [&](const nlmsghdr& message) {
    for_each_attribute(message, [&](uint16_t type, const nlattr& table) {
      if (type == RDMA_NLDEV_ATTR_RES_SUMMARY) for_each_attribute(table, take_entry);
    });
    return Result<void>();
  });
  if (!done) return fail(done.error());
  if (counts == Counts{})
    return fail(ErrorKind::Malformed, "RDMA netlink sent a summary with no known count");
  return counts;
}

Result<void> Netlink::dump(uint32_t device, Resource resource, const Budget& budget,
                           const std::function<void(const ObjectRow&)>& visit) {
  const Kind* kind = find_by(kKinds, &Kind::resource, resource);
  if (kind == nullptr) return fail(ErrorKind::Absent, "RDMA netlink does not track this resource");
  const auto over_budget = [&] {
    return fail(ErrorKind::Budget, fmt::format("the {} dump outran its time budget", name_of(resource)));
  };
  if (budget.spent()) return over_budget();

  RepeatFilter filter;
  Request request(kind->command, NLM_F_DUMP, device);
  return session_.exchange(request.with_driver_details(), [&](const nlmsghdr& message) -> Result<void> {
    bool any = false;
    for_each_attribute(message, [&](uint16_t type, const nlattr& table) {
      if (type != kind->table) return;
      for_each_attribute(table, [&](uint16_t, const nlattr& entry) {
        any = true;
        if (const ObjectRow row = parse_row(entry, *kind); filter.is_new(resource, row.id)) visit(row);
      });
    });
    // A row larger than a page makes the kernel send empty pages for ever.
    if (!any)
      return fail(ErrorKind::Malformed, fmt::format("the {} dump makes no progress", name_of(resource)));
    if (budget.spent()) return over_budget();
    return {};
  });
}

Result<std::unique_ptr<NetlinkChannel>> open_rdma_netlink() { return open_netlink_socket(NETLINK_RDMA); }

}  // namespace verbscope
