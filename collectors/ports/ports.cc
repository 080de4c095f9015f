#include "collectors/ports/ports.h"

#include <net/if.h>

#include <charconv>
#include <map>
#include <string>

#include "base/files.h"
#include "base/text.h"
#include "collectors/ports/gids.h"
#include "collectors/ports/port_watch.h"
#include "collectors/sampling/schedule.h"
#include "collectors/sources.h"
#include "model/drivers.h"
#include "model/snapshot.h"

namespace verbscope {
namespace {

// The name of an Ethernet port's network interface, from the kernel's table of GIDs. Empty if it has none.
std::string gid_interface(const std::string& port_folder) {
  return read_attribute(port_folder + "/gid_attrs/ndevs/0").value_or("");
}

// The ports of the device in `folder`, without those that only represent a VF or an SF.
//
// In switchdev mode an mlx5 device has a port for the PF and for each possible VF and SF, often hundreds, and
// every read of one is a firmware command. Only the uplink has a cable. It is the last port, because
// mlx5_esw_vports_init (drivers/net/ethernet/mellanox/mlx5/core/eswitch.c) numbers it last: with 4 VFs it is
// port 6. A representor has no GID, so a port that has one carries RoCE and is read wherever it stands.
std::vector<FolderEntry> list_ports(const std::string& folder, const DriverProfile& driver,
                                    std::vector<Error>& errors) {
  constexpr size_t kUsualPorts = 2;
  const std::string prefix = folder + "/ports/";
  auto ports = list_optional_folder(folder + "/ports", errors);
  if (!driver.may_have_representors || ports.size() <= kUsualPorts ||
      read_attribute(prefix + ports.front().name + "/link_layer") != "Ethernet") {
    return ports;
  }
  const FolderEntry last =
      std::ranges::max(ports, {}, [](const FolderEntry& port) { return parse_number(port.name); });
  std::erase_if(ports, [&](const FolderEntry& port) { return gid_interface(prefix + port.name).empty(); });
  if (ports.empty()) ports.push_back(last);
  return ports;
}

// A file that the adapter refuses is unavailable, which is no fault: MANA answers `rate` with EINVAL, and
// bnxt_re its counters. On some adapters each refused read writes to the kernel log, so it is retried ever
// more seldom.
class PortFiles {
 public:
  Result<std::string> read(const std::string& path, TimePoint now) {
    constexpr Cadence kRefusedFile{.longest_retry = std::chrono::minutes(30)};
    const auto known = refused_.find(path);
    if (known != refused_.end() && !known->second.is_due(now)) return fail(known->second.errors().front());
    auto text = read_attribute(path);
    if (text || text.error().kind != ErrorKind::Absent) {
      refused_.erase(path);
    } else {
      text.error().kind = ErrorKind::Unavailable;
      refused_.try_emplace(path, kRefusedFile).first->second.store(now, {}, reading_of(text));
    }
    return text;
  }

  // Makes every file due, as when a port has come up.
  void forget_refusals() { refused_.clear(); }

