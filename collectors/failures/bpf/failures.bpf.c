// Sees RDMA calls fail at the end of their system calls, and work requests in the rings of their processes.
//
// Every hook but those of rdma_cm.h is on a function of the kernel proper. One in a module would keep that
// module from being unloaded. Each runs for every process on the node, and so first makes its cheapest test.
#include <linux/bpf.h>
//
#include "collectors/failures/bpf/device_files.h"
#include "collectors/failures/bpf/peers.h"
#include "collectors/failures/bpf/rdma_cm.h"

// The kernel lends these hooks and helpers only to programs whose licence is compatible with the GPL.
char LICENSE[] SEC("license") = "Dual BSD/GPL";

// --- Calls.

// These two are for the current ioctl. They are not static, so that the kernel verifies each once.
__noinline int follow_success(void) {
  struct verbs_ioctl* ioctl = current_ioctl();
  if (ioctl == NULL) return 0;
  struct request* request = &ioctl->request;
  if (request->call == CALL_CREATE_AH) read_create_ah(&request->connection);
  if (request->connection.has_peer) note_reached(request->call, peer_of(&request->connection));
  note_progress(request);
  return 0;
}

__noinline int follow_failure(int error) {
  struct verbs_ioctl* ioctl = current_ioctl();
  if (ioctl == NULL) return 0;
  struct request* request = &ioctl->request;
  struct file* file = file_of(request->descriptor);
  if (kind_of(file) != UVERBS_FILE) return 0;
  if (request->call == CALL_CREATE_AH) read_create_ah(&request->connection);
  read_details(request, error);
  report_failure(HOOK_IOCTL, request, device_of(file), error);
  return 0;
}

SEC("fexit/" SYSTEM_CALL("ioctl"))
int BPF_PROG(on_ioctl, struct pt_regs* registers, long result) {
  if ((__u32)SECOND_ARGUMENT(registers) != RDMA_VERBS_IOCTL) return 0;
  const struct request* request =
      read_ioctl(FIRST_ARGUMENT(registers), (const char*)THIRD_ARGUMENT(registers));
  if (request == NULL) return 0;

  if (request->call == CALL_MODIFY_QP || request->call == CALL_DEVX_MODIFY_QP) {
    // Taking a QP down is neither a failure to connect nor a sign that the process has got past one.
    const int state = follow_modify(result != 0);
    if (state == QP_NONE || state == QP_ERROR || state == QP_RESET) return 0;
  } else if (result == 0 && (request->change != 0 || request->is_umem || request->call == CALL_RESIZE_CQ)) {
    const __u32 destroyed_qp = follow_object();
    if (destroyed_qp != 0) end_connection(destroyed_qp);
  }
  if (request->call == CALL_NONE) return 0;
  if (is_error(result)) follow_failure((int)-result);
  if (result == 0 && may_have_setback()) follow_success();
  return 0;
}

// A process that goes for a device's file has found a device. It may have no context for long: librdmacm
// opens one only when a connection comes.
static __always_inline struct rdma_process* process_in_search(void) {
  struct rdma_process* process = own_process_if_known();
  return process != NULL && process->looked_ns != 0 ? process : NULL;
}

