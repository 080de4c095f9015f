// Lists the fields of each stored type once, for whatever must visit all of them.
// The names are the keys of the file format, so they never change. A test fails if a field is missing here.
#pragma once

#include "model/device_fields.h"
#include "model/failure_fields.h"
#include "model/history.h"

namespace verbscope {

void for_each_field(Is<SeenQueues> auto& it, auto&& visit) {
  visit("source", it.source);
  visit("devx_qps", it.devx_qps, Written::UnlessBlank);
  visit("devx_cqs", it.devx_cqs, Written::UnlessBlank);
  visit("devx_srqs", it.devx_srqs, Written::UnlessBlank);
  visit("qp_bytes", it.qp_bytes);
  visit("cq_bytes", it.cq_bytes);
  visit("srq_bytes", it.srq_bytes);
  visit("devx_umems", it.devx_umems, Written::UnlessBlank);
  visit("devx_umem_bytes", it.devx_umem_bytes, Written::UnlessBlank);
}

void for_each_field(Is<ModuleUse> auto& it, auto&& visit) {
  visit("module", it.module);
  visit("held", it.held);
  visit("pd_users", it.pd_users);
}

void for_each_field(Is<Context> auto& it, auto&& visit) {
  visit("context", it.number);
  visit("pid", it.pid);
  visit("held", it.held);
  visit("cq_depths", it.cq_depths);
  visit("mr_bytes", it.mr_bytes);
  visit("pinned_mrs", it.pinned_mrs);
  visit("pinned_mr_pages", it.pinned_mr_pages);
  visit("queues", it.queues);
  visit("thread", it.thread, Written::UnlessBlank);
  visit("pd_users", it.pd_users, Written::UnlessBlank);
  visit("cq_users", it.cq_users, Written::UnlessBlank);
}

void for_each_field(Is<Inventory> auto& it, auto&& visit) {
  visit("holdings", it.contexts);
  visit("kernel", it.kernel);
  visit("modules", it.modules);
  visit("mr_lengths_known", it.mr_lengths_known);
  visit("qp_method", it.qp_method);
  visit("mr_method", it.mr_method);
  visit("kernel_pd_users", it.kernel_pd_users);
  visit("kernel_cq_users", it.kernel_cq_users);
}

void for_each_field(Is<Totals> auto& it, auto&& visit) {
  visit("tracked", it.tracked);
  visit("firmware", it.firmware);
  visit("descriptors", it.descriptors);
  visit("doorbell_pages", it.doorbell_pages);
  visit("hardware_contexts", it.hardware_contexts);
}

void for_each_field(Is<QueueGroup> auto& it, auto&& visit) {
  visit("thread", it.thread);
  visit("pid", it.pid);
  visit("qps", it.qps);
  visit("qp_bytes", it.qp_bytes);
  visit("cq_depths", it.cq_depths);
  visit("created_ticks", it.created_ticks);
}

void for_each_field(Is<FirmwareCommand> auto& it, auto&& visit) {
  visit("name", it.name);
  visit("sent", it.sent);
  visit("refused", it.refused);
  visit("last_status", it.last_status);
  visit("unanswered", it.unanswered, Written::UnlessBlank);
}

void for_each_field(Is<Mlx5Firmware> auto& it, auto&& visit) {
  visit("listed", it.listed);
  visit("unlisted_when_idle", it.unlisted_when_idle);
  visit("ipoib_interfaces", it.ipoib_interfaces);
  visit("refusals", it.refusals);
  visit("most_uars", it.most_uars);
  visit("dcts", it.dcts);
  visit("queues", it.queues);
  visit("queues_complete", it.queues_complete);
  visit("queues_have_cqs", it.queues_have_cqs, Written::UnlessBlank);
  visit("memory_bytes", it.memory_bytes);
  visit("commands", it.commands);
}

void for_each_field(Is<Probe> auto& it, auto&& visit) {
  visit("maxima", it.maxima);
  visit("doorbells", it.doorbells);
  visit("lacks_write_combining", it.lacks_write_combining, Written::UnlessBlank);
}

void for_each_field(Is<PortInterface> auto& it, auto&& visit) {
  visit("is_up", it.is_up);
  visit("carrier_ups", it.carrier_ups);
  visit("carrier_downs", it.carrier_downs);
}

void for_each_field(Is<PortHistory> auto& it, auto&& visit) {
  visit("was_active", it.was_active);
  visit("was_lost_in_use", it.was_lost_in_use);
  visit("link_downs", it.link_downs);
}

void for_each_field(Is<Gid> auto& it, auto&& visit) {
  visit("index", it.index);
  visit("address", it.address);
  visit("type", it.type, Written::UnlessBlank);
  visit("interface", it.interface, Written::UnlessBlank);
}

void for_each_field(Is<Port> auto& it, auto&& visit) {
  visit("number", it.number);
  visit("link_layer", it.link_layer);
  visit("state", it.state);
  visit("physical_state", it.physical_state);
  visit("bytes_per_second", it.bytes_per_second);
  visit("interface", it.interface);
  visit("history", it.history);
  visit("gids", it.gids);
  visit("lid", it.lid);
  visit("link_downed", it.link_downed);
  visit("read_at", it.read_at, Written::UnlessBlank);
}

void for_each_field(Is<Counter> auto& it, auto&& visit) {
  visit("port", it.port);
  visit("hardware", it.hardware);
  visit("name", it.name);
  visit("value", it.value);
}

void for_each_field(Is<QpState> auto& it, auto&& visit) {
  visit("type", it.type);
  visit("state", it.state);
  visit("qps", it.qps);
}

void for_each_field(Is<Identity> auto& it, auto&& visit) {
  visit("driver", it.driver);
  visit("model", it.model);
  visit("firmware", it.firmware);
  visit("pci_address", it.pci_address);
  visit("function", it.function);
  visit("bar_bytes", it.bar_bytes);
  visit("verbs_abi", it.verbs_abi);
  visit("virtual_functions", it.virtual_functions);
  visit("hardware_context_limit", it.hardware_context_limit);
  visit("pci_vendor_id", it.pci_vendor_id);
  visit("pci_device_id", it.pci_device_id);
  visit("physical_function", it.physical_function, Written::UnlessBlank);
}

void for_each_field(Is<Device> auto& it, auto&& visit) {
  visit("name", it.name);
  visit("sysfs_inode", it.sysfs_inode);
  visit("identity", it.identity);
  visit("now", it.now);
  visit("peak", it.peak);
  visit("inventory", it.inventory);
  visit("probe", it.probe);
  visit("firmware", it.firmware);
  visit("ports", it.ports);
  visit("counters", it.counters);
  visit("qp_states", it.qp_states);
  visit("seconds_since_calibration", it.seconds_since_calibration);
}

void for_each_field(Is<UverbsMappings> auto& it, auto&& visit) {
  visit("count", it.count);
  visit("bytes", it.bytes);
  visit("doorbells", it.doorbells);
}

void for_each_field(Is<UverbsUse> auto& it, auto&& visit) {
  visit("device", it.device);
  visit("descriptors", it.descriptors);
  visit("mappings", it.mappings);
  visit("inherited_descriptors", it.inherited_descriptors, Written::UnlessBlank);
  visit("psm_descriptors", it.psm_descriptors, Written::UnlessBlank);
}

void for_each_field(Is<ProcessLimits> auto& it, auto&& visit) {
  visit("memlock_bytes", it.memlock_bytes);
  visit("open_files", it.open_files);
}

void for_each_field(Is<Process> auto& it, auto&& visit) {
  visit("pid", it.pid);
  visit("start_ticks", it.start_ticks);
  visit("comm", it.comm);
  visit("uid", it.uid);
  visit("cgroups", it.cgroups);
  visit("rdma_cgroup", it.rdma_cgroup);
  visit("memory_cgroup", it.memory_cgroup);
  visit("limits", it.limits);
  visit("may_lock_all", it.has_ipc_lock);
  visit("pinned_bytes", it.pinned_bytes);
  visit("pinned_drift_bytes", it.pinned_drift_bytes);
  visit("anonymous_bytes", it.anonymous_bytes);
  visit("page_table_bytes", it.page_table_bytes);
  visit("open_files", it.open_files);
  visit("mappings", it.mappings);
  visit("has_foreign_memory", it.has_foreign_memory);
  visit("nodes", it.uverbs);
  visit("has_unread_rings", it.has_unread_rings, Written::UnlessBlank);
}

void for_each_field(Is<Quota> auto& it, auto&& visit) {
  visit("used", it.used);
  visit("limit", it.limit);
}

void for_each_field(Is<RdmaQuota> auto& it, auto&& visit) {
  visit("device", it.device);
  visit("handles", it.handles);
  visit("objects", it.objects);
}

void for_each_field(Is<Cgroup> auto& it, auto&& visit) {
  visit("path", it.path);
  visit("rdma", it.rdma);
  visit("memory", it.memory);
  visit("file_cache_bytes", it.file_cache_bytes);
  visit("is_unread", it.is_unread, Written::UnlessBlank);
}

void for_each_field(Is<Container> auto& it, auto&& visit) {
  visit("id", it.id);
  visit("name", it.name);
}

void for_each_field(Is<Pod> auto& it, auto&& visit) {
  visit("uid", it.uid);
  visit("namespace", it.name_space);
  visit("name", it.name);
  visit("containers", it.containers);
}

void for_each_field(Is<User> auto& it, auto&& visit) {
  visit("uid", it.uid);
  visit("name", it.name);
}

void for_each_field(Is<DebugSwitch> auto& it, auto&& visit) {
  visit("module", it.module);
  visit("parameter", it.parameter);
}

void for_each_field(Is<LogRate> auto& it, auto&& visit) {
  visit("module", it.module);
  visit("lines", it.lines);
  visit("lines_per_second", it.lines_per_second);
}

void for_each_field(Is<Host> auto& it, auto&& visit) {
  visit("name", it.name);
  visit("page_bytes", it.page_bytes);
  visit("max_map_count", it.max_map_count);
  visit("available_memory_bytes", it.available_memory_bytes);
  visit("free_gpu_memory_bytes", it.free_gpu_memory_bytes);
  visit("memory_bytes", it.memory_bytes);
  visit("gpu_memory_bytes", it.gpu_memory_bytes);
  visit("mlx4_en_loaded", it.mlx4_en_loaded);
  visit("mlx4_4k_uar", it.mlx4_4k_uar);
  visit("boot_id", it.boot_id, Written::UnlessBlank);
  visit("hides_processes", it.hides_processes, Written::UnlessBlank);
}

void for_each_field(Is<Problem> auto& it, auto&& visit) {
  visit("collector", it.collector);
  visit("subject", it.subject);
  visit("cause", it.kind);
  visit("message", it.message);
  visit("device", it.device, Written::UnlessBlank);
}

void for_each_field(Is<CollectorRun> auto& it, auto&& visit) {
  visit("collector", it.collector);
  visit("seconds", it.seconds);
}

void for_each_field(Is<ObservedLimit> auto& it, auto&& visit) {
  visit("device", it.device);
  visit("identity", it.identity);
  visit("resource", it.resource);
  visit("count", it.count);
  visit("time", it.time);
  visit("is_proven", it.is_proven, Written::UnlessBlank);
  visit("kept_seconds", it.kept_seconds, Written::UnlessBlank);
}

void for_each_field(Is<FailureTotal> auto& it, auto&& visit) {
  visit("device", it.device);
  visit("resource", it.resource);
  visit("count", it.count);
}

void for_each_field(Is<JobPeak> auto& it, auto&& visit) {
  visit("device", it.device);
  visit("figure", it.figure);
  visit("most", it.most);
  visit("limit", it.limit);
}

void for_each_field(Is<WorkloadHistory> auto& it, auto&& visit) {
  visit("owner", it.owner);
  visit("uid", it.uid);
  visit("since", it.since);
  visit("until", it.until);
  visit("peaks", it.peaks);
  visit("peers", it.peers);
  visit("ends", it.ends);
  visit("has_lost_failures", it.has_lost_failures, Written::UnlessBlank);
}

void for_each_field(Is<Gap> auto& it, auto&& visit) {
  visit("from", it.from);
  visit("until", it.until);
  visit("reason", it.reason);
  visit("kept_seconds", it.kept_seconds, Written::UnlessBlank);
}

void for_each_field(Is<Watched> auto& it, auto&& visit) {
  visit("since", it.since);
  visit("until", it.until);
  visit("gaps", it.gaps);
}

void for_each_field(Is<RecorderStatus> auto& it, auto&& visit) {
  visit("since", it.since);
  visit("why_blind", it.why_blind, Written::UnlessBlank);
  visit("why_unsaved", it.why_unsaved, Written::UnlessBlank);
  visit("sees_rdma_cm", it.sees_rdma_cm, Written::UnlessBlank);
  visit("sees_running_rings", it.sees_running_rings, Written::UnlessBlank);
  visit("leaves_devices_out", it.leaves_devices_out, Written::UnlessBlank);
  visit("totals", it.totals);
  visit("dropped", it.dropped);
  visit("only_uid", it.only_uid);
}

void for_each_field(Is<History> auto& it, auto&& visit) {
  visit("failures", it.events);
  visit("device_events", it.device_events);
  visit("device_users", it.device_users);
  visit("limits", it.limits);
  visit("workloads", it.workloads);
  visit("cgroups_listed_at", it.cgroups_listed_at, Written::UnlessBlank);
  visit("watched", it.watched);
  visit("recording", it.recorder);
}

void for_each_field(Is<Snapshot> auto& it, auto&& visit) {
  visit("taken_at", it.taken_at);
  visit("holders_read_at", it.holders_read_at);
  visit("host", it.host);
  visit("devices", it.devices);
  visit("all_devices_excluded", it.all_devices_excluded);
  visit("processes", it.processes);
  visit("cgroups", it.cgroups);
  visit("leaf_cgroups", it.leaf_cgroups);
  visit("pods", it.pods);
  visit("users", it.users);
  visit("debug_switches", it.debug_switches);
  visit("log_rates", it.log_rates);
  visit("collectors", it.collectors);
  visit("problems", it.problems);
  visit("calls", it.calls);
  visit("refusals", it.refusals);
  visit("port_changes", it.port_changes);
  visit("firmware_notices", it.firmware_notices);
  visit("missing_devices", it.missing_devices);
}

// In a file, the snapshot's fields stand beside the other two.
void for_each_field(Is<NodeState> auto& it, auto&& visit) {
  for_each_field(it.snapshot, visit);
  visit("record", it.recent);
  visit("next_in_seconds", it.next_in_seconds);
}

template <class T>
concept HasFields = requires(T& record) {
  for_each_field(record, [](std::string_view, auto&, auto...) {});
};

// What else a field can be, besides a number, a truth value, a name from an enum, text or a Histogram.
template <class T>
concept Optional = std::same_as<T, std::optional<typename T::value_type>>;

template <class T>
concept List = std::same_as<T, std::vector<typename T::value_type>>;

template <class T>
concept PerResource = std::same_as<T, Counts> || std::same_as<T, ByResource<uint64_t>>;

}  // namespace verbscope
