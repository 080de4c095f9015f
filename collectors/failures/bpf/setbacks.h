// Follows whether a process gets past a failure.
#pragma once

#include "collectors/failures/bpf/requests.h"

MAP(last_failure_ns, BPF_MAP_TYPE_ARRAY, 1, __u32, __u64);

// One that is pushed out leaves a probe standing as a failure, which is the safer mistake.
MAP(setbacks, BPF_MAP_TYPE_LRU_HASH, 2048, struct setback_key, struct setback);

// How much of one kind of news a cgroup has had lately. Cgroups that hash alike share one.
struct allowance {
  __u64 since_ns;
  __u64 used;
};
enum news { FAILED_PEER, CONNECTED_PEER, NO_DEVICE, KINDS_OF_NEWS };
enum { kAllowanceBits = 6 };
MAP(allowances, BPF_MAP_TYPE_ARRAY, KINDS_OF_NEWS << kAllowanceBits, __u32, struct allowance);

static __always_inline void note_failure_time(void) {
  __u64* last = only_entry(&last_failure_ns);
  if (last != NULL) *last = bpf_ktime_get_ns();
}

// On a healthy node nothing has failed since the process began, and a success then costs no more than this.
static __always_inline bool may_have_setback(void) {
  const __u64* last = only_entry(&last_failure_ns);
  return last != NULL && *last != 0 && *last >= process_start_ns();
}

static __always_inline struct setback_key setback_key_of(__u16 call, __u16 devx_opcode, __u32 peers) {
  return (struct setback_key){process_start_ns(), current_pid(), family_of(call), devx_opcode, peers};
}

static __noinline struct setback* find_setback(__u16 call, __u16 devx_opcode, __u32 peers) {
  const struct setback_key key = setback_key_of(call, devx_opcode, peers);
  return bpf_map_lookup_elem(&setbacks, &key);
}

static __noinline struct setback* make_setback(__u16 call, __u16 devx_opcode, __u32 peers) {
  static const struct setback kNew;
  const struct setback_key key = setback_key_of(call, devx_opcode, peers);
  bpf_map_update_elem(&setbacks, &key, &kNew, BPF_NOEXIST);
  return bpf_map_lookup_elem(&setbacks, &key);
}

// --- Calls that make something.

static __always_inline void note_setback(const struct request* request, __u32 device) {
  note_failure_time();
  struct setback* setback = make_setback(request->call, request->devx_opcode, 0);
  if (setback == NULL) return;
  // Another thread's retry of a page must not pass for that of the gigabyte which ends the job.
  if (request->bytes > setback->bytes) setback->bytes = request->bytes;
  setback->thread = current_thread();
  setback->device = device;
}

static __always_inline void note_going_on(__u16 call) {
  struct setback* setback = find_setback(call, 0, 0);
  if (setback != NULL) setback->went_on_ns = bpf_ktime_get_ns();
}

// Only the thread that failed counts, since another may well go on while that one ends the job. An open is
// the exception: NCCL opens every adapter in one thread, and uses those that it got in others.
static __noinline void note_progress(struct request* request) {
  note_going_on(CALL_GET_CONTEXT);
  read_details(request, 0);
  struct setback* setback = find_setback(request->call, request->devx_opcode, 0);
  if (setback == NULL || setback->thread != current_thread()) return;
  setback->went_on_ns = bpf_ktime_get_ns();
  if (request->bytes < setback->bytes || device_of(file_of(request->descriptor)) != setback->device) return;
  setback->retried_ns = setback->went_on_ns;
  setback->bytes = 0;
}

// --- Peers.
//
// Each peer may fail for a reason of its own, and so has a failure of its own. But a job can have ten
// thousand, and so a cgroup is allowed only a few in each ten seconds. The others of each process are counted
// together.

// Never 0, and without the bit of kOtherPeers.
static __always_inline __u32 hash_of_peer(const struct address* address, __u32 number) {
  __u64 hash = number;
  for (int index = 0; index < 4; ++index) hash = (hash ^ address->words[index]) * 0x9e3779b97f4a7c15ULL;
  return (hash >> 33) ?: 1;
}

static __always_inline __u32 peer_of(const struct connection* connection) {
  return hash_of_peer(&connection->peer, connection->peer_lid);
}

// The first bytes of a GID tell whether it is an IPv4 address or a link-local one.
static __always_inline __u32 others_like(const struct connection* connection) {
  const __u32 first = connection->peer.words[0];
  const __u32 kind = first == 0 ? connection->peer.words[2] != 0 : first == bpf_htonl(0xfe800000) ? 2 : 3;
  return kOtherPeers | connection->port << 16 | connection->gid_index << 8 | kind;
}

static __noinline bool is_within_allowance(struct task_struct* task, enum news kind) {
  enum { kMostInTenSeconds = 15 };
  const __u32 hash = (__u64)BPF_CORE_READ(task, cgroups) * 0x9e3779b97f4a7c15ULL >> (64 - kAllowanceBits);
  const __u32 index = kind << kAllowanceBits | hash;
  struct allowance* allowance = bpf_map_lookup_elem(&allowances, &index);
  if (allowance == NULL) return false;
  const __u64 now_ns = bpf_ktime_get_ns();
  if (now_ns - allowance->since_ns > 10000000000ULL) *allowance = (struct allowance){now_ns};
  return allowance->used++ < kMostInTenSeconds;
}

// Returns the `peers` of its failure_key.
static __noinline __u32 note_unreached(__u16 call, __u32 peer, __u32 others) {
  struct setback* own = make_setback(call, 0, peer);
  if (own == NULL) return others;
  if (own->unreached != 0) return own->counted_as;
  own->unreached = 1;
  own->counted_as = is_within_allowance(current_task(), FAILED_PEER) ? peer : others;
  struct setback* group = own->counted_as == others ? make_setback(call, 0, others) : NULL;
  if (group != NULL) __sync_fetch_and_add(&group->unreached, 1);
  return own->counted_as;
}

// Any thread, QP, device or GID index will do: the process has the connection that it wanted.
static __noinline void note_reached(__u16 call, __u32 peer) {
  struct setback* own = find_setback(call, 0, peer);
  if (own == NULL || own->unreached == 0) return;
  own->unreached = 0;
  own->retried_ns = bpf_ktime_get_ns();
  struct setback* group = own->counted_as != peer ? find_setback(call, 0, own->counted_as) : NULL;
  if (group == NULL) return;
  __sync_fetch_and_add(&group->unreached, -1);
  if (group->unreached == 0) group->retried_ns = own->retried_ns;
}
