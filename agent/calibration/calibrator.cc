#include "agent/calibration/calibrator.h"

#include <fmt/format.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/utsname.h>
#include <sys/wait.h>
#include <unistd.h>
#include <string>

#include <cstring>

#include "agent/node/node.h"
#include "analysis/causes/exhaustion.h"
#include "analysis/drivers/driver.h"
#include "analysis/usage/process_limits.h"
#include "base/files.h"
#include "base/find_by.h"
#include "base/text.h"
#include "collectors/host/kernel_log.h"
#include "collectors/sampler.h"
#include "collectors/verbs/trial_load.h"

namespace verbscope {
namespace {

// A second process, which asks the device for one more of what `calibrate` was refused.
//
// ENOMEM is the errno of a full device, and also of `ulimit -v`, `ulimit -d` and their like. Those bind each
// process by itself, so a refusal is the device's only if a process that holds nothing meets it too.
class Witness {
 public:
  // It forks, so the process must have no other thread yet.
  explicit Witness(const std::string& device);
  Witness(const Witness&) = delete;
  Witness& operator=(const Witness&) = delete;
  ~Witness();

  // The errno with which it was refused a UAR or a QP. 0 if it got one, or could not try. It keeps nothing.
  int ask_for(Resource resource) const;

 private:
  Descriptor socket_{-1};
  pid_t pid_ = -1;
};

int errno_of_taking(Resource resource, const std::string& device) {
  const bool is_uar = resource == Resource::Uar;
  const auto load = is_uar ? TrialLoad::find(device) : TrialLoad::open(device);
  if (!load) return 0;
  return (is_uar ? (*load)->add_context() : (*load)->add_qp()).value_or(RefusedCall()).error;
}

[[noreturn]] void answer_until_closed(int socket, const std::string& device) {
  for (Resource resource{}; TEMP_FAILURE_RETRY(recv(socket, &resource, sizeof resource, 0)) > 0;) {
    const int error = errno_of_taking(resource, device);
    send(socket, &error, sizeof error, MSG_NOSIGNAL);
  }
  _exit(0);
}

Witness::Witness(const std::string& device) {
  std::array<int, 2> ends{};
  if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends.data()) != 0) return;
  socket_ = Descriptor(ends[0]);
  const Descriptor other_end(ends[1]);
  pid_ = fork();
  if (pid_ != 0) return;
  socket_ = Descriptor(-1);
  answer_until_closed(other_end.get(), device);
}

Witness::~Witness() {
  socket_ = Descriptor(-1);
  if (pid_ > 0) TEMP_FAILURE_RETRY(waitpid(pid_, nullptr, 0));
}

int Witness::ask_for(Resource resource) const {
  int error = 0;
  if (send(socket_.get(), &resource, sizeof resource, MSG_NOSIGNAL) > 0)
    TEMP_FAILURE_RETRY(recv(socket_.get(), &error, sizeof error, 0));
  return error;
}

using namespace std::chrono_literals;

// Left over for the samples that are taken while the device is full.
constexpr uint64_t kSpareMappings = 2000;
constexpr uint64_t kSpareFiles = 32;

void raise_own_limits() {
  for (const auto resource : {RLIMIT_NOFILE, RLIMIT_MEMLOCK}) {
    rlimit limit{};
    getrlimit(resource, &limit);
    limit.rlim_cur = limit.rlim_max;
    setrlimit(resource, &limit);
  }
}

// What the process has taken shows in its resident size, and what the kernel and the firmware took for it
// only in the host's free memory.
class MemoryGauge {
 public:
  uint64_t taken_bytes() const {
    return std::max(minus(resident(), resident_), minus(available_, available()));
  }

 private:
  static uint64_t figure(const char* file, const char* key) {
    return bytes_after(read_file(file).value_or(""), key).value_or(0);
  }
  static uint64_t resident() { return figure("/proc/self/status", "RssAnon:"); }
  static uint64_t available() { return figure("/proc/meminfo", "MemAvailable:"); }

  uint64_t resident_ = resident();
  uint64_t available_ = available();
};

SamplerOptions only_netlink(SamplerOptions options) {
  options.collectors = {Collector::Netlink};
  return options;
}

class Calibrator {
 public:
  Calibrator(const SamplerOptions& options, const CalibrationRequest& request)
      : request_(request),
        kernel_log_(options.paths.kernel_log),
        witness_(request.device),
        node_({.sampler = options}),
        lookout_(only_netlink(options), host_platform()) {}

  Result<Calibration> run() && {
    if (auto idle = check_is_idle(); !idle) return fail(idle.error());
    announce_load();
    const auto measured = (result_.device.driver->uar_bar ? take_uars() : Result<void>()).and_then([this] {
      return take_qps();
    });
    load_.reset();
    write_calibration_notice(kernel_log_, {request_.device, true});
    return measured.map([this] { return std::move(result_); });
  }

 private:
  using Add = std::optional<RefusedCall> (TrialLoad::*)();

  // One of the ways in which a trial takes its resource.
  struct Step {
    Add add;
    double mappings_each = 0;
    double files_each = 0;
  };

