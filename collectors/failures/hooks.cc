#include "collectors/failures/hooks.h"

#include <bpf/bpf.h>
#include <bpf/btf.h>
#include <poll.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include <bit>
#include <cstring>

#include "base/files.h"
#include "collectors/bpf/loading.h"
#include "collectors/bpf/programs.h"
#include "collectors/failures/calls.h"

namespace verbscope {
namespace {

using Link = std::unique_ptr<bpf_link, Release<bpf_link__destroy>>;

constexpr std::string_view kRingReader = "look_at_running";

// Removes each entry for which `is_stale` holds, given the start of its value too. A batch takes whole
// buckets, so no entry is missed, whatever the hooks add or remove meanwhile.
template <class Key, class Value = char>
bool remove_entries(const bpf_map* map, const auto& is_stale) {
  constexpr uint32_t kBatch = 512;
  const size_t value_bytes = bpf_map__value_size(map);
  std::vector<Key> keys(kBatch);
  std::vector<char> values(kBatch * value_bytes);
  for (uint32_t bucket = 0;;) {
    uint32_t count = kBatch;
    const int result =
        bpf_map_lookup_batch(bpf_map__fd(map), &bucket, &bucket, keys.data(), values.data(), &count, nullptr);
    if (result != 0 && result != -ENOENT) return false;
    for (size_t index = 0; index < count; ++index) {
      Value value{};
      std::memcpy(&value, &values[index * value_bytes], sizeof value);
      if (is_stale(keys[index], value)) bpf_map_delete_elem(bpf_map__fd(map), &keys[index]);
    }
    if (result == -ENOENT) return true;
  }
}

// Empty unless the hooks have followed the context from its open on.
std::optional<WatchedContext> look_up_context(int map_descriptor, Pid pid, int descriptor) {
  const descriptor_key key{pid, static_cast<uint32_t>(descriptor)};
  watched_context entry{};
  if (bpf_map_lookup_elem(map_descriptor, &key, &entry) != 0 || entry.is_whole == 0) return std::nullopt;

  const auto count = [](auto number) { return static_cast<uint64_t>(std::max<int64_t>(number, 0)); };
  const auto devx = [&](held_kind kind) { return static_cast<uint32_t>(count(entry.devx.counts[kind])); };
  const auto bytes = [&](held_kind kind) {
    return entry.lacks_sizes == 0 ? Count(count(entry.queue_bytes[kind])) : std::nullopt;
  };
  WatchedContext context{.device = device_number_of(entry.device),
                         .opened_since_boot = std::chrono::nanoseconds(entry.first_seen_ns),
                         .queues = {.source = QueueSource::Calls,
                                    .devx_qps = devx(HELD_QP),
                                    .devx_cqs = devx(HELD_CQ),
                                    .devx_srqs = devx(HELD_SRQ),
                                    .qp_bytes = bytes(HELD_QP),
                                    .cq_bytes = bytes(HELD_CQ),
                                    .srq_bytes = bytes(HELD_SRQ)}};
  for (size_t kind = 0; kind < HELD_KINDS; ++kind)
    context.held.values.at(kind) = count(entry.held.counts[kind] - entry.devx.counts[kind]);
  return context;
}

std::optional<ProcessEnd> end_of(Pid pid, const setback& exit) {
  if (exit.went_on_ns == 0) return std::nullopt;
  return process_end_of(pid, exit.exit_status, exit.was_told_to_stop != 0);
}

class BpfHooks final : public FailureHooks {
 public:
  explicit BpfHooks(Paths paths) : paths_(std::move(paths)) {}

  // `left_out` are programs of failures.bpf.c, by name.
  Result<void> attach(const std::set<std::string_view>& left_out) {
    auto opened = open_bpf_object(failures_bpf_program());
    if (!opened) return fail(opened.error());
    object_ = std::move(*opened);
    sees_changes_ = !left_out.contains("on_cgroup_charge");
    has_alarm_ = sees_changes_ && !left_out.contains("on_carrier");
    size_maps_for_cpus();
    sees_exits_ = !left_out.contains("on_exit");
    const hook_settings settings{page_bytes(), left_out.contains(kRingReader) ? 0U : 1U};
    if (bpf_map__set_initial_value(map(".rodata.settings"), &settings, sizeof settings) != 0)
      return fail_errno(errno, "prepare", "the BPF program");
    bpf_program* program = nullptr;
    bpf_object__for_each_program(program, object_.get()) {
      bpf_program__set_autoload(program, !left_out.contains(bpf_program__name(program)));
    }
    if (bpf_object__load(object_.get()) != 0) return hooks_refused(errno, "load");

    ring_.reset(ring_buffer__new(bpf_map__fd(map("events")), hand_over, this, nullptr));
    if (!ring_ || stopped_.get() < 0) return fail_errno(errno, "read", "the BPF program's events");
    bpf_object__for_each_program(program, object_.get()) {
      if (!bpf_program__autoload(program) || bpf_program__type(program) == BPF_PROG_TYPE_KPROBE) continue;
      Link link(bpf_program__attach(program));
      if (!link) return hooks_refused(errno, "attach");
      if (bpf_program__name(program) == kRingReader) {
        ring_reader_ = std::move(link);
      } else {
        links_.push_back(std::move(link));
      }
    }
    attached_at_ = time_on(CLOCK_MONOTONIC);
    watch_rdma_cm();
    return {};
  }

