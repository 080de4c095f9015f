# Folds the alerts of alerts.yaml into one alert for each incident, RdmaIncident. Use it with alertmanager.yml.
#
# Grouping alone cannot do that: the alerts of an incident start minutes apart, and Alertmanager notifies again whenever
# one joins a group. An incident's labels stay the same while its alerts and nodes come and go.
#   kind      device (it fills up), limit (a workload's own), hardware (a link or an adapter) or connection
#   workload  the batch job, or the pods of one job, if the incident may span their nodes
#   subject   that workload, or else a device or a program on one node
# The name does not start with Verbscope, so that the dashboards do not count it beside its alerts.
groups:
  - name: verbscope-incidents
    interval: 1m
    rules:
      # The alerts, and (with no alertname) who holds their devices or did a moment ago, each with its owner in words.
      # An alert counts for five more minutes, so that a missed scrape does not begin a new incident.
      # Pods are of one job if their names differ only in a role, an index or Kubernetes' random suffix.
      - record: verbscope:incident_facts
        expr: |
          label_replace(label_replace(label_replace(label_replace(label_replace(label_replace(
          label_replace(label_replace(label_replace(label_replace(label_join(
            last_over_time(ALERTS{alertname=~"Verbscope.+", severity!="info"}[5m])
            or verbscope_owner_failure_holder
            or (
              (verbscope_owner_used{scope=~"process|kernel"} or verbscope_owner_used{scope="process"} offset 3m)
              and on (job, instance, device) ALERTS{alertname=~"Verbscope.+", severity!="info"}
            )
            , "owner", "/", "pod_namespace", "pod_name")
            , "owner", "pod $1", "owner", "(.+)")
            , "owner", "", "pod_name", "")
            , "program", "$1", "comm", "(.+)")
            , "program", "$1", "unit", "(.+)")
            , "program", "pod $1", "pod_uid", "(.+)")
            , "owner", "batch job $1", "batch_job_id", "(.+)")
            , "owner", "Slurm job $1", "slurm_job_id", "(.+)")
            , "owner", "$1", "holder", "(.+)")
            , "workload", "$1", "owner", "((Slurm|batch) job .+)")
            , "workload", "pods $1", "owner", "pod (.+?)(-master|-worker|-launcher)?(-[0-9]+)?(-[b-df-hj-np-tv-xz24-9]{5})?")

      # The workload that filled a device keeps the blame until the device's alerts end, although it may die long before.
      - record: verbscope:incident_culprit
        expr: |
          (
            verbscope:incident_culprit
            or on (job, instance, device) topk by (job, instance, device) (1, max by (job, instance, device, workload) (
              verbscope:incident_facts{alertname=""}
              and on (job, instance, device, resource)
              verbscope:incident_facts{alertname=~"Verbscope(Device.+|FirmwareRefusals|CallsFailed)", wall=~"uar|device|"}
            ))
            or on (job, instance, device) group by (job, instance, device) (verbscope:incident_facts)
          ) and on (job, instance, device) (
            verbscope:incident_facts{alertname=~"Verbscope(Device.+|FirmwareRefusals)", alertstate="firing"}
            or verbscope:incident_facts{alertname="VerbscopeCallsFailed", wall=~"uar|device"}
          )

      # Whoever's call a full device refuses, that belongs to the incident of the one that filled it.
      - record: verbscope:incident_parts
        labels: {kind: device}
        expr: |
          verbscope:incident_facts{
            alertname=~"Verbscope(Device.+|FirmwareRefusals|CallsFailed)", alertstate="firing", cause=~"uar|device|", wall=~"uar|device|"
          } * on (job, instance, device) group_left (workload) group by (job, instance, device, workload) (verbscope:incident_culprit)
          or verbscope:incident_facts{alertname=~"Verbscope(IdleContexts|OwnerLeak)", alertstate="firing"}

      - record: verbscope:incident_parts
        labels: {kind: limit}
        expr: |
          verbscope:incident_facts{alertname=~"Verbscope(CallsFailed|OwnerNearWall|MemlockTooSmall)", alertstate="firing"}
          unless ignoring (kind, workload) verbscope:incident_parts{kind="device"}

      # Hardware outlives jobs, so each device is an incident, and Alertmanager groups those that begin together.
      # A port that is down counts at once if a job that had queues on it has lost a connection anywhere.
      - record: verbscope:incident_parts
        labels: {kind: hardware}
        expr: |
          group without (workload) (
            verbscope:incident_facts{alertname=~"Verbscope(Port.+|FirmwareStopped|AdapterVanished)", alertstate="firing"}
            or verbscope:incident_facts{alertname="VerbscopeConnectionsFailed", cause=~"link_down|device_removed|firmware_fault"}
            or verbscope:incident_facts{alertname="VerbscopePortDown"} and on (job, instance, device) (
              last_over_time(verbscope:incident_facts{alertname="", resource="qp", workload!=""}[10m])
              and on (job, workload) verbscope:incident_facts{alertname="VerbscopeConnectionsFailed"}
            )
          )

      # When a job fails on one node, its other nodes lose their connections. That echo is no incident.
      - record: verbscope:incident_parts
        labels: {kind: connection}
        expr: |
          verbscope:incident_facts{alertname="VerbscopeConnectionsFailed", cause!~"link_down|device_removed|firmware_fault"}
          unless on (job, workload) (
            last_over_time(verbscope:incident_facts{alertname="VerbscopeCallsFailed", workload!=""}[10m])
            or last_over_time(verbscope:incident_facts{cause=~"link_down|device_removed|firmware_fault", workload!=""}[10m])
            or last_over_time(verbscope:incident_facts{alertname="", resource="qp", workload!=""}[30m])
            and on (job, instance, device) (
              last_over_time(verbscope:incident_parts{kind="hardware"}[10m])
              unless on (job, instance, device) verbscope:incident_parts{kind="hardware"} offset 30m
            )
          )

      - record: verbscope:incident_alerts
        expr: |
          label_join(verbscope:incident_parts{workload!=""}, "subject", "", "workload")
          or label_join(verbscope:incident_parts{workload="", kind=~"device|hardware"}, "subject", " ", "instance", "device")
          or label_join(verbscope:incident_parts{workload="", kind=~"limit|connection"}, "subject", " ", "instance", "program")

      # An incident stays critical while its last warnings clear, or they would be told as news.
      - alert: RdmaIncident
        expr: |
          group by (job, kind, workload, subject, severity) (
            verbscope:incident_alerts
            or last_over_time(verbscope:incident_alerts{severity="critical"}[30m])
            and on (job, kind, subject) verbscope:incident_alerts
          )
        annotations:
          summary: >-
            {{ if eq $labels.kind "device" }}An RDMA device is full or filling up
            {{- else if eq $labels.kind "limit" }}A workload has too little room for its RDMA use
            {{- else if eq $labels.kind "hardware" }}An RDMA link or adapter has failed
            {{- else }}A workload's RDMA connections have failed{{ end }}
          # The first alert in the order of $first speaks for the incident.
          description: |-
            {{- define "owner" }}{{ or .owner (and .comm .unit (print .comm " in " .unit)) .program (and (eq .scope "kernel") "the kernel") "an unknown program" }}{{ end }}
            {{- define "resource" }}
              {{- if eq . "uar" }}doorbell pages (UARs){{ else if eq . "context" "" }}contexts
              {{- else if eq . "registered_bytes" }}registered memory{{ else if eq . "qp" }}queue pairs (QPs)
              {{- else if eq . "mr" }}memory regions (MRs){{ else if eq . "cm_id" }}connection ids
              {{- else if eq . "other" }}objects{{ else }}{{ toUpper . }}s{{ end }}
            {{- end }}
            {{- $same := printf "job=%q, kind=%q, subject=%q" $labels.job $labels.kind $labels.subject }}
            {{- $all := printf "verbscope:incident_alerts{%s}" $same }}
            {{- $first := "" }}
            {{- range args "FirmwareStopped" "AdapterVanished" "PortDown" "PortFlapping" "Device.*LimitNear" "FirmwareRefusals" "CallsFailed" "DeviceRunningOut" "OwnerNearWall" }}
              {{- $first = printf "%sverbscope:incident_alerts{%s, alertname=~\"Verbscope%s\"} or on () " $first $same . }}
            {{- end }}
            {{- with print $first $all | query | sortByLabel "instance" }}{{ $it := (first .).Labels }}
            {{- $node := or $it.node $it.instance }}{{ $name := reReplaceAll "^Verbscope" "" $it.alertname }}
            {{- $here := printf "job=%q, instance=%q, device=%q" $it.job $it.instance $it.device }}
            {{- $holder := "topk(1, last_over_time(verbscope:incident_facts{%s, alertname=\"\", resource=~%q, %s}[30m]))" }}

            {{- if eq $name "IdleContexts" -}}
            On {{ $node }}, {{ template "owner" $it }} has opened {{ $it.device }} many times without using it, and the device is filling up.
            Fix: Tell the program which device to use, for example with UCX_NET_DEVICES or NCCL_IB_HCA.

            {{- else if eq $name "OwnerLeak" -}}
            On {{ $node }}, {{ template "owner" $it }} keeps taking more {{ template "resource" $it.resource }} of {{ $it.device }}.
            Fix: Restart it to free what it holds, and have the leak mended.

            {{- else if eq $labels.kind "device" }}
            {{- $refused := printf "verbscope:incident_alerts{%s, alertname=~\"Verbscope(FirmwareRefusals|CallsFailed)\"}" $same | query }}
            {{- $it.device }} on {{ $node }} {{ if $refused }}has run{{ else }}is running{{ end }} out of {{ template "resource" (or (and (eq $it.wall "uar") "uar") $it.resource) }}.
            {{- range or (printf $holder $here (print $it.resource "|context") "holder!=\"\"" | query) (printf $holder $here $it.resource "holder=\"\"" | query) }} The largest holder that was seen is {{ template "owner" .Labels }}.{{ end }}
            {{- with printf "group by (owner, program, comm, unit, scope) (verbscope:incident_alerts{%s, alertname=\"VerbscopeCallsFailed\"})" $same | query }} Calls have failed for {{ template "owner" (first .).Labels }}{{ if gt (len .) 1 }} and others{{ end }}.{{ end }}
            Fix: Send no more jobs to the node. Stop the largest holder, or run it with fewer processes on each node. "verbscope status" on the node shows the processes and the setting to change.

            {{- else if eq $labels.kind "limit" }}{{ $wall := or $it.wall (and (eq $name "MemlockTooSmall") "memlock") "" -}}
            On {{ $node }}, {{ template "owner" $it }} {{ if eq $name "CallsFailed" }}had RDMA calls fail {{ if $wall }}at{{ else }}for a shortage that no known limit explains{{ end }}{{ else if eq $name "OwnerNearWall" }}is near{{ else }}is likely to fail at{{ end }}
            {{- if eq $wall "memlock" }} its limit on locked memory (ulimit -l).
            Fix: Set LimitMEMLOCK=infinity in {{ if $it.slurm_job_id }}slurmd.service, and PropagateResourceLimitsExcept=MEMLOCK in slurm.conf{{ else if $it.pod_uid }}the unit of containerd or CRI-O{{ else }}the unit that starts it, or for a login raise memlock in /etc/security/limits.conf{{ end }}.
            {{- else if eq $wall "open_files" }} its limit on open files.
            Fix: Raise ulimit -n, or LimitNOFILE in the unit that starts it.
            {{- else if eq $wall "map_count" }} its limit on memory mappings.
            Fix: Raise the sysctl vm.max_map_count.
            {{- else if eq $wall "cgroup_handles" }} its cgroup's limit on opens of {{ or $it.device "the device" }}.
            Fix: Raise hca_handle in the cgroup's rdma.max.
            {{- else if eq $wall "cgroup_objects" }} its cgroup's limit on objects of {{ or $it.device "the device" }}.
            Fix: Raise hca_object in the cgroup's rdma.max.
            {{- else if eq $wall "memory" }} the limit of its memory.
            Fix: Raise the memory limit of the job or pod, or free memory on the node.
            {{- else if $wall }} a limit of the device.
            Fix: Run "verbscope why" on the node to see who held it.
            {{- else }}.
            Fix: Run "verbscope why" on the node for the figures, and read dmesg.{{ end }}

            {{- else if eq $labels.kind "hardware" }}
            {{- $firmware := or (eq $name "FirmwareStopped") (eq $it.cause "firmware_fault") }}
            {{- $gone := or (eq $name "AdapterVanished") (eq $it.cause "device_removed") }}
            {{- with $it.port }}Port {{ . }} of {{ end }}{{ or $it.device "An adapter" }} on {{ $node }}
            {{- if $firmware }} has had its firmware stop.{{ else if $gone }} has vanished.{{ else if eq $name "PortFlapping" }} keeps losing its link.{{ else if $it.port }} is down.{{ else }} lost its link.{{ end }}
            {{- range or (printf "topk(1, verbscope:incident_alerts{%s, scope=\"process\"})" $same | query) (printf $holder $here "qp" "scope=\"process\"" | query) }} It was in use by {{ template "owner" .Labels }}.{{ end }}
            Fix: Drain the node, and {{ if $firmware }}reload the driver or power-cycle it. Keep the output of dmesg for the vendor.
            {{- else if $gone }}read dmesg. After PCIe errors, power-cycle it, and reseat or replace the adapter.
            {{- else if and (eq $name "PortDown") (printf "verbscope_port_state_id{%s, port=%q} > 1" $here $it.port | query) }}check that the subnet manager is running, because the port has a link.
            {{- else }}check the cable and the switch port.{{ end }}

            {{- else -}}
            On {{ $node }}, {{ template "owner" $it }} ended in an error after a connection had failed.
            Fix: Run "verbscope why" on the node for the cause and the peer.
            {{- if match "^(gid_index|peer_gid|no_route|mtu)$" $it.cause }} Check the job's settings, and the addresses, routes and MTU at both ends.
            {{- else if match "^(retries_exceeded|peer_unreachable|rejected)$" $it.cause }} Check the peer's node, and then the switches between the two.
            {{- else if $it.cause }} The fault is most likely in the program.{{ end }}
            {{- end }}

            {{- with printf "group by (instance, node) (%s)" $all | query | sortByLabel "instance" }}{{ if gt (len .) 1 }}
            It affects {{ len . }} nodes: {{ range $n, $row := . }}{{ if lt $n 8 }}{{ if $n }}, {{ end }}{{ or $row.Labels.node $row.Labels.instance }}{{ end }}{{ end }}{{ if gt (len .) 8 }} and more{{ end }}.{{ end }}{{ end }}
            Alerts: {{ range $n, $row := printf "group by (alertname) (%s)" $all | query | sortByLabel "alertname" }}{{ if $n }}, {{ end }}{{ $row.Labels.alertname }}{{ end }}
            {{- end }}
          dashboard: /d/verbscope-fleet
          runbook: alerts.md#rdmaincident
