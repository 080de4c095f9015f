rule_files: [../../../deploy/prometheus/alerts.yaml]
evaluation_interval: 1m
tests:
  - name: a pod that has no other series fires at the first scrape, in its namespace, until the failure is old
    interval: 1m
    input_series:
      - {series: 'verbscope_owner_recent_failures{instance="n1", namespace="monitoring", device="mlx5_0", resource="mr", errno="ENOMEM", wall="memlock", scope="process", pod_namespace="ml", pod_name="train-0"}', values: _x3 1x14 stale}
    alert_rule_test:
      - {eval_time: 2m, alertname: VerbscopeCallsFailed}
      - eval_time: 3m
        alertname: VerbscopeCallsFailed
        exp_alerts:
          - exp_labels: {severity: warning, instance: n1, namespace: ml, device: mlx5_0, resource: mr, errno: ENOMEM, wall: memlock, scope: process, pod_namespace: ml, pod_name: train-0}
            exp_annotations:
              summary: A workload's RDMA calls have failed because something ran out.
              description: In the last 15 minutes, 1 call to register memory failed with ENOMEM on mlx5_0 on n1. The caller was pod ml/train-0. It had reached its own limit on locked memory (ulimit -l). Run "verbscope why" on the node for the figures and the fix.
              owner: pod ml/train-0
              dashboard: /d/verbscope-workload?var-kind=pod_name&var-workload=train-0&var-namespace=ml
              runbook: alerts.md#verbscopecallsfailed
      - {eval_time: 18m, alertname: VerbscopeCallsFailed}

  - name: a limit fires whatever the errno, and so does a shortage that no limit explains or that has no errno
    interval: 1m
    input_series:
      - {series: 'verbscope_owner_recent_failures{instance="n1", namespace="monitoring", device="mlx5_0", resource="mr", errno="EPERM", wall="memlock", scope="process", slurm_job_id="42"}', values: 2000000}
      - {series: 'verbscope_owner_recent_failures{instance="n1", resource="context", errno="ENFILE", scope="process", unit="osd.service", comm="osd"}', values: 2}
      - {series: 'verbscope_owner_recent_failures{instance="n1", device="mlx4_0", resource="qp", scope="unknown"}', values: 3}
    alert_rule_test:
      - eval_time: 0m
        alertname: VerbscopeCallsFailed
        exp_alerts:
          - exp_labels: {severity: warning, instance: n1, namespace: monitoring, device: mlx5_0, resource: mr, errno: EPERM, wall: memlock, scope: process, slurm_job_id: "42"}
            exp_annotations:
              summary: A workload's RDMA calls have failed because something ran out.
              description: In the last 15 minutes, 2000000 calls to register memory failed with EPERM on mlx5_0 on n1. The caller was Slurm job 42. It had reached its own limit on locked memory (ulimit -l). Run "verbscope why" on the node for the figures and the fix.
              owner: Slurm job 42
              dashboard: /d/verbscope-workload?var-kind=slurm_job_id&var-workload=42
              runbook: alerts.md#verbscopecallsfailed
          - exp_labels: {severity: warning, instance: n1, resource: context, errno: ENFILE, scope: process, unit: osd.service, comm: osd}
            exp_annotations:
              summary: A workload's RDMA calls have failed because something ran out.
              description: In the last 15 minutes, 2 calls to open a device failed with ENFILE on n1. The caller was osd in osd.service. No known limit explains it. Run "verbscope why" on the node for the figures and the fix.
              owner: osd in osd.service
              dashboard: /d/verbscope-workload?var-kind=unit&var-workload=osd.service
              runbook: alerts.md#verbscopecallsfailed
          - exp_labels: {severity: warning, instance: n1, device: mlx4_0, resource: qp, scope: unknown}
            exp_annotations:
              summary: A workload's RDMA calls have failed because something ran out.
              description: In the last 15 minutes, 3 calls to create QPs failed on mlx4_0 on n1. The caller was unknown. No known limit explains it. Run "verbscope why" on the node for the figures and the fix.
              owner: unknown
              dashboard: /d/verbscope-node?var-instance=n1
              runbook: alerts.md#verbscopecallsfailed

  - name: with no limit to explain them, only the errnos of a shortage fire, and bad arguments do not
    interval: 1m
    input_series:
      - {series: 'verbscope_owner_recent_failures{errno="ENOMEM", scope="process"}', values: 1x20}
      - {series: 'verbscope_owner_recent_failures{errno="EAGAIN", scope="process"}', values: 1x20}
      - {series: 'verbscope_owner_recent_failures{errno="ENOSPC", scope="process"}', values: 1x20}
      - {series: 'verbscope_owner_recent_failures{errno="EMFILE", scope="process"}', values: 1x20}
      - {series: 'verbscope_owner_recent_failures{errno="EINVAL", scope="process"}', values: 1+100x20}
      - {series: 'verbscope_owner_recent_failures{errno="EFAULT", scope="process"}', values: 1x20}
      - {series: 'verbscope_owner_recent_failures{errno="EOPNOTSUPP", scope="process"}', values: 1x20}
      - {series: 'verbscope_device_failures_total{device="mlx5_0", resource="qp"}', values: 0+100x20}
    promql_expr_test:
      - eval_time: 20m
        expr: count by (errno) (ALERTS)
        exp_samples:
          - {labels: '{errno="ENOMEM"}', value: 1}
          - {labels: '{errno="EAGAIN"}', value: 1}
          - {labels: '{errno="ENOSPC"}', value: 1}
          - {labels: '{errno="EMFILE"}', value: 1}

  - name: memory that runs out on a node with GPUs fires, whether it is the host's or a BAR1
    interval: 1m
    input_series:
      - {series: 'verbscope_owner_recent_failures{errno="ENOMEM", cause="gpu_memory", scope="process"}', values: 1x20}
    promql_expr_test:
      - eval_time: 20m
        expr: count by (alertname) (ALERTS)
        exp_samples: [{labels: '{alertname="VerbscopeCallsFailed"}', value: 1}]

  - name: broken connections, memory that cannot be pinned and a job without devices are no shortage, whatever their errno
    interval: 1m
    input_series:
      - {series: 'verbscope_owner_recent_failures{status="IBV_WC_RETRY_EXC_ERR", cause="retries_exceeded", scope="process"}', values: 1x20}
      - {series: 'verbscope_owner_recent_failures{status="IBV_WC_GENERAL_ERR", scope="process"}', values: 1x20}
      - {series: 'verbscope_owner_recent_failures{errno="ETIMEDOUT", cause="no_route", scope="process"}', values: 1x20}
      - {series: 'verbscope_owner_recent_failures{errno="EFAULT", cause="gpu_memory", scope="process"}', values: 1x20}
      - {series: 'verbscope_owner_recent_failures{cause="no_device", scope="process"}', values: 1x20}
    promql_expr_test:
      - {eval_time: 20m, expr: ALERTS, exp_samples: []}

  - name: a connection that failed fires only once its process has died of it
    interval: 1m
    input_series:
      - {series: 'verbscope_owner_recent_failures{instance="n1", device="mlx5_0", resource="qp", status="IBV_WC_RETRY_EXC_ERR", cause="retries_exceeded", scope="process", slurm_job_id="31"}', values: 1x14 stale}
      - {series: 'verbscope_owner_fatal_connection_failures{instance="n1", device="mlx5_0", cause="retries_exceeded", scope="process", slurm_job_id="31"}', values: _x3 1x11 stale}
    alert_rule_test:
      - {eval_time: 2m, alertname: VerbscopeConnectionsFailed}
      - eval_time: 3m
        alertname: VerbscopeConnectionsFailed
        exp_alerts:
          - exp_labels: {severity: warning, instance: n1, device: mlx5_0, cause: retries_exceeded, scope: process, slurm_job_id: "31"}
            exp_annotations:
              summary: A workload ended in an error after an RDMA connection had failed.
              description: In the last 15 minutes, a process of Slurm job 31 ended in an error after a connection had failed on mlx5_0 on n1. The peer stopped answering. Run "verbscope why" on the node for the peer and the fix.
              owner: Slurm job 31
              dashboard: /d/verbscope-workload?var-kind=slurm_job_id&var-workload=31
              runbook: alerts.md#verbscopeconnectionsfailed
      - {eval_time: 16m, alertname: VerbscopeConnectionsFailed}

  - name: a node on which the hooks and the census are unavailable raises no alert, unlike one whose collector fails
    interval: 1m
    input_series:
      - {series: 'verbscope_collector_problems{instance="n1", collector="failures", cause="unavailable"}', values: 1x60}
      - {series: 'verbscope_collector_success{instance="n1", collector="failures"}', values: 1x60}
      - {series: 'verbscope_collector_problems{instance="n1", collector="objects", cause="unavailable"}', values: 1x60}
      - {series: 'verbscope_collector_success{instance="n1", collector="objects"}', values: 1x60}
      - {series: 'verbscope_collector_problems{instance="n2", collector="failures", cause="io"}', values: 1x60}
      - {series: 'verbscope_collector_success{instance="n2", collector="failures"}', values: 0x60}
    promql_expr_test:
      - eval_time: 60m
        expr: count by (alertname, instance) (ALERTS)
        exp_samples: [{labels: '{alertname="VerbscopeAgentBlind", instance="n2"}', value: 1}]
