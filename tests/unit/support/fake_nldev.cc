#include "tests/unit/support/fake_nldev.h"

#include <libmnl/libmnl.h>
#include <rdma/rdma_netlink.h>

#include <cstring>

namespace verbscope {
namespace {

constexpr uint16_t kDeviceType = 99;  // RDMA_NLDEV_ATTR_DEV_TYPE of Linux 6.11.
constexpr uint16_t kFutureAttribute = 999;

struct Table {
  Resource resource;
  const char* name;
  uint16_t command, table, entry, id;
};

#define TABLE(RESOURCE, NAME, KIND, ID)                                                    \
  Table {                                                                                  \
    Resource::RESOURCE, NAME, RDMA_NLDEV_CMD_RES_##KIND##_GET, RDMA_NLDEV_ATTR_RES_##KIND, \
        RDMA_NLDEV_ATTR_RES_##KIND##_ENTRY, RDMA_NLDEV_ATTR_RES_##ID                       \
  }
constexpr std::array kTables{TABLE(Context, "ctx", CTX, CTXN),   TABLE(Pd, "pd", PD, PDN),
                             TABLE(Cq, "cq", CQ, CQN),           TABLE(Qp, "qp", QP, LQPN),
                             TABLE(Srq, "srq", SRQ, SRQN),       TABLE(Mr, "mr", MR, MRN),
                             TABLE(CmId, "cm_id", CM_ID, CM_IDN)};

std::string message(const nlmsghdr& request, const std::function<void(nlmsghdr*)>& fill) {
  std::string bytes(1024, '\0');
  nlmsghdr* header = mnl_nlmsg_put_header(bytes.data());
  header->nlmsg_type = request.nlmsg_type;
  header->nlmsg_seq = request.nlmsg_seq;
  fill(header);
  return bytes.substr(0, header->nlmsg_len);
}

void nest(nlmsghdr* header, uint16_t type, const std::function<void()>& fill) {
  nlattr* start = mnl_attr_nest_start(header, type);
  fill();
  mnl_attr_nest_end(header, start);
}

void put_row(nlmsghdr* header, const Table& table, const ObjectRow& row) {
  mnl_attr_put_strz(header, kFutureAttribute, "from a later kernel");
  if (row.id) mnl_attr_put_u32(header, table.id, *row.id);
  if (row.context) mnl_attr_put_u32(header, RDMA_NLDEV_ATTR_RES_CTXN, *row.context);
  if (row.pd) mnl_attr_put_u32(header, RDMA_NLDEV_ATTR_RES_PDN, *row.pd);
  if (row.thread) mnl_attr_put_u32(header, RDMA_NLDEV_ATTR_RES_PID, *row.thread);
  if (row.kernel)
    mnl_attr_put_strz(header, RDMA_NLDEV_ATTR_RES_KERN_NAME,
                      std::string(row.module.empty() ? "ib_core" : row.module).c_str());
  mnl_attr_put_u64(header, RDMA_NLDEV_ATTR_RES_USECNT, row.users);
  if (table.resource == Resource::Mr) mnl_attr_put_u64(header, RDMA_NLDEV_ATTR_RES_MRLEN, row.size);
  if (table.resource == Resource::Cq)
    mnl_attr_put_u32(header, RDMA_NLDEV_ATTR_RES_CQE, static_cast<uint32_t>(row.size));
  if (row.on_demand)
    nest(header, RDMA_NLDEV_ATTR_DRIVER,
         [&] { mnl_attr_put_strz(header, RDMA_NLDEV_ATTR_DRIVER_STRING, "odp"); });
}

class Channel final : public NetlinkChannel {
 public:
  explicit Channel(std::vector<std::shared_ptr<FakeNldev>> devices) : devices_(std::move(devices)) {}

  Result<void> send(std::span<const char> bytes) override {
    const auto& request = *reinterpret_cast<const nlmsghdr*>(bytes.data());
    const auto pages = answer(request);
    pending_.insert(pending_.end(), pages.begin(), pages.end());
    return {};
  }

  Result<size_t> receive(std::span<char> buffer) override {
    if (pending_.empty()) return fail_errno(EAGAIN, "receive from", "RDMA netlink");
    const size_t length = pending_.front().copy(buffer.data(), buffer.size());
    pending_.pop_front();
    return length;
  }

