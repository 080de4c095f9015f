# Every setting, at its default. The agent and all commands read /etc/verbscope/verbscope.yaml unless --config.file
# names another file. Check it with `verbscope --config.check`, and restart the agent after a change.
# Each key but `limits` is also a flag (web.listen_address is --web.listen-address), and a flag beats the file.

web:
  # One address or a list. ":14791" is every IPv4 address, and "[::]:14791" every IPv6 address as well.
  listen_address: ":14791"
  config:
    # TLS and passwords, in a file of the format that Prometheus's exporters share; docs/web.md describes it.
    file: ""
  # A further address that answers /-/healthy and /-/ready alone, with neither TLS nor a password.
  probe_address: ""
  # Show pids on the status page, and serve /api/v1/report.
  details: false

# For `why` and `job`, when they ask the agents of other nodes.
http:
  config:
    # TLS and passwords for those requests and for Prometheus, in the format of promtool's --http.config.file.
    # With a tls_config in it, agents are asked over HTTPS.
    file: ""
  # How long to wait for the agents. "" leaves that to the command.
  timeout: ""

prometheus:
  # Such as http://prometheus:9090, with a path if it has one. It tells on which nodes a job or a pod ran.
  url: ""

events:
  # For `serve` in a Kubernetes pod: each pod that fails gets a Warning Event with the cause and the fix.
  # With the Helm chart, set its own value events.enabled, which also grants the right to create them.
  enabled: false
  # Holds the service account's `token` and `ca.crt`.
  account_dir: /var/run/secrets/kubernetes.io/serviceaccount

sample:
  # A jump in a device's totals, which are polled every second while anything changes, brings a sample forward.
  interval: 15s
  # For each stage of work that grows with objects: a device's dumps, a search of /proc, reading maps.
  # What does not fit is left out and reported. One-shot commands take three times as much.
  budget: 4s
  # A read that is this far past the budget is stuck, and is not started again until it returns.
  timeout: 3s
  # The most that one sample may send to a device, for sizing new mlx5 QPs and again for a QP dump.
  # 0 turns both off. One-shot commands take ten times as many. A steady sample sends none.
  firmware_commands: 2000

peak:
  # How far back verbscope_device_used_peak looks.
  window: 5m
  # The snapshot of the latest incident, or else of the fullest recent moment, for `verbscope status --replay`.
  # Earlier incidents are kept in the folder FILE.d. "" keeps none.
  file: /run/verbscope/peak.json
  # After this long, a less full moment may replace it.
  keep: 1h

node:
  # The name in the failures and on the status page, for an agent in a container that has its own. "" is the host name.
  name: ""

state:
  # The record of failures, the learnt limits and the jobs' peaks, which outlive a restart. "" keeps them in
  # memory only. Commands find the agent by its socket in this folder, so whoever may read it may run `why`.
  dir: /var/lib/verbscope

failures:
  # How long a failure, and a limit that was learnt from one, is kept. Only time in which an agent runs counts.
  keep: 7d
  # Also hook write(), which rdma_cm and libibverbs before about 2019 use. It slows every write on the node.
  write_abi: false

owners:
  # For the metrics. Beyond this many, the smallest that are near no limit are summed as scope="other".
  # Beyond ten times as many the rest are too, and "other" then carries their fullest limits.
  max: 50
  # For a batch scheduler that verbscope does not know: parts of a job's cgroup path, with {id} for the job's id
  # and * for any text, such as "batch.slice/job-{id}.scope". The id becomes the label batch_job_id.
  job_patterns: []

walls:
  # How full a limit must be for `status` and `check` to call it near.
  near: 0.8

# Shell patterns, such as "mlx5_*". With no `include`, all devices are read. `exclude` wins.
devices:
  include: []
  exclude: []

# Limits that you know better than the agent can. Where items overlap, the later wins.
# Each `-` begins a new item, and an item with no `device` applies to every device.
limits: []
#  - device: "mlx5_*"
#    uar: 8050                # or context, pd, cq, qp, srq, mr, cm_id, ah
#    uars_per_context: 9      # what a context costs in verbscope_device_headroom{resource="context"}
#  - device: "rdmap*"
#    registered_bytes: 95GB

collector:
  netlink: true
  verbs: true
  debugfs: true
  cgroup: true
  pods: true
  ports: true
  kernel_log: true
  debug_switches: true
  # With BPF, in `serve` and `snapshot --follow`.
  failures: true
  # With BPF, in every command.
  objects: true
  # These two send firmware commands in every sample.
  counters: false
  qp_states: false

path:
  # Debugfs and the cgroup tree are looked for below this.
  sysfs: /sys
  procfs: /proc
  pod_logs: /var/log/pods
  container_logs: /var/log/containers
  kernel_log: /dev/kmsg

log:
  # debug, info, warn or error
  level: info
  # logfmt or json
  format: logfmt