  void announce_load() {
    if (SteadyClock::now() < next_notice_) return;
    write_calibration_notice(kernel_log_, {request_.device});
    next_notice_ = SteadyClock::now() + 10s;
  }

  Result<void> take_sample() {
    node_.history = {};  // Nor may the refusals of its own trials become limits.
    report_ = node_.sample({}).report;
    device_ = find_by(report_.devices, &DeviceReport::name, request_.device);
    const auto pid_of = [](const ProcessReport& process) { return process.facts.pid; };
    self_ = find_by(report_.processes, pid_of, static_cast<Pid>(getpid()));
    if (device_ != nullptr) return {};
    return fail(
        ErrorKind::Absent,
        fmt::format("there is no RDMA device {}. `verbscope status` lists the devices.", request_.device));
  }

  Result<void> sample_self() {
    if (auto taken = take_sample(); !taken) return taken;
    if (self_ != nullptr && self_->shares.contains(request_.device)) return {};
    return fail(ErrorKind::Io,
                "the agent does not see this command's own context. `verbscope status` lists what could not "
                "be read.");
  }

  Result<void> check_is_idle() {
    if (auto taken = take_sample(); !taken) return taken;
    if (const std::string why = why_device_is_in_use(*device_, report_); !why.empty())
      return fail(ErrorKind::Deferred,
                  why + ". Filling it would make their calls fail. Drain the node first.");
    if (!device_->is_idle())
      return fail(ErrorKind::Denied,
                  fmt::format("cannot tell whether {} is in use. Run as root.", request_.device));
    utsname system{};
    uname(&system);
    result_ = {.kernel = printable(fmt::format("{} {}", system.release, system.machine)),
               .page_bytes = report_.host.page_bytes,
               .device = *device_,
               .problems = report_.problems};
    return {};
  }

  Result<void> open() {
    load_.reset();
    auto opened = TrialLoad::open(request_.device);
    if (!opened) return fail(ErrorKind::Io, opened.error().message);
    load_ = std::move(*opened);
    if (auto taken = sample_self(); !taken) return taken;

    Count room;
    for (const LimitUse& use : memory_limits(self_->facts, report_.cgroups, report_.host)) {
      if (use.room() && (!room || use.room() < room)) room = use.room();
    }
    if (result_.max_memory_bytes == 0)
      result_.max_memory_bytes = std::min(request_.max_memory_bytes.value_or(room.value_or(0) / 4),
                                          room.value_or(UINT64_MAX) / 4 * 3);
    memory_.emplace();
    return {};
  }

  // How many steps the process's own limits leave room for, and which of them ends it.
  std::pair<uint64_t, LimitKind> room_for(const Step& step) const {
    std::pair<uint64_t, LimitKind> least{UINT64_MAX, LimitKind::MapCount};
    for (const LimitUse& use : process_limits(self_->facts, report_.host)) {
      const bool is_of_files = use.kind == LimitKind::OpenFiles;
      const double each = is_of_files                       ? step.files_each
                          : use.kind == LimitKind::MapCount ? step.mappings_each
                                                            : 0;
      if (each == 0 || !use.room()) continue;
      const auto room =
          static_cast<double>(minus(use.room().value_or(0), is_of_files ? kSpareFiles : kSpareMappings));
      least = std::min(least, std::pair(static_cast<uint64_t>(room / each), use.kind));
    }
    return least;
  }

  Result<void> check_is_alone() {
    if (request_.is_interrupted())
      return fail(ErrorKind::Deferred, "interrupted. All that was taken has been released.");
    if (SteadyClock::now() < next_look_) return {};
    announce_load();
    const Snapshot snapshot = lookout_.read();
    next_look_ = SteadyClock::now() + 500ms;
    const Device* device = find_by(snapshot.devices, &Device::name, request_.device);
    if (device == nullptr || device->now.tracked[Resource::Context] <= load_->contexts()) return {};
    return fail(ErrorKind::Deferred,
                fmt::format("another process has opened {}. All that was taken has been released. "
                            "Drain the node first.",
                            request_.device));
  }

