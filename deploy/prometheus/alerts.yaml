# Alerts for verbscope. Each has a runbook in alerts.md, and the path of a Grafana dashboard.
# incidents.yaml folds them, so that one incident is one notification.
# A number that is followed by "# name" is a threshold: the Helm chart replaces it with the value
# prometheusRule.thresholds.name. Without the chart, edit it here.
groups:
  - name: verbscope-devices
    rules:
      # At the limit, ibv_open_device fails with ENOMEM on mlx4. On mlx5 it succeeds, and then ibv_create_cq fails with
      # EINVAL or ibv_create_qp with ENOMEM, while the kernel logs nothing.
      # On Omni-Path and TrueScale, a job that fills the node takes every context by design.
      - alert: VerbscopeDeviceOpenLimitNear
        expr: |
          (
            verbscope_device_used_peak{resource=~"uar|context"}
            or verbscope_device_used{resource=~"uar|context"}
          ) / verbscope_device_limit{resource=~"uar|context"}
          >= 0.8 # deviceWarningRatio
          unless on (job, instance, device, resource)
          label_replace(verbscope_device_info{driver=~"hfi1|qib"}, "resource", "context", "", "")
          unless on (job, instance, device) verbscope_device_calibration_age_seconds == 0
        for: 1m
        labels:
          severity: warning
        annotations:
          summary: An RDMA device has little room left for new processes.
          description: &open_limit >-
            {{- $same := printf "instance=%q, device=%q, resource=%q" $labels.instance $labels.device $labels.resource }}
            {{- $labels.device }} on {{ or $labels.node $labels.instance }} has reached {{ $value | humanizePercentage }} of its limit
            {{ range printf "verbscope_device_limit{%s}" $same | query }}of {{ printf "%.0f" .Value }}{{ else }}on{{ end }}
            {{ if eq $labels.resource "uar" }}doorbell pages (UARs). Every process that opens the device needs some of them.
            {{- else }}contexts. Every process that opens the device needs one.{{ end }} At the limit, new processes fail to start.
            {{- range printf "topk(1, verbscope_owner_used{%s})" $same | query }} The largest holder, with {{ printf "%.0f" .Value }}, is
            {{ with .Labels }}{{ if .slurm_job_id }}Slurm job {{ else if .batch_job_id }}batch job {{ else if .pod_name }}pod {{ .pod_namespace }}/{{ end }}
            {{- or .slurm_job_id .batch_job_id .pod_name (and .comm .unit (print .comm " in " .unit)) .unit .comm .pod_uid (reReplaceAll "kernel" "the kernel" .scope) }}{{ end }}.{{ end }}
            Send no more jobs to the node, and run "verbscope status" on it for the processes and the fix.
          # An annotation, because a label would start a new alert whenever the largest holder changed.
          owner: &owner >-
            {{ $owner := $labels }}{{ if not $labels.scope }}
            {{- $held := printf "verbscope_owner_used{instance=%q, device=%q, resource=%q}" $labels.instance $labels.device $labels.resource }}
            {{- if eq $labels.resource "registered_bytes" }}
            {{- $held = printf "verbscope_owner_registered_bytes{instance=%q, device=%q}" $labels.instance $labels.device }}
            {{- else if not $labels.device }}
            {{- $held = printf "sum without (device, queue) (verbscope_owner_buffer_bytes{instance=%q})" $labels.instance }}{{ end }}
            {{- range printf "topk(1, %s)" $held | query }}
            {{- $owner = .Labels }}Largest holder now, with
            {{ if $labels.device }}{{ printf "%.0f" .Value }}{{ else }}{{ humanize1024 .Value }}B{{ end }}: {{ end }}{{ end }}
            {{- if $owner.slurm_job_id }}Slurm job {{ $owner.slurm_job_id }}
            {{- else if $owner.batch_job_id }}batch job {{ $owner.batch_job_id }}
            {{- else if $owner.pod_name }}pod {{ $owner.pod_namespace }}/{{ $owner.pod_name }}
            {{- else if $owner.pod_uid }}pod {{ $owner.pod_uid }}
            {{- else if and (eq $owner.scope "kernel") $owner.comm }}kernel module {{ $owner.comm }}
            {{- else }}{{ or (and $owner.comm $owner.unit (print $owner.comm " in " $owner.unit)) $owner.unit $owner.comm $owner.scope "unknown" }}{{ end }}
            {{- $same := "instance=%q, scope=%q, pod_uid=%q, container_name=%q, slurm_job_id=%q, batch_job_id=%q, unit=%q, comm=%q" }}
            {{- $same = printf $same $labels.instance $owner.scope $owner.pod_uid $owner.container_name $owner.slurm_job_id $owner.batch_job_id $owner.unit $owner.comm }}
            {{- with printf "count by (user) (verbscope_owner_info{%s})" $same | query | sortByLabel "user" }} (user{{ if gt (len .) 1 }}s{{ end }}
            {{- range $index, $row := . }}{{ if $index }},{{ end }} {{ $row.Labels.user }}{{ end }}){{ end }}
          dashboard: &node_dashboard /d/verbscope-node?var-instance={{ urlquery $labels.instance }}
          runbook: alerts.md#verbscopedeviceopenlimitnear

      # A page needs proof, so neither a past peak, a learnt limit, an idle device nor a calibration is critical.
      # Where a context takes several UARs, a small BAR has room for no more well below the ratio. There is no room
      # either when PDs, CQs or QPs are used up, but that is the next alert's news.
      - alert: VerbscopeDeviceOpenLimitNear
        expr: |
          (
            verbscope_device_used{resource=~"uar|context"} / verbscope_device_limit{resource=~"uar|context"}
            >= 0.95 # deviceCriticalRatio
            unless on (job, instance, device, resource)
            label_replace(verbscope_device_info{driver=~"hfi1|qib"}, "resource", "context", "", "")
            or (
              verbscope_device_used{resource="uar"} / verbscope_device_limit{resource="uar"}
              and ignoring (resource) verbscope_device_headroom{resource="context"} == 0
              unless ignoring (resource) verbscope_device_limit{resource="context"}
              unless ignoring (resource) (
                verbscope_device_used{resource=~"pd|cq|qp"} >= verbscope_device_limit{resource=~"pd|cq|qp"}
              )
            )
          )
          unless on (job, instance, device, resource) verbscope_device_limit_info{basis="observed"}
          unless on (job, instance, device) verbscope_device_used{resource="context"} == 0
          unless on (job, instance, device) verbscope_device_calibration_age_seconds == 0
        labels:
          severity: critical
        annotations:
          summary: An RDMA device is about to refuse new processes.
          description: *open_limit
          owner: *owner
          dashboard: *node_dashboard
          runbook: alerts.md#verbscopedeviceopenlimitnear

      - alert: VerbscopeDeviceLimitNear
        expr: |
          (
            (
              verbscope_device_used_peak{resource!~"uar|context"}
              or verbscope_device_used{resource!~"uar|context"}
            ) / verbscope_device_limit{resource!~"uar|context"}
            or label_replace(
              verbscope_device_registered_bytes / verbscope_device_registered_limit_bytes,
              "resource", "registered_bytes", "", "")
          ) >= 0.8 # deviceWarningRatio
          unless on (job, instance, device) verbscope_device_calibration_age_seconds == 0
        for: 1m
        labels:
          severity: warning
        annotations:
          summary: An RDMA device is near one of its limits.
          description: &object_limit >-
            {{ $labels.device }} on {{ or $labels.node $labels.instance }} has reached {{ $value | humanizePercentage }} of its limit
            {{ if eq $labels.resource "registered_bytes" }}on registered memory. At the limit, no program can register more.
            {{- range printf "topk(1, verbscope_owner_registered_bytes{instance=%q, device=%q})" $labels.instance $labels.device | query }}
            The largest holder, with {{ humanize1024 .Value }}B, is
            {{ with .Labels }}{{ if .slurm_job_id }}Slurm job {{ else if .batch_job_id }}batch job {{ else if .pod_name }}pod {{ .pod_namespace }}/{{ end }}
            {{- or .slurm_job_id .batch_job_id .pod_name (and .comm .unit (print .comm " in " .unit)) .unit .comm .pod_uid (reReplaceAll "kernel" "the kernel" .scope) }}{{ end }}.{{ end }}
            {{- else }}
            {{- $same := printf "instance=%q, device=%q, resource=%q" $labels.instance $labels.device $labels.resource }}
            {{- range printf "verbscope_device_limit{%s}" $same | query }}of {{ printf "%.0f" .Value }}{{ else }}on{{ end }}
            {{ toUpper $labels.resource }}s. At the limit, no program can create another.
            {{- range printf "topk(1, verbscope_owner_used{%s})" $same | query }} The largest holder, with {{ printf "%.0f" .Value }}, is
            {{ with .Labels }}{{ if .slurm_job_id }}Slurm job {{ else if .batch_job_id }}batch job {{ else if .pod_name }}pod {{ .pod_namespace }}/{{ end }}
            {{- or .slurm_job_id .batch_job_id .pod_name (and .comm .unit (print .comm " in " .unit)) .unit .comm .pod_uid (reReplaceAll "kernel" "the kernel" .scope) }}{{ end }}.{{ end }}{{ end }}
            Run "verbscope status" on the node for the processes and the fix.
          owner: *owner
          dashboard: *node_dashboard
          runbook: alerts.md#verbscopedevicelimitnear

      - alert: VerbscopeDeviceLimitNear
        expr: |
          (
            verbscope_device_used{resource!~"uar|context"} / verbscope_device_limit{resource!~"uar|context"}
            or label_replace(
              verbscope_device_registered_bytes / verbscope_device_registered_limit_bytes,
              "resource", "registered_bytes", "", "")
          ) >= 0.95 # deviceCriticalRatio
          unless on (job, instance, device, resource) verbscope_device_limit_info{basis="observed"}
          unless on (job, instance, device) verbscope_device_used{resource="context"} == 0
          unless on (job, instance, device) verbscope_device_calibration_age_seconds == 0
        labels:
          severity: critical
        annotations:
          summary: An RDMA device is about to reach one of its limits.
          description: *object_limit
          owner: *owner
          dashboard: *node_dashboard
          runbook: alerts.md#verbscopedevicelimitnear

      - alert: VerbscopeFirmwareRefusals
        expr: |
          round(increase(verbscope_device_refusals_total[10m])) > 0
          unless on (job, instance, device) verbscope_device_calibration_age_seconds
        labels:
          severity: warning
        annotations:
          summary: An RDMA adapter has run out of a resource, and has refused requests for it.
          description: >-
            {{- $same := printf "instance=%q, device=%q, resource=%q" $labels.instance $labels.device $labels.resource }}
            {{- $labels.device }} on {{ or $labels.node $labels.instance }} has run out of
            {{ if eq $labels.resource "uar" }}doorbell pages (UARs){{ else if eq $labels.resource "context" }}contexts{{ else }}{{ toUpper $labels.resource }}s{{ end }}.
            Its firmware refused about {{ $value }} request{{ if gt $value 1.0 }}s{{ end }} in the last 10 minutes, so a job has probably failed.
            {{- range printf "topk(1, verbscope_owner_used{%s})" $same | query }} The largest holder, with {{ printf "%.0f" .Value }}, is
            {{ with .Labels }}{{ if .slurm_job_id }}Slurm job {{ else if .batch_job_id }}batch job {{ else if .pod_name }}pod {{ .pod_namespace }}/{{ end }}
            {{- or .slurm_job_id .batch_job_id .pod_name (and .comm .unit (print .comm " in " .unit)) .unit .comm .pod_uid (reReplaceAll "kernel" "the kernel" .scope) }}{{ end }}.{{ end }}
            Run "verbscope why" on the node to see whose call failed.
          owner: *owner
          dashboard: *node_dashboard
          runbook: alerts.md#verbscopefirmwarerefusals

      # The driver mends many a fault by itself within a minute. The jobs that it killed have their own record.
      - alert: VerbscopeFirmwareStopped
        expr: |
          verbscope_device_fault{cause="firmware_fault"} == 1
        for: 1m
        labels:
          severity: critical
        annotations:
          summary: An RDMA adapter's firmware has stopped.
          description: >-
            The driver of {{ $labels.device }} on {{ or $labels.node $labels.instance }} has logged that the adapter's firmware
            has stopped, and has not recovered it. Its ports may still read as active. Drain the node, and run "verbscope status"
            on it for the line from the kernel's log and the fix.
          dashboard: *node_dashboard
          runbook: alerts.md#verbscopefirmwarestopped

      # A reset of the adapter takes it away for a short while. A driver that gives its firmware up also removes the
      # device, which is the news of the alert above.
      - alert: VerbscopeAdapterVanished
        expr: |
          verbscope_device_fault{cause="device_removed"} == 1
          unless ignoring (cause) verbscope_device_fault{cause="firmware_fault"}
        for: 2m
        labels:
          severity: critical
        annotations:
          summary: An RDMA adapter has vanished.
          description: >-
            {{ $labels.device }} on {{ or $labels.node $labels.instance }} has left the PCI bus, or was removed while programs were
            using it, and has not come back for 2 minutes or more. Drain the node, and run "verbscope status" and "dmesg" on it.
          dashboard: *node_dashboard
          runbook: alerts.md#verbscopeadaptervanished

  # Owners' alerts copy pod_namespace to namespace, so that Alertmanager routes them to the tenant.
  - name: verbscope-owners
    rules:
      # The agent keeps the series for 15 minutes after the failure, so there is nothing to wait for or look back on.
      # Healthy programs probe a device with bad arguments, so a failure counts only if a limit explains it or
      # its errno means that something ran out. A refusal that only the device or the kernel told of has no errno.
      # Neither has a failed work request, but that has a status. A cause that is no limit is no shortage either,
      # except for a GPU's BAR1 or the host's memory, which cannot be told apart.
      - alert: VerbscopeCallsFailed
        expr: |
          label_replace(
            verbscope_owner_recent_failures{wall!=""} > 0
            or verbscope_owner_recent_failures{cause="gpu_memory", errno="ENOMEM"} > 0
            or verbscope_owner_recent_failures{cause="", status="", errno=~"ENOMEM|EAGAIN|ENOSPC|EMFILE|ENFILE|"} > 0
            , "namespace", "$1", "pod_namespace", "(.+)")
        labels:
          severity: warning
        annotations:
          summary: A workload's RDMA calls have failed because something ran out.
          description: >-
            In the last 15 minutes, {{ printf "%.0f" $value }} call{{ if gt $value 1.0 }}s{{ end }} to
            {{ if eq $labels.resource "context" }}open a device{{ else if eq $labels.resource "mr" }}register memory
            {{- else if eq $labels.resource "uar" }}get a doorbell page (UAR){{ else if eq $labels.resource "other" }}create an object
            {{- else if eq $labels.resource "cm_id" }}create connection ids
            {{- else }}create {{ toUpper $labels.resource }}s{{ end }} failed{{ with $labels.errno }} with {{ . }}{{ end }} on
            {{ with $labels.device }}{{ . }} on {{ end }}{{ or $labels.node $labels.instance }}. The caller was
            {{ with $labels }}{{ if .slurm_job_id }}Slurm job {{ else if .batch_job_id }}batch job {{ else if .pod_name }}pod {{ .pod_namespace }}/{{ end }}
            {{- or .slurm_job_id .batch_job_id .pod_name (and .comm .unit (print .comm " in " .unit)) .unit .comm .pod_uid (reReplaceAll "kernel" "the kernel" .scope) }}{{ end }}.
            {{ if eq $labels.cause "gpu_memory" }}A GPU's BAR1 or the host's memory may have run out.
            {{- else if not $labels.wall }}No known limit explains it.
            {{- else if eq $labels.wall "uar" }}The device had run out of doorbell pages (UARs).
            {{- else if eq $labels.wall "device" }}The device had reached its limit.
            {{- else if eq $labels.wall "memory" }}Memory had run out.
            {{- else }}It had reached its own limit on
            {{ if eq $labels.wall "memlock" }}locked memory (ulimit -l)
            {{- else if eq $labels.wall "open_files" }}open files (ulimit -n)
            {{- else if eq $labels.wall "map_count" }}memory mappings (vm.max_map_count)
            {{- else if eq $labels.wall "cgroup_handles" }}contexts (hca_handle in its cgroup's rdma.max)
            {{- else }}objects (hca_object in its cgroup's rdma.max){{ end }}.{{ end }}
            Run "verbscope why" on the node for the figures and the fix.
          owner: *owner
          # Only processes have a workload dashboard. Its "kind" is the most telling label that names the owner.
          dashboard: &workload_dashboard >-
            {{ $kind := "" }}{{ if eq $labels.scope "process" }}
            {{- if $labels.slurm_job_id }}{{ $kind = "slurm_job_id" }}{{ else if $labels.batch_job_id }}{{ $kind = "batch_job_id" }}
            {{- else if $labels.pod_name }}{{ $kind = "pod_name" }}{{ else if $labels.pod_uid }}{{ $kind = "pod_uid" }}
            {{- else if $labels.unit }}{{ $kind = "unit" }}{{ else if $labels.comm }}{{ $kind = "comm" }}{{ end }}{{ end }}
            {{- if $kind }}/d/verbscope-workload?var-kind={{ $kind }}&var-workload={{ index $labels $kind | urlquery }}
            {{- with $labels.pod_namespace }}&var-namespace={{ urlquery . }}{{ end }}
            {{- else }}/d/verbscope-node?var-instance={{ urlquery $labels.instance }}{{ end }}
          runbook: alerts.md#verbscopecallsfailed

      # The agent counts a failure here only once its process has ended in an error, and not by being cancelled.
      - alert: VerbscopeConnectionsFailed
        expr: |
          label_replace(
            verbscope_owner_fatal_connection_failures > 0
            , "namespace", "$1", "pod_namespace", "(.+)")
        labels:
          severity: warning
        annotations:
          summary: A workload ended in an error after an RDMA connection had failed.
          description: >-
            In the last 15 minutes, a process of
            {{ with $labels }}{{ if .slurm_job_id }}Slurm job {{ else if .batch_job_id }}batch job {{ else if .pod_name }}pod {{ .pod_namespace }}/{{ end }}
            {{- or .slurm_job_id .batch_job_id .pod_name (and .comm .unit (print .comm " in " .unit)) .unit .comm .pod_uid .scope }}{{ end }} ended in an error after a connection
            had failed on {{ with $labels.device }}{{ . }} on {{ end }}{{ or $labels.node $labels.instance }}.
            {{ if eq $labels.cause "retries_exceeded" }}The peer stopped answering.
            {{- else if eq $labels.cause "peer_unreachable" }}Nobody answered at the peer's address.
            {{- else if eq $labels.cause "rejected" }}The peer refused the connection.
            {{- else if eq $labels.cause "gid_index" }}Its GID index is empty, or of the wrong kind for the peer.
            {{- else if eq $labels.cause "peer_gid" }}The peer sent an address that cannot be used.
            {{- else if eq $labels.cause "no_route" }}There was no route to the peer.
            {{- else if eq $labels.cause "mtu" }}Its path MTU is larger than the port's or the peer's.
            {{- else if eq $labels.cause "receiver_not_ready" }}The peer had no receive posted.
            {{- else if eq $labels.cause "remote_error" }}The peer refused a request's key, access or length.
            {{- else if eq $labels.cause "local_error" }}Its own adapter refused a request's key, access or length.
            {{- else if eq $labels.cause "address_in_use" }}Another process had the port that it wanted.
            {{- else if eq $labels.cause "link_down" }}Its own port was down.
            {{- else if eq $labels.cause "device_removed" }}The adapter went away.
            {{- else if eq $labels.cause "firmware_fault" }}The adapter's firmware stopped.
            {{- else }}The cause is not known.{{ end }}
            Run "verbscope why" on the node for the peer and the fix.
          owner: *owner
          dashboard: *workload_dashboard
          runbook: alerts.md#verbscopeconnectionsfailed

      - alert: VerbscopeOwnerNearWall
        expr: |
          label_replace(
            verbscope_owner_wall_ratio >= 0.8 # ownerWallRatio
            , "namespace", "$1", "pod_namespace", "(.+)")
        for: 1m
        labels:
          severity: warning
        annotations:
          summary: A workload is near one of its own limits on RDMA use.
          description: >-
            On {{ or $labels.node $labels.instance }},
            {{ with $labels }}{{ if .slurm_job_id }}Slurm job {{ else if .batch_job_id }}batch job {{ else if .pod_name }}pod {{ .pod_namespace }}/{{ end }}
            {{- or .slurm_job_id .batch_job_id .pod_name (and .comm .unit (print .comm " in " .unit)) .unit .comm .pod_uid (reReplaceAll "kernel" "the kernel" .scope) }}{{ end }}
            has used {{ $value | humanizePercentage }} of its limit on
            {{ if eq $labels.wall "memlock" }}locked memory (ulimit -l)
            {{- else if eq $labels.wall "open_files" }}open files (ulimit -n)
            {{- else if eq $labels.wall "map_count" }}memory mappings (vm.max_map_count)
            {{- else if eq $labels.wall "cgroup_handles" }}contexts of {{ $labels.device }} (hca_handle in its cgroup's rdma.max)
            {{- else }}objects of {{ $labels.device }} (hca_object in its cgroup's rdma.max){{ end }}.
            At the limit, its RDMA calls fail. Run "verbscope status" on the node for the setting to raise.
          owner: *owner
          dashboard: *workload_dashboard
          runbook: alerts.md#verbscopeownernearwall

      # Looks back instead of waiting, because such a workload seldom lives long.
      - alert: VerbscopeMemlockTooSmall
        expr: |
          label_replace(
            min_over_time(verbscope_owner_memlock_limit_bytes[5m]) <= 67108864 # smallMemlockBytes
            , "namespace", "$1", "pod_namespace", "(.+)")
        labels:
          severity: warning
        annotations:
          summary: A workload's limit on locked memory is too small for RDMA.
          description: >-
            On {{ or $labels.node $labels.instance }},
            {{ with $labels }}{{ if .slurm_job_id }}Slurm job {{ else if .batch_job_id }}batch job {{ else if .pod_name }}pod {{ .pod_namespace }}/{{ end }}
            {{- or .slurm_job_id .batch_job_id .pod_name (and .comm .unit (print .comm " in " .unit)) .unit .comm .pod_uid (reReplaceAll "kernel" "the kernel" .scope) }}{{ end }}
            may lock only {{ $value | humanize1024 }}B of memory in each process (ulimit -l). Registered memory and queues count
            against that, so it is likely to fail with ENOMEM. Run "verbscope status" on the node for the setting to raise,
            or "verbscope why" if it has already failed.
          owner: *owner
          dashboard: *workload_dashboard
          runbook: alerts.md#verbscopememlocktoosmall

      # On Omni-Path and TrueScale, a verbs context takes none of the contexts that the limit is on.
      - alert: VerbscopeIdleContexts
        expr: |
          label_replace(
            verbscope_owner_idle_contexts >= 8 # idleContexts
            and on (job, instance, device) (
              verbscope_device_used{resource=~"uar|context"}
              / verbscope_device_limit{resource=~"uar|context"} >= 0.5 # idleContextsDeviceRatio
              unless on (job, instance, device) verbscope_device_info{driver=~"hfi1|qib"}
            ), "namespace", "$1", "pod_namespace", "(.+)")
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: A workload holds contexts that it does not use, on an RDMA device that is filling up.
          description: >-
            On {{ or $labels.node $labels.instance }},
            {{ with $labels }}{{ if .slurm_job_id }}Slurm job {{ else if .batch_job_id }}batch job {{ else if .pod_name }}pod {{ .pod_namespace }}/{{ end }}
            {{- or .slurm_job_id .batch_job_id .pod_name (and .comm .unit (print .comm " in " .unit)) .unit .comm .pod_uid (reReplaceAll "kernel" "the kernel" .scope) }}{{ end }}
            has opened {{ $labels.device }} {{ $value }} times without using it. Each of those contexts takes room that other
            processes need. Tell the program which device to use, for example with UCX_NET_DEVICES or NCCL_IB_HCA.
          owner: *owner
          dashboard: *workload_dashboard
          runbook: alerts.md#verbscopeidlecontexts

  # These compare each owner with its own past, so a job that starts adds nothing, and neither does the next one.
  # Growth has to last, where predict_linear would carry the start of a job forward.
  - name: verbscope-trends
    interval: 2m
    rules:
      # The rate is that of the owners that grew in both of the last two quarters of an hour. Where contexts have no
      # limit of their own, their headroom only repeats that of another resource.
      - alert: VerbscopeDeviceRunningOut
        expr: |
          (
            verbscope_device_headroom{resource!="context"}
            or verbscope_device_headroom{resource="context"} and verbscope_device_limit{resource="context"}
          ) / on (job, instance, device, resource) group_left () sum by (job, instance, device, resource) (
            (
              verbscope_owner_used{scope!="other"}
              - (verbscope_owner_used offset 15m > verbscope_owner_used offset 30m)
            ) / (15 * 60) > 0
          ) < 3600 * 4 # runningOutHours
        for: 25m
        labels:
          severity: warning
        annotations:
          summary: An RDMA device will reach one of its limits within hours.
          description: >-
            {{- $same := printf "instance=%q, device=%q, resource=%q" $labels.instance $labels.device $labels.resource }}
            {{- $labels.device }} on {{ or $labels.node $labels.instance }} will run out of
            {{ if eq $labels.resource "uar" }}doorbell pages (UARs){{ else if eq $labels.resource "context" }}contexts{{ else }}{{ toUpper $labels.resource }}s{{ end }}
            in about {{ $value | humanizeDuration }} if their use keeps growing at the present rate.
            {{- range printf "topk(1, verbscope_owner_used{%s})" $same | query }} The largest holder, with {{ printf "%.0f" .Value }}, is
            {{ with .Labels }}{{ if .slurm_job_id }}Slurm job {{ else if .batch_job_id }}batch job {{ else if .pod_name }}pod {{ .pod_namespace }}/{{ end }}
            {{- or .slurm_job_id .batch_job_id .pod_name (and .comm .unit (print .comm " in " .unit)) .unit .comm .pod_uid (reReplaceAll "kernel" "the kernel" .scope) }}{{ end }}.{{ end }}
            Send no more jobs to the node, and restart the workload that is growing before then. The node's dashboard shows which it is.
          owner: *owner
          dashboard: *node_dashboard
          runbook: alerts.md#verbscopedevicerunningout

      # One step in the count shows for 30 minutes only, and a new owner's steady leak fires after 30 + 80 minutes.
      # last_over_time bridges a restart of the agent.
      - alert: VerbscopeOwnerLeak
        expr: |
          label_replace(
            (
              last_over_time(verbscope_owner_used{scope!="other"}[3m])
              - last_over_time(verbscope_owner_used[5m] offset 30m)
            ) * 2 >= 10 # leakObjectsPerHour
            or label_replace(
              (
                last_over_time(verbscope_owner_registered_bytes{scope!="other"}[3m])
                - last_over_time(verbscope_owner_registered_bytes[5m] offset 30m)
              ) * 2 >= 10485760 # leakBytesPerHour
              , "resource", "registered_bytes", "", "")
            , "namespace", "$1", "pod_namespace", "(.+)")
        for: 80m
        labels:
          severity: warning
        annotations:
          summary: A workload seems to be leaking RDMA resources.
          description: &leak >-
            On {{ or $labels.node $labels.instance }},
            {{ with $labels }}{{ if .slurm_job_id }}Slurm job {{ else if .batch_job_id }}batch job {{ else if .pod_name }}pod {{ .pod_namespace }}/{{ end }}
            {{- or .slurm_job_id .batch_job_id .pod_name (and .comm .unit (print .comm " in " .unit)) .unit .comm .pod_uid (reReplaceAll "kernel" "the kernel" .scope) }}{{ end }}
            has been taking about
            {{ if eq $labels.resource "registered_bytes" }}{{ humanize1024 $value }}B more registered memory{{ else }}{{ printf "%.0f" $value }} more
            {{ if eq $labels.resource "uar" }}doorbell pages (UARs){{ else if eq $labels.resource "context" }}contexts{{ else if eq $labels.resource "cm_id" }}connection ids{{ else }}{{ toUpper $labels.resource }}s{{ end }}{{ end }}
            on {{ $labels.device }} every hour, for well over an hour. If that goes on, it will reach a limit and fail.
            {{ if eq $labels.scope "kernel" }}Run "rdma resource" and "dmesg" on the node to see what it is connecting to.
            {{- else }}Run "verbscope status" on the node to find the process. Restarting it frees what it holds.{{ end }}
          owner: *owner
          dashboard: *workload_dashboard
          runbook: alerts.md#verbscopeownerleak

      # For a leak that comes in bursts, such as one an hour, and so escapes the rule above.
      - alert: VerbscopeOwnerLeak
        expr: |
          label_replace(
            (
              last_over_time(verbscope_owner_used{scope!="other"}[3m])
              - last_over_time(verbscope_owner_used[5m] offset 2h)
            ) / 2 >= 10 # leakObjectsPerHour
            or label_replace(
              (
                last_over_time(verbscope_owner_registered_bytes{scope!="other"}[3m])
                - last_over_time(verbscope_owner_registered_bytes[5m] offset 2h)
              ) / 2 >= 10485760 # leakBytesPerHour
              , "resource", "registered_bytes", "", "")
            , "namespace", "$1", "pod_namespace", "(.+)")
          unless on (job, instance, device, resource)
          ALERTS{alertname="VerbscopeOwnerLeak", alertstate="firing", severity="warning"}
        for: 4h30m
        labels:
          severity: info
        annotations:
          summary: A workload's RDMA resources have grown, with pauses, for hours on end.
          description: *leak
          owner: *owner
          dashboard: *workload_dashboard
          runbook: alerts.md#verbscopeownerleak

  - name: verbscope-nodes
    interval: 2m
    rules:
      # A job that fills memory with its own data is no news, and neither are large queues beside plenty of room.
      - alert: VerbscopeQueueMemoryHigh
        expr: |
          sum without (device, queue) (verbscope_device_buffer_bytes)
          >= verbscope_host_memory_bytes * 0.1 # queueMemoryRatio
          > verbscope_host_memory_available_bytes
        for: 2m
        labels:
          severity: warning
        annotations:
          summary: RDMA queues take so much of a node's memory that it may run out.
          description: >-
            {{- $node := printf "{instance=%q}" $labels.instance }}RDMA queues take {{ $value | humanize1024 }}B of the memory of
            {{ or $labels.node $labels.instance }}
            {{- range printf "verbscope_host_memory_available_bytes%s" $node | query }}, and only {{ humanize1024 .Value }}B is still available{{ end }}.
            Queue memory cannot be swapped out, so the kernel may soon kill processes.
            {{- range printf "topk(1, sum without (device, queue) (verbscope_owner_buffer_bytes%s))" $node | query }}
            The largest holder, with {{ humanize1024 .Value }}B, is
            {{ with .Labels }}{{ if .slurm_job_id }}Slurm job {{ else if .batch_job_id }}batch job {{ else if .pod_name }}pod {{ .pod_namespace }}/{{ end }}
            {{- or .slurm_job_id .batch_job_id .pod_name (and .comm .unit (print .comm " in " .unit)) .unit .comm .pod_uid (reReplaceAll "kernel" "the kernel" .scope) }}{{ end }}.{{ end }}
            Run fewer ranks on the node, or use shorter queues or a transport with fewer QPs (UD, XRC or DC).
          owner: *owner
          dashboard: *node_dashboard
          runbook: alerts.md#verbscopequeuememoryhigh

      # Against a high quantile: the small ones may well be the majority, but one trial node must not flag the whole fleet.
      - alert: VerbscopeBarSmallerThanPeers
        expr: |
          verbscope_device_bar_bytes
          * on (job, instance, device) group_left (driver, model, function) verbscope_device_info
          / on (driver, model, function) group_left () quantile by (driver, model, function) (
            0.95 # peerQuantile
            , verbscope_device_bar_bytes
            * on (job, instance, device) group_left (driver, model, function) verbscope_device_info
          ) < 0.75 # peerRatio
        for: 30m
        labels:
          severity: info
        annotations:
          summary: An RDMA adapter has room for fewer processes than others of its model.
          description: >-
            The PCI memory window (BAR) of {{ $labels.device }} on {{ or $labels.node $labels.instance }}
            {{- range printf "verbscope_device_bar_bytes{instance=%q, device=%q}" $labels.instance $labels.device | query }}, at {{ humanize1024 .Value }}B,{{ end }}
            is only {{ $value | humanizePercentage }} of the size that the best-equipped {{ or $labels.model $labels.driver }} adapters have.
            It holds the doorbell pages (UARs) that every process needs, so a job that fits on other nodes may fail on this one.
            Compare "mlxconfig query" with that of such a node.
          dashboard: /d/verbscope-fleet
          runbook: alerts.md#verbscopebarsmallerthanpeers

      # Only what devices report: derived limits follow from the BAR, configured ones are meant, and an
      # observed one exists only on a device that has been filled, so its peers have nothing like it.
      - alert: VerbscopeLimitSmallerThanPeers
        expr: |
          (verbscope_device_limit and ignoring (basis) verbscope_device_limit_info{basis="reported"})
          * on (job, instance, device) group_left (driver, model, function) verbscope_device_info
          / on (driver, model, function, resource) group_left ()
          quantile by (driver, model, function, resource) (
            0.95 # peerQuantile
            , (verbscope_device_limit and ignoring (basis) verbscope_device_limit_info{basis="reported"})
            * on (job, instance, device) group_left (driver, model, function) verbscope_device_info
          ) < 0.75 # peerRatio
        for: 30m
        labels:
          severity: info
        annotations:
          summary: An RDMA adapter reports a smaller limit than others of its model.
          description: >-
            {{- $same := printf "instance=%q, device=%q, resource=%q" $labels.instance $labels.device $labels.resource }}
            {{- $labels.device }} on {{ or $labels.node $labels.instance }} allows
            {{ range printf "verbscope_device_limit{%s}" $same | query }}{{ printf "%.0f" .Value }}{{ end }} {{ toUpper $labels.resource }}s, only
            {{ $value | humanizePercentage }} of what the best-equipped {{ or $labels.model $labels.driver }} adapters allow. A job that fits on
            other nodes may fail on this one. Compare its firmware, kernel and module parameters with those of such a node.
          dashboard: /d/verbscope-fleet
          runbook: alerts.md#verbscopelimitsmallerthanpeers

      - alert: VerbscopeDebugEnabled
        expr: |
          verbscope_debug_enabled == 1
        for: 30m
        labels:
          severity: warning
        annotations:
          summary: An RDMA kernel module has been left with a debug switch on.
          description: >-
            On {{ or $labels.node $labels.instance }}, the debug switch {{ $labels.parameter }} of the module {{ $labels.module }} has been
            on for 30 minutes or more. It can flood the kernel log and slow RDMA traffic. Run "verbscope status" on the node for the
            command that turns it off.
          dashboard: *node_dashboard
          runbook: alerts.md#verbscopedebugenabled

      - alert: VerbscopeKernelLogFlood
        expr: |
          rate(verbscope_kernel_log_lines_total[5m]) >= 10 # logLinesPerSecond
        for: 6m
        labels:
          severity: warning
        annotations:
          summary: An RDMA kernel module is flooding the kernel log.
          description: >-
            On {{ or $labels.node $labels.instance }}, the module {{ $labels.module }} writes {{ $value | humanize }} lines a second to
            the kernel log, which can slow RDMA traffic. Run "dmesg | tail" on the node to see what it reports.
          dashboard: *node_dashboard
          runbook: alerts.md#verbscopekernellogflood

      # The agent tells a failed port from an unused one, but forgets what it has seen when it restarts. So a port also
      # counts if it was active in the last six hours, and an alert that has fired lasts until the port is active. A VF or
      # SF goes down whenever a pod hands it back, so its past counts only across a restart of the agent.
      - alert: VerbscopePortDown
        expr: |
          verbscope_port_active == 0
          and on (job, instance, device, port) (
            verbscope_port_outage
            or last_over_time(ALERTS{alertname="VerbscopePortDown", alertstate="firing"}[10m])
            or (
              max_over_time(verbscope_port_active[6h:10m]) == 1
              or last_over_time(ALERTS{alertname="VerbscopePortDown", alertstate="firing"}[6h])
            ) unless on (job, instance, device) verbscope_device_info{function=~"vf|sf"}
          )
        for: 4m
        labels:
          severity: warning
        annotations:
          summary: An RDMA port that jobs need is down.
          description: >-
            Port {{ $labels.port }} of {{ $labels.device }} on {{ or $labels.node $labels.instance }} has not been active for 4 minutes
            or more, so jobs cannot reach other nodes through it.
            {{- $same := printf "instance=%q, device=%q, resource=\"qp\", scope=\"process\"" $labels.instance $labels.device }}
            {{- range printf "topk(1, verbscope_owner_used{%s})" $same | query }} The device's largest user is
            {{ with .Labels }}{{ if .slurm_job_id }}Slurm job {{ else if .batch_job_id }}batch job {{ else if .pod_name }}pod {{ .pod_namespace }}/{{ end }}
            {{- or .slurm_job_id .batch_job_id .pod_name (and .comm .unit (print .comm " in " .unit)) .unit .comm .pod_uid (reReplaceAll "kernel" "the kernel" .scope) }}{{ end }}.{{ end }}
            {{ if printf "verbscope_port_state_id{instance=%q, device=%q, port=%q} > 1" $labels.instance $labels.device $labels.port | query -}}
            It has a link, so check that the subnet manager is running.{{ else }}Send no more jobs to the node, and check the cable and the switch port.{{ end }}
          dashboard: *node_dashboard
          runbook: alerts.md#verbscopeportdown

      # Both counters see the same losses, so the higher one counts; link_downed needs the counters collector.
      # increase() would extrapolate two losses at a node's start to more, and read four times the samples.
      - alert: VerbscopePortFlapping
        expr: |
          max without (counter) (
            verbscope_port_link_downs_total - min_over_time(verbscope_port_link_downs_total[30m:2m])
            or verbscope_port_events_total{counter="link_downed"}
            - min_over_time(verbscope_port_events_total{counter="link_downed"}[30m:2m])
          ) >= 3 # linkDowns
        labels:
          severity: warning
        annotations:
          summary: An RDMA port keeps losing its link.
          description: >-
            Port {{ $labels.port }} of {{ $labels.device }} on {{ or $labels.node $labels.instance }} has lost its link
            {{ $value }} times in the last 30 minutes. Each loss can stall or kill the jobs that use it. Drain the node, and
            reseat or replace the cable and its transceivers.
          dashboard: *node_dashboard
          runbook: alerts.md#verbscopeportflapping

  - name: verbscope-agents
    rules:
      - alert: VerbscopeAgentDown
        expr: |
          up{job=~".*verbscope.*"} == 0
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: Prometheus cannot reach a verbscope agent.
          description: >-
            The agent on {{ or $labels.node $labels.instance }} has not answered for 10 minutes or more, so no other RDMA alert can
            fire for that node. Check that the node is up, and then look at "systemctl status verbscope" or at the agent's pod.
          dashboard: /d/verbscope-fleet
          runbook: alerts.md#verbscopeagentdown

      # An agent that has never had a sample has no age; its age counts as infinite.
      - alert: VerbscopeAgentStale
        expr: |
          verbscope_sample_age_seconds > 120 # staleSeconds
          or sum without (version) (verbscope_build_info) * Inf
          unless verbscope_sample_age_seconds
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: A verbscope agent answers but has no fresh figures.
          description: >-
            The agent on {{ or $labels.node $labels.instance }}
            {{ if lt $value 1e9 }}took its last sample {{ $value | humanizeDuration }} ago{{ else }}has not taken a sample yet{{ end }},
            so no other RDMA alert can fire for that node. Read the agent's log (in Kubernetes, that of the container "collector"), and
            restart it.
          dashboard: *node_dashboard
          runbook: alerts.md#verbscopeagentstale

      - alert: VerbscopeAgentBlind
        expr: |
          verbscope_collector_success == 0
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: A verbscope agent cannot read one of its sources.
          description: >-
            The {{ reReplaceAll "_" " " $labels.collector }} collector of the agent on {{ or $labels.node $labels.instance }} has been failing for 15 minutes
            or more, so some figures and their alerts are missing. Run "verbscope status" on the node for the cause and the fix.
          dashboard: *node_dashboard
          runbook: alerts.md#verbscopeagentblind
