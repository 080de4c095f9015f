#include "analysis/causes/causes.h"

#include <fmt/ranges.h>

#include "analysis/causes/connection.h"

namespace verbscope {

// It also declares the function that the cause's file defines, so that no cause needs a header.
#define RULE(cause)                  \
  [] {                               \
    extern CauseRule cause##_rule(); \
    return cause##_rule();           \
  }()

// The first that fits is taken, so what can be proven comes before what is inferred.
static std::span<const CauseRule> all_rules() {
  // clang-format off
  static const std::array kRules{
      RULE(device_removed),
      RULE(firmware_fault),
      RULE(no_device),
      RULE(address_in_use),
      RULE(rejected),
      RULE(link_down),
      RULE(gid_index),
      RULE(peer_gid),
      RULE(no_route),
      RULE(peer_unreachable),
      RULE(mtu),
      RULE(retries_exceeded),
      RULE(receiver_not_ready),
      RULE(remote_error),
      RULE(local_error),
      RULE(memlock),
      RULE(cgroup_handles),
      RULE(cgroup_objects),
      RULE(open_files),
      RULE(map_count),
      RULE(uar),
      RULE(device),
      RULE(gpu_memory),
      RULE(memory),
  };
  // clang-format on
  return kRules;
}

namespace {

bool was_not_permitted(const Event& event) { return event.error == "EACCES" || event.error == "EPERM"; }

std::string unexplained_connection_text(const Event& event) {
  if (event.status == kFlushed) {
    return "The QP went into the error state without the job asking for it, and its completions do not say "
           "why. The peer may have sent it a bad request.";
  }
  if (event.source == EventSource::Completion)
    return "The adapter reported this status, and no more is known.";
  if (event.error == "EADDRNOTAVAIL")
    return "The likeliest reason is that the node does not have the address that the job gave.";
  return "Nothing that could be read of the port, its GIDs and its routes explains it.";
}

std::string no_cause_text(const Event& event) {
  if (event.is_of_a_connection()) return unexplained_connection_text(event);
  std::string text =
      "No known limit fits, and the errno points to the call's arguments or to the device's state.";
  if (event.error.empty()) {
    text = "Which limit refused it is not known.";
  } else if (own_limit_was_unwatched(event)) {
    text =
        "The cause is not known. It may be the job's `ulimit -l` or its cgroup's `rdma.max`, but the kernel "
        "skipped the hook that watches for that.";
  } else if (ran_out(event.error)) {
    text = "Something ran out, but no known limit fits.";
  } else if (was_not_permitted(event)) {
    text = "No limit was the cause: the call was not permitted.";
  }
  std::vector<std::string> names;
  for (const LimitKind kind : event.ruled_out) {
    if (std::ranges::count(names, short_limit_name(kind)) == 0) names.emplace_back(short_limit_name(kind));
  }
  if (names.empty()) return text;
  return fmt::format("{} These limits are ruled out: {}.", text, list_text(names, names.size()));
}

Fix no_cause_fix(const Event& event) {
  if (event.source == EventSource::Completion)
    return privileged(
        {look_at_peer_text(event) + ". Then look in the program's own output, and in `dmesg` on this node."},
        {.own = look_at_peer_text(event) + ". Then look in the program's own output.",
         .request = "If that shows nothing, check this node's kernel log."});
  if (was_not_permitted(event) && event.call == kOpenDeviceCall) {
    return privileged(
        {"Let the process read and write the device's file in /dev/infiniband. A container must be given "
         "that device."},
        {.own = "Request the device for the job. A container must be given it too.",
         .request = "Let the job open the device's file in /dev/infiniband."});
  }
  if (event.error.empty() || ran_out(event.error)) {
    return privileged(
        {"Look in `dmesg` for the driver's reason, and in `verbscope status` for who holds the device's "
         "resources."},
        {.own = "See in `verbscope status` who holds the device's resources.",
         .request = "Look in the node's kernel log for the driver's reason."});
  }
  return privileged(
      {"Check the call's arguments against `ibv_devinfo -v`, and look in the program's own output and in "
       "`dmesg`."},
      {.own = "Check the call's arguments against `ibv_devinfo -v`, and look in the program's own output.",
       .request = "If that shows nothing, check the node's kernel log."});
}

// " on mlx5_0 port 1"
std::string place_text(const Event& event) {
  const Count port = first_connection(event).port;
  if (event.device.empty()) return {};
  return " on " + event.device + (port ? fmt::format(" port {}", *port) : "");
}

// Each of these begins with a space. A status, and a device that is not there, speak for themselves.
std::string_view evidence_text(const Event& event) {
  if (event.cause.empty() || event.call == kListDevicesCall) return {};
  if (event.evidence == Evidence::Proven)
    return event.status.empty() ? " The kernel was seen to refuse the call for this reason." : "";
  return event.is_of_a_connection() ? " This cause is inferred from the node's state just afterwards."
                                    : " This cause is inferred from the figures of that moment.";
}

std::string end_text(const Event& event) {
  if (!event.end) return {};
  if (event.end->signal) return fmt::format(" The process was ended by signal {}.", *event.end->signal);
  return fmt::format(" The process exited with code {}.", event.end->exit_code.value_or(0));
}

// "The cause is pause_storm (peer 203.0.113.2, port 1)."
std::string unknown_cause_text(const Event& event) {
  std::vector<std::string> facts;
  facts.reserve(event.facts.size());
  for (const Fact& fact : event.facts) facts.push_back(fact.name + " " + event.fact_text(fact.name));
  return fmt::format("The cause is {}{}.", event.cause,
                     facts.empty() ? "" : fmt::format(" ({})", fmt::join(facts, ", ")));
}

}  // namespace

Event explain(const Event& event, const Inquiry& inquiry) {
  std::optional<Event> by_elimination;
  std::vector<LimitKind> ruled_out;
  for (const CauseRule& rule : all_rules()) {
    Event explained = event;
    const Ruling ruling = rule.test(inquiry, explained);
    explained.cause = rule.name;
    explained.evidence = ruling == Ruling::Proven ? Evidence::Proven : Evidence::Inferred;
    if (ruling >= Ruling::Inferred) return explained;
    if (const auto kind = explained.limit_kind(); kind && ruling == Ruling::RuledOut)
      ruled_out.push_back(*kind);
    if (ruling == Ruling::ByElimination && !by_elimination) by_elimination = std::move(explained);
  }
  if (by_elimination) return *by_elimination;
  if (inquiry.refusal != nullptr || event.is_of_a_connection()) return event;

  Event unexplained = event;
  unexplained.ruled_out = std::move(ruled_out);
  // Headroom stays unknown until the use is a tenth below this count.
  if (const auto resource = exhausted_resource(unexplained); resource && inquiry.device != nullptr)
    unexplained.used = inquiry.shared.known_use(*inquiry.device, *resource, inquiry.call);
  return unexplained;
}

const CauseRule* rule_of(const Event& event) {
  const auto rules = all_rules();
  return find_by(rules, &CauseRule::name, event.cause);
}

Severity severity_of(const Event& event) {
  const CauseRule* rule = rule_of(event);
  return rule != nullptr ? rule->severity : Severity::Warning;
}

std::string what_failed(const Event& event) {
  const Connection& connection = first_connection(event);
  const std::string peer = connection.peer.empty() ? "" : " to " + connection.peer;
  const std::string place = place_text(event);
  if (event.source == EventSource::Completion)
    return fmt::format("A work request{} failed with {}{}", peer, event.status, place);
  if (event.source == EventSource::Exit) return "An RDMA process failed with all its descriptors in use";
  if (event.call == kListDevicesCall) return "A program looked for an RDMA device and got none";
  if (event.call.empty()) return fmt::format("An allocation of {} was refused{}", objects_of(event), place);
  std::string call = event.call == kAllocUarCall ? "Allocating a doorbell page (UAR)" : event.call;
  if (event.requested_bytes) call += " of " + bytes_text(*event.requested_bytes);
  if (event.call == kDevxCreateCall) call += fmt::format(" for {}", objects_of(event));
  return fmt::format("{}{} failed with {}{}", call, peer, event.error.empty() ? event.status : event.error,
                     place);
}

std::string what_failed_in(const Event& event, const std::string& owner) {
  const std::string& peer = first_connection(event).peer;
  if (event.source == EventSource::Completion && !peer.empty())
    return fmt::format("{} lost its connection to {}{} ({})", owner, peer, place_text(event), event.status);
  if (event.call == kListDevicesCall) return owner + " looked for an RDMA device and got none";
  return what_failed(event) + " in " + owner;
}

std::string short_cause_text(const Event& event) {
  if (const auto kind = event.limit_kind()) return std::string(short_limit_name(*kind));
  std::string words = !event.cause.empty()         ? event.cause
                      : event.is_of_a_connection() ? "no known cause"
                                                   : "no known limit";
  std::ranges::replace(words, '_', ' ');
  return words;
}

std::string why_it_failed(const Event& event) {
  const CauseRule* rule = rule_of(event);
  std::string text = rule != nullptr       ? rule->text(event)
                     : event.cause.empty() ? no_cause_text(event)
                                           : unknown_cause_text(event);
  if (event.call == kAllocUarCall) text += " The program sees its next CQ, QP or DEVX UAR fail.";
  text += connection_details_text(event) + std::string(evidence_text(event)) + end_text(event);
  if (!event.log_line.empty()) text += fmt::format(" The kernel's log has: {}", event.log_line);
  return text;
}

Fix failure_fix(const Event& event) {
  if (const CauseRule* rule = rule_of(event)) return rule->fix(event);
  if (event.cause.empty()) return no_cause_fix(event);
  return privileged(
      {"A later release of verbscope recorded this cause. Upgrade this one to get its explanation and its "
       "fix."},
      {.request = "Upgrade this verbscope; a later release recorded that cause."});
}

namespace {

Event near_limit(const LimitUse& use, const Measurement& now, const Owner& owner = {},
                 Launcher launcher = Launcher::Shell) {
  Event near{.count = 0,
             .owner = owner,
             .launcher = launcher,
             .device = use.device,
             .resource = std::string(use.resource ? name_of(*use.resource) : ""),
             .cause = std::string(name_of(use.kind)),
             .used = use.quota ? Count(use.quota->used) : std::nullopt,
             .limit = use.quota ? Count(use.quota->limit) : std::nullopt,
             .cgroup = use.cgroup,
             .limit_is_configured = true};  // As a limit on registered bytes always is.
  if (const DeviceReport* device = find_by(now.devices, &DeviceReport::name, use.device);
      device != nullptr && use.resource) {
    near.identity = device->identity;
    near.limit_is_configured = device->resources[*use.resource].basis == Basis::Configured;
    near.holders = holders_of(use.device, use.resource, now);
  }
  return near;
}

// Null unless the cause is a limit that the users of a device share, and that device is still there.
const DeviceReport* shared_device_of(const Event& event, const Measurement& now) {
  const CauseRule* rule = rule_of(event);
  if (rule == nullptr || rule->lasting_fix == nullptr) return nullptr;
  return find_by(now.devices, &DeviceReport::name, event.device);
}

Fix lasting_fix_after(std::string_view news, const Event& event) {
  Fix fix = rule_of(event)->lasting_fix(event);
  fix.text = fmt::format("{} {}", news, fix.text);
  if (fix.for_user) fix.for_user->own = fmt::format("{} {}", news, fix.for_user->own);
  return fix;
}

// A device may refuse below its known limit, so the use must also be well below that of the event.
bool has_room_since(const Event& event, const DeviceReport& device, double near) {
  if (event.limit_is_in_bytes) {
    const Count most = event.used ? event.used : event.limit;
    return device.is_idle() ||
           (most && device.registered_bytes && !reaches(device.registered_bytes, most, near));
  }
  const auto resource = exhausted_resource(event);
  if (!resource) return device.is_idle();
  const Figure& figure = device.resources[*resource];
  if (figure.is_refusing_kernel || reaches(figure.used, figure.limit, near)) return false;
  return device.is_idle() ||
         (figure.headroom >=
              (*resource == Resource::Uar ? std::max<uint64_t>(device.uars_per_context, 1) : 1) &&
          !figure.is_refusing && (event.count == 0 || !reaches(figure.used, event.used, near)));
}

}  // namespace

Fix limit_fix(const LimitUse& use, const Measurement& now, const Owner& owner, Launcher launcher) {
  const Event near = near_limit(use, now, owner, launcher);
  const DeviceReport* device = shared_device_of(near, now);
  const auto can_let_go = [](const OwnerUse& it) {
    return it.owner.scope != Scope::Kernel || !it.owner.comm.empty();
  };
  if (device != nullptr && device->is_idle() && std::ranges::none_of(near.holders, can_let_go))
    return lasting_fix_after("The device is idle, so there is nothing to free.", near);
  return failure_fix(near);
}

Fix present_fix(Event event, const Report& now) {
  const DeviceReport* device = shared_device_of(event, now);
  if (device == nullptr) return failure_fix(event);
  if (has_room_since(event, *device, now.near)) return lasting_fix_after("The device has room now.", event);
  event.count = 0;  // It is known to be full still, as a limit that is near is.
  return failure_fix(event);
}

Fix present_fix(const LimitUse& use, const Report& now) { return present_fix(near_limit(use, now), now); }

}  // namespace verbscope