  void run(const Take& take, const std::stop_token& stop) override {
    const std::stop_callback wake(stop, [this] { eventfd_write(stopped_.get(), 1); });
    std::array<pollfd, 2> waited{
        {{ring_buffer__epoll_fd(ring_.get()), POLLIN, 0}, {stopped_.get(), POLLIN, 0}}};
    while (!stop.stop_requested()) {
      ::poll(waited.data(), waited.size(), -1);
      flush(take);
    }
  }

  void flush(const Take& take) override {
    const std::lock_guard lock(ring_mutex_);
    take_ = &take;
    ring_buffer__consume(ring_.get());
  }

  Repeats repeats(std::span<const std::byte> key) override {
    const auto known = look_up<repeat_count>("repeats", key);
    return {known.count, known.last_ns};
  }

  Progress progress_since(std::span<const std::byte> key) override {
    failure_key failure{};
    std::memcpy(&failure, key.data(), std::min(key.size(), sizeof failure));
    const auto setback_of = [&](uint16_t call, uint16_t opcode, uint32_t peers) {
      const setback_key family{failure.start_ns, failure.pid, family_of(call), opcode, peers};
      return look_up<setback>("setbacks", bytes_of(family));
    };
    return {setback_of(failure.call, failure.devx_opcode, 0).went_on_ns,
            setback_of(failure.call, failure.devx_opcode, failure.peers).retried_ns,
            end_of(failure.pid, setback_of(CALL_EXIT, 0, 0))};
  }

  std::function<Result<bool>()> look_at_running_rings() override {
    if (!ring_reader_) return {};
    Pid first = 0;
    const bool has_processes = bpf_map_get_next_key(bpf_map__fd(map("processes")), nullptr, &first) == 0;
    return [reader = ring_reader_, has_processes]() -> Result<bool> {
      if (!has_processes) return true;
      // The program writes nothing, so one read takes it through all tasks.
      const Descriptor tasks(bpf_iter_create(bpf_link__fd(reader.get())));
      char nothing = 0;
      if (tasks.get() < 0 || ::read(tasks.get(), &nothing, 1) < 0)
        return fail_errno(errno, "read", "the completion rings of running jobs");
      return true;
    };
  }

  // A process that is older than the hooks may have older queues.
  bool reads_rings_of(Pid pid) override {
    const auto process = look_up<rdma_process>("processes", bytes_of(pid));
    return sees_exits_ && process.has_opened != 0 && process.has_unread_ring == 0 &&
           std::chrono::nanoseconds(process.start_ns) > attached_at_;
  }

  void take_new_peers(const Take& take) override { take_all_of("new_peers", take); }
  void take_new_ends(const Take& take) override { take_all_of("new_ends", take); }

  bool watch_rdma_cm() override {
    const Count device = inode_of(paths_.sysfs + "/class/misc/rdma_cm");
    if (std::exchange(cm_device_, device) != device) {
      cm_links_.clear();
      // The return comes first, or a request could be noted and never taken up.
      for (const char* name : {"on_cm_return", "on_cm_write"}) {
        if (Link link{device ? bpf_program__attach(program_named(name)) : nullptr})
          cm_links_.push_back(std::move(link));
      }
      if (cm_links_.size() < 2) cm_links_.clear();
    }
    return !device || !cm_links_.empty();
  }

  void forget(std::span<const std::byte> key) override {
    bpf_map__delete_elem(map("repeats"), key.data(), key.size(), 0);
  }

  uint64_t dropped() override { return only_count_in("dropped"); }

  SkippedHooks skipped() override {
    return {.system_calls = skips_of("on_ioctl") + skips_of("on_open") + skips_of("on_mmap") +
                            skips_of("on_write") + skips_of("on_exit"),
            .memlock_checks = skips_of("on_capable"),
            .cgroup_charges = skips_of("on_cgroup_charge"),
            .releases = skips_of("on_cgroup_uncharge")};
  }

