#include "collectors/failures/hooks.h"

#include <poll.h>
#include <sys/eventfd.h>

#include "collectors/base/files.h"
#include "collectors/bpf/loading.h"
#include "collectors/bpf/programs.h"
#include "collectors/failures/watched_contexts.h"
#include "collectors/host/host.h"

namespace verbscope {
namespace {

class BpfHooks final : public FailureHooks {
 public:
  // `left_out` are programs of failures.bpf.c, by name.
  Result<void> attach(const std::set<std::string_view>& left_out) {
    auto opened = open_bpf_object(failures_bpf_program());
    if (!opened) return fail(opened.error());
    object_ = std::move(*opened);
    sees_changes_ = !left_out.contains("on_cgroup_charge");
    const uint64_t page = page_bytes();
    if (bpf_map__set_initial_value(map(".rodata.page"), &page, sizeof page) != 0)
      return fail_errno(errno, "prepare", "the BPF program");
    bpf_program* program = nullptr;
    bpf_object__for_each_program(program, object_.get()) {
      bpf_program__set_autoload(program, !left_out.contains(bpf_program__name(program)));
    }
    if (bpf_object__load(object_.get()) != 0) return hooks_refused(errno, "load");

    ring_.reset(ring_buffer__new(bpf_map__fd(map("events")), hand_over, this, nullptr));
    if (!ring_ || stopped_.get() < 0) return fail_errno(errno, "read", "the BPF program's events");
    bpf_object__for_each_program(program, object_.get()) {
      if (!bpf_program__autoload(program)) continue;
      if (!links_.emplace_back(bpf_program__attach(program))) return hooks_refused(errno, "attach");
    }
    return {};
  }

  void run(const Take& take, const std::stop_token& stop) override {
    take_ = &take;
    const std::stop_callback wake(stop, [this] { eventfd_write(stopped_.get(), 1); });
    std::array<pollfd, 2> waited{
        {{ring_buffer__epoll_fd(ring_.get()), POLLIN, 0}, {stopped_.get(), POLLIN, 0}}};
    while (!stop.stop_requested()) {
      ::poll(waited.data(), waited.size(), -1);
      ring_buffer__consume(ring_.get());
    }
  }

  uint64_t repeats(std::span<const std::byte> key) override { return look_up("repeats", key); }

  void forget(std::span<const std::byte> key) override {
    bpf_map__delete_elem(map("repeats"), key.data(), key.size(), 0);
  }

  uint64_t dropped() override { return only_count_in("dropped"); }
  Count changes() override { return sees_changes_ ? Count(only_count_in("changes")) : std::nullopt; }

  std::optional<WatchedContext> watched_context(Pid pid, int descriptor) override {
    return look_up_context(bpf_map__fd(map(kContextMapName)), pid, descriptor);
  }

 private:
  static int hand_over(void* self, void* event, size_t bytes) {
    (*static_cast<BpfHooks*>(self)->take_)({static_cast<const std::byte*>(event), bytes});
    return 0;
  }

  bpf_map* map(const char* name) const { return bpf_object__find_map_by_name(object_.get(), name); }

  // 0 for a key that is not there.
  uint64_t look_up(const char* name, std::span<const std::byte> key) const {
    uint64_t count = 0;
    bpf_map__lookup_elem(map(name), key.data(), key.size(), &count, sizeof count, 0);
    return count;
  }

  uint64_t only_count_in(const char* name) const {
    const uint32_t only = 0;
    return look_up(name, std::as_bytes(std::span(&only, 1)));
  }

  BpfObject object_;
  bool sees_changes_ = false;
  std::unique_ptr<ring_buffer, Release<ring_buffer__free>> ring_;
  std::vector<std::unique_ptr<bpf_link, Release<bpf_link__destroy>>> links_;
  Descriptor stopped_{eventfd(0, EFD_CLOEXEC)};
  const Take* take_ = nullptr;
};

Result<std::unique_ptr<FailureHooks>> attach_without(const std::set<std::string_view>& left_out) {
  auto hooks = std::make_unique<BpfHooks>();
  if (const auto attached = hooks->attach(left_out); !attached) return fail(attached.error());
  return hooks;
}

}  // namespace

Result<std::unique_ptr<FailureHooks>> attach_failure_hooks(const SamplerOptions& options) {
  if (!is_kernels_sysfs(options.paths.sysfs)) return nullptr;
  std::set<std::string_view> left_out;
  if (!options.hooks_writes) left_out.insert("on_write");
  auto hooks = attach_without(left_out);
  // A kernel that was built without the rdma cgroup lacks the functions of two hooks.
  if (!hooks && hooks.error().cause == Cause::Absent) {
    left_out.insert({"on_cgroup_charge", "on_cgroup_uncharge"});
    hooks = attach_without(left_out);
  }
  if (hooks) return hooks;
  return bpf_unavailable(hooks.error(), options.paths.sysfs);
}

}  // namespace verbscope
