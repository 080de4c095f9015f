// Sees rdma_cm's requests fail, at once or by an event that the process later fetches.
//
// All of them are writes to /dev/infiniband/rdma_cm. A hook on write() would slow every write on the node,
// and one that is made from a module's type information would keep that module from being unloaded. So this
// is a pair of kprobes, which do neither. They end when rdma_ucm is unloaded, and the agent attaches them
// again.
#pragma once

#include "collectors/failures/bpf/report.h"

// The numbers and places of <rdma/rdma_user_cm.h>, which needs the C library's headers.
enum cm_command {
  CM_CREATE_ID = 0,
  CM_BIND_IP = 2,
  CM_RESOLVE_IP = 3,
  CM_RESOLVE_ROUTE = 4,
  CM_CONNECT = 6,
  CM_LISTEN = 7,
  CM_ACCEPT = 8,
  CM_GET_EVENT = 12,
  CM_BIND = 20,
  CM_RESOLVE_ADDR = 21
};
enum { kCmHeaderBytes = 8, kIpAddressBytes = 28, kAnyAddressBytes = 128, kConnectParameterBytes = 272 };

// Of enum rdma_cm_event_type.
enum cm_event {
  CM_ADDR_RESOLVED = 0,
  CM_ADDR_ERROR = 1,
  CM_ROUTE_RESOLVED = 2,
  CM_ROUTE_ERROR = 3,
  CM_CONNECT_REQUEST = 4,
  CM_CONNECT_RESPONSE = 5,
  CM_CONNECT_ERROR = 6,
  CM_UNREACHABLE = 7,
  CM_REJECTED = 8,
  CM_ESTABLISHED = 9
};

SHORT_LIVED_MAP(cm_writes, 256, __u32, __u64);  // By thread: the request that it is writing.
// One rank on one CPU may connect to thousands of peers at once, so all CPUs share the room.
MAP(cm_ids, BPF_MAP_TYPE_LRU_HASH, 4096, struct descriptor_key, struct cm_addresses);

struct cm_request {
  __u16 call;
  __u16 event;
  __u32 id;
  int result;  // 0, a negative errno, or a rejection's reason.
};

enum { kIpv4 = 2, kIpv6 = 10 };
static __always_inline bool is_ip_address(__u64 place) {
  const __u16 family = user_u32(place);
  return family == kIpv4 || family == kIpv6;
}

// Returns the port. An address of any other family, such as AF_IB, stays empty.
static __noinline __u16 read_socket_address(struct address* address, __u64 place) {
  const __u32 start = user_u32(place);
  if ((__u16)start == kIpv4) *address = (struct address){{0, 0, bpf_htonl(0xffff), user_u32(place + 4)}};
  if ((__u16)start == kIpv6) bpf_probe_read_user(address, sizeof *address, (const void*)(place + 8));
  return is_ip_address(place) ? bpf_ntohs(start >> 16) : 0;
}

static __noinline void note_cm_addresses(__u32 id, __u64 own, __u64 peer) {
  const struct descriptor_key key = {current_pid(), id};
  struct cm_addresses addresses = {.has_peer = peer != 0};
  addresses.service_port = read_socket_address(&addresses.own, own);
  if (peer != 0) addresses.service_port = read_socket_address(&addresses.peer, peer);
  bpf_map_update_elem(&cm_ids, &key, &addresses, BPF_ANY);
}

// The kernel uses an id's number again, also for the id that it makes for an incoming connection.
static __noinline void note_new_cm_id(__u32 id) {
  bpf_map_delete_elem(&cm_ids, &(struct descriptor_key){current_pid(), id});
}

static __always_inline void read_cm_event(struct cm_request* request, __u64 reply) {
  request->id = user_u32(reply + 8);
  request->event = user_u32(reply + 12);
  request->result = (int)user_u32(reply + 16);
  const __u16 event = request->event;
  if (event <= CM_ADDR_ERROR) {
    request->call = CALL_CM_RESOLVE_ADDR;
  } else if (event <= CM_ROUTE_ERROR) {
    request->call = CALL_CM_RESOLVE_ROUTE;
  } else if (event == CM_CONNECT_REQUEST) {
    note_new_cm_id(request->id);
  } else if (event <= CM_ESTABLISHED) {
    request->call = CALL_CM_CONNECT;
  }
}

