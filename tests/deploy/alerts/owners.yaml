rule_files: [../../../deploy/prometheus/alerts.yaml]
evaluation_interval: 1m
tests:
  - name: a pod near its own limit is routed to its namespace, and a host's process to the agent's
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
              description: On n1, pod ml/train-0 has used 90% of its limit on contexts of mlx5_0 (hca_handle in its cgroup's rdma.max). At the limit, its RDMA calls fail. Run "verbscope status" on the node for the setting to raise.
              owner: pod ml/train-0
              dashboard: /d/verbscope-workload?var-kind=pod_name&var-workload=train-0&var-namespace=ml
              runbook: alerts.md#verbscopeownernearwall
          - exp_labels: {severity: warning, instance: n1, namespace: monitoring, wall: open_files, scope: process, comm: osd}
            exp_annotations:
              summary: A workload is near one of its own limits on RDMA use.
              description: On n1, osd has used 80% of its limit on open files (ulimit -n). At the limit, its RDMA calls fail. Run "verbscope status" on the node for the setting to raise.
              owner: osd
              dashboard: /d/verbscope-workload?var-kind=comm&var-workload=osd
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
              summary: A workload's limit on locked memory is too small for RDMA.
              description: On n1, pod ml/train-0 may lock only 8MiB of memory in each process (ulimit -l). Registered memory and queues count against that, so it is likely to fail with ENOMEM. Run "verbscope status" on the node for the setting to raise, or "verbscope why" if it has already failed.
              owner: pod ml/train-0
              dashboard: /d/verbscope-workload?var-kind=pod_name&var-workload=train-0&var-namespace=ml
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
              summary: A workload holds contexts that it does not use, on an RDMA device that is filling up.
              description: On n1, pod db/store-0 has opened mlx4_1 256 times without using it. Each of those contexts takes room that other processes need. Tell the program which device to use, for example with UCX_NET_DEVICES or NCCL_IB_HCA.
              owner: pod db/store-0
              dashboard: /d/verbscope-workload?var-kind=pod_name&var-workload=store-0&var-namespace=db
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
              description: On n1, batch job 4464[7].head has used 90% of its limit on locked memory (ulimit -l). At the limit, its RDMA calls fail. Run "verbscope status" on the node for the setting to raise.
              owner: batch job 4464[7].head (user ada)
              dashboard: /d/verbscope-workload?var-kind=batch_job_id&var-workload=4464%5B7%5D.head
              runbook: alerts.md#verbscopeownernearwall
          - exp_labels: {severity: warning, instance: n1, wall: memlock, scope: process, batch_job_id: "4464[8].head"}
            exp_annotations:
              summary: A workload is near one of its own limits on RDMA use.
              description: On n1, batch job 4464[8].head has used 90% of its limit on locked memory (ulimit -l). At the limit, its RDMA calls fail. Run "verbscope status" on the node for the setting to raise.
              owner: batch job 4464[8].head
              dashboard: /d/verbscope-workload?var-kind=batch_job_id&var-workload=4464%5B8%5D.head
              runbook: alerts.md#verbscopeownernearwall
          - exp_labels: {severity: warning, instance: n1, wall: memlock, scope: process, pod_uid: u, batch_job_id: fpUt87KFAo}
            exp_annotations:
              summary: A workload is near one of its own limits on RDMA use.
              description: On n1, batch job fpUt87KFAo has used 90% of its limit on locked memory (ulimit -l). At the limit, its RDMA calls fail. Run "verbscope status" on the node for the setting to raise.
              owner: batch job fpUt87KFAo (user 1000)
              dashboard: /d/verbscope-workload?var-kind=batch_job_id&var-workload=fpUt87KFAo
              runbook: alerts.md#verbscopeownernearwall
