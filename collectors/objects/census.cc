#include "collectors/objects/census.h"

#include <bpf/bpf.h>
#include <fcntl.h>
#include <infiniband/verbs.h>
#include <sys/mman.h>
#include <unistd.h>

#include <mutex>

#include "base/files.h"
#include "collectors/bpf/devx_objects.h"
#include "collectors/bpf/programs.h"
#include "collectors/objects/kernel_layout.h"
#include "collectors/sampling/schedule.h"

namespace verbscope {
namespace {

// A list is torn only if the very entry under the cursor is destroyed, which seldom happens twice.
constexpr int kTries = 4;

struct Unmap {
  void operator()(census* shared) const noexcept { munmap(shared, sizeof *shared); }
};

class BpfCensus final : public Census {
 public:
  explicit BpfCensus(std::string sysfs) : sysfs_(std::move(sysfs)) {}

  Result<void> load() {
    auto opened = open_bpf_object(census_bpf_program());
    if (!opened) return fail(opened.error());
    object_ = std::move(*opened);
    if (bpf_object__load(object_.get()) != 0) return fail_errno(errno, "load", "the BPF program");
    void* memory = mmap(nullptr, sizeof(census), PROT_READ | PROT_WRITE, MAP_SHARED,
                        bpf_object__find_map_fd_by_name(object_.get(), ".bss"), 0);
    if (memory == MAP_FAILED) return fail_errno(errno, "map", "the BPF program's memory");
    shared_.reset(static_cast<census*>(memory));
    shared_->page_bytes = page_bytes();
    return {};
  }

  Result<void> check_types(const std::string& driver) override {
    const std::lock_guard lock(mutex_);
    const Result<kernel_layout>& layout = layout_for(driver);
    return layout ? Result<void>() : fail(layout.error());
  }

  Result<std::map<uint32_t, Opener>> list_openers(const Uverbs& device, const std::string& driver) override {
    const std::lock_guard lock(mutex_);
    return list_contexts(device, driver).map([this](const std::vector<context_row>& rows) {
      const bool has_hosts_pids = std::cmp_equal(shared_->own_pid, getpid());
      std::map<uint32_t, Opener> openers;
      for (const context_row& row : rows) {
        Opener& opener = openers[row.number];
        if (has_hosts_pids && row.pid != 0) opener.pid = row.pid;
        if (opener.pid && row.mappings != 0) opener.mappings = row.mappings;
      }
      return openers;
    });
  }

  Result<Objects> count_objects(const Uverbs& device, const std::string& driver, Duration time) override {
    const std::lock_guard lock(mutex_);
    const Budget budget(time);
    const auto contexts = list_contexts(device, driver);
    if (!contexts) return fail(contexts.error());
    Objects objects;
    for (const context_row& context : *contexts) {
      const auto tally = tally_objects(context, profile_of(driver).object_types, budget);
      if (!tally && is_closed(context, device, driver)) continue;
      if (!tally) return fail(tally.error());
      objects.contexts[context.number] = tally->totals();
      objects.xrc_targets += tally->xrc_targets();
    }
    return objects;
  }

  void release_types() override {
    // A read that is stuck holds the lock, and the sampler must not wait for it.
    if (const std::unique_lock lock(mutex_, std::try_to_lock); lock) types_.reset();
  }

 private:
  struct KnownLayout {
    Schedule schedule{{kNever, std::chrono::minutes(30)}};
    Result<kernel_layout> layout;
  };

  // A module that is loaded anew may be of another build, and its folder in sysfs then has another inode.
  const Result<kernel_layout>& layout_for(const std::string& driver) {
    const ObjectTypes& types = profile_of(driver).object_types;
    Fingerprint modules;
    for (const std::string_view module : {std::string_view("ib_uverbs"), types.module})
      modules.add({inode_of(sysfs_ + "/module/" + std::string(module)).value_or(0)});
    KnownLayout& known = layouts_[driver];
    if (known.schedule.is_due(SteadyClock::now(), modules)) {
      if (!types_) types_.emplace(sysfs_);
      known.layout = types_->layout_for(types);
      known.schedule.record(SteadyClock::now(), modules,
                            known.layout ? std::vector<Error>() : std::vector{known.layout.error()});
    }
    return known.layout;
  }

