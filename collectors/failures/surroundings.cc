// Reads what may explain a failure that has just happened: the routes to its peer, the holder of a port of
// rdma_cm, and whether a GPU's memory can be registered at all.
#include "base/address.h"
#include "base/files.h"
#include "collectors/netlink/network_namespace.h"
#include "collectors/netlink/routes.h"
#include "collectors/procfs/process.h"
#include "collectors/sources.h"

namespace verbscope {
namespace {

// These lend a GPU's pages to the RDMA drivers.
bool has_peer_memory_module(const std::string& sysfs) {
  return std::ranges::any_of(std::array{"nvidia_peermem", "nv_peer_mem", "efa_nv_peermem"},
                             [&](const char* module) { return exists(sysfs + "/module/" + module); });
}

// The agent's own comes first, and the others are listed only if that is not the one.
class NetworkNamespaces {
 public:
  explicit NetworkNamespaces(std::string procfs) : procfs_(std::move(procfs)) {}

  // Calls `work` inside each in turn, until it returns true.
  void search(const std::function<bool()>& work, Count only_inode = {}) {
    if ((!only_inode || only_inode == inode_of("/proc/self/ns/net")) && work()) return;
    if (!others_) others_ = list_network_namespaces(procfs_).value_or(std::vector<NetworkNamespace>());
    for (const NetworkNamespace& other : *others_) {
      bool is_found = false;
      // One that cannot be entered gives no verdict.
      if (!only_inode || only_inode == other.inode)
        std::ignore = run_inside(other, [&] { is_found = work(); });
      if (is_found) return;
    }
  }

 private:
  std::string procfs_;
  std::optional<std::vector<NetworkNamespace>> others_;
};

// The kernel looks a route up where the GID's interface is, which need not be where the job is
// (set_addr_netns_by_gid_rcu in drivers/infiniband/core/addr.c). sysfs gives only the interface's name, and
// every pod may have a "net1". So it is the namespace in which that name has that address.
void add_route_from(Surroundings& found, const Gid& gid, const std::string& peer, NetworkNamespaces& spaces) {
  spaces.search([&] {
    if (interface_with(gid.address) != gid.interface) return false;
    if (auto route = find_route(peer, gid.address, gid.interface)) {
      route->gid_index = gid.index;
      found.routes.push_back(std::move(*route));
    }
    return true;
  });
}

// What is to be asked about one failure.
struct Question {
  std::string peer;
  std::vector<Gid> sources;
  std::string own_address;
  Count network_namespace;  // Only for rdma_cm, which chooses a GID by the job's own routes.
  bool operator==(const Question&) const = default;
};

Surroundings answer(const Question& question, NetworkNamespaces& spaces) {
  Surroundings found;
  for (const Gid& gid : question.sources) add_route_from(found, gid, question.peer, spaces);
  if (!question.network_namespace) return found;
  const auto ask_as_the_job = [&] {
    if (!question.own_address.empty()) found.interface = interface_with(question.own_address).value_or("");
    if (const auto route = find_route(question.peer, question.own_address, found.interface))
      found.routes.push_back(*route);
    return true;
  };
  spaces.search(ask_as_the_job, question.network_namespace);
  return found;
}

// Its own GID, and after a failed set-up a few that might have done instead.
std::vector<Gid> sources_for(const FailedCall& call, const Connection& connection, const Snapshot& snapshot) {
  constexpr size_t kMostOthers = 8;
  const Device* device = find_by(snapshot.devices, &Device::name, call.device);
  const Port* port = device != nullptr ? port_of(connection, device->ports) : nullptr;
  if (port == nullptr || !port->is_ethernet()) return {};
  std::vector<Gid> sources;
  for (const Gid& gid : port->gids) {
    const bool may_do = call.source == EventSource::Call && gid.is_routable() && sources.size() < kMostOthers;
    if ((gid.index == connection.gid_index || may_do) &&
        kind_of_address(gid.address) == kind_of_address(connection.peer))
      sources.push_back(gid);
  }
  return sources;
}

struct Listener {
  Pid pid = 0;
  uint64_t port = 0;
  std::string address;  // Empty for all.