  Count changes() override { return sees_changes_ ? Count(only_count_in("changes")) : std::nullopt; }
  Count releases() override { return sees_changes_ ? Count(only_count_in("releases")) : std::nullopt; }

  bool set_alarm() override {
    const uint32_t only = 0;
    const uint64_t has_not_rung = 0;
    return has_alarm_ && bpf_map_update_elem(bpf_map__fd(map("alarm")), &only, &has_not_rung, BPF_ANY) == 0;
  }
  uint64_t alarm_rang_ns() override { return only_count_in("alarm"); }

  std::optional<WatchedContext> watched_context(Pid pid, int descriptor) override {
    return look_up_context(bpf_map__fd(map("contexts")), pid, descriptor);
  }

  // No entry is made without a change, so a quarter of the smallest map fills between two sweeps at most.
  void forget_ended_processes() override {
    constexpr uint64_t kChangesPerSweep = 1024;
    const uint64_t changes = only_count_in("changes");
    if (changes - changes_at_sweep_ < kChangesPerSweep) return;
    changes_at_sweep_ = changes;

    std::map<Pid, bool> ended;
    const auto has_ended = [&](Pid pid) {
      const auto [known, is_new] = ended.try_emplace(pid);
      if (is_new) known->second = !exists(paths_.procfs + "/" + std::to_string(pid));
      return known->second;
    };
    remove_entries<holder_key>(map("holdings"),
                               [&](const holder_key& key, char) { return has_ended(key.pid); });

    remove_entries<Pid>(map("processes"), [&](Pid pid, char) { return has_ended(pid); });
    remove_entries<object_key>(map("rings"), [&](const object_key& key, char) { return has_ended(key.pid); });

    // A context that is opened during the sweep may be missing from `live`, so the newest queues all stay.
    const Seconds settled = time_on(CLOCK_BOOTTIME) - std::chrono::seconds(1);
    std::set<std::pair<Pid, uint64_t>> live;
    const bool saw_all = remove_entries<descriptor_key, struct watched_context>(
        map("contexts"), [&](const descriptor_key& key, const struct watched_context& context) {
          if (!has_ended(key.pid)) live.emplace(key.pid, context.first_seen_ns);
          return has_ended(key.pid);
        });
    if (!saw_all) return;
    const auto is_of_a_closed_context = [&](const object_key& key, char) {
      const bool is_new = std::chrono::nanoseconds(key.context_first_seen_ns) > settled;
      return !live.contains({key.pid, key.context_first_seen_ns}) && (!is_new || has_ended(key.pid));
    };
    for (const char* name : {"queues", "queue_pairs", "mlx5_numbers"})
      remove_entries<object_key>(map(name), is_of_a_closed_context);
  }

 private:
  // Each entry is read and removed in one step, so that what a hook counts in it meanwhile is not lost.
  void take_all_of(const char* name, const Take& take) {
    constexpr uint32_t kBatch = 16;
    const int news = bpf_map__fd(map(name));
    std::array<object_key, kBatch> keys{};
    if (bpf_map_get_next_key(news, nullptr, keys.data()) != 0) return;
    std::vector<failure_event> events(kBatch);
    int result = 0;
    for (uint32_t bucket = 0; result == 0;) {
      uint32_t count = kBatch;
      result = bpf_map_lookup_and_delete_batch(news, &bucket, &bucket, keys.data(), events.data(), &count,
                                               nullptr);
      if (result != 0 && result != -ENOENT) return;
      for (const failure_event& event : std::span(events).first(count)) take(bytes_of(event));
    }
  }

  // A node runs about a rank on each CPU. A rank may open eight devices twice, after its libraries have
  // opened and closed them once. Each CPU reserves 128 of the setbacks and of the ids, whose lists are common
  // to all. The maps of queues cost most, and stop growing at 64 CPUs.
  void size_maps_for_cpus() const {
    const auto cpus = static_cast<uint32_t>(std::max(libbpf_num_possible_cpus(), 1));
    const uint32_t up_to_64 = std::bit_ceil(std::min(cpus, 64U));
    for (const auto& [name, entries] :
         std::initializer_list<std::pair<const char*, uint32_t>>{{"contexts", 32 * cpus},
                                                                 {"holdings", 32 * cpus},
                                                                 {"notes", 32 * cpus},
                                                                 {"setbacks", 160 * cpus},
                                                                 {"cm_writes", 16 * cpus},
                                                                 {"cm_ids", 160 * cpus},
                                                                 {"processes", 256 * up_to_64},
                                                                 {"rings", 512 * up_to_64},
                                                                 {"mlx5_numbers", 1024 * up_to_64},
                                                                 {"queue_pairs", 1024 * up_to_64},
                                                                 {"queues", 2048 * up_to_64},
                                                                 {"events", 8192 * up_to_64}}) {
      bpf_map__set_max_entries(map(name), std::max(bpf_map__max_entries(map(name)), entries));
    }
  }

