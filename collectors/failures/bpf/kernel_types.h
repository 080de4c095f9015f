// The fields of the kernel that the BPF program reads. libbpf finds their offsets in the running kernel's
// type information (CO-RE). All are of the kernel proper: vendors' modules have no type information.
#pragma once

#include <linux/types.h>

#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)

#if defined(__TARGET_ARCH_x86_64)
#define SYSTEM_CALL(name) "__x64_sys_" name
struct pt_regs {
  unsigned long di, si, dx, ax;
};
#define FIRST_ARGUMENT(registers) ((registers)->di)
#define SECOND_ARGUMENT(registers) ((registers)->si)
#define THIRD_ARGUMENT(registers) ((registers)->dx)
#define RESULT(registers) ((registers)->ax)
#elif defined(__TARGET_ARCH_aarch64)
#define SYSTEM_CALL(name) "__arm64_sys_" name
struct pt_regs {
  __u64 regs[31];
};
#define FIRST_ARGUMENT(registers) ((registers)->regs[0])
#define SECOND_ARGUMENT(registers) ((registers)->regs[1])
#define THIRD_ARGUMENT(registers) ((registers)->regs[2])
#define RESULT(registers) ((registers)->regs[0])
#endif

struct list_head {
  struct list_head* next;
};

struct hlist_node {
  struct hlist_node* next;
};
struct hlist_head {
  struct hlist_node* first;
};

// Files.
struct qstr {
  const unsigned char* name;
};
struct dentry {
  struct dentry* d_parent;
  struct qstr d_name;
  struct inode* d_inode;
  struct list_head d_child;
  struct list_head d_subdirs;
};
struct dentry___since_6_8 {
  struct hlist_node d_sib;
  struct hlist_head d_children;
};
struct vfsmount {
  struct dentry* mnt_root;
};
struct mount {
  struct dentry* mnt_mountpoint;
  struct vfsmount mnt;
  struct list_head mnt_mounts;
  struct list_head mnt_child;
};
struct path {
  struct vfsmount* mnt;
  struct dentry* dentry;
};
struct inode {
  unsigned short i_mode;
  __u32 i_rdev;
};
struct file {
  struct path f_path;
  struct inode* f_inode;
};
struct fdtable {
  unsigned int max_fds;
  struct file** fd;
  unsigned long* open_fds;
};
struct files_struct {
  struct fdtable* fdt;
};

struct fs_struct {
  struct path root;
};

// Cgroups.
struct kernfs_node {
  const char* name;
  struct kernfs_node* parent;
};
struct kernfs_node___since_6_15 {
  struct kernfs_node* __parent;
};
struct cgroup_root;
struct cgroup {
  int level;
  struct kernfs_node* kn;
  struct cgroup_root* root;
};
struct cgroup_subsys_state {
  struct cgroup* cgroup;
  struct cgroup_subsys_state* parent;
};
struct css_set {
  struct cgroup_subsys_state* subsys[1];
  struct cgroup* dfl_cgrp;
};
struct rdmacg_device;
struct rdmacg_resource {
  int max;
  int usage;
};
struct rdmacg_resource_pool {
  struct rdmacg_device* device;
  struct rdmacg_resource resources[2];
  struct list_head cg_node;
};
struct rdma_cgroup {
  struct list_head rpools;
};

// Processes.
typedef struct {
  __s64 counter;
} atomic64_t;
struct mm_struct {
  atomic64_t pinned_vm;
  unsigned long locked_vm;
  int map_count;
};
struct rlimit {
  unsigned long rlim_cur;
  unsigned long rlim_max;
};
typedef struct {
  unsigned long sig[1];
} sigset_t;
struct sigpending {
  sigset_t signal;
};
struct signal_struct {
  struct mm_struct* oom_mm;  // Set once the OOM killer has chosen the process.
  struct rlimit rlim[16];
};
typedef struct {
  __u32 val;
} kuid_t;
struct cred {
  kuid_t uid;
};
struct ns_common {
  unsigned int inum;
};
struct net {
  struct ns_common ns;
};
struct nsproxy {
  struct net* net_ns;
};
struct task_struct {
  int pid;
  int tgid;
  int exit_code;
  __u64 self_exec_id;
  const struct cred* real_cred;
  struct fs_struct* fs;
  struct nsproxy* nsproxy;
  struct task_struct* group_leader;
  struct task_struct* real_parent;
  struct sigpending pending;
  __u64 start_time;
  char comm[16];
  struct mm_struct* mm;
  struct files_struct* files;
  struct signal_struct* signal;
  struct css_set* cgroups;
};
struct bpf_iter__task {
  struct task_struct* task;
};

#pragma clang attribute pop

// Their values depend on the kernel's configuration, and are looked up too.
enum cgroup_subsys_id { cpuset_cgrp_id, memory_cgrp_id, freezer_cgrp_id, rdma_cgrp_id };