  // Runs the program until its list has ended, and has `take_rows` take the rows of each run.
  Result<void> walk(const char* program, const std::function<Result<void>(size_t)>& take_rows) {
    const int descriptor = bpf_program__fd(bpf_object__find_program_by_name(object_.get(), program));
    list_cursor& cursor = shared_->cursor;
    for (cursor = {}; cursor.state == WALK_GOES_ON;) {
      bpf_test_run_opts options{.sz = sizeof options};
      if (bpf_prog_test_run_opts(descriptor, &options) != 0)
        return bpf_unavailable(fail_errno(errno, "run", "the BPF program").value(), sysfs_);
      if (auto taken = take_rows(cursor.rows); !taken) return taken;
    }
    if (cursor.state == WALK_HAS_ENDED) return {};
    return fail(ErrorKind::Deferred, "the device's objects kept changing while they were listed");
  }

  Result<std::vector<context_row>> list_contexts(const Uverbs& device, const std::string& driver) {
    const Result<kernel_layout>& layout = layout_for(driver);
    if (!layout) return fail(layout.error());
    const auto folder = open_file(device.folder, O_DIRECTORY);
    if (!folder) return fail(folder.error());
    shared_->layout = *layout;
    shared_->sysfs_descriptor = static_cast<uint32_t>(folder->get());

    std::vector<context_row> rows;
    const auto take_rows = [&](size_t count) -> Result<void> {
      if (device_number_of(shared_->uverbs_number) != device.number)
        return fail(ErrorKind::Absent, "the kernel has no device behind " + device.folder);
      std::ranges::copy(std::span(shared_->contexts).first(count), std::back_inserter(rows));
      return {};
    };
    for (int tries = 1;; ++tries) {
      rows.clear();
      const auto walked = walk("list_contexts", take_rows);
      if (walked) return rows;
      if (tries == kTries || walked.error().kind != ErrorKind::Deferred) return fail(walked.error());
    }
  }

  bool is_closed(const context_row& context, const Uverbs& device, const std::string& driver) {
    const auto contexts = list_contexts(device, driver);
    return contexts && std::ranges::count(*contexts, context.number, &context_row::number) == 0;
  }

  Result<ObjectTally> tally_objects(const context_row& context, const ObjectTypes& driver,
                                    const Budget& budget) {
    shared_->file = context.file;
    for (int tries = 1;; ++tries) {
      ObjectTally tally(driver, shared_->page_bytes);
      const auto walked = walk("list_objects", [&](size_t count) -> Result<void> {
        if (budget.spent()) return fail(ErrorKind::Budget, "the census outran its time budget");
        for (const object_row& row : std::span(shared_->objects).first(count)) tally.add(row);
        return {};
      });
      if (walked && (!tally.misses_a_buffer() || tries > 1)) return tally;
      if (!walked && (tries >= kTries || walked.error().kind != ErrorKind::Deferred))
        return fail(walked.error());
    }
  }

