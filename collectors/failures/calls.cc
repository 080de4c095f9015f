#include "collectors/failures/calls.h"

#include <sys/resource.h>
#include <sys/wait.h>

#include <bit>
#include <cstring>

#include "base/address.h"
#include "base/find_by.h"
#include "base/text.h"
#include "collectors/bpf/devx_objects.h"
#include "collectors/bpf/loading.h"

namespace verbscope {
namespace {

struct CallName {
  verbs_call id;
  std::string_view call;  // The function that a program called.
  std::string_view resource;
};

// clang-format off
constexpr auto kCallNames = std::to_array<CallName>({
  {CALL_OPEN_FILE,           kOpenDeviceCall,             "context"},
  {CALL_GET_CONTEXT,         kOpenDeviceCall,             "context"},
  {CALL_OPEN_EVENT_FILE,     kOpenDeviceCall,             "context"},
  {CALL_CREATE_COMP_CHANNEL, "ibv_create_comp_channel",   "other"},
  {CALL_ALLOC_PD,            "ibv_alloc_pd",              "pd"},
  {CALL_CREATE_CQ,           "ibv_create_cq",             "cq"},
  {CALL_RESIZE_CQ,           "ibv_resize_cq",             "other"},
  {CALL_CREATE_QP,           "ibv_create_qp",             "qp"},
  {CALL_CREATE_SRQ,          "ibv_create_srq",            "srq"},
  {CALL_CREATE_WQ,           "ibv_create_wq",             "other"},
  {CALL_CREATE_AH,           kCreateAhCall,               "ah"},
  {CALL_CREATE_FLOW,         "ibv_create_flow",           "other"},
  {CALL_OPEN_XRCD,           "ibv_open_xrcd",             "other"},
  {CALL_ALLOC_MW,            "ibv_alloc_mw",              "other"},
  {CALL_REG_MR,              kRegisterCall,               "mr"},
  {CALL_REREG_MR,            "ibv_rereg_mr",              "mr"},
  {CALL_REG_DMABUF_MR,       kRegisterDmabufCall,         "mr"},
  {CALL_MMAP,                kMapCall,                    "other"},
  {CALL_ALLOC_UAR,           kAllocUarCall,               "uar"},
  {CALL_DEVX_UMEM_REG,       "mlx5dv_devx_umem_reg",      "mr"},
  {CALL_DEVX_OBJ_CREATE,     kDevxCreateCall,             "other"},
  {CALL_CM_OPEN_FILE,        "rdma_create_event_channel", "cm_id"},
  {CALL_CM_CREATE_ID,        "rdma_create_id",            "cm_id"},
  {CALL_CM_BIND,             "rdma_bind_addr",            "cm_id"},
  {CALL_CM_RESOLVE_ADDR,     "rdma_resolve_addr",         "cm_id"},
  {CALL_CM_LISTEN,           "rdma_listen",               "cm_id"},
  {CALL_CM_CONNECT,          "rdma_connect",              "cm_id"},
  {CALL_CM_ACCEPT,           "rdma_accept",               "cm_id"},
  {CALL_CM_RESOLVE_ROUTE,    "rdma_resolve_route",        "cm_id"},
  {CALL_MODIFY_QP,           "ibv_modify_qp",             "other"},
  {CALL_DEVX_MODIFY_QP,      "mlx5dv_devx_obj_modify",    "other"},
  {CALL_LIST_DEVICES,        kListDevicesCall,            "other"},
  {CALL_WORK_REQUEST,        "",                          "other"},
  {CALL_EXIT,                "",                          "other"},
});
// clang-format on

std::string_view resource_of_call(const failure_key& key, const CallName& name) {
  const auto resource =
      key.call == CALL_DEVX_OBJ_CREATE ? resource_of_devx_opcode(key.devx_opcode) : std::nullopt;
  return resource ? name_of(*resource) : name.resource;
}

Count unless_unlimited(uint64_t limit) { return limit == RLIM_INFINITY ? std::nullopt : Count(limit); }

// "step_0\0job_7\0\0" is "/job_7/step_0". The root is "".
std::string take_path(std::string_view& names) {
  std::string path;
  for (auto name = take_until(names, '\0'); !name.empty(); name = take_until(names, '\0'))
    path.insert(0, "/" + std::string(name));
  return path;
}

std::string ancestor_at(std::string_view path, int level) {
  std::string ancestor;
  for (const auto name : split(path, '/')) {
    if (level-- > 0) ancestor.append("/").append(name);
  }
  return ancestor;
}

void add_cgroups(FailedCall& call, const failure_event& event) {
  std::string_view names(event.cgroup_names,
                         std::min<size_t>(event.cgroup_names_bytes, sizeof event.cgroup_names));
  std::array<std::string, HIERARCHIES> paths;
  for (std::string& path : paths) {
    path = take_path(names);
    if (!path.empty() && std::ranges::count(call.cgroups, path) == 0) call.cgroups.push_back(path);
  }
  const auto path_in = [&](hierarchy v1) { return paths.at(v1).empty() ? paths[IN_UNIFIED] : paths.at(v1); };
  call.cgroups_are_cut = event.cgroups_are_cut != 0;
  call.memory_cgroup = path_in(IN_MEMORY);

  const refusal_note& note = event.note;
  if (note.check != CHECK_CGROUP_HANDLES && note.check != CHECK_CGROUP_OBJECTS) return;
  call.refused_by = note.check == CHECK_CGROUP_HANDLES ? LimitKind::CgroupHandles : LimitKind::CgroupObjects;
  if (note.cgroup_level < 0) return;
  call.quota = Quota{note.cgroup_used, note.cgroup_limit};
  if (note.cgroup_level <= kMostCgroupLevels && !call.cgroups_are_cut)
    call.limiting_cgroup = ancestor_at(path_in(IN_RDMA), note.cgroup_level);
}

// The kernel asks for CAP_IPC_LOCK for other reasons too, so its refusal counts only if the sum was over the
// limit. That sum had the request in it: 2,056 pages then and 8 after the call mean a request of 2,048.
void add_memlock(FailedCall& call, const failure_event& event, uint64_t page_bytes) {
  const uint64_t limit = event.memlock_limit;
  const bool is_mapping = event.key.call == CALL_MMAP;
  const uint64_t pages = is_mapping ? event.locked_pages + divide_up(event.requested_bytes, page_bytes)
                                    : event.note.pinned_pages;
  const bool was_over = event.key.error == EPERM ? limit == 0 : pages > limit / page_bytes;
  if (event.note.check != CHECK_MEMLOCK || !was_over) return;
  call.refused_by = LimitKind::Memlock;
  call.quota = Quota{(is_mapping ? event.locked_pages : event.pinned_pages) * page_bytes, limit};
  call.memlock_hard_limit = unless_unlimited(event.memlock_hard_limit);
  const uint64_t asked_for = minus(event.note.pinned_pages, event.pinned_pages) * page_bytes;
  if (!call.requested_bytes && asked_for > 0) call.requested_bytes = asked_for;
}

void add_held(FailedCall& call, const failure_event& event) {
  static_assert(static_cast<int>(Resource::Uar) == HELD_UAR && static_cast<int>(Resource::Mr) == HELD_MR);
  // A process that is older than the agent may have destroyed more than it was seen to create.
  for (size_t kind = 0; kind < HELD_KINDS; ++kind)
    call.held.values.at(kind) = static_cast<uint64_t>(std::max(event.held.counts[kind], 0));
}

// In the order of enum ibv_wc_status. libibverbs has only sentences for them.
constexpr std::array kStatusNames{
    "SUCCESS",          "LOC_LEN_ERR",       "LOC_QP_OP_ERR",     "LOC_EEC_OP_ERR",
    "LOC_PROT_ERR",     "WR_FLUSH_ERR",      "MW_BIND_ERR",       "BAD_RESP_ERR",
    "LOC_ACCESS_ERR",   "REM_INV_REQ_ERR",   "REM_ACCESS_ERR",    "REM_OP_ERR",
    "RETRY_EXC_ERR",    "RNR_RETRY_EXC_ERR", "LOC_RDD_VIOL_ERR",  "REM_INV_RD_REQ_ERR",
    "REM_ABORT_ERR",    "INV_EECN_ERR",      "INV_EEC_STATE_ERR", "FATAL_ERR",
    "RESP_TIMEOUT_ERR", "GENERAL_ERR"};

// In the order of enum rdma_cm_event_type. Those without a name are no errors.
constexpr std::array kCmEventNames{
    "", "ADDR_ERROR", "", "ROUTE_ERROR", "", "", "CONNECT_ERROR", "UNREACHABLE", "REJECTED"};

std::string text_of(const address& address) { return address_text(std::bit_cast<in6_addr>(address)); }

Connection connection_of(const connection& asked) {
  Connection found;
  if (asked.port != 0) found.port = asked.port;
  if (asked.has_qpn != 0) found.qpn = asked.qpn;
  if (asked.peer_qpn != 0) found.peer_qpn = asked.peer_qpn;
  if (asked.mtu >= 1 && asked.mtu <= 5) found.path_mtu = 128U << asked.mtu;
  if (asked.has_peer == 0) return found;
  if (asked.has_gid != 0) found.gid_index = asked.gid_index;
  found.peer = asked.has_gid != 0 ? text_of(asked.peer) : "LID " + std::to_string(asked.peer_lid);
  return found;
}

void add_completion(FailedCall& call, const failure_event& event) {
  const failure_key& key = event.key;
  call.source = EventSource::Completion;
  call.status =
      std::string("IBV_WC_") + kStatusNames.at(std::min<size_t>(key.status, kStatusNames.size() - 1));
  call.vendor_error = key.vendor_error;
  call.had_succeeded = event.had_succeeded != 0;
  call.connection = connection_of(event.connection);
  // A DC initiator is given a path too, but names its peer with each request.
  if (!call.connection->peer_qpn) call.connection->peer.clear();
}

void add_cm_request(FailedCall& call, const failure_event& event) {
  const failure_key& key = event.key;
  if (key.call == CALL_CM_OPEN_FILE || key.call == CALL_CM_CREATE_ID) return;
  if (key.status != 0 && key.status < kCmEventNames.size())
    call.status = std::string("RDMA_CM_EVENT_") + kCmEventNames.at(key.status);
  if (key.vendor_error != 0) call.vendor_error = key.vendor_error;
  const auto unless_any = [](const address& it) {
    const std::string text = text_of(it);
    return text == "::" || text == "0.0.0.0" ? "" : text;
  };
  call.connection = Connection{.peer = unless_any(event.cm.peer)};
  call.own_address = unless_any(event.cm.own);
  if (event.cm.service_port != 0) call.service_port = event.cm.service_port;
  call.network_namespace = event.network_namespace;
}

}  // namespace

ProcessEnd process_end_of(Pid pid, uint32_t wait_status, bool was_told_to_stop) {
  const auto status = static_cast<int>(wait_status);
  ProcessEnd end{.pid = pid, .was_told_to_stop = was_told_to_stop};
  if (WIFSIGNALED(status)) {
    end.signal = WTERMSIG(status);
  } else {
    end.exit_code = WEXITSTATUS(status);
  }
  return end;
}

std::optional<SeenCall> decode_event(std::span<const std::byte> bytes, uint64_t page_bytes) {
  failure_event event{};
  if (bytes.size() < offsetof(failure_event, cgroup_names) || bytes.size() > sizeof event)
    return std::nullopt;
  std::memcpy(&event, bytes.data(), bytes.size());
  const failure_key& key = event.key;
  const CallName* name = find_by(kCallNames, &CallName::id, key.call);
  if (name == nullptr) return std::nullopt;

  const char* error = key.error == 0 ? "" : strerrorname_np(key.error);
  SeenCall seen{.key = key, .time_ns = event.time_ns, .ends = event.ends};
  FailedCall& call = seen.call = {.call = std::string(name->call),
                                  .resource = std::string(resource_of_call(key, *name)),
                                  .error = error == nullptr ? std::to_string(key.error) : error,
                                  .pid = key.pid,
                                  .uid = event.uid,
                                  .comm = std::string(event.comm, strnlen(event.comm, sizeof event.comm)),
                                  .open_files_limit = unless_unlimited(event.open_files_limit),
                                  .mappings = event.mappings,
                                  .releases = event.releases};
  if (event.requested_bytes > 0) call.requested_bytes = event.requested_bytes;
  if (key.firmware_status != 0) call.firmware_status = key.firmware_status;
  call.was_oom_killed = event.was_oom_killed != 0;
  call.context_is_inherited = event.context_is_inherited != 0;
  add_cgroups(call, event);
  add_memlock(call, event, page_bytes);
  add_held(call, event);

  call.has_gpu_open = event.has_gpu_open != 0;
  call.lacks_device_files = event.lacks_device_files != 0;
  if (key.call == CALL_EXIT) call.source = EventSource::Exit;
  if (key.call == CALL_WORK_REQUEST) add_completion(call, event);
  if (family_of(key.call) == CALL_MODIFY_QP) call.connection = connection_of(event.connection);

  if (key.call == CALL_OPEN_FILE) {
    seen.uverbs_name = "uverbs" + std::to_string(key.device);
  } else if (name->resource == name_of(Resource::CmId)) {
    add_cm_request(call, event);
  } else if (key.call != CALL_LIST_DEVICES && (key.call != CALL_EXIT || key.device != 0)) {
    seen.uverbs_number = device_number_of(key.device);
  }
  return seen;
}

}  // namespace verbscope