 private:
  std::map<std::string, Cached<std::string>> refused_;
};

// `folder` is the device's, in class/infiniband.
std::string find_interface(const std::string& folder, const Port& port, const Identity& identity) {
  const std::string own = folder + "/device/net/";
  if (port.is_ethernet()) {
    const std::string name = gid_interface(folder + "/ports/" + port.number);
    if (name.empty()) return {};
    // A VF's interface may be in a pod, under a name that the host uses for another one.
    if (identity.is_vf_or_sf()) return own + name;
    return folder.substr(0, folder.rfind("/infiniband/")) + "/net/" + name;
  }
  // IP over InfiniBand counts ports from 0. An interface such as ib0 sorts before its child ib0.8001.
  for (const FolderEntry& entry : entries_or_none(own)) {
    if (plus(if_known(read_number(own + entry.name + "/dev_port")), 1) == parse_number(port.number))
      return own + entry.name;
  }
  return {};
}

// The kernel keeps these figures itself, so reading them takes no firmware command and no lock.
std::optional<PortInterface> read_interface(const std::string& folder) {
  if (folder.empty()) return std::nullopt;
  const auto flags = read_number(folder + "/flags", 16);
  const auto ups = read_number(folder + "/carrier_up_count");
  const auto downs = read_number(folder + "/carrier_down_count");
  if (!flags || !ups || !downs) return std::nullopt;
  return PortInterface{.is_up = (*flags & IFF_UP) != 0, .carrier_ups = *ups, .carrier_downs = *downs};
}

struct PortsReading {
  std::vector<Port> ports;
  std::vector<std::string> interface_folders;  // For each of those.
};

class PortReader {
 public:
  struct Request {
    std::string folder;  // The device's, in class/infiniband.
    Identity identity;
    TimePoint now;
    double unix_time = 0;
    bool is_thorough = false;  // Also what is otherwise read only after a sign of change.
  };

  Partial<PortsReading> read(const Request& request) {
    const std::string& folder = request.folder;
    Partial<PortsReading> reading;
    for (const auto& entry : list_ports(folder, profile_of(request.identity.driver), reading.errors)) {
      const std::string prefix = folder + "/ports/" + entry.name + "/";
      const auto figure = [&](const char* name, const Result<std::string>& text,
                              Count (*parse)(std::string_view)) {
        const Count value = text ? parse(*text) : std::nullopt;
        if (!text) reading.errors.push_back(text.error());
        if (text && !value)
          reading.errors.push_back({ErrorKind::Malformed, prefix + name + " holds \"" + *text + "\""});
        return value;
      };
      const auto file = [&](const char* name) { return files_.read(prefix + name, request.now); };
      Port& last = last_[entry.name];
      Port port{.number = entry.name,
                .state = figure("state", read_attribute(prefix + "state"), parse_port_state),
                .read_at = request.unix_time};
      // A port that is down may refuse what it will tell when it is up.
      if (port.state != last.state) files_.forget_refusals();
      port.link_layer = file("link_layer").value_or("");
      port.physical_state = figure("phys_state", file("phys_state"), parse_port_state);
      port.bytes_per_second = figure("rate", file("rate"), parse_port_rate);
      port.interface = read_interface(
          reading.value.interface_folders.emplace_back(find_interface(folder, port, request.identity)));
      const bool is_thorough = request.is_thorough || last.number.empty();
      port.gids = is_thorough ? read_gids(prefix) : refresh_gids(prefix, last.gids);

      if (port.link_layer == "InfiniBand") {
        if ((!port.interface || port.is_switched_off()) && !request.identity.is_vf_or_sf())
          port.link_downed = parse_number(file("counters/link_downed").value_or(""));
        // The LID costs as many firmware commands as the state, and seldom changes while the link stays up.
        const bool has_stayed_up = std::tie(port.state, port.interface, port.link_downed) ==
                                   std::tie(last.state, last.interface, last.link_downed);
        if (port.is_active())
          port.lid = has_stayed_up && !is_thorough ? last.lid : parse_number(file("lid").value_or(""), 16);
      }
      reading.value.ports.push_back(last = std::move(port));
    }
    return reading;
  }

 private:
  PortFiles files_;
  std::map<std::string, Port> last_;  // By number.
};

// What can be read of a port without a firmware command.
struct Glance {
  std::string port;
  std::optional<PortInterface> interface;
  bool gids_have_changed = false;
};

// It leaves the GIDs out if `folder`, which is the device's, is empty.
Result<std::vector<Glance>> glance_at(const PortsReading& last, const std::string& folder) {
  std::vector<Glance> glances;
  for (size_t index = 0; index < last.ports.size(); ++index) {
    const Port& port = last.ports[index];
    glances.push_back(
        {port.number, read_interface(last.interface_folders[index]),
         !folder.empty() && refresh_gids(folder + "/ports/" + port.number, port.gids) != port.gids});
  }
  return glances;
}

// A port's state costs firmware commands, so it is read once a minute. Its interface costs none. That is read
// in every sample, and in every poll under a job, and a change in it brings the next reading forward.
class PortSource final : public Source {
 public:
  explicit PortSource(const SourceContext& context) : wakeup_(context.wakeup) {}