  std::string sysfs_;
  std::mutex mutex_;  // The programs have one place for their rows.
  BpfObject object_;
  std::unique_ptr<census, Unmap> shared_;
  std::optional<KernelTypes> types_;
  std::map<std::string, KnownLayout> layouts_;  // By driver.
};

}  // namespace

Result<std::shared_ptr<Census>> load_census(const SamplerOptions& options) {
  const std::string& sysfs = options.paths.sysfs;
  if (!is_kernels_sysfs(sysfs)) return nullptr;
  auto loaded = std::make_shared<BpfCensus>(sysfs);
  if (const auto done = loaded->load(); !done) return bpf_unavailable(done.error(), sysfs);
  return loaded;
}

void DevxBuffers::add_object(std::optional<Resource> kind) {
  claimant_ = kind;
  claimed_bytes_ = 0;
  if (kind) ++queues_[*kind];
}

void DevxBuffers::add_umem(uint64_t bytes) {
  if (!claimant_) return;
  is_ambiguous_ |= std::min(bytes, claimed_bytes_) > most_record_bytes_;
  bytes_[*claimant_] += minus(bytes, claimed_bytes_);
  claimed_bytes_ = std::max(bytes, claimed_bytes_);
}

Count DevxBuffers::bytes_of(Resource kind) const {
  if (queues_[kind] == 0) return 0;
  // The buffers of such queues may be within those of another kind.
  const auto has_no_buffers = [this](Resource other) { return queues_[other] > 0 && bytes_[other] == 0; };
  return is_ambiguous_ || std::ranges::any_of(kResources, has_no_buffers) ? std::nullopt
                                                                          : Count(bytes_[kind]);
}

void ObjectTally::add(const object_row& row) {
  auto& held = context_.held;
  switch (row.type) {
    case OBJECT_PD:
      ++held[Resource::Pd];
      return;
    case OBJECT_AH:
      ++held[Resource::Ah];
      return;
    case OBJECT_QP:
      return add_qp(row);
    case OBJECT_CQ:
      return add_queue(Resource::Cq, row, driver_.cq, true);
    case OBJECT_SRQ:
      return add_queue(Resource::Srq, row, driver_.srq, true);
    case OBJECT_MR:
      return add_mr(row);
    default:
      break;
  }
  // Each driver gives its own meaning to the other types.
  if (!driver_.has_devx()) return;
  if (row.type == OBJECT_MLX5_UAR) ++held[Resource::Uar];
  if (row.type == OBJECT_DEVX) add_devx_object(row.subtype);
  if (row.type != OBJECT_DEVX_UMEM) return;
  ++queues_.devx_umems;
  queues_.devx_umem_bytes += row.buffer_bytes;
  devx_buffers_.add_umem(row.buffer_bytes);
}

// The kernel's types of QP have the numbers of the library's.
void ObjectTally::add_qp(const object_row& row) {
  const uint16_t type = row.subtype;
  const bool is_bare_mlx5_qp = driver_.has_devx() && row.buffer_bytes == 0;
  if (type == IBV_QPT_XRC_RECV) {
    ++xrc_targets_;
  } else if (is_bare_mlx5_qp && type == IBV_QPT_DRIVER) {
    ++queues_.devx_qps;  // A DC target, which netlink leaves out just as it does those of DEVX.
  } else if (!is_bare_mlx5_qp || type != IBV_QPT_RAW_PACKET) {
    // A raw-packet QP with no buffer is left out: it is for RSS, and only spreads packets over other queues.
    add_queue(Resource::Qp, row, driver_.qp, type == IBV_QPT_RC || type == IBV_QPT_UC || type == IBV_QPT_UD);
  }
}

void ObjectTally::add_queue(Resource kind, const object_row& row, const ObjectTypes::Paths& paths,
                            bool needs_buffer) {
  ++context_.held[kind];
  verbs_bytes_[kind] += row.buffer_bytes;
  const bool misses_its_buffer = !paths.empty() && needs_buffer && row.buffer_bytes == 0;
  is_unsized_[kind] |= paths.empty() || misses_its_buffer;
  misses_a_buffer_ |= misses_its_buffer;
}

void ObjectTally::add_mr(const object_row& row) {
  ++context_.held[Resource::Mr];
  if (row.mr_length == UINT64_MAX) return;  // All of the address space, paged on demand.
  context_.mr_bytes += row.mr_length;
  // Where the buffer cannot be seen, an MR is taken to pin as much as its length, as netlink's are.
  const bool is_seen = !driver_.mr.empty();
  if (is_seen && row.is_pinned == 0) return;
  ++context_.pinned_mrs;
  context_.pinned_mr_pages += divide_up(is_seen ? row.buffer_bytes : row.mr_length, page_bytes_);
}

void ObjectTally::add_devx_object(uint16_t opcode) {
  const auto kind = resource_of_devx_opcode(opcode);
  queues_.devx_qps += kind == Resource::Qp ? 1U : 0U;
  queues_.devx_cqs += kind == Resource::Cq ? 1U : 0U;
  queues_.devx_srqs += kind == Resource::Srq ? 1U : 0U;
  const bool is_queue = kind == Resource::Qp || kind == Resource::Cq || kind == Resource::Srq;
  // A DC target has no buffer. A memory key may be made of umems, which are then no queue's.
  if (is_queue && opcode != MLX5_CREATE_DCT) devx_buffers_.add_object(kind);
  if (kind == Resource::Mr) devx_buffers_.add_object(std::nullopt);
}

Context ObjectTally::totals() const {
  const auto bytes_of = [this](Resource kind) {
    return is_unsized_[kind] ? std::nullopt : plus(verbs_bytes_[kind], devx_buffers_.bytes_of(kind));
  };
  Context context = context_;
  SeenQueues& queues = context.queues.emplace(queues_);
  queues.qp_bytes = bytes_of(Resource::Qp);
  queues.cq_bytes = bytes_of(Resource::Cq);
  queues.srq_bytes = bytes_of(Resource::Srq);
  return context;
}

}  // namespace verbscope
