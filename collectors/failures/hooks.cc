#include "collectors/failures/hooks.h"

#include <bpf/libbpf.h>
#include <linux/magic.h>
#include <poll.h>
#include <sys/eventfd.h>
#include <sys/statfs.h>

#include "collectors/base/files.h"
#include "collectors/base/text.h"
#include "collectors/failures/bpf/program.h"

namespace verbscope {
namespace {

template <auto kRelease>
struct Release {
  void operator()(auto* handle) const noexcept { kRelease(handle); }
};

class BpfHooks final : public FailureHooks {
 public:
  // `left_out` are programs of failures.bpf.c, by name.
  Result<void> attach(const std::set<std::string_view>& left_out) {
    const auto bytes = failures_bpf_program();
    object_.reset(bpf_object__open_mem(bytes.data(), bytes.size(), nullptr));
    if (!object_) return fail_errno(errno, "open", "the BPF program");
    bpf_program* program = nullptr;
    bpf_object__for_each_program(program, object_.get()) {
      bpf_program__set_autoload(program, !left_out.contains(bpf_program__name(program)));
    }
    if (bpf_object__load(object_.get()) != 0) return fail_errno(errno, "load", "the BPF program");

    ring_.reset(ring_buffer__new(bpf_map__fd(map("events")), hand_over, this, nullptr));
    if (!ring_ || stopped_.get() < 0) return fail_errno(errno, "read", "the BPF program's events");
    bpf_object__for_each_program(program, object_.get()) {
      if (!bpf_program__autoload(program)) continue;
      if (!links_.emplace_back(bpf_program__attach(program)))
        return fail_errno(errno, "attach", "the BPF program");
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

  uint64_t dropped() override {
    const uint32_t only = 0;
    return look_up("dropped", std::as_bytes(std::span(&only, 1)));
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

  std::unique_ptr<bpf_object, Release<bpf_object__close>> object_;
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

// The errno alone rarely tells.
std::string likely_reason(const Error& error, const std::string& sysfs) {
  const auto lockdown = read_attribute(sysfs + "/kernel/security/lockdown");
  if (lockdown && contains(*lockdown, "[confidentiality]")) return "; the kernel is in lockdown";
  if (!exists("/sys/kernel/btf/vmlinux")) return "; the kernel has no type information in /sys/kernel/btf";
  if (error.cause == Cause::Denied) return "; the agent probably lacks CAP_BPF or CAP_PERFMON";
  return lockdown ? "; the kernel may be too old" : "; the kernel may be too old, or in lockdown";
}

}  // namespace

bool is_kernels_sysfs(const std::string& sysfs) {
  struct statfs system {};
  return statfs((sysfs + "/class").c_str(), &system) == 0 && system.f_type == SYSFS_MAGIC;
}

Result<std::unique_ptr<FailureHooks>> attach_failure_hooks(const SamplerOptions& options) {
  if (!is_kernels_sysfs(options.paths.sysfs)) return nullptr;
  if (failures_bpf_program().empty())
    return fail(Cause::Unavailable, "this verbscope was built without clang, and so has no BPF program");
  libbpf_set_print(nullptr);  // It would write pages of the verifier's output into the log.
  std::set<std::string_view> left_out;
  if (!options.hooks_writes) left_out.insert("on_write");
  auto hooks = attach_without(left_out);
  // A kernel that was built without the rdma cgroup lacks that hook's function.
  if (!hooks && hooks.error().cause == Cause::Absent) {
    left_out.insert("on_cgroup_charge");
    hooks = attach_without(left_out);
  }
  if (hooks) return hooks;
  return fail(Cause::Unavailable, hooks.error().message + likely_reason(hooks.error(), options.paths.sysfs));
}

}  // namespace verbscope