  void poll(Sample& sample) override {
    for (const auto& [tracked, facts] : sample.devices) {
      if (tracked.was_in_use) glance(sample, tracked, true);
    }
  }

  void read(Sample& sample) override {
    for (const auto& [tracked, facts] : sample.devices) glance(sample, tracked, false);
  }

  void complete(Sample& sample, const Plan& plan) override {
    for (const auto& [tracked, facts] : sample.devices) {
      const std::string& folder = tracked.address.folder;
      if (folder.empty()) {
        sample.note({.device = &tracked},
                    {ErrorKind::Absent, "no sysfs shows the device's ports from its network namespace"});
        continue;
      }
      auto& state = tracked.state<State>();
      const Fingerprint key = Fingerprint().add_text(folder);
      if (plan.rereads_ports) state.ports.make_due();
      const PortReader::Request request{folder, facts.identity, sample.now, sample.snapshot.taken_at,
                                        plan.rereads_ports};
      sample.refresh(
          {.device = &tracked}, state.ports, key,
          [reader = state.reader, request] { return reader->read(request); },
          [&watch = state.watch, &device = facts, &snapshot = sample.snapshot,
           was_in_use = tracked.was_in_use,
           is_fresh = state.ports.is_due(sample.now, key)](const PortsReading& reading) {
            device.ports = reading.ports;
            std::ranges::move(watch.follow(device, is_fresh, was_in_use),
                              std::back_inserter(snapshot.port_changes));
          });
    }
  }

 private:
  struct State {
    std::shared_ptr<PortReader> reader = std::make_shared<PortReader>();
    Cached<PortsReading> ports{every(std::chrono::minutes(1))};
    PortWatch watch;
  };

  void glance(Sample& sample, TrackedDevice& tracked, bool is_poll) {
    auto& state = tracked.state<State>();
    if (const auto& calm = sample.links_were_calm) state.watch.note_calm(calm->from, calm->to);
    const auto& last = state.ports.value();
    const auto has_interface = [](const Port& port) { return port.interface.has_value(); };
    const bool with_gids = !is_poll && tracked.was_in_use;
    if (!last || (!with_gids && std::ranges::none_of(last->ports, has_interface))) return;
    sample.attempt(
        {.what = "interfaces", .device = &tracked},
        [known = *last, folder = with_gids ? tracked.address.folder : ""] {
          return glance_at(known, folder);
        },
        [this, &state, is_poll,
         now = sample.platform.clock->unix_time()](const Reading<std::vector<Glance>>& reading) {
          for (const Glance& seen : reading.value.value_or(std::vector<Glance>())) {
            if (!state.watch.note_interface(seen.port, seen.interface, now) && !seen.gids_have_changed)
              continue;
            state.ports.make_due();
            if (is_poll) wakeup_.request();
          }
        });
  }