// The call stays CALL_NONE for a request that tells nothing, as one does whose outcome is an event.
static __always_inline void read_cm_request(struct cm_request* request, __u64 header) {
  const __u64 body = header + kCmHeaderBytes;
  const bool has_failed = request->result != 0;
  request->id = user_u32(body);
  switch (user_u32(header)) {
    case CM_CREATE_ID:
      request->call = CALL_CM_CREATE_ID;
      request->id = ~0U;
      if (!has_failed) note_new_cm_id(user_u32(user_u64(body + 8)));
      return;
    case CM_BIND_IP:
      request->call = CALL_CM_BIND;
      request->id = user_u32(body + 8 + kIpAddressBytes);
      return note_cm_addresses(request->id, body + 8, 0);
    case CM_BIND:
      // librdmacm begins with a bind of AF_IB, to learn whether the kernel has that family.
      if (is_ip_address(body + 8)) request->call = CALL_CM_BIND;
      return note_cm_addresses(request->id, body + 8, 0);
    case CM_RESOLVE_IP:
      if (has_failed) request->call = CALL_CM_RESOLVE_ADDR;
      request->id = user_u32(body + 2UL * kIpAddressBytes);
      return note_cm_addresses(request->id, body, body + kIpAddressBytes);
    case CM_RESOLVE_ADDR:
      if (has_failed) request->call = CALL_CM_RESOLVE_ADDR;
      return note_cm_addresses(request->id, body + 16, body + 16 + kAnyAddressBytes);
    case CM_RESOLVE_ROUTE:
      if (has_failed) request->call = CALL_CM_RESOLVE_ROUTE;
      return;
    case CM_CONNECT:
      if (has_failed) request->call = CALL_CM_CONNECT;
      request->id = user_u32(body + kConnectParameterBytes);
      return;
    case CM_LISTEN:
      request->call = CALL_CM_LISTEN;
      return;
    case CM_ACCEPT:
      request->call = CALL_CM_ACCEPT;
      request->id = ~0U;
      return;
    case CM_GET_EVENT:
      if (!has_failed) read_cm_event(request, user_u64(body));
  }
}

// libfabric binds to the address of each interface in turn, to learn which of them have a device.
static __always_inline bool is_trying_addresses(const struct cm_request* request) {
  const struct setback* binds = find_setback(CALL_CM_BIND, 0, 0);
  return request->call == CALL_CM_BIND && request->result == -ENODEV && binds != NULL &&
         bpf_ktime_get_ns() - binds->went_on_ns < 1000000000;
}

static __always_inline void note_cm_success(const struct cm_request* request, __u32 peer) {
  if (request->call != CALL_CM_BIND && !may_have_setback()) return;
  struct setback* setback =
      request->call == CALL_CM_BIND ? make_setback(CALL_CM_BIND, 0, 0) : find_setback(request->call, 0, 0);
  if (setback != NULL) setback->went_on_ns = setback->retried_ns = bpf_ktime_get_ns();
  if (peer != 0) note_reached(request->call, peer);
}

static __always_inline void report_cm_failure(const struct cm_request* request,
                                              const struct cm_addresses* addresses, __u32 peer) {
  struct failure_event* event = begin_event(HOOK_CM, current_task(), request->call);
  if (event == NULL) return;
  event->key.status = request->event;
  if (request->result < 0) event->key.error = -request->result;
  if (request->result > 0) event->key.vendor_error = request->result;
  if (addresses != NULL) event->cm = *addresses;
  note_failure_time();
  make_setback(request->call, 0, 0);
  if (peer != 0) event->key.peers = note_unreached(request->call, peer, kOtherPeers);
  send_unless_repeat(HOOK_CM, event);
}

// The kernel follows only so many calls to their return, at least one for each CPU. A thread whose last
// request is still noted was not followed.
SEC("kprobe/ucma_write")
int on_cm_write(struct pt_regs* registers) {
  const __u64 request = SECOND_ARGUMENT(registers);
  const __u32 thread = current_thread();
  if (bpf_map_lookup_elem(&cm_writes, &thread) != NULL) raise_count(&dropped);
  bpf_map_update_elem(&cm_writes, &thread, &request, BPF_ANY);
  return 0;
}

SEC("kretprobe/ucma_write")
int on_cm_return(struct pt_regs* registers) {
  const __u32 thread = current_thread();
  const __u64* header = bpf_map_lookup_elem(&cm_writes, &thread);
  if (header == NULL) return 0;
  const long result = RESULT(registers);
  struct cm_request request = {.result = is_error(result) ? (int)result : 0};
  read_cm_request(&request, *header);
  bpf_map_delete_elem(&cm_writes, &thread);
  if (request.call == CALL_NONE) return 0;

  const struct cm_addresses* addresses =
      bpf_map_lookup_elem(&cm_ids, &(struct descriptor_key){current_pid(), request.id});
  const __u32 peer =
      addresses != NULL && addresses->has_peer ? hash_of_peer(&addresses->peer, addresses->service_port) : 0;
  if (request.result == 0 && request.event != CM_REJECTED) {
    note_cm_success(&request, peer);
  } else if (!is_trying_addresses(&request)) {
    report_cm_failure(&request, addresses, peer);
  }
  return 0;
}
