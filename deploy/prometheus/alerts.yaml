# Alerts for verbscope. Each has a section in alerts.md, with the fix.
# A number that is followed by "# name" is a threshold: the Helm chart replaces it with the value
# prometheusRule.thresholds.name. Without the chart, edit it here.
groups:
  - name: verbscope-devices
    rules:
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
        for: 1m
        labels:
          severity: warning
        annotations:
          summary: An RDMA device is near the limit on how often it can be opened.
          description: &device_fullness >-
            {{ $labels.device }} on {{ or $labels.node $labels.instance }} has reached
            {{ $value | humanizePercentage }} of its {{ $labels.resource }} limit.
          # An annotation, because a label would start a new alert whenever the largest holder changed.
          owner: &owner >-
            {{ $owner := $labels }}{{ if not $labels.scope }}
            {{- $metric := "verbscope_owner_used" }}{{ $resource := $labels.resource }}
            {{- if eq $resource "registered_bytes" }}
            {{- $metric = "verbscope_owner_registered_bytes" }}{{ $resource = "" }}{{ end }}
            {{- range printf "topk(1, %s{instance=%q, device=%q, resource=%q})" $metric $labels.instance $labels.device $resource | query }}
            {{- $owner = .Labels }}Largest holder now, with {{ .Value | printf "%.0f" }}: {{ end }}{{ end }}
            {{- if $owner.slurm_job_id }}Slurm job {{ $owner.slurm_job_id }}
            {{- else if $owner.batch_job_id }}batch job {{ $owner.batch_job_id }}
            {{- else if $owner.pod_name }}pod {{ $owner.pod_namespace }}/{{ $owner.pod_name }}
            {{- else if $owner.pod_uid }}pod {{ $owner.pod_uid }}
            {{- else if and (eq $owner.scope "kernel") $owner.comm }}kernel module {{ $owner.comm }}
            {{- else }}{{ or $owner.unit $owner.comm $owner.scope "unknown" }}{{ end }}
            {{- $same := "instance=%q, scope=%q, pod_uid=%q, container_name=%q, slurm_job_id=%q, batch_job_id=%q, unit=%q, comm=%q" }}
            {{- $same = printf $same $labels.instance $owner.scope $owner.pod_uid $owner.container_name $owner.slurm_job_id $owner.batch_job_id $owner.unit $owner.comm }}
            {{- with printf "count by (user) (verbscope_owner_info{%s})" $same | query | sortByLabel "user" }} (user{{ if gt (len .) 1 }}s{{ end }}
            {{- range $index, $row := . }}{{ if $index }},{{ end }} {{ $row.Labels.user }}{{ end }}){{ end }}
          runbook: alerts.md#verbscopedeviceopenlimitnear

      # Where a context takes several UARs, a small BAR has room for no more well below the ratio.
      - alert: VerbscopeDeviceOpenLimitNear
        expr: |
          (
            verbscope_device_used_peak{resource=~"uar|context"}
            or verbscope_device_used{resource=~"uar|context"}
          ) / verbscope_device_limit{resource=~"uar|context"}
          >= 0.95 # deviceCriticalRatio
          unless on (job, instance, device, resource)
          label_replace(verbscope_device_info{driver=~"hfi1|qib"}, "resource", "context", "", "")
          or (
            verbscope_device_used{resource="uar"} / verbscope_device_limit{resource="uar"}
            and ignoring (resource) verbscope_device_headroom{resource="context"} == 0
            unless ignoring (resource) verbscope_device_limit{resource="context"}
          )
        labels:
          severity: critical
        annotations:
          summary: An RDMA device is about to refuse new processes.
          description: *device_fullness
          owner: *owner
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
        for: 1m
        labels:
          severity: warning
        annotations:
          summary: An RDMA device is near its limit for one kind of object.
          description: *device_fullness
          owner: *owner
          runbook: alerts.md#verbscopedevicelimitnear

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
          ) >= 0.95 # deviceCriticalRatio
        labels:
          severity: critical
        annotations:
          summary: An RDMA device is about to refuse one kind of object.
          description: *device_fullness
          owner: *owner
          runbook: alerts.md#verbscopedevicelimitnear

      - alert: VerbscopeFirmwareRefusals
        expr: |
          round(increase(verbscope_device_refusals_total[10m])) > 0
        labels:
          severity: warning
        annotations:
          summary: An adapter's firmware has refused allocations.
          description: >-
            {{ $labels.device }} on {{ or $labels.node $labels.instance }} refused about
            {{ $value }} {{ $labels.resource }} allocations in the last 10 minutes.
          owner: *owner
          runbook: alerts.md#verbscopefirmwarerefusals

  # Owners' alerts copy pod_namespace to namespace, so that Alertmanager routes them to the tenant.
  - name: verbscope-owners
    rules:
      # The agent keeps the series for 15 minutes after the failure, so there is nothing to wait for or look back on.
      # Healthy programs probe a device with bad arguments, so a failure counts only if a limit explains it or
      # its errno means that something ran out. A refusal that only the device or the kernel told of has no errno.
      - alert: VerbscopeCallsFailed
        expr: |
          label_replace(
            verbscope_owner_recent_failures{wall!=""} > 0
            or verbscope_owner_recent_failures{errno=~"ENOMEM|EAGAIN|ENOSPC|EMFILE|ENFILE|"} > 0
            , "namespace", "$1", "pod_namespace", "(.+)")
        labels:
          severity: warning
        annotations:
          summary: A workload's RDMA calls have failed because something ran out.
          description: >-
            {{ $value | printf "%.0f" }} {{ $labels.resource }} allocation{{ if gt $value 1.0 }}s{{ end }} failed
            {{- with $labels.errno }} with {{ . }}{{ end }}{{ with $labels.device }} on {{ . }}{{ end }}
            on {{ or $labels.node $labels.instance }} in the last 15 minutes,
            {{ with $labels.wall }}at the {{ . }} limit{{ else }}at no known limit{{ end }}.
            On that node, "verbscope why" gives the call and the fix.
          owner: *owner
          runbook: alerts.md#verbscopecallsfailed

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
            A workload on {{ or $labels.node $labels.instance }} is at
            {{ $value | humanizePercentage }} of its {{ $labels.wall }} limit
            {{- with $labels.device }} on {{ . }}{{ end }}.
          owner: *owner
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
          summary: A workload's memlock limit is too small for RDMA.
          description: >-
            A workload on {{ or $labels.node $labels.instance }} may pin only
            {{ $value | humanize1024 }}B in each process.
          owner: *owner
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
          summary: Contexts that do nothing take up an RDMA device that is filling.
          description: >-
            A workload holds {{ $value }} idle contexts on {{ $labels.device }} on
            {{ or $labels.node $labels.instance }}.
          owner: *owner
          runbook: alerts.md#verbscopeidlecontexts

  # Growth must show in each of several windows. A job that starts and then holds steady has
  # a window without any, where predict_linear would carry its start forward.
  - name: verbscope-trends
    interval: 2m
    rules:
      - alert: VerbscopeDeviceRunningOut
        expr: |
          verbscope_device_headroom{resource=~"uar|qp"}
          / (
            min_over_time((
              verbscope_device_used{resource=~"uar|qp"}
              - verbscope_device_used{resource=~"uar|qp"} offset 15m
            )[35m:5m]) / (15 * 60) > 0
            and verbscope_device_used{resource=~"uar|qp"} offset 50m
          ) < 3600 * 4 # runningOutHours
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: An RDMA device will run out of UARs or QPs at the present rate.
          description: >-
            {{ $labels.device }} on {{ or $labels.node $labels.instance }} will reach its
            {{ $labels.resource }} limit in about {{ $value | humanizeDuration }}.
          owner: *owner
          runbook: alerts.md#verbscopedevicerunningout

      # One step in the count shows for two hours only. last_over_time bridges a restart of the agent.
      - alert: VerbscopeOwnerLeak
        expr: |
          label_replace(
            (
              last_over_time(verbscope_owner_used{scope!="other"}[5m])
              - last_over_time(verbscope_owner_used[5m] offset 2h)
            ) / 2 >= 10 # leakObjectsPerHour
            , "namespace", "$1", "pod_namespace", "(.+)")
        for: 4h30m
        labels:
          severity: warning
        annotations:
          summary: A workload's RDMA objects have grown for hours on end.
          description: >-
            A workload's {{ $labels.resource }} count on {{ $labels.device }} on
            {{ or $labels.node $labels.instance }} grows by {{ $value }} an hour.
          owner: *owner
          runbook: alerts.md#verbscopeownerleak

  - name: verbscope-nodes
    interval: 2m
    rules:
      - alert: VerbscopeBarSmallerThanPeers
        expr: |
          verbscope_device_bar_bytes
          * on (job, instance, device) group_left (driver, model, function) verbscope_device_info
          / on (driver, model, function) group_left () quantile by (driver, model, function) (0.5,
            verbscope_device_bar_bytes
            * on (job, instance, device) group_left (driver, model, function) verbscope_device_info
          ) < 0.75 # peerRatio
        for: 30m
        labels:
          severity: info
        annotations:
          summary: An adapter has a smaller BAR, and so fewer UARs, than others of its model.
          description: >-
            The BAR of {{ $labels.device }} on {{ or $labels.node $labels.instance }} is
            {{ $value | humanizePercentage }} of the median for {{ or $labels.model $labels.driver }}.
          runbook: alerts.md#verbscopebarsmallerthanpeers

      # Only what devices report: derived limits follow from the BAR, configured ones are meant, and an
      # observed one exists only on a device that has been filled, so its peers have nothing like it.
      - alert: VerbscopeLimitSmallerThanPeers
        expr: |
          (verbscope_device_limit and ignoring (basis) verbscope_device_limit_info{basis="reported"})
          * on (job, instance, device) group_left (driver, model, function) verbscope_device_info
          / on (driver, model, function, resource) group_left ()
          quantile by (driver, model, function, resource) (0.5,
            (verbscope_device_limit and ignoring (basis) verbscope_device_limit_info{basis="reported"})
            * on (job, instance, device) group_left (driver, model, function) verbscope_device_info
          ) < 0.75 # peerRatio
        for: 30m
        labels:
          severity: info
        annotations:
          summary: An adapter reports a smaller limit than others of its model.
          description: >-
            The {{ $labels.resource }} limit of {{ $labels.device }} on
            {{ or $labels.node $labels.instance }} is {{ $value | humanizePercentage }} of the
            median for {{ or $labels.model $labels.driver }}.
          runbook: alerts.md#verbscopelimitsmallerthanpeers

      - alert: VerbscopeDebugEnabled
        expr: |
          verbscope_debug_enabled == 1
        for: 30m
        labels:
          severity: warning
        annotations:
          summary: An RDMA kernel module has a debug switch on.
          description: >-
            {{ $labels.parameter }} of {{ $labels.module }} is on, on
            {{ or $labels.node $labels.instance }}.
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
            {{ $labels.module }} on {{ or $labels.node $labels.instance }} writes
            {{ $value | humanize }} lines a second.
          runbook: alerts.md#verbscopekernellogflood

      # Physical state 3, Disabled, is an unused port, but also a RoCE port that has lost its link.
      - alert: VerbscopePortDown
        expr: |
          verbscope_port_active == 0
          unless (
            verbscope_port_physical_state_id == 3
            unless max_over_time(verbscope_port_active[6h:10m]) == 1
          )
        for: 4m
        labels:
          severity: warning
        annotations:
          summary: An RDMA port is not active.
          description: >-
            Port {{ $labels.port }} of {{ $labels.device }} on
            {{ or $labels.node $labels.instance }} is not active.
          runbook: alerts.md#verbscopeportdown

  - name: verbscope-agents
    rules:
      - alert: VerbscopeAgentDown
        expr: |
          up{job=~".*verbscope.*"} == 0
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: Prometheus cannot scrape a verbscope agent.
          description: The agent on {{ or $labels.node $labels.instance }} has not answered for 10 minutes.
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
            The last sample on {{ or $labels.node $labels.instance }}
            {{ if lt $value 1e9 }}is {{ $value | humanizeDuration }} old{{ else }}is missing{{ end }}.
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
            The {{ $labels.collector }} collector on {{ or $labels.node $labels.instance }} has
            been failing for 15 minutes, so some figures are missing.
          runbook: alerts.md#verbscopeagentblind
