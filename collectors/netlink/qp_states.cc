#include "collectors/netlink/qp_states.h"

#include <span>

namespace verbscope {
namespace {

// The kernel's enum ib_qp_type and enum ib_qp_state.
constexpr std::array kTypes{"SMI",           "GSI", "RC",         "UC",      "UD",     "RAW_IPV6",
                            "RAW_ETHERTYPE", "",    "RAW_PACKET", "XRC_INI", "XRC_TGT"};
constexpr std::array kStates{"RESET", "INIT", "RTR", "RTS", "SQD", "SQE", "ERR"};
constexpr uint8_t kDriverType = 0xff;

std::string name_in(std::span<const char* const> names, uint8_t value) {
  return value < names.size() && *names[value] != '\0' ? names[value] : std::to_string(value);
}

}  // namespace

Result<std::vector<QpState>> count_qp_states(Netlink& netlink, uint32_t device, const Budget& budget) {
  std::map<std::pair<uint8_t, uint8_t>, uint64_t> counts;
  const auto done = netlink.dump(device, Resource::Qp, budget, [&](const ObjectRow& row) {
    ++counts[{row.type, row.state}];
  });
  if (!done) return fail(done.error());
  std::vector<QpState> states;
  for (const auto& [key, qps] : counts) {
    const auto [type, state] = key;
    states.push_back({type == kDriverType ? "DRIVER" : name_in(kTypes, type), name_in(kStates, state), qps});
  }
  return states;
}

}  // namespace verbscope
