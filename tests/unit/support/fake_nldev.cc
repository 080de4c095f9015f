#include "tests/unit/support/fake_nldev.h"

#include <libmnl/libmnl.h>
#include <rdma/rdma_netlink.h>

#include <cstring>

namespace verbscope {
namespace {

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
  bytes.resize(header->nlmsg_len);
  return bytes;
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
  if (row.kernel) mnl_attr_put_strz(header, RDMA_NLDEV_ATTR_RES_KERN_NAME, "ib_core");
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
  explicit Channel(FakeNldev& kernel) : kernel_(kernel) {}

  Result<void> send(std::span<const char> bytes) override {
    nlmsghdr request{};
    std::memcpy(&request, bytes.data(), sizeof request);
    const Table* table = find_by(kTables, &Table::command, RDMA_NL_GET_OP(request.nlmsg_type));
    const auto pages = table == nullptr ? FakeNldev::Pages{summary(request)} : dump(request, *table);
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
  std::string summary(const nlmsghdr& request) const {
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
          put(table.name, kernel_.claimed[table.resource].value_or(kernel_.objects[table.resource].size()));
      });
    });
  }

  FakeNldev::Pages dump(const nlmsghdr& request, const Table& table) const {
    ++kernel_.dumps[table.resource];
    FakeNldev::Pages pages;
    for (const ObjectRow& row : kernel_.objects[table.resource]) {
      pages.push_back(message(request, [&](nlmsghdr* header) {
        nest(header, table.table, [&] { nest(header, table.entry, [&] { put_row(header, table, row); }); });
      }));
    }
    pages.push_back(closing_message(message(request, [](nlmsghdr*) {}), NLMSG_DONE, 0));
    if (kernel_.tamper) kernel_.tamper(table.resource, pages);
    return pages;
  }

  FakeNldev& kernel_;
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

Netlink FakeNldev::connect() { return Netlink(std::make_unique<Channel>(*this)); }

std::string closing_message(const std::string& page, uint16_t type, int error_number) {
  nlmsghdr original{};
  std::memcpy(&original, page.data(), sizeof original);
  return message(original, [&](nlmsghdr* header) {
    header->nlmsg_type = type;
    *static_cast<int*>(mnl_nlmsg_put_extra_header(header, sizeof(int))) = -error_number;
  });
}

}  // namespace verbscope