// Most failed opens on a node are of files that do not exist, and libibverbs then looks in /dev/char.
SEC("fexit/" SYSTEM_CALL("openat"))
int BPF_PROG(on_open, struct pt_regs* registers, long result) {
  if (result == -ENOENT) return 0;
  struct rdma_process* searcher = process_in_search();
  if (!is_error(result)) {
    if (searcher == NULL) return 0;
    const enum device_file kind = kind_of(file_of(result));
    if (kind == UVERBS_FILE || kind == OTHER_RDMA_FILE) searcher->looked_ns = 0;
    return 0;
  }
  char path[32] = {};
  bpf_probe_read_user_str(path, sizeof path, (const char*)SECOND_ARGUMENT(registers));
  if (!STARTS_WITH(path, "/dev/infiniband/")) return 0;
  if (searcher != NULL) searcher->looked_ns = 0;
  const char* name = path + sizeof "/dev/infiniband";
  struct request request = {.call = STARTS_WITH(name, "rdma_cm") ? CALL_CM_OPEN_FILE : CALL_OPEN_FILE};
  __u32 number = 0;
  if (request.call == CALL_OPEN_FILE) {
    if (!STARTS_WITH(name, "uverbs")) return 0;
    // Anybody can make up names, and each is a failure of its own. Three digits keep their number small.
    const char* digits = name + sizeof "uverbs" - 1;
    for (int index = 0; digits[index] != '\0'; ++index) {
      if (index == 3 || digits[index] < '0' || digits[index] > '9') return 0;
      number = 10 * number + (digits[index] - '0');
    }
  }
  report_failure(HOOK_OPEN, &request, number, (int)-result);
  return 0;
}

// Tools such as `rdma` and device plugins ask netlink for the devices too, and never mean to open one.
static __always_inline void note_library(struct file* file) {
  char name[12] = {};
  bpf_probe_read_kernel_str(name, sizeof name, BPF_CORE_READ(file, f_path.dentry, d_name.name));
  struct rdma_process* process = STARTS_WITH(name, "libibverbs") ? own_process() : NULL;
  if (process != NULL) process->has_libibverbs = true;
}

SEC("fexit/vm_mmap_pgoff")
int BPF_PROG(on_mmap, struct file* file, unsigned long address, unsigned long bytes, unsigned long protection,
             unsigned long flags, unsigned long page, long result) {
  enum { kExecutable = 4, kShared = 1 };
  if (file == NULL) return 0;
  if (!is_error(result)) {
    if (protection & kExecutable) note_library(file);
    if (flags & kShared) note_mapping(file, page * settings.page_bytes, result, bytes);
  } else if (kind_of(file) == UVERBS_FILE) {
    const struct request request = {.call = CALL_MMAP, .bytes = bytes};
    report_failure(HOOK_MMAP, &request, device_of(file), (int)-result);
  }
  return 0;
}

// Only with failures.write_abi. Successes are not counted here: that would slow every write on the node.
SEC("fexit/" SYSTEM_CALL("write"))
int BPF_PROG(on_write, struct pt_regs* registers, long result) {
  if (!is_error(result)) return 0;
  struct file* file = file_of(FIRST_ARGUMENT(registers));
  const __u64 address = SECOND_ARGUMENT(registers);
  if (kind_of(file) != UVERBS_FILE) return 0;
  struct request request = {};
  classify_command(&request, user_u32(address));
  if (request.call == CALL_NONE) return 0;
  if (request.call == CALL_REG_MR) read_mr_length(&request, address + sizeof(struct ib_uverbs_cmd_hdr));
  report_failure(HOOK_WRITE, &request, device_of(file), (int)-result);
  return 0;
}

// --- A process that looks for a device and gets none.

static __always_inline void report_no_device(__u32 hook, struct task_struct* task,
                                             struct rdma_process* process) {
  process->looked_ns = 0;
  struct failure_event* event = begin_event(hook, task, CALL_LIST_DEVICES);
  if (event == NULL || !is_within_allowance(task, NO_DEVICE)) return;
  event->lacks_device_files = hook == HOOK_NETLINK;
  if (!count_if_repeat(event)) send_event(hook, (__u64)task);
}

// A program that only lists the devices, such as ibv_devices, is over sooner.
static __always_inline bool has_long_gone_without(const struct rdma_process* process) {
  return process->looked_ns != 0 && bpf_ktime_get_ns() - process->looked_ns > 10000000000ULL;
}