  Wakeup& wakeup_;
};

// `folder` is the device's, in class/infiniband.
Partial<std::vector<Counter>> read_counters(const std::string& folder, const DriverProfile& driver,
                                            PortFiles& files, TimePoint now) {
  Partial<std::vector<Counter>> reading;
  const auto read_group = [&](const std::string& group, const Counter& like) {
    auto entries = list_optional_folder(group, reading.errors);
    std::stable_partition(entries.begin(), entries.end(),
                          [&](const auto& entry) { return entry.name == driver.first_counter; });
    for (const auto& entry : entries) {
      if (entry.name == "lifespan" || entry.is_folder) continue;
      const std::string path = group + "/" + entry.name;
      const auto text = files.read(path, now);
      if (!text) {
        reading.errors.push_back(text.error());
      } else if (const Count value = parse_number(*text)) {
        reading.value.push_back({like.port, like.hardware, entry.name, *value});
      } else if (!text->starts_with("N/A")) {
        reading.errors.push_back({ErrorKind::Malformed, path + " holds no number"});
      }
    }
  };
  for (const auto& port : list_ports(folder, driver, reading.errors)) {
    const std::string prefix = folder + "/ports/" + port.name;
    read_group(prefix + "/counters", {.port = port.name});
    read_group(prefix + "/hw_counters", {.port = port.name, .hardware = true});
  }
  read_group(folder + "/hw_counters", {.hardware = true});
  return reading;
}

class CounterSource final : public Source {
 public:
  void complete(Sample& sample, const Plan& /*plan*/) override {
    for (const auto& [tracked, facts] : sample.devices) {
      if (tracked.address.folder.empty()) continue;
      auto& state = tracked.state<State>();
      // A port that is down may refuse what it will tell when it is up.
      Fingerprint port_states;
      for (const Port& port : facts.ports) port_states.add({port.state.value_or(0)});
      if (std::exchange(state.port_states, port_states) != port_states)
        state.files = std::make_shared<PortFiles>();
      sample.read(
          {.device = &tracked},
          [folder = tracked.address.folder, driver = &profile_of(facts.identity.driver), files = state.files,
           now = sample.now] { return read_counters(folder, *driver, *files, now); },
          into(facts.counters));
    }
  }

 private:
  struct State {
    std::shared_ptr<PortFiles> files = std::make_shared<PortFiles>();
    Fingerprint port_states;
  };
};

struct TrafficFiles {
  const char* received;
  const char* sent;
  TrafficUnit unit;
  double factor;
};

constexpr auto kTrafficFiles = std::to_array<TrafficFiles>({
    // InfiniBand's standard counters, which mlx4 and mlx5 have for RoCE too, are in words of four bytes.
    {"/counters/port_rcv_data", "/counters/port_xmit_data", TrafficUnit::Bytes, 4},
    // efa and bnxt_re
    {"/hw_counters/rx_bytes", "/hw_counters/tx_bytes", TrafficUnit::Bytes, 1},
    // erdma
    {"/hw_counters/hw_rx_bytes_cnt", "/hw_counters/hw_tx_bytes_cnt", TrafficUnit::Bytes, 1},
    // Soft-RoCE
    {"/hw_counters/rcvd_pkts", "/hw_counters/sent_pkts", TrafficUnit::Packets, 1},
});

}  // namespace

SourceType port_source() { return source_type<PortSource>(Collector::Ports); }

Count parse_port_state(std::string_view text) { return parse_number(take_until(text, ':')); }

Count parse_port_rate(std::string_view text) {
  const auto word = take_word(text);
  double gigabits = 0;
  const auto status = std::from_chars(word.data(), word.data() + word.size(), gigabits).ec;
  const bool sane = gigabits >= 0 && gigabits < 1e6;
  if (status != std::errc{} || !sane || lower_case(take_word(text)) != "gb/sec") return std::nullopt;
  return static_cast<uint64_t>(gigabits * 1e9 / 8);
}

SourceType counter_source() { return source_type<CounterSource>(Collector::Counters); }

std::optional<Traffic> read_port_traffic(const std::string& folder) {
  for (const TrafficFiles& files : kTrafficFiles) {
    const auto received = read_number(folder + files.received);
    if (!received) continue;
    const auto sent = read_number(folder + files.sent);
    if (!sent) continue;
    return Traffic{files.unit, static_cast<double>(*received) * files.factor,
                   static_cast<double>(*sent) * files.factor};
  }
  return std::nullopt;
}

}  // namespace verbscope
