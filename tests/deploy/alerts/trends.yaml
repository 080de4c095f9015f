rule_files: [../../../deploy/prometheus/alerts.yaml]
evaluation_interval: 1m
tests:
  - name: UARs that grow steadily fire once they would be gone within four hours
    interval: 1m
    input_series:
      - {series: 'verbscope_device_used{instance="n1", device="mlx5_0", resource="uar"}', values: 0+20x200}
      - {series: 'verbscope_device_headroom{instance="n1", device="mlx5_0", resource="uar"}', values: 8000-20x200}
      - {series: 'verbscope_owner_used{instance="n1", device="mlx5_0", resource="uar", scope="process", comm="server"}', values: 0+20x200}
    alert_rule_test:
      - {eval_time: 150m, alertname: VerbscopeDeviceRunningOut}
      - eval_time: 190m
        alertname: VerbscopeDeviceRunningOut
        exp_alerts:
          - exp_labels: {severity: warning, instance: n1, device: mlx5_0, resource: uar}
            exp_annotations:
              summary: An RDMA device will run out of UARs or QPs at the present rate.
              description: mlx5_0 on n1 will reach its uar limit in about 3h 30m 0s.
              owner: "Largest holder now, with 3800: server"
              runbook: alerts.md#verbscopedevicerunningout

  - name: jobs that start and then hold steady fire nothing, though predict_linear has them run out
    interval: 1m
    input_series:
      - {series: 'verbscope_device_used{instance="at-once", device="mlx5_0", resource="qp"}', values: 0x60 70000x420}
      - {series: 'verbscope_device_headroom{instance="at-once", device="mlx5_0", resource="qp"}', values: 100000x60 30000x420}
      - {series: 'verbscope_owner_used{instance="at-once", device="mlx5_0", resource="qp", scope="process", slurm_job_id="1"}', values: _x61 70000x420}
      - {series: 'verbscope_device_used{instance="over-20m", device="mlx5_0", resource="qp"}', values: 0x59 0+3500x20 70000x400}
      - {series: 'verbscope_device_headroom{instance="over-20m", device="mlx5_0", resource="qp"}', values: 100000x59 100000-3500x20 30000x400}
      - {series: 'verbscope_owner_used{instance="over-20m", device="mlx5_0", resource="qp", scope="process", slurm_job_id="2"}', values: _x60 0+3500x20 70000x400}
      - {series: 'verbscope_device_used{instance="just-booted", device="mlx5_0", resource="qp"}', values: _x60 0+3500x20 70000x400}
      - {series: 'verbscope_device_headroom{instance="just-booted", device="mlx5_0", resource="qp"}', values: _x60 100000-3500x20 30000x400}
    promql_expr_test:
      - eval_time: 85m
        expr: count(predict_linear(verbscope_device_headroom[1h], 4 * 3600) < 0)
        exp_samples: [{labels: "{}", value: 3}]
      - eval_time: 8h
        expr: count_over_time(ALERTS{alertstate="firing"}[8h])
        exp_samples: []

  - name: hours of growth are a leak with no limit in sight, through a missed scrape, until it stops
    interval: 1m
    input_series:
      - {series: 'verbscope_owner_used{instance="n1", device="rxe0", resource="mr", scope="process", pod_namespace="db", pod_name="store-0"}', values: 100+2x199 stale _ 504+2x218 940x130}
      - {series: 'verbscope_owner_used{instance="n1", device="rxe0", resource="mr", scope="process", comm="creeping"}', values: 100+0.1x550}
      - {series: 'verbscope_owner_used{instance="n1", device="rxe0", resource="mr", scope="process", comm="one-step"}', values: 100x270 9000x280}
      - {series: 'verbscope_owner_used{instance="n1", device="rxe0", resource="mr", scope="other"}', values: 100+2x550}
    alert_rule_test:
      - {eval_time: 5h, alertname: VerbscopeOwnerLeak}
      - eval_time: 7h
        alertname: VerbscopeOwnerLeak
        exp_alerts:
          - exp_labels: {severity: warning, instance: n1, namespace: db, device: rxe0, resource: mr, scope: process, pod_namespace: db, pod_name: store-0}
            exp_annotations:
              summary: A workload's RDMA objects have grown for hours on end.
              description: A workload's mr count on rxe0 on n1 grows by 120 an hour.
              owner: pod db/store-0
              runbook: alerts.md#verbscopeownerleak
      - {eval_time: 9h, alertname: VerbscopeOwnerLeak}