// ibv_get_device_list begins with a socket of RDMA netlink.
SEC("fentry/netlink_create")
int BPF_PROG(on_netlink, void* net, void* socket, int protocol, int is_kernels) {
  enum { kNetlinkRdma = 20 };
  if (protocol != kNetlinkRdma || is_kernels) return 0;
  struct rdma_process* process = own_process_if_known();
  if (process == NULL || !process->has_libibverbs || process->has_looked || process->has_opened) return 0;
  process->has_looked = true;
  process->looked_ns = bpf_ktime_get_ns();
  if (lacks_device_files()) report_no_device(HOOK_NETLINK, current_task(), process);
  return 0;
}

// --- The end of a process, and one that hangs.

// How many of the 64 descriptors from 64 * `word` on are free and below the limit, counted up to 9.
__noinline int free_descriptors_in(__u32 word) {
  struct task_struct* task = current_task();
  __u64 taken = 0;
  bpf_probe_read_kernel(&taken, sizeof taken, BPF_CORE_READ(task, files, fdt, open_fds) + word);
  const __u64 allowed = open_files_limit(task) - 64ULL * word;
  __u64 unused = allowed < 64 ? ~taken & ((1ULL << allowed) - 1) : ~taken;
  int count = 0;
  for (; count < 9 && unused != 0; ++count) unused &= unused - 1;
  return count;
}

// Any call that makes a descriptor can meet `ulimit -n`, and hooking them all would slow them all. But a
// process that gives up for that reason ends with its table full, less the few that it closes on its way out.
__noinline int has_run_out_of_descriptors(void) {
  enum { kMostFree = 8, kLeastLimit = 64, kMostWords = 256 };
  struct task_struct* task = current_task();
  const __u64 limit = open_files_limit(task);
  if (limit < kLeastLimit || BPF_CORE_READ(task, files, fdt, max_fds) < limit) return false;
  const __u32 words = (limit + 63) / 64;
  __u32 unused = 0;
  // Descriptors are given out from the lowest up, so a table that is not full has room at its top.
  for (__u32 index = 0; index < kMostWords && index < words && unused <= kMostFree; ++index)
    unused += free_descriptors_in(words - 1 - index);
  return unused <= kMostFree;
}

enum { kSigHup = 1, kSigInt = 2, kSigKill = 9, kSigTerm = 15 };

// A program that catches its cancellation, to write a checkpoint, ends with an exit code like any failure.
// SIGHUP is left out, since a service that catches that one reloads and goes on.
SEC("tp_btf/signal_generate")
int BPF_PROG(on_signal, int signal, void* details, struct task_struct* target, int is_for_all, int result) {
  enum { kIgnored = 1 };  // TRACE_SIGNAL_IGNORED
  if ((signal != kSigTerm && signal != kSigInt) || result == kIgnored) return 0;
  struct rdma_process* process = known_process(BPF_CORE_READ(target, group_leader), target->tgid);
  if (process != NULL) process->told_to_stop_ns = bpf_ktime_get_ns();
  return 0;
}

// Slurm and Kubernetes kill a job 30 seconds after SIGTERM, unless the site allows more. A process that
// outlives five minutes was not cancelled, as a notebook is not whose cell was interrupted.
static __always_inline bool was_told_to_stop(const struct rdma_process* process) {
  return process->told_to_stop_ns != 0 && bpf_ktime_get_ns() - process->told_to_stop_ns < 300000000000ULL;
}

// As ProcessEnd::was_cancelled.
static __always_inline bool ends_cancelled(const struct rdma_process* process, __u32 exit_status) {
  const __u32 signal = exit_status & 0x7f;
  return was_told_to_stop(process) || signal == kSigHup || signal == kSigInt || signal == kSigKill ||
         signal == kSigTerm;
}

// The ends since the last sample, which takes them out. As with `new_peers`, they are no events. One that
// finds no room may have been a job's first fault, and so leaves a gap in the record.
GROWING_MAP(new_ends, 1024, struct object_key, struct failure_event);