  Result<void> fill(const Step& step, Trial& trial) {
    constexpr uint64_t kStepsPerMemoryCheck = 16;
    const auto [most, own_limit] = room_for(step);
    trial.call = trial.error = "";
    trial.was_refused_by_device = false;
    std::optional<RefusedCall> refused;
    for (uint64_t steps = 0; !refused && !trial.stopped_by; ++steps) {
      if (auto alone = check_is_alone(); !alone) return alone;
      if (steps % kStepsPerMemoryCheck == 0 && memory_->taken_bytes() >= result_.max_memory_bytes) {
        trial.stopped_by = LimitKind::Memory;
      } else if (steps == most) {
        trial.stopped_by = own_limit;
      } else {
        refused = (*load_.*step.add)();
      }
    }

    next_look_ = {};  // A limit that was met beside another process's objects may be anybody's.
    if (auto taken = check_is_alone().and_then([this] { return sample_self(); }); !taken) return taken;
    trial.used = whole_use(*device_, trial.resource, device_->resources[trial.resource].used);
    if (!refused) return {};
    const char* error = strerrorname_np(refused->error);
    trial.call = refused->call;
    trial.error = error == nullptr ? std::to_string(refused->error) : error;
    const Count refusals_when_idle = result_.device.resources[trial.resource].refusals;
    trial.was_refused_by_device =
        refusals_when_idle && device_->resources[trial.resource].refusals > refusals_when_idle;
    if (trial.was_refused_by_device) return {};
    trial.stopped_by = own_limit_met(*self_, report_, trial.call, trial.error);
    // Firmware that counts its refusals of UARs has just said that this was none.
    if (trial.resource == Resource::Uar && refusals_when_idle) return {};
    // Thread domains are followed by contexts, whose refusal decides.
    if (!trial.stopped_by && step.add != &TrialLoad::add_thread_domain && may_be_a_full_device(trial.error))
      trial.was_refused_by_device = witness_.ask_for(trial.resource) == refused->error;
    return {};
  }

  Trial& start_trial(Resource resource) {
    return result_.trials.emplace_back(
        Trial{.resource = resource, .assumed_limit = result_.device.resources[resource].limit});
  }

  const ProcessUse& share() const { return self_->shares.at(request_.device); }

  void check_count(std::string figure, Resource resource, uint64_t held) {
    const Usage& usage = share().usage;
    result_.checks.push_back({std::move(figure), held, usage.used[resource], usage.methods.used[resource]});
  }

  // Thread domains take nearly all of them cheaply. Only the refusal of a context proves that none is left,
  // because older libraries have a limit of their own on thread domains.
  Result<void> take_uars() {
    Trial& trial = start_trial(Resource::Uar);
    const double domains_per_page = static_cast<double>(result_.page_bytes) / 2048;
    auto filled =
        open()
            .and_then([&] {
              return fill({&TrialLoad::add_thread_domain, 1 / domains_per_page}, trial);
            })
            .and_then([&] {
              return trial.stopped_by ? Result<void>() : fill({&TrialLoad::add_context, 6, 2}, trial);
            });
    if (!filled) return filled;

    const auto mapped = load_->mapped_doorbells();
    if (!mapped) return fail(ErrorKind::Io, mapped.error().message);
    const uint64_t held =
        share().usage.methods.used[Resource::Uar] == Method::OnePerContext ? load_->contexts() : *mapped;
    check_count("contexts", Resource::Context, load_->contexts());
    check_count("uars", Resource::Uar, held);
    const Count before = result_.device.resources[Resource::Uar].used;
    const Count after = device_->resources[Resource::Uar].used;
    result_.checks.push_back({"uars_of_device", held,
                              before && after ? Count(minus(*after, *before)) : std::nullopt,
                              device_->methods.used[Resource::Uar]});
    return {};
  }

  Result<void> take_qps() {
    const Driver& driver = *result_.device.driver;
    Trial& trial = start_trial(Resource::Qp);
    auto filled = open().and_then([&] {
      return fill({&TrialLoad::add_qp, static_cast<double>(driver.mappings_per_qp)}, trial);
    });
    if (!filled) return filled;
    if (load_->qps() == 0 && !trial.stopped_by)
      return fail(ErrorKind::Io, fmt::format("{} refused even the first QP, with {}. Look in `dmesg`.",
                                             request_.device, trial.error));

    check_count("qps", Resource::Qp, load_->qps());
    const Usage& usage = share().usage;
    Count held;
    if (driver.queues == QueueMemory::Pinned && self_->facts.pinned_bytes)
      held = minus(*self_->facts.pinned_bytes, share().record_bytes);
    if (const auto& mapped = share().mapped; driver.queues == QueueMemory::Mapped && mapped)
      held = mapped->bytes;
    if (held)
      result_.checks.push_back(
          {"queue_bytes", *held, plus(usage.qp_bytes, usage.cq_bytes), usage.methods.qp_bytes, true});
    return {};
  }

  const CalibrationRequest& request_;
  std::string kernel_log_;
  TimePoint next_notice_;
  Witness witness_;  // Before the samplers, which start threads.
  Node node_;        // Without the config's limits, since they are what is to be measured.
  Sampler lookout_;  // A cheap one, for the contexts of others.
  TimePoint next_look_;
  Report report_;
  const DeviceReport* device_ = nullptr;  // Both are in `report_`.
  const ProcessReport* self_ = nullptr;
  std::optional<MemoryGauge> memory_;
  std::unique_ptr<TrialLoad> load_;
  Calibration result_;
};

}  // namespace

Result<Calibration> calibrate(const Settings& settings, const CalibrationRequest& request) {
  raise_own_limits();
  prctl(PR_SET_NAME, std::string(kOwnComm).c_str());
  SamplerOptions options = settings.sampler;
  options.budget *= 3;
  options.include = {request.device};
  options.exclude.clear();
  return Calibrator(options, request).run();
}

}  // namespace verbscope
