// The part of fields.h that lists the fields of failures.
#pragma once

#include "model/event.h"
#include "model/field_list.h"

namespace verbscope {

void for_each_field(Is<Connection> auto& it, auto&& visit) {
  visit("port", it.port);
  visit("gid_index", it.gid_index);
  visit("path_mtu", it.path_mtu);
  visit("qpn", it.qpn);
  visit("peer", it.peer, Written::UnlessBlank);
  visit("peer_qpn", it.peer_qpn);
  visit("failures", it.failures);
}

void for_each_field(Is<Route> auto& it, auto&& visit) {
  visit("gid_index", it.gid_index);
  visit("exists", it.exists);
  visit("interface", it.interface, Written::UnlessBlank);
  visit("source", it.source, Written::UnlessBlank);
  visit("gateway", it.gateway, Written::UnlessBlank);
  visit("is_resolved", it.is_resolved, Written::UnlessBlank);
  visit("interface_mtu", it.interface_mtu);
}

void for_each_field(Is<ProcessEnd> auto& it, auto&& visit) {
  visit("pid", it.pid);
  visit("exit_code", it.exit_code);
  visit("signal", it.signal);
  visit("was_told_to_stop", it.was_told_to_stop, Written::UnlessBlank);
  visit("was_oom_killed", it.was_oom_killed, Written::UnlessBlank);
}

void for_each_field(Is<LikeEnds> auto& it, auto&& visit) {
  visit("how", it.how);
  visit("time", it.time);
  visit("last_time", it.last_time);
  visit("count", it.count);
}

void for_each_field(Is<NewEnds> auto& it, auto&& visit) {
  visit("uid", it.uid);
  visit("cgroups", it.cgroups);
  visit("ends", it.ends);
}

void for_each_field(Is<Surroundings> auto& it, auto&& visit) {
  visit("routes", it.routes);
  visit("interface", it.interface, Written::UnlessBlank);
  visit("listeners", it.listeners, Written::UnlessBlank);
  visit("has_peer_memory_module", it.has_peer_memory_module);
}

void for_each_field(Is<Owner> auto& it, auto&& visit) {
  visit("scope", it.scope);
  visit("pod_namespace", it.pod_namespace, Written::UnlessBlank);
  visit("pod_name", it.pod_name, Written::UnlessBlank);
  visit("pod_uid", it.pod_uid, Written::UnlessBlank);
  visit("container_name", it.container_name, Written::UnlessBlank);
  visit("slurm_job_id", it.slurm_job_id, Written::UnlessBlank);
  visit("batch_job_id", it.batch_job_id, Written::UnlessBlank);
  visit("unit", it.unit, Written::UnlessBlank);
  visit("comm", it.comm, Written::UnlessBlank);
}

void for_each_field(Is<FailedCall> auto& it, auto&& visit) {
  visit("source", it.source, Written::UnlessBlank);
  visit("time", it.time);
  visit("count", it.count);
  visit("is_repeat", it.is_repeat, Written::UnlessBlank);
  visit("device", it.device, Written::UnlessBlank);
  visit("call", it.call);
  visit("resource", it.resource);
  visit("errno", it.error);
  visit("requested_bytes", it.requested_bytes);
  visit("firmware_status", it.firmware_status);
  visit("status", it.status, Written::UnlessBlank);
  visit("vendor_error", it.vendor_error);
  visit("had_succeeded", it.had_succeeded, Written::UnlessBlank);
  visit("connection", it.connection);
  visit("own_address", it.own_address, Written::UnlessBlank);
  visit("service_port", it.service_port);
  visit("network_namespace", it.network_namespace);
  visit("has_gpu_open", it.has_gpu_open, Written::UnlessBlank);
  visit("lacks_device_files", it.lacks_device_files, Written::UnlessBlank);
  visit("surroundings", it.surroundings, Written::UnlessBlank);
  visit("pid", it.pid);
  visit("uid", it.uid);
  visit("comm", it.comm);
  visit("cgroups", it.cgroups);
  visit("cgroups_are_cut", it.cgroups_are_cut, Written::UnlessBlank);
  visit("memory_cgroup", it.memory_cgroup, Written::UnlessBlank);
  visit("device_was_removed", it.device_was_removed, Written::UnlessBlank);
  visit("was_oom_killed", it.was_oom_killed, Written::UnlessBlank);
  visit("memlock_hard_limit", it.memlock_hard_limit);
  visit("context_is_inherited", it.context_is_inherited, Written::UnlessBlank);
  visit("open_files_limit", it.open_files_limit);
  visit("mappings", it.mappings);
  visit("held", it.held);
  visit("releases", it.releases);
  visit("unwatched", it.unwatched);
  visit("refused_by", it.refused_by);
  visit("quota", it.quota);
  visit("limiting_cgroup", it.limiting_cgroup, Written::UnlessBlank);
}

void for_each_field(Is<Recovery> auto& it, auto&& visit) {
  visit("pid", it.pid);
  visit("device", it.device, Written::UnlessBlank);
  visit("call", it.call);
  visit("resource", it.resource);
  visit("errno", it.error);
  visit("peer", it.peer, Written::UnlessBlank);
  visit("is_retry", it.is_retry, Written::UnlessBlank);
  visit("failures", it.failures);
}

void for_each_field(Is<NewPeer> auto& it, auto&& visit) {
  visit("uid", it.uid);
  visit("cgroups", it.cgroups);
  visit("peer", it.peer);
}

void for_each_field(Is<CallWatch> auto& it, auto&& visit) {
  visit("failed", it.failed);
  visit("recoveries", it.recoveries);
  visit("ends", it.ends);
  visit("new_peers", it.new_peers);
  visit("new_ends", it.new_ends);
  visit("sees_rdma_cm", it.sees_rdma_cm, Written::UnlessBlank);
  visit("sees_running_rings", it.sees_running_rings, Written::UnlessBlank);
  visit("since", it.since, Written::UnlessBlank);
  visit("dropped", it.dropped);
  visit("lost", it.lost, Written::UnlessBlank);
  visit("releases", it.releases);
  visit("has_more", it.has_more, Written::UnlessBlank);
}

void for_each_field(Is<Refusal> auto& it, auto&& visit) {
  visit("source", it.source);
  visit("time", it.time);
  visit("count", it.count);
  visit("device", it.device, Written::UnlessBlank);
  visit("resource", it.resource);
  visit("wall", it.limit);
  visit("log_line", it.log_line, Written::UnlessBlank);
  visit("is_kernels", it.caller_is_kernel, Written::UnlessBlank);
  visit("thread", it.thread);
}

void for_each_field(Is<OwnerUse> auto& it, auto&& visit) {
  visit("owner", it.owner);
  visit("used", it.used);
  visit("contexts", it.contexts);
  visit("pid", it.pid);
}

void for_each_field(Is<Fact> auto& it, auto&& visit) {
  visit("name", it.name);
  visit("number", it.number);
  visit("text", it.text, Written::UnlessBlank);
}

void for_each_field(Is<Event> auto& it, auto&& visit) {
  visit("time", it.time);
  visit("last_time", it.last_time);
  visit("count", it.count);
  visit("source", it.source);
  visit("pid", it.pid);
  visit("uid", it.uid);
  visit("comm", it.comm, Written::UnlessBlank);
  visit("owner", it.owner);
  visit("launcher", it.launcher);
  visit("device", it.device, Written::UnlessBlank);
  visit("call", it.call, Written::UnlessBlank);
  visit("resource", it.resource);
  visit("errno", it.error, Written::UnlessBlank);
  visit("log_line", it.log_line, Written::UnlessBlank);
  visit("requested_bytes", it.requested_bytes);
  visit("status", it.status, Written::UnlessBlank);
  visit("vendor_error", it.vendor_error);
  visit("connections", it.connections);
  visit("end", it.end);
  visit("wall", it.cause, Written::UnlessBlank);  // Format 1 began with limits as its only causes.
  visit("evidence", it.evidence);
  visit("used", it.used);
  visit("limit", it.limit);
  visit("cgroup", it.cgroup, Written::UnlessBlank);
  visit("is_of_registered_bytes", it.limit_is_in_bytes, Written::UnlessBlank);
  visit("limit_is_configured", it.limit_is_configured, Written::UnlessBlank);
  visit("holders", it.holders);
  visit("identity", it.identity);
  visit("facts", it.facts);
  visit("ruled_out", it.ruled_out);
  visit("outcome", it.outcome, Written::UnlessBlank);
  visit("node", it.node, Written::UnlessBlank);
  visit("kept_seconds", it.kept_seconds, Written::UnlessBlank);
}

}  // namespace verbscope