static __noinline void note_end(const struct rdma_process* process, __u16 exit_status) {
  struct task_struct* task = current_task();
  const __u16 was_told = was_told_to_stop(process);
  // The next job's cgroups may get the same address before a sample comes, but not the same parent too.
  const __u64 siblings = (__u64)BPF_CORE_READ(task, cgroups) ^ start_of(BPF_CORE_READ(task, real_parent));
  const struct object_key key = {siblings, process->device,
                                 exit_status | was_told << 16 | was_oom_killed(task) << 17};
  struct failure_event* known = bpf_map_lookup_elem(&new_ends, &key);
  if (known == NULL) {
    struct failure_event* event = begin_event(HOOK_EXIT, task, CALL_EXIT);
    if (event == NULL) return;
    event->key.device = process->device;
    event->ends = (struct like_ends){event->time_ns, 1, exit_status, was_told};
    describe_process(HOOK_EXIT, (__u64)task);
    if (bpf_map_update_elem(&new_ends, &key, event, BPF_NOEXIST) == 0) return;
    known = bpf_map_lookup_elem(&new_ends, &key);
    if (known == NULL) {
      raise_count(&dropped);
      return;
    }
  }
  known->ends.last_ns = bpf_ktime_get_ns();
  __sync_fetch_and_add(&known->ends.count, 1);
}

// do_exit calls this for each thread, once its exit code is set and before its memory and files go.
SEC("fentry/taskstats_exit")
int BPF_PROG(on_exit, void* thread, int is_last) {
  if (!is_last) return 0;
  struct task_struct* task = current_task();
  const __u32 pid = current_pid();
  struct rdma_process* process = bpf_map_lookup_elem(&processes, &pid);
  if (process == NULL) return 0;
  if (process->program != program_of(task)) {
    bpf_map_delete_elem(&processes, &pid);
    return 0;
  }
  const __u32 status = BPF_CORE_READ(task, exit_code);
  const bool is_cancelled = ends_cancelled(process, status);
  const bool has_failed = status != 0 && !is_cancelled;
  struct setback* end = make_setback(CALL_EXIT, 0, 0);
  if (end != NULL) {
    end->exit_status = status;
    end->was_told_to_stop = was_told_to_stop(process);
    end->went_on_ns = bpf_ktime_get_ns();
  }

  struct scan* scan = begin_scan(HOOK_EXIT, task, process, 0);
  if (scan != NULL) {
    // The ranks of a cancelled job outlive each other by a moment, and lose their connections in it. An error
    // that the job hung on has been seen by a sample.
    scan->skips_echoes = is_cancelled && settings.sees_running_rings;
    run_own_scan(HOOK_EXIT);
  }
  if (process->looked_ns != 0 && (has_failed || has_long_gone_without(process)))
    report_no_device(HOOK_EXIT, task, process);
  if (has_failed && process->has_opened && has_run_out_of_descriptors()) {
    struct failure_event* event = begin_event(HOOK_EXIT, task, CALL_EXIT);
    if (event != NULL) send_unless_repeat(HOOK_EXIT, event);
  }
  // Last, so that an end is never older than the failures which its own scan has found. A process that
  // succeeded and had no peer is missed by nobody.
  if (process->has_opened && (status != 0 || process->has_connected)) note_end(process, status);
  bpf_map_delete_elem(&processes, &pid);
  return 0;
}

// The agent runs this with each sample. It reads the jobs' memory, and sends nothing to an adapter.
SEC("iter.s/task")
int look_at_running(struct bpf_iter__task* iteration) {
  struct task_struct* typed = iteration->task;
  if (typed == NULL || typed->pid != typed->tgid) return 0;
  // The same task as a plain number, which can be kept in a map.
  struct task_struct* task = BPF_CORE_READ(typed, group_leader);
  struct rdma_process* process = known_process(task, typed->tgid);
  if (process == NULL) return 0;
  if (has_long_gone_without(process)) report_no_device(HOOK_SAMPLE, task, process);
  if (begin_scan(HOOK_SAMPLE, task, process, 0) != NULL) run_other_scan(typed);
  return 0;
}