  bool stands_in_the_way_of(const FailedCall& call) const {
    return call.may_have_found_port_taken() && call.service_port == port &&
           (address.empty() || call.own_address.empty() || address == call.own_address);
  }
};

class SurroundingsSource final : public Source {
  void complete(Sample& sample, const Plan& /*plan*/) override {
    if (!sample.snapshot.calls) return;
    std::vector<FailedCall>& calls = sample.snapshot.calls->failed;
    read_routes(sample, calls);
    std::set<uint64_t> taken_ports;
    for (FailedCall& call : calls) {
      if (call.resource == name_of(Resource::Mr))
        call.surroundings.has_peer_memory_module = has_peer_memory_module(sample.options.paths.sysfs);
      if (call.may_have_found_port_taken()) taken_ports.insert(call.service_port.value_or(0));
    }
    if (taken_ports.empty()) return;
    for (const auto& [tracked, facts] : sample.devices) {
      if (tracked.address.netlink) read_listeners(sample, tracked, taken_ports);
    }
  }

  // The ranks of a job ask the same, so there are few questions. Those for which no time is left get no
  // route.
  static void read_routes(Sample& sample, std::vector<FailedCall>& calls) {
    std::vector<Question> questions;
    std::vector<std::pair<FailedCall*, size_t>> askers;
    for (FailedCall& call : calls) {
      if (!call.connection) continue;
      Question question{call.connection->peer, sources_for(call, *call.connection, sample.snapshot),
                        call.own_address, call.network_namespace};
      if (question.sources.empty() && !question.network_namespace) continue;
      const auto index = static_cast<size_t>(std::ranges::find(questions, question) - questions.begin());
      if (index == questions.size()) questions.push_back(std::move(question));
      askers.emplace_back(&call, index);
    }
    if (questions.empty()) return;
    sample.read(
        {.what = "routes"},
        [questions, procfs = sample.options.paths.procfs,
         time = sample.options.budget]() -> Result<std::vector<Surroundings>> {
          const Budget budget(time);
          NetworkNamespaces spaces(procfs);
          std::vector<Surroundings> answers;
          answers.reserve(questions.size());
          for (const Question& question : questions)
            answers.push_back(budget.spent() ? Surroundings() : answer(question, spaces));
          return answers;
        },
        [askers](const std::vector<Surroundings>& answers) {
          for (const auto& [call, index] : askers) call->surroundings = answers.at(index);
        });
    sample.run();
  }

  // `ss` does not list these ports, which only RDMA netlink knows. An id that listens on all addresses is
  // listed on each device.
  static void read_listeners(Sample& sample, const TrackedDevice& device, const std::set<uint64_t>& ports) {
    using Listeners = std::vector<Listener>;
    const auto list = [ports, procfs = sample.options.paths.procfs, time = sample.options.budget](
                          Netlink& netlink, uint32_t index) -> Result<Listeners> {
      constexpr uint8_t kListening = 8;  // RDMA_CM_LISTEN of enum rdma_cm_state.
      Listeners listeners;
      const auto dumped = netlink.dump(index, Resource::CmId, Budget(time), [&](const ObjectRow& row) {
        if (row.state != kListening || !row.thread || !ports.contains(row.service_port)) return;
        if (const auto pid = read_thread_group(procfs, *row.thread))
          listeners.push_back(
              {*pid, row.service_port, row.own_address ? address_text(*row.own_address) : ""});
      });
      return dumped.map([&] { return listeners; });
    };
    sample.read({.what = "listeners", .device = &device}, over_netlink(sample.platform, device.address, list),
                [&calls = sample.snapshot.calls->failed](const Listeners& listeners) {
                  for (FailedCall& call : calls) {
                    for (const Listener& listener : listeners) {
                      auto& pids = call.surroundings.listeners;
                      if (listener.stands_in_the_way_of(call) && std::ranges::count(pids, listener.pid) == 0)
                        pids.push_back(listener.pid);
                    }
                  }
                });
  }
};

}  // namespace

SourceType surroundings_source() { return source_type<SurroundingsSource>(Collector::Failures); }

}  // namespace verbscope
