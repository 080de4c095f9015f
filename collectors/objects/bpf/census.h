// The memory that the census's BPF program shares with the agent. Both the C of the one and the C++ of the
// other include it.
#pragma once

#include <linux/types.h>

// A queue has up to three buffers, as a raw-packet QP of mlx5 does.
enum { kMostHops = 4, kMostBuffers = 3, kContextsPerRun = 64, kObjectsPerRun = 512 };

enum buffer_holder { OF_QP, OF_CQ, OF_SRQ, OF_MR, OF_DEVX_UMEM, BUFFER_HOLDERS };

// kernel_layout.cc says where each of these is.
enum kernel_field_id {
  FIELD_TASK_DESCRIPTORS,
  FIELD_FILE_SYSFS_NODE,
  FIELD_SYSFS_NODE_KOBJECT,
  FIELD_UVERBS_KOBJECT,
  FIELD_UVERBS_NUMBER,
  FIELD_UVERBS_DEVICE,
  FIELD_UVERBS_FILES,
  FIELD_FILE_LINK,
  FIELD_FILE_UVERBS,
  FIELD_FILE_OBJECTS,
  FIELD_FILE_CONTEXT,
  FIELD_CONTEXT_NUMBER,
  FIELD_CONTEXT_OPENER,
  FIELD_TASK_PID,
  FIELD_TASK_LIVE_THREADS,
  FIELD_TASK_MAPPINGS,
  FIELD_OBJECT_LINK,
  FIELD_OBJECT_FILE,
  FIELD_OBJECT_TYPE,
  FIELD_OBJECT_BODY,
  FIELD_QP_TYPE,
  FIELD_MR_LENGTH,
  FIELD_UMEM_DEVICE,
  FIELD_UMEM_ADDRESS,
  FIELD_UMEM_LENGTH,
  FIELD_UMEM_IS_ON_DEMAND,
  FIELD_UMEM_IS_DMA_BUF,
  FIELD_DEVX_ID,
  FIELD_BUFFERS,  // kMostBuffers for each buffer_holder.
  FIELDS = FIELD_BUFFERS + kMostBuffers * (int)BUFFER_HOLDERS
};

// The way from a structure to one of its fields, perhaps through pointers. Each offset is in bytes.
struct kernel_field {
  __s32 offsets[kMostHops + 1];  // Those of the pointers, and then that of the aligned word with the field.
  __u8 hops;
  __u8 first_bit;
  __u8 bits;     // 0 if this kernel or driver has no such field. It then reads as 0.
  __u8 is_umem;  // For a buffer: it points to a struct ib_umem. Else it is a size in bytes.
};

struct kernel_layout {
  struct kernel_field fields[FIELDS];
};

struct context_row {
  __u64 file;      // The address of its struct ib_uverbs_file. It never leaves the collector.
  __u32 number;    // As netlink's `ctxn`.
  __u32 pid;       // Of the process that opened it, in the host's PID namespace. 0 if that has ended.
  __u32 mappings;  // All of that process's. 0 if its first thread has ended.
};

// Of <rdma/ib_user_ioctl_cmds.h>, and from 0x1000 on of <rdma/mlx5_user_ioctl_cmds.h>.
enum object_type {
  OBJECT_PD = 1,
  OBJECT_CQ = 3,
  OBJECT_QP = 4,
  OBJECT_SRQ = 5,
  OBJECT_AH = 6,
  OBJECT_MR = 7,
  OBJECT_DEVX = 0x1001,
  OBJECT_DEVX_UMEM = 0x1002,
  OBJECT_MLX5_UAR = 0x1008,
};

struct object_row {
  __u64 buffer_bytes;  // In whole pages. 0 if no buffer was found.
  __u64 mr_length;
  __u16 type;
  __u16 subtype;  // A QP's enum ib_qp_type, or the opcode that made a DEVX object.
  __u8 is_pinned;
};

enum walk_state { WALK_GOES_ON, WALK_HAS_ENDED, WALK_IS_TORN };

// A place in one of the kernel's circular lists, kept from one run to the next.
struct list_cursor {
  __u64 head;
  __u64 at;
  __u64 before;
  __u32 state;
  __u32 rows;  // Of the last run.
};

struct census {
  // From the agent.
  struct kernel_layout layout;
  __u64 page_bytes;
  __u32 sysfs_descriptor;  // Of the device's folder in class/infiniband_verbs.
  __u64 file;              // Whose objects are to be listed.

  // To the agent.
  __u64 uverbs;  // The address of the struct ib_uverbs_device.
  __u64 device;  // That of the struct ib_device.
  __u32 uverbs_number;
  __u32 own_pid;
  struct list_cursor cursor;  // The agent clears it to start a list.
  struct context_row contexts[kContextsPerRun];
  struct object_row objects[kObjectsPerRun];
};