  // Before Linux 5.12 the kernel skips none, and leaves the field at 0.
  uint64_t skips_of(const char* name) const {
    const bpf_program* program = program_named(name);
    bpf_prog_info info{};
    uint32_t bytes = sizeof info;
    if (bpf_program__autoload(program)) bpf_obj_get_info_by_fd(bpf_program__fd(program), &info, &bytes);
    return info.recursion_misses;
  }

  static int hand_over(void* self, void* event, size_t bytes) {
    (*static_cast<BpfHooks*>(self)->take_)({static_cast<const std::byte*>(event), bytes});
    return 0;
  }

  bpf_program* program_named(const char* name) const {
    return bpf_object__find_program_by_name(object_.get(), name);
  }
  bpf_map* map(const char* name) const { return bpf_object__find_map_by_name(object_.get(), name); }

  // Zeros for a key that is not there.
  template <class Value>
  Value look_up(const char* name, std::span<const std::byte> key) const {
    Value value{};
    bpf_map__lookup_elem(map(name), key.data(), key.size(), &value, sizeof value, 0);
    return value;
  }

  uint64_t only_count_in(const char* name) const {
    const uint32_t only = 0;
    return look_up<uint64_t>(name, bytes_of(only));
  }

  Paths paths_;
  BpfObject object_;
  bool sees_changes_ = false;
  bool sees_exits_ = false;
  bool has_alarm_ = false;
  uint64_t changes_at_sweep_ = 0;
  std::unique_ptr<ring_buffer, Release<ring_buffer__free>> ring_;
  std::vector<Link> links_;
  std::shared_ptr<bpf_link> ring_reader_;
  Seconds attached_at_{};
  Count cm_device_;  // The inode of its folder in sysfs, which is new with each load of rdma_ucm.
  std::vector<Link> cm_links_;
  Descriptor stopped_{eventfd(0, EFD_CLOEXEC)};
  std::mutex ring_mutex_;
  const Take* take_ = nullptr;
};

// The programs that are not to be loaded, or why none is.
Result<std::set<std::string_view>> programs_to_leave_out(const SamplerOptions& options) {
  constexpr const char* kKernelTypes = "/sys/kernel/btf/vmlinux";
  const std::unique_ptr<btf, Release<btf__free>> types(btf__parse_raw(kKernelTypes));
  if (!types) return fail_errno(errno, "read", kKernelTypes);
  // This structure came with the fix, Linux commit e21aa341785c. Without it, detaching frees the trampoline
  // under each task that sleeps in a hooked function, and the kernel crashes when that task wakes.
  if (btf__find_by_name_kind(types.get(), "bpf_tramp_image", BTF_KIND_STRUCT) < 0) {
    return fail(
        ErrorKind::Unavailable,
        "this kernel can crash when a BPF program is detached from it, so none is attached; the fix is "
        "in Linux 5.12 and 5.10.28");
  }
  std::set<std::string_view> left_out;
  if (!options.hooks_writes) left_out.insert("on_write");
  const auto lacks = [&](const char* function) {
    return btf__find_by_name_kind(types.get(), function, BTF_KIND_FUNC) < 0;
  };
  if (lacks("rdmacg_try_charge")) left_out.insert({"on_cgroup_charge", "on_cgroup_uncharge"});
  if (lacks("linkwatch_fire_event") || lacks("__dev_change_flags"))
    left_out.insert({"on_carrier", "on_interface_flags"});
  if (lacks("taskstats_exit")) left_out.insert("on_exit");
  if (lacks("netlink_create")) left_out.insert("on_netlink");
  // A program that sleeps may use a map that grows only since the allocator of Linux 6.1.
  if (lacks("bpf_copy_from_user_task") || lacks("bpf_mem_cache_alloc")) left_out.insert(kRingReader);
  return left_out;
}

}  // namespace

Result<std::unique_ptr<FailureHooks>> attach_failure_hooks(const SamplerOptions& options) {
  if (!is_kernels_sysfs(options.paths.sysfs)) return nullptr;
  auto hooks = std::make_unique<BpfHooks>(options.paths);
  const auto attached =
      programs_to_leave_out(options).and_then([&](const auto& left_out) { return hooks->attach(left_out); });
  if (!attached) return bpf_unavailable(attached.error(), options.paths.sysfs);
  return hooks;
}

}  // namespace verbscope
