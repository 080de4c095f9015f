rule_files: [../../../deploy/prometheus/alerts.yaml]
evaluation_interval: 1m
tests:
  - name: UARs pass the warning level and then the critical one, and the largest holder is named
    interval: 1m
    input_series:
      - {series: 'verbscope_device_limit{instance="192.0.2.1:14791", node="n1", device="mlx4_0", resource="uar"}', values: 1000x30}
      - {series: 'verbscope_device_used{instance="192.0.2.1:14791", node="n1", device="mlx4_0", resource="uar"}', values: 799x9 850x9 960x4 10x5}
      - {series: 'verbscope_owner_used{instance="192.0.2.1:14791", device="mlx4_0", resource="uar", scope="process", pod_namespace="ml", pod_name="train-0"}', values: 700x30}
      - {series: 'verbscope_owner_used{instance="192.0.2.1:14791", device="mlx4_0", resource="uar", scope="kernel"}', values: 2x30}
      - {series: 'verbscope_owner_used{instance="192.0.2.2:14791", device="mlx4_0", resource="uar", scope="process", comm="elsewhere"}', values: 790x30}
    alert_rule_test:
      - {eval_time: 9m, alertname: VerbscopeDeviceOpenLimitNear}
      - eval_time: 15m
        alertname: VerbscopeDeviceOpenLimitNear
        exp_alerts:
          - exp_labels: {severity: warning, instance: "192.0.2.1:14791", node: n1, device: mlx4_0, resource: uar}
            exp_annotations:
              summary: An RDMA device has little room left for new processes.
              description: mlx4_0 on n1 has reached 85% of its limit of 1000 doorbell pages (UARs). Every process that opens the device needs some of them. At the limit, new processes fail to start. The largest holder, with 700, is pod ml/train-0. Send no more jobs to the node, and run "verbscope status" on it for the processes and the fix.
              owner: 'Largest holder now, with 700: pod ml/train-0'
              dashboard: /d/verbscope-node?var-instance=192.0.2.1%3A14791
              runbook: alerts.md#verbscopedeviceopenlimitnear
      - {eval_time: 20m, alertname: VerbscopeDeviceLimitNear}
      - {eval_time: 26m, alertname: VerbscopeDeviceOpenLimitNear}
    promql_expr_test:
      - eval_time: 20m
        expr: count by (severity) (ALERTS{alertstate="firing"})
        exp_samples: [{labels: '{severity="warning"}', value: 1}, {labels: '{severity="critical"}', value: 1}]

  - name: a job that died between two scrapes is seen in the peak, which only warns
    interval: 1m
    input_series:
      - {series: 'verbscope_device_limit{instance="n1", device="efa_0", resource="context"}', values: 100x10}
      - {series: 'verbscope_device_used{instance="n1", device="efa_0", resource="context"}', values: 0x10}
      - {series: 'verbscope_device_used_peak{instance="n1", device="efa_0", resource="context"}', values: 0x1 100x4 0x3}
    alert_rule_test:
      - eval_time: 3m
        alertname: VerbscopeDeviceOpenLimitNear
        exp_alerts:
          - exp_labels: {severity: warning, instance: n1, device: efa_0, resource: context}
            exp_annotations:
              summary: An RDMA device has little room left for new processes.
              description: efa_0 on n1 has reached 100% of its limit of 100 contexts. Every process that opens the device needs one. At the limit, new processes fail to start. Send no more jobs to the node, and run "verbscope status" on it for the processes and the fix.
              owner: unknown
              dashboard: /d/verbscope-node?var-instance=n1
              runbook: alerts.md#verbscopedeviceopenlimitnear
      - {eval_time: 8m, alertname: VerbscopeDeviceOpenLimitNear}

  - name: no room for one more context is critical at any ratio, and an unknown limit is quiet
    interval: 1m
    input_series:
      - {series: 'verbscope_device_limit{instance="n1", device="mlx5_0", resource="uar"}', values: 28x5}
      - {series: 'verbscope_device_used{instance="n1", device="mlx5_0", resource="uar"}', values: 21x5}
      - {series: 'verbscope_device_headroom{instance="n1", device="mlx5_0", resource="context"}', values: 0x5}
      - {series: 'verbscope_device_used{instance="n1", device="mlx5_1", resource="uar"}', values: 9000x5}
    promql_expr_test:
      - eval_time: 5m
        expr: count by (alertname, device, severity) (ALERTS{alertstate="firing"})
        exp_samples:
          - {labels: '{alertname="VerbscopeDeviceOpenLimitNear", device="mlx5_0", severity="critical"}', value: 1}

  - name: QPs near their limit, then a peak of them, and then at it
    interval: 1m
    input_series:
      - {series: 'verbscope_device_limit{instance="n1", device="efa_0", resource="qp"}', values: 250x10}
      - {series: 'verbscope_device_used{instance="n1", device="efa_0", resource="qp"}', values: 199x2 200x5 250x1}
      - {series: 'verbscope_device_used_peak{instance="n1", device="efa_0", resource="qp"}', values: 199x2 200x4 250x2}
      - {series: 'verbscope_owner_used{instance="n1", device="efa_0", resource="qp", scope="process", slurm_job_id="42"}', values: 190x10}
    alert_rule_test:
      - {eval_time: 2m, alertname: VerbscopeDeviceLimitNear}
      - eval_time: 5m
        alertname: VerbscopeDeviceLimitNear
        exp_alerts:
          - exp_labels: {severity: warning, instance: n1, device: efa_0, resource: qp}
            exp_annotations:
              summary: An RDMA device is near one of its limits.
              description: efa_0 on n1 has reached 80% of its limit of 250 QPs. At the limit, no program can create another. The largest holder, with 190, is Slurm job 42. Run "verbscope status" on the node for the processes and the fix.
              owner: 'Largest holder now, with 190: Slurm job 42'
              dashboard: /d/verbscope-node?var-instance=n1
              runbook: alerts.md#verbscopedevicelimitnear
    promql_expr_test:
      - {eval_time: 8m, expr: 'ALERTS{severity="critical"}', exp_samples: []}
      - eval_time: 9m
        expr: count by (alertname) (ALERTS{alertstate="firing", severity="critical"})
        exp_samples: [{labels: '{alertname="VerbscopeDeviceLimitNear"}', value: 1}]

  - name: registered bytes reach a configured limit
    interval: 1m
    input_series:
      - {series: 'verbscope_device_registered_limit_bytes{instance="n1", device="efa_0"}', values: 1000000000x5}
      - {series: 'verbscope_device_registered_bytes{instance="n1", device="efa_0"}', values: 0x2 990000000x2}
      - {series: 'verbscope_owner_registered_bytes{instance="n1", device="efa_0", scope="process", unit="cache.service", comm="cached"}', values: 990000000x5}
    alert_rule_test:
      - eval_time: 3m
        alertname: VerbscopeDeviceLimitNear
        exp_alerts:
          - exp_labels: {severity: critical, instance: n1, device: efa_0, resource: registered_bytes}
            exp_annotations:
              summary: An RDMA device is about to reach one of its limits.
              description: efa_0 on n1 has reached 99% of its limit on registered memory. At the limit, no program can register more. The largest holder, with 944.1MiB, is cached in cache.service. Run "verbscope status" on the node for the processes and the fix.
              owner: 'Largest holder now, with 990000000: cached in cache.service'
              dashboard: /d/verbscope-node?var-instance=n1
              runbook: alerts.md#verbscopedevicelimitnear

  - name: new refusals fire, and old ones and an agent's restart do not
    interval: 1m
    input_series:
      - {series: 'verbscope_device_refusals_total{instance="n1", device="mlx5_0", resource="uar"}', values: 7x14 0x14 3x20}
    alert_rule_test:
      - {eval_time: 14m, alertname: VerbscopeFirmwareRefusals}
      - {eval_time: 20m, alertname: VerbscopeFirmwareRefusals}
      - eval_time: 32m
        alertname: VerbscopeFirmwareRefusals
        exp_alerts:
          - exp_labels: {severity: warning, instance: n1, device: mlx5_0, resource: uar}
            exp_annotations:
              summary: An RDMA adapter has run out of a resource, and has refused requests for it.
              description: mlx5_0 on n1 has run out of doorbell pages (UARs). Its firmware refused about 3 requests in the last 10 minutes, so a job has probably failed. Run "verbscope why" on the node to see whose call failed.
              owner: unknown
              dashboard: /d/verbscope-node?var-instance=n1
              runbook: alerts.md#verbscopefirmwarerefusals
      - {eval_time: 45m, alertname: VerbscopeFirmwareRefusals}

  - name: Omni-Path's and TrueScale's contexts fire nothing when full, near or past a peak, with idle verbs contexts or not
    interval: 1m
    input_series:
      - {series: 'verbscope_device_info{instance="n1", device="hfi1_0", driver="hfi1"}', values: 1x30}
      - {series: 'verbscope_device_limit{instance="n1", device="hfi1_0", resource="context"}', values: 48x30}
      - {series: 'verbscope_device_used{instance="n1", device="hfi1_0", resource="context"}', values: 48x30}
      - {series: 'verbscope_device_used_peak{instance="n1", device="hfi1_0", resource="context"}', values: 48x30}
      - {series: 'verbscope_device_headroom{instance="n1", device="hfi1_0", resource="context"}', values: 0x30}
      - {series: 'verbscope_owner_idle_contexts{instance="n1", device="hfi1_0", scope="process", slurm_job_id="77"}', values: 24x30}
      - {series: 'verbscope_device_info{instance="n1", device="hfi1_1", driver="hfi1"}', values: 1x30}
      - {series: 'verbscope_device_limit{instance="n1", device="hfi1_1", resource="context"}', values: 48x30}
      - {series: 'verbscope_device_used{instance="n1", device="hfi1_1", resource="context"}', values: 0x30}
      - {series: 'verbscope_device_used_peak{instance="n1", device="hfi1_1", resource="context"}', values: 48x30}
      - {series: 'verbscope_device_info{instance="n1", device="qib0", driver="qib"}', values: 1x30}
      - {series: 'verbscope_device_limit{instance="n1", device="qib0", resource="context"}', values: 16x30}
      - {series: 'verbscope_device_used{instance="n1", device="qib0", resource="context"}', values: 14x30}
    promql_expr_test:
      - {eval_time: 30m, expr: 'count_over_time(ALERTS[30m])', exp_samples: []}

  - name: Omni-Path's other resources still fire, and so do the contexts of another driver on that node or under that name
    interval: 1m
    input_series:
      - {series: 'verbscope_device_info{instance="n1", device="hfi1_0", driver="hfi1"}', values: 1x30}
      - {series: 'verbscope_device_limit{instance="n1", device="hfi1_0", resource="context"}', values: 48x30}
      - {series: 'verbscope_device_used{instance="n1", device="hfi1_0", resource="context"}', values: 48x30}
      - {series: 'verbscope_device_limit{instance="n1", device="hfi1_0", resource="qp"}', values: 100x30}
      - {series: 'verbscope_device_used{instance="n1", device="hfi1_0", resource="qp"}', values: 99x30}
      - {series: 'verbscope_device_limit{instance="n1", device="hfi1_0", resource="ah"}', values: 100x30}
      - {series: 'verbscope_device_used{instance="n1", device="hfi1_0", resource="ah"}', values: 85x30}
      - {series: 'verbscope_device_info{instance="n1", device="efa_0", driver="efa"}', values: 1x30}
      - {series: 'verbscope_device_limit{instance="n1", device="efa_0", resource="context"}', values: 48x30}
      - {series: 'verbscope_device_used{instance="n1", device="efa_0", resource="context"}', values: 48x30}
      - {series: 'verbscope_device_info{instance="n2", device="hfi1_0", driver="efa"}', values: 1x30}
      - {series: 'verbscope_device_limit{instance="n2", device="hfi1_0", resource="context"}', values: 48x30}
      - {series: 'verbscope_device_used{instance="n2", device="hfi1_0", resource="context"}', values: 40x30}
    promql_expr_test:
      - eval_time: 5m
        expr: count by (instance, device, resource, severity) (ALERTS{alertstate="firing"})
        exp_samples:
          - {labels: '{instance="n1", device="hfi1_0", resource="qp", severity="warning"}', value: 1}
          - {labels: '{instance="n1", device="hfi1_0", resource="qp", severity="critical"}', value: 1}
          - {labels: '{instance="n1", device="hfi1_0", resource="ah", severity="warning"}', value: 1}
          - {labels: '{instance="n1", device="efa_0", resource="context", severity="warning"}', value: 1}
          - {labels: '{instance="n1", device="efa_0", resource="context", severity="critical"}', value: 1}
          - {labels: '{instance="n2", device="hfi1_0", resource="context", severity="warning"}', value: 1}

  - name: the largest holder is one batch job with its users, or a kernel module, or the rest of the kernel
    interval: 1m
    input_series:
      - {series: 'verbscope_device_limit{instance="n1", device="efa_0", resource="qp"}', values: 100x30}
      - {series: 'verbscope_device_used{instance="n1", device="efa_0", resource="qp"}', values: 90x30}
      - {series: 'verbscope_device_limit{instance="n1", device="efa_0", resource="mr"}', values: 100x30}
      - {series: 'verbscope_device_used{instance="n1", device="efa_0", resource="mr"}', values: 90x30}
      - {series: 'verbscope_device_limit{instance="n1", device="efa_0", resource="cq"}', values: 100x30}
      - {series: 'verbscope_device_used{instance="n1", device="efa_0", resource="cq"}', values: 90x30}
      - {series: 'verbscope_owner_used{instance="n1", device="efa_0", resource="qp", scope="process", batch_job_id="4464[7].head"}', values: 50x30}
      - {series: 'verbscope_owner_used{instance="n1", device="efa_0", resource="qp", scope="process", batch_job_id="4464[8].head"}', values: 40x30}
      - {series: 'verbscope_owner_used{instance="n1", device="efa_0", resource="mr", scope="kernel", comm="nvme_rdma"}', values: 80x30}
      - {series: 'verbscope_owner_used{instance="n1", device="efa_0", resource="mr", scope="kernel"}', values: 10x30}
      - {series: 'verbscope_owner_used{instance="n1", device="efa_0", resource="cq", scope="kernel", comm="nvme_rdma"}', values: 10x30}
      - {series: 'verbscope_owner_used{instance="n1", device="efa_0", resource="cq", scope="kernel"}', values: 80x30}
      - {series: 'verbscope_owner_info{instance="n1", scope="process", batch_job_id="4464[7].head", user="root"}', values: 1x30}
      - {series: 'verbscope_owner_info{instance="n1", scope="process", batch_job_id="4464[7].head", user="ada"}', values: 1x30}
      - {series: 'verbscope_owner_info{instance="n1", scope="process", batch_job_id="4464[8].head", user="bo"}', values: 1x30}
      - {series: 'verbscope_owner_info{instance="n2", scope="process", batch_job_id="4464[7].head", user="cy"}', values: 1x30}
      - {series: 'verbscope_owner_info{instance="n1", scope="process", comm="nvme_rdma", user="di"}', values: 1x30}
    alert_rule_test:
      - eval_time: 5m
        alertname: VerbscopeDeviceLimitNear
        exp_alerts:
          - exp_labels: {severity: warning, instance: n1, device: efa_0, resource: qp}
            exp_annotations:
              summary: An RDMA device is near one of its limits.
              description: efa_0 on n1 has reached 90% of its limit of 100 QPs. At the limit, no program can create another. The largest holder, with 50, is batch job 4464[7].head. Run "verbscope status" on the node for the processes and the fix.
              owner: 'Largest holder now, with 50: batch job 4464[7].head (users ada, root)'
              dashboard: /d/verbscope-node?var-instance=n1
              runbook: alerts.md#verbscopedevicelimitnear
          - exp_labels: {severity: warning, instance: n1, device: efa_0, resource: mr}
            exp_annotations:
              summary: An RDMA device is near one of its limits.
              description: efa_0 on n1 has reached 90% of its limit of 100 MRs. At the limit, no program can create another. The largest holder, with 80, is nvme_rdma. Run "verbscope status" on the node for the processes and the fix.
              owner: 'Largest holder now, with 80: kernel module nvme_rdma'
              dashboard: /d/verbscope-node?var-instance=n1
              runbook: alerts.md#verbscopedevicelimitnear
          - exp_labels: {severity: warning, instance: n1, device: efa_0, resource: cq}
            exp_annotations:
              summary: An RDMA device is near one of its limits.
              description: efa_0 on n1 has reached 90% of its limit of 100 CQs. At the limit, no program can create another. The largest holder, with 80, is the kernel. Run "verbscope status" on the node for the processes and the fix.
              owner: 'Largest holder now, with 80: kernel'
              dashboard: /d/verbscope-node?var-instance=n1
              runbook: alerts.md#verbscopedevicelimitnear

  - name: a device that has run out of PDs, CQs or QPs has no room for a context, which is no news about its UARs
    interval: 1m
    input_series:
      - {series: 'verbscope_device_used{instance="n1", device="no-pd", resource="pd"}', values: 256x10}
      - {series: 'verbscope_device_limit{instance="n1", device="no-pd", resource="pd"}', values: 256x10}
      - {series: 'verbscope_device_used{instance="n1", device="no-pd", resource="uar"}', values: 138x10}
      - {series: 'verbscope_device_limit{instance="n1", device="no-pd", resource="uar"}', values: 8188x10}
      - {series: 'verbscope_device_headroom{instance="n1", device="no-pd", resource="context"}', values: 0x10}
      - {series: 'verbscope_device_used{instance="n1", device="no-cq", resource="cq"}', values: 256x10}
      - {series: 'verbscope_device_limit{instance="n1", device="no-cq", resource="cq"}', values: 256x10}
      - {series: 'verbscope_device_used{instance="n1", device="no-cq", resource="uar"}', values: 138x10}
      - {series: 'verbscope_device_limit{instance="n1", device="no-cq", resource="uar"}', values: 8188x10}
      - {series: 'verbscope_device_headroom{instance="n1", device="no-cq", resource="context"}', values: 0x10}
      - {series: 'verbscope_device_used{instance="n1", device="no-qp", resource="qp"}', values: 256x10}
      - {series: 'verbscope_device_limit{instance="n1", device="no-qp", resource="qp"}', values: 256x10}
      - {series: 'verbscope_device_used{instance="n1", device="no-qp", resource="uar"}', values: 138x10}
      - {series: 'verbscope_device_limit{instance="n1", device="no-qp", resource="uar"}', values: 8188x10}
      - {series: 'verbscope_device_headroom{instance="n1", device="no-qp", resource="context"}', values: 0x10}
    promql_expr_test:
      - eval_time: 5m
        expr: count by (alertname, resource) (ALERTS{severity="critical"})
        exp_samples:
          - {labels: '{alertname="VerbscopeDeviceLimitNear", resource="pd"}', value: 1}
          - {labels: '{alertname="VerbscopeDeviceLimitNear", resource="cq"}', value: 1}
          - {labels: '{alertname="VerbscopeDeviceLimitNear", resource="qp"}', value: 1}

  - name: a learnt limit and an idle device only warn, and a calibration fires nothing while it runs
    interval: 1m
    input_series:
      - {series: 'verbscope_device_used{instance="n1", device="learnt", resource="uar"}', values: 30x10}
      - {series: 'verbscope_device_limit{instance="n1", device="learnt", resource="uar"}', values: 30x10}
      - {series: 'verbscope_device_used{instance="n1", device="learnt", resource="qp"}', values: 30x10}
      - {series: 'verbscope_device_limit{instance="n1", device="learnt", resource="qp"}', values: 30x10}
      - {series: 'verbscope_device_used{instance="n1", device="idle", resource="uar"}', values: 30x10}
      - {series: 'verbscope_device_limit{instance="n1", device="idle", resource="uar"}', values: 30x10}
      - {series: 'verbscope_device_used{instance="n1", device="idle", resource="qp"}', values: 30x10}
      - {series: 'verbscope_device_limit{instance="n1", device="idle", resource="qp"}', values: 30x10}
      - {series: 'verbscope_device_used{instance="n1", device="calibrating", resource="uar"}', values: 30x10}
      - {series: 'verbscope_device_limit{instance="n1", device="calibrating", resource="uar"}', values: 30x10}
      - {series: 'verbscope_device_used{instance="n1", device="calibrating", resource="qp"}', values: 30x10}
      - {series: 'verbscope_device_limit{instance="n1", device="calibrating", resource="qp"}', values: 30x10}
      - {series: 'verbscope_device_used{instance="n1", device="calibrated", resource="uar"}', values: 30x10}
      - {series: 'verbscope_device_limit{instance="n1", device="calibrated", resource="uar"}', values: 30x10}
      - {series: 'verbscope_device_used{instance="n1", device="calibrated", resource="qp"}', values: 30x10}
      - {series: 'verbscope_device_limit{instance="n1", device="calibrated", resource="qp"}', values: 30x10}
      - {series: 'verbscope_device_limit_info{instance="n1", device="learnt", resource="uar", basis="observed"}', values: 1x10}
      - {series: 'verbscope_device_limit_info{instance="n1", device="learnt", resource="qp", basis="observed"}', values: 1x10}
      - {series: 'verbscope_device_used{instance="n1", device="idle", resource="context"}', values: 0x10}
      - {series: 'verbscope_device_calibration_age_seconds{instance="n1", device="calibrating"}', values: 0x10}
      - {series: 'verbscope_device_calibration_age_seconds{instance="n1", device="calibrated"}', values: 30+60x10}
      - {series: 'verbscope_device_refusals_total{instance="n1", device="calibrated", resource="uar"}', values: 0x1 3x8}
    promql_expr_test:
      - eval_time: 5m
        expr: count by (device, severity) (ALERTS{alertstate="firing"})
        exp_samples:
          - {labels: '{device="learnt", severity="warning"}', value: 2}
          - {labels: '{device="idle", severity="warning"}', value: 2}
          - {labels: '{device="calibrated", severity="warning"}', value: 2}
          - {labels: '{device="calibrated", severity="critical"}', value: 2}
