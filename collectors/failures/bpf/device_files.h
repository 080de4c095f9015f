// Tells whether the current process has a file /dev/infiniband/uverbsN.
//
// libibverbs only calls stat() on those files, which is not hooked, and a program that finds none can be gone
// within a millisecond. So the path is followed here, through the process's own mounts. /dev is a tmpfs, all
// of whose entries are in the kernel's cache of names.
#pragma once

#include "collectors/failures/bpf/tasks.h"

enum { kMostMounts = 256, kMostStackedMounts = 4, kMostFiles = 1024 };

// What a search gives when it was given up.
static const __u64 kUnknown = 1;

enum path_part { PART_DEV, PART_INFINIBAND, PART_UVERBS, PART_ITSELF };

// These are not static, so that the kernel verifies each once, and not anew for each turn of a loop.
__noinline int is_named(__u64 dentry, __u32 part) {
  char name[12] = {};
  bpf_probe_read_kernel_str(name, sizeof name, BPF_CORE_READ((struct dentry*)dentry, d_name.name));
  if (BPF_CORE_READ((struct dentry*)dentry, d_inode) == NULL) return false;
  if (part == PART_DEV) return STARTS_WITH(name, "dev\0");
  return part == PART_UVERBS ? STARTS_WITH(name, "uverbs") : STARTS_WITH(name, "infiniband\0");
}

__noinline int is_mounted_on(__u64 mount, __u64 folder, __u32 part) {
  struct dentry* point = BPF_CORE_READ((struct mount*)mount, mnt_mountpoint);
  if (part == PART_ITSELF) return (__u64)point == folder;
  return (__u64)BPF_CORE_READ(point, d_parent) == folder && is_named((__u64)point, part);
}

// The mount on that part of `folder`, which lies in `parent`. 0 if there is none.
__noinline __u64 mount_on(__u64 parent, __u64 folder, __u32 part) {
  struct list_head* head = &((struct mount*)parent)->mnt_mounts;
  struct list_head* link = head;
  for (int index = 0; index < kMostMounts; ++index) {
    link = BPF_CORE_READ(link, next);
    if (link == head) return 0;
    const __u64 mount = (__u64)link - bpf_core_field_offset(struct mount, mnt_child);
    if (is_mounted_on(mount, folder, part)) return mount;
  }
  return kUnknown;
}

static __always_inline __u64 root_of(__u64 mount) {
  return (__u64)BPF_CORE_READ((struct mount*)mount, mnt.mnt_root);
}

// One mount can hide another at the same place.
__noinline __u64 top_mount_on(__u64 parent, __u64 folder, __u32 part) {
  __u64 mount = mount_on(parent, folder, part);
  for (int level = 0; level < kMostStackedMounts && mount > kUnknown; ++level) {
    const __u64 above = mount_on(mount, root_of(mount), PART_ITSELF);
    if (above == 0) return mount;
    mount = above;
  }
  return mount == 0 ? 0 : kUnknown;
}

// The entry after `entry` in `folder`, or the first after 0. It is 0 at the end. Both kinds of list have the
// pointer to the next link first, and one ends at its head and the other at null.
__noinline __u64 next_entry(__u64 folder, __u64 entry) {
  __u64 head = folder;
  __u64 link_offset;
  if (bpf_core_field_exists(struct dentry, d_subdirs)) {
    head += bpf_core_field_offset(struct dentry, d_subdirs);
    link_offset = bpf_core_field_offset(struct dentry, d_child);
  } else {
    head += bpf_core_field_offset(struct dentry___since_6_8, d_children);
    link_offset = bpf_core_field_offset(struct dentry___since_6_8, d_sib);
  }
  __u64 link = 0;
  bpf_probe_read_kernel(&link, sizeof link, (const void*)(entry == 0 ? head : entry + link_offset));
  return link == 0 || link == head ? 0 : link - link_offset;
}

// 0 if there is none.
__noinline __u64 entry_in(__u64 folder, __u32 part) {
  __u64 entry = 0;
  for (int index = 0; index < kMostFiles; ++index) {
    entry = next_entry(folder, entry);
    if (entry == 0 || is_named(entry, part)) return entry;
  }
  return kUnknown;
}

// False also where that cannot be told.
static __always_inline bool lacks_device_files(void) {
  struct task_struct* task = current_task();
  const __u64 root = (__u64)BPF_CORE_READ(task, fs, root.mnt) - bpf_core_field_offset(struct mount, mnt);
  const __u64 dev = top_mount_on(root, (__u64)BPF_CORE_READ(task, fs, root.dentry), PART_DEV);
  if (dev <= kUnknown) return false;
  const __u64 mount = top_mount_on(dev, root_of(dev), PART_INFINIBAND);
  if (mount == kUnknown) return false;
  const __u64 folder = mount != 0 ? root_of(mount) : entry_in(root_of(dev), PART_INFINIBAND);
  return folder == 0 || (folder != kUnknown && entry_in(folder, PART_UVERBS) == 0);
}
