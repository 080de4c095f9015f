// What every part of the program needs: its maps' form, and a task's files and identity.
#pragma once

#include <bpf/bpf_core_read.h>
#include <bpf/bpf_helpers.h>
#include <stdbool.h>

#include "collectors/failures/bpf/event.h"
#include "collectors/failures/bpf/kernel_types.h"

const volatile struct hook_settings settings SEC(".rodata.settings");

// The sizes are for a small node. size_maps_for_cpus() in hooks.cc raises them for a large one.
#define MAP(name, map_type, entries, key_type, value_type) \
  struct {                                                 \
    __uint(type, map_type);                                \
    __uint(max_entries, entries);                          \
    __type(key, key_type);                                 \
    __type(value, value_type);                             \
  } name SEC(".maps")

// It takes 16 bytes for each entry that it may have, and the rest only for those that it has. A kprobe must
// not use one: before Linux 6.1 the kernel then writes a warning to its log.
#define GROWING_MAP(name, entries, key_type, value_type) \
  struct {                                               \
    __uint(type, BPF_MAP_TYPE_HASH);                     \
    __uint(map_flags, BPF_F_NO_PREALLOC);                \
    __uint(max_entries, entries);                        \
    __type(key, key_type);                               \
    __type(value, value_type);                           \
  } name SEC(".maps")

// For entries that any process can leave and nothing may take up, so that the oldest must make room. Each CPU
// has a part of its own: with a common list, each CPU reserves 128 entries, and the 33rd finds none that is
// free (bpf_lru_list_pop_free_to_local in kernel/bpf/bpf_lru_list.c).
#define SHORT_LIVED_MAP(name, entries, key_type, value_type) \
  struct {                                                   \
    __uint(type, BPF_MAP_TYPE_LRU_HASH);                     \
    __uint(map_flags, BPF_F_NO_COMMON_LRU);                  \
    __uint(max_entries, entries);                            \
    __type(key, key_type);                                   \
    __type(value, value_type);                               \
  } name SEC(".maps")

// One hook can preempt another, so each has its own working space on each CPU.
enum hook {
  HOOK_IOCTL,
  HOOK_OPEN,
  HOOK_MMAP,
  HOOK_WRITE,
  HOOK_CM,
  HOOK_NETLINK,
  HOOK_EXIT,
  HOOK_SAMPLE,
  HOOKS
};

static __always_inline void* only_entry(void* map) { return bpf_map_lookup_elem(map, &(__u32){0}); }

static __always_inline void raise_count(void* map) {
  __u64* count = only_entry(map);
  if (count != NULL) __sync_fetch_and_add(count, 1);
}

static __always_inline bool is_error(long result) { return result < 0 && result >= -4095; }

static __always_inline struct task_struct* current_task(void) { return (void*)bpf_get_current_task(); }
static __always_inline __u32 current_pid(void) { return bpf_get_current_pid_tgid() >> 32; }
static __always_inline __u32 current_thread(void) { return bpf_get_current_pid_tgid(); }

static __always_inline __u64 start_of(struct task_struct* task) {
  return BPF_CORE_READ(task, group_leader, start_time);
}

// These two are read in every verbs call. From Linux 5.11 on, a field of the current task is a plain load,
// where it otherwise takes a helper's call for each step of the way.
static __always_inline bool has_typed_task(void) {
  return bpf_core_enum_value_exists(enum bpf_func_id, BPF_FUNC_get_current_task_btf);
}
static __always_inline __u64 process_start_ns(void) {
  return has_typed_task() ? bpf_get_current_task_btf()->group_leader->start_time : start_of(current_task());
}
static __always_inline __u64 execs_of_process(void) {
  return has_typed_task() ? bpf_get_current_task_btf()->self_exec_id
                          : BPF_CORE_READ(current_task(), self_exec_id);
}

static __always_inline __u64 pinned_pages(struct task_struct* task) {
  return BPF_CORE_READ(task, mm, pinned_vm.counter);
}

static __always_inline struct file* file_in(struct task_struct* task, __u32 descriptor) {
  struct fdtable* table = BPF_CORE_READ(task, files, fdt);
  struct file* file = NULL;
  if (descriptor < BPF_CORE_READ(table, max_fds))
    bpf_probe_read_kernel(&file, sizeof(void*), BPF_CORE_READ(table, fd) + descriptor);
  return file;
}

static __always_inline struct file* file_of(__u32 descriptor) { return file_in(current_task(), descriptor); }

static __always_inline bool starts_with(const char* text, const char* prefix, int length) {
  for (int index = 0; index < length; ++index) {
    if (text[index] != prefix[index]) return false;
  }
  return true;
}
#define STARTS_WITH(text, literal) starts_with(text, literal, sizeof(literal) - 1)

static __always_inline __u32 device_of(struct file* file) { return BPF_CORE_READ(file, f_inode, i_rdev); }

enum device_file { OTHER_FILE, UVERBS_FILE, OTHER_RDMA_FILE, GPU_FILE };

// By its name, as its major number may be dynamic. Only root can make a character device.
static __noinline enum device_file kind_of(struct file* file) {
  enum { kFileType = 0170000, kCharacterDevice = 0020000 };
  if ((BPF_CORE_READ(file, f_inode, i_mode) & kFileType) != kCharacterDevice) return OTHER_FILE;
  char name[8] = {};
  bpf_probe_read_kernel_str(name, sizeof name, BPF_CORE_READ(file, f_path.dentry, d_name.name));
  if (STARTS_WITH(name, "uverbs")) return UVERBS_FILE;
  if (STARTS_WITH(name, "rdma_cm") || STARTS_WITH(name, "umad") || STARTS_WITH(name, "hfi1"))
    return OTHER_RDMA_FILE;
  const bool is_gpu =
      STARTS_WITH(name, "nvidia") || STARTS_WITH(name, "kfd\0") || STARTS_WITH(name, "renderD");
  return is_gpu ? GPU_FILE : OTHER_FILE;
}
