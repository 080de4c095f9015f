rule_files: [../../../deploy/prometheus/alerts.yaml]
evaluation_interval: 1m
tests:
  - name: a pod near a wall is routed to its namespace, and a host's process to the agent's
    interval: 1m
    input_series:
      - {series: 'verbscope_owner_wall_ratio{instance="n1", namespace="monitoring", wall="cgroup_handles", device="mlx5_0", scope="process", pod_namespace="ml", pod_name="train-0"}', values: 0.79x4 0.9x5}
      - {series: 'verbscope_owner_wall_ratio{instance="n1", namespace="monitoring", wall="open_files", scope="process", comm="osd"}', values: 0.1x4 0.8x5}
    alert_rule_test:
      - {eval_time: 4m, alertname: VerbscopeOwnerNearWall}
      - eval_time: 7m
        alertname: VerbscopeOwnerNearWall
        exp_alerts:
          - exp_labels: {severity: warning, instance: n1, namespace: ml, wall: cgroup_handles, device: mlx5_0, scope: process, pod_namespace: ml, pod_name: train-0}
            exp_annotations:
              summary: A workload is near one of its own limits on RDMA use.
              description: A workload on n1 is at 90% of its cgroup_handles limit on mlx5_0.
              owner: pod ml/train-0
              runbook: alerts.md#verbscopeownernearwall
          - exp_labels: {severity: warning, instance: n1, namespace: monitoring, wall: open_files, scope: process, comm: osd}
            exp_annotations:
              summary: A workload is near one of its own limits on RDMA use.
              description: A workload on n1 is at 80% of its open_files limit.
              owner: osd
              runbook: alerts.md#verbscopeownernearwall

  - name: a small memlock limit fires though its pod lived for one scrape, and a large one never
    interval: 1m
    input_series:
      - {series: 'verbscope_owner_memlock_limit_bytes{instance="n1", scope="process", pod_namespace="ml", pod_name="train-0"}', values: _x3 8388608 stale}
      - {series: 'verbscope_owner_memlock_limit_bytes{instance="n1", scope="process", slurm_job_id="42"}', values: 17179869184x15}
    alert_rule_test:
      - {eval_time: 2m, alertname: VerbscopeMemlockTooSmall}
      - eval_time: 6m
        alertname: VerbscopeMemlockTooSmall
        exp_alerts:
          - exp_labels: {severity: warning, instance: n1, namespace: ml, scope: process, pod_namespace: ml, pod_name: train-0}
            exp_annotations:
              summary: A workload's memlock limit is too small for RDMA.
              description: A workload on n1 may pin only 8MiB in each process.
              owner: pod ml/train-0
              runbook: alerts.md#verbscopememlocktoosmall
      - {eval_time: 12m, alertname: VerbscopeMemlockTooSmall}

  - name: many idle contexts fire only once their device is filling
    interval: 1m
    input_series:
      - {series: 'verbscope_device_limit{instance="n1", device="mlx4_1", resource="uar"}', values: 896x50}
      - {series: 'verbscope_device_used{instance="n1", device="mlx4_1", resource="uar"}', values: 300x24 600x25}
      - {series: 'verbscope_owner_idle_contexts{instance="n1", device="mlx4_1", scope="process", pod_namespace="db", pod_name="store-0"}', values: 256x50}
      - {series: 'verbscope_owner_idle_contexts{instance="n1", device="mlx4_1", scope="process", comm="ibacm"}', values: 1x50}
      - {series: 'verbscope_owner_idle_contexts{instance="n1", device="mlx4_0", scope="process", comm="client"}', values: 256x50}
    alert_rule_test:
      - {eval_time: 24m, alertname: VerbscopeIdleContexts}
      - eval_time: 45m
        alertname: VerbscopeIdleContexts
        exp_alerts:
          - exp_labels: {severity: warning, instance: n1, namespace: db, device: mlx4_1, scope: process, pod_namespace: db, pod_name: store-0}
            exp_annotations:
              summary: Contexts that do nothing take up an RDMA device that is filling.
              description: A workload holds 256 idle contexts on mlx4_1 on n1.
              owner: pod db/store-0
              runbook: alerts.md#verbscopeidlecontexts

  - name: each batch job has an alert of its own that names it, also within a pod, and its user where that is known
    interval: 1m
    input_series:
      - {series: 'verbscope_owner_wall_ratio{instance="n1", wall="memlock", scope="process", batch_job_id="4464[7].head"}', values: 0.9x5}
      - {series: 'verbscope_owner_wall_ratio{instance="n1", wall="memlock", scope="process", batch_job_id="4464[8].head"}', values: 0.9x5}
      - {series: 'verbscope_owner_wall_ratio{instance="n1", wall="memlock", scope="process", pod_uid="u", batch_job_id="fpUt87KFAo"}', values: 0.9x5}
      - {series: 'verbscope_owner_info{instance="n1", scope="process", batch_job_id="4464[7].head", user="ada"}', values: 1x5}
      - {series: 'verbscope_owner_info{instance="n1", scope="process", pod_uid="u", batch_job_id="fpUt87KFAo", user="1000"}', values: 1x5}
    alert_rule_test:
      - eval_time: 3m
        alertname: VerbscopeOwnerNearWall
        exp_alerts:
          - exp_labels: {severity: warning, instance: n1, wall: memlock, scope: process, batch_job_id: "4464[7].head"}
            exp_annotations:
              summary: A workload is near one of its own limits on RDMA use.
              description: A workload on n1 is at 90% of its memlock limit.
              owner: batch job 4464[7].head (user ada)
              runbook: alerts.md#verbscopeownernearwall
          - exp_labels: {severity: warning, instance: n1, wall: memlock, scope: process, batch_job_id: "4464[8].head"}
            exp_annotations:
              summary: A workload is near one of its own limits on RDMA use.
              description: A workload on n1 is at 90% of its memlock limit.
              owner: batch job 4464[8].head
              runbook: alerts.md#verbscopeownernearwall
          - exp_labels: {severity: warning, instance: n1, wall: memlock, scope: process, pod_uid: u, batch_job_id: fpUt87KFAo}
            exp_annotations:
              summary: A workload is near one of its own limits on RDMA use.
              description: A workload on n1 is at 90% of its memlock limit.
              owner: batch job fpUt87KFAo (user 1000)
              runbook: alerts.md#verbscopeownernearwall