 private:
  FakeNldev::Pages answer(const nlmsghdr& request) const {
    const auto command = RDMA_NL_GET_OP(request.nlmsg_type);
    if (command == RDMA_NLDEV_CMD_GET) return list(request);
    // Every other request begins with the device's index.
    const auto& device =
        devices_.at(mnl_attr_get_u32(static_cast<const nlattr*>(mnl_nlmsg_get_payload(&request))));
    if (!device) return {closing_message(message(request, [](nlmsghdr*) {}), NLMSG_ERROR, EINVAL)};
    if (command == RDMA_NLDEV_CMD_RES_GET) return {summary(request, *device)};
    if (command != RDMA_NLDEV_CMD_GET_CHARDEV)
      return dump(request, *find_by(kTables, &Table::command, command), *device);
    ++device->driver_questions;
    return {message(request, [&](nlmsghdr* header) {
      mnl_attr_put_u32(header, RDMA_NLDEV_ATTR_UVERBS_DRIVER_ID, device->driver_id);
    })};
  }

  FakeNldev::Pages list(const nlmsghdr& request) const {
    FakeNldev::Pages pages;
    for (uint32_t index = 0; index < devices_.size(); ++index) {
      if (!devices_[index]) continue;
      pages.push_back(message(request, [&](nlmsghdr* header) {
        mnl_attr_put_u32(header, RDMA_NLDEV_ATTR_DEV_INDEX, index);
        mnl_attr_put_strz(header, RDMA_NLDEV_ATTR_DEV_NAME, devices_[index]->name.c_str());
        mnl_attr_put_strz(header, RDMA_NLDEV_ATTR_FW_VERSION, "2.42.5000");
        if (devices_[index]->is_sub_device) mnl_attr_put_u8(header, kDeviceType, 1);
      }));
    }
    pages.push_back(closing_message(message(request, [](nlmsghdr*) {}), NLMSG_DONE, 0));
    return pages;
  }

  static std::string summary(const nlmsghdr& request, FakeNldev& device) {
    return message(request, [&](nlmsghdr* header) {
      const auto put = [&](const char* name, uint64_t count) {
        nest(header, RDMA_NLDEV_ATTR_RES_SUMMARY_ENTRY, [&] {
          mnl_attr_put_strz(header, RDMA_NLDEV_ATTR_RES_SUMMARY_ENTRY_NAME, name);
          mnl_attr_put_u64(header, RDMA_NLDEV_ATTR_RES_SUMMARY_ENTRY_CURR, count);
        });
      };
      nest(header, RDMA_NLDEV_ATTR_RES_SUMMARY, [&] {
        put("future", 7);
        for (const Table& table : kTables)
          put(table.name, device.claimed[table.resource].value_or(device.objects[table.resource].size()));
      });
    });
  }

  static FakeNldev::Pages dump(const nlmsghdr& request, const Table& table, FakeNldev& device) {
    ++device.dumps[table.resource];
    FakeNldev::Pages pages;
    for (const ObjectRow& row : device.objects[table.resource]) {
      pages.push_back(message(request, [&](nlmsghdr* header) {
        nest(header, table.table, [&] { nest(header, table.entry, [&] { put_row(header, table, row); }); });
      }));
    }
    pages.push_back(closing_message(message(request, [](nlmsghdr*) {}), NLMSG_DONE, 0));
    if (device.tamper) device.tamper(table.resource, pages);
    return pages;
  }

  std::vector<std::shared_ptr<FakeNldev>> devices_;
  FakeNldev::Pages pending_;
};

}  // namespace

void FakeNldev::open(uint32_t id, Pid thread, uint32_t qps, uint32_t mrs) {
  objects[Resource::Context].push_back({.id = id, .thread = thread});
  objects[Resource::Pd].push_back({.id = id, .context = id, .thread = thread, .users = qps + mrs});
  objects[Resource::Cq].push_back(
      {.id = id, .context = id, .thread = thread, .users = 2ULL * qps, .size = 63});
  const auto add = [&](Resource resource, uint32_t count, uint64_t size) {
    auto& rows = objects[resource];
    for (; count > 0; --count)
      rows.push_back(
          {.id = static_cast<uint32_t>(rows.size() + 100), .pd = id, .thread = thread, .size = size});
  };
  add(Resource::Qp, qps, 0);
  add(Resource::Mr, mrs, 1 << 20);
}

Netlink FakeNldev::connect() {
  return Netlink(connect_to({std::shared_ptr<FakeNldev>(this, [](FakeNldev*) {})}));
}

std::unique_ptr<NetlinkChannel> connect_to(std::vector<std::shared_ptr<FakeNldev>> devices) {
  return std::make_unique<Channel>(std::move(devices));
}

std::string closing_message(const std::string& page, uint16_t type, int error_number) {
  nlmsghdr original{};
  std::memcpy(&original, page.data(), sizeof original);
  return message(original, [&](nlmsghdr* header) {
    header->nlmsg_type = type;
    *static_cast<int*>(mnl_nlmsg_put_extra_header(header, sizeof(int))) = -error_number;
  });
}

}  // namespace verbscope
