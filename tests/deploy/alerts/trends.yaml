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
              summary: An RDMA device will reach one of its limits within hours.
              description: mlx5_0 on n1 will run out of doorbell pages (UARs) in about 3h 30m 0s if their use keeps growing at the present rate. The largest holder, with 3800, is server. Send no more jobs to the node, and restart the workload that is growing before then. The node's dashboard shows which it is.
              owner: 'Largest holder now, with 3800: server'
              dashboard: /d/verbscope-node?var-instance=n1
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
      - {series: 'verbscope_owner_used{instance="just-booted", device="mlx5_0", resource="qp", scope="process", slurm_job_id="3"}', values: _x60 0+3500x20 70000x400}
      - {series: 'verbscope_device_headroom{instance="after-a-wait", device="mlx5_0", resource="qp"}', values: 100000x119 100000-3500x20 30000x340}
      - {series: 'verbscope_owner_used{instance="after-a-wait", device="mlx5_0", resource="qp", scope="process", slurm_job_id="4"}', values: 1x119 1+3500x20 70001x340}
      - {series: 'verbscope_owner_registered_bytes{instance="after-a-wait", device="mlx5_0", scope="process", slurm_job_id="4"}', values: 4096x119 0+1000000000x40 40000000000x320}
    promql_expr_test:
      - eval_time: 85m
        expr: count(predict_linear(verbscope_device_headroom[1h], 4 * 3600) < 0)
        exp_samples: [{labels: "{}", value: 3}]
      - eval_time: 8h
        expr: count_over_time(ALERTS{alertstate="firing"}[8h])
        exp_samples: []

  - name: a succession of jobs fires nothing, whether they pile up, grow from one to the next or share one name
    interval: 1m
    input_series:
      - {series: 'verbscope_device_headroom{instance="piling-up", device="mlx5_0", resource="qp"}', values: 100000-2000x4 92000x6 92000-2000x4 84000x6 84000-2000x4 76000x6 76000-2000x4 68000x6 68000-2000x4 60000x6 60000-2000x4 52000x6 52000-2000x4 44000x6 44000-2000x4 36000x6 36000-2000x4 28000x6 28000x200}
      - {series: 'verbscope_owner_used{instance="piling-up", device="mlx5_0", resource="qp", scope="process", slurm_job_id="0"}', values: 0+2000x4 8000x300}
      - {series: 'verbscope_owner_used{instance="piling-up", device="mlx5_0", resource="qp", scope="process", slurm_job_id="1"}', values: _x12 0+2000x4 8000x300}
      - {series: 'verbscope_owner_used{instance="piling-up", device="mlx5_0", resource="qp", scope="process", slurm_job_id="2"}', values: _x24 0+2000x4 8000x300}
      - {series: 'verbscope_owner_used{instance="piling-up", device="mlx5_0", resource="qp", scope="process", slurm_job_id="3"}', values: _x36 0+2000x4 8000x300}
      - {series: 'verbscope_owner_used{instance="piling-up", device="mlx5_0", resource="qp", scope="process", slurm_job_id="4"}', values: _x48 0+2000x4 8000x300}
      - {series: 'verbscope_owner_used{instance="piling-up", device="mlx5_0", resource="qp", scope="process", slurm_job_id="5"}', values: _x60 0+2000x4 8000x300}
      - {series: 'verbscope_owner_used{instance="piling-up", device="mlx5_0", resource="qp", scope="process", slurm_job_id="6"}', values: _x72 0+2000x4 8000x300}
      - {series: 'verbscope_owner_used{instance="piling-up", device="mlx5_0", resource="qp", scope="process", slurm_job_id="7"}', values: _x84 0+2000x4 8000x300}
      - {series: 'verbscope_owner_used{instance="piling-up", device="mlx5_0", resource="qp", scope="process", slurm_job_id="8"}', values: _x96 0+2000x4 8000x300}
      - {series: 'verbscope_owner_used{instance="growing", device="mlx5_0", resource="qp", scope="process", slurm_job_id="0"}', values: 0+100x10 1000x33 stale}
      - {series: 'verbscope_owner_used{instance="growing", device="mlx5_0", resource="qp", scope="process", slurm_job_id="1"}', values: _x45 0+200x10 2000x33 stale}
      - {series: 'verbscope_owner_used{instance="growing", device="mlx5_0", resource="qp", scope="process", slurm_job_id="2"}', values: _x90 0+300x10 3000x33 stale}
      - {series: 'verbscope_owner_used{instance="growing", device="mlx5_0", resource="qp", scope="process", slurm_job_id="3"}', values: _x135 0+400x10 4000x33 stale}
      - {series: 'verbscope_owner_used{instance="growing", device="mlx5_0", resource="qp", scope="process", slurm_job_id="4"}', values: _x180 0+500x10 5000x33 stale}
      - {series: 'verbscope_owner_used{instance="one-name", device="mlx5_0", resource="qp", scope="process", comm="a.out"}', values: 0+100x5 500x37 stale 0+200x5 1000x37 stale 0+300x5 1500x37 stale 0+400x5 2000x37 stale 0+500x5 2500x37 stale 0+600x5 3000x37 stale}
    promql_expr_test:
      - {eval_time: 5h, expr: 'count_over_time(ALERTS{alertstate="firing"}[5h])', exp_samples: []}

  - name: a device that is running out of QPs is not said to be running out of contexts
    interval: 1m
    input_series:
      - {series: 'verbscope_device_headroom{instance="n1", device="mlx5_0", resource="qp"}', values: 200-1x90}
      - {series: 'verbscope_device_headroom{instance="n1", device="mlx5_0", resource="context"}', values: 200-1x90}
      - {series: 'verbscope_owner_used{instance="n1", device="mlx5_0", resource="qp", scope="process", comm="server"}', values: 1+1x90}
      - {series: 'verbscope_owner_used{instance="n1", device="mlx5_0", resource="context", scope="process", comm="server"}', values: 1+1x90}
    promql_expr_test:
      - eval_time: 70m
        expr: count by (alertname, resource) (ALERTS{alertstate="firing"})
        exp_samples: [{labels: '{alertname="VerbscopeDeviceRunningOut", resource="qp"}', value: 1}]

  - name: a steady leak of any resource fires within two hours of its owner's start, at 10 objects or 10 MiB an hour
    interval: 1m
    input_series:
      - {series: 'verbscope_owner_used{instance="n1", device="mlx5_0", resource="context", scope="process", comm="leaky"}', values: _x1 1+0.17x130}
      - {series: 'verbscope_owner_used{instance="n1", device="mlx5_0", resource="pd", scope="process", comm="leaky"}', values: _x1 1+0.17x130}
      - {series: 'verbscope_owner_used{instance="n1", device="mlx5_0", resource="cq", scope="process", comm="leaky"}', values: _x1 1+0.17x130}
      - {series: 'verbscope_owner_used{instance="n1", device="mlx5_0", resource="qp", scope="process", comm="leaky"}', values: _x1 1+0.17x130}
      - {series: 'verbscope_owner_used{instance="n1", device="mlx5_0", resource="srq", scope="process", comm="leaky"}', values: _x1 1+0.17x130}
      - {series: 'verbscope_owner_used{instance="n1", device="mlx5_0", resource="mr", scope="process", comm="leaky"}', values: _x1 1+0.17x130}
      - {series: 'verbscope_owner_used{instance="n1", device="mlx5_0", resource="ah", scope="process", comm="leaky"}', values: _x1 1+0.17x130}
      - {series: 'verbscope_owner_used{instance="n1", device="mlx5_0", resource="uar", scope="process", comm="leaky"}', values: _x1 1+0.17x130}
      - {series: 'verbscope_owner_used{instance="n1", device="mlx5_0", resource="cm_id", scope="process", comm="leaky"}', values: _x1 1+0.17x130}
      - {series: 'verbscope_owner_registered_bytes{instance="n1", device="mlx5_0", scope="process", comm="leaky"}', values: _x1 4096+180000x130}
    promql_expr_test:
      - eval_time: 2h
        expr: count by (resource) (ALERTS{alertname="VerbscopeOwnerLeak", alertstate="firing", severity="warning"})
        exp_samples:
          - {labels: '{resource="context"}', value: 1}
          - {labels: '{resource="pd"}', value: 1}
          - {labels: '{resource="cq"}', value: 1}
          - {labels: '{resource="qp"}', value: 1}
          - {labels: '{resource="srq"}', value: 1}
          - {labels: '{resource="mr"}', value: 1}
          - {labels: '{resource="ah"}', value: 1}
          - {labels: '{resource="uar"}', value: 1}
          - {labels: '{resource="cm_id"}', value: 1}
          - {labels: '{resource="registered_bytes"}', value: 1}

  - name: a leak fires with no limit in sight, through a missed scrape, until it stops; a creep or one step does not
    interval: 1m
    input_series:
      - {series: 'verbscope_owner_used{instance="n1", device="mlx5_0", resource="mr", scope="process", pod_namespace="db", pod_name="store-0"}', values: 100+2x59 stale _ 224+2x358 940x130}
      - {series: 'verbscope_owner_registered_bytes{instance="n1", device="mlx5_0", scope="process", unit="cache@1 a.service", comm="cached"}', values: 0+1048576x420 440401920x130}
      - {series: 'verbscope_owner_used{instance="n1", device="mlx5_0", resource="mr", scope="process", comm="creeping"}', values: 100+0.1x550}
      - {series: 'verbscope_owner_used{instance="n1", device="mlx5_0", resource="mr", scope="process", comm="one-step"}', values: 100x270 9000x280}
      - {series: 'verbscope_owner_used{instance="n1", device="mlx5_0", resource="mr", scope="other"}', values: 100+2x550}
    alert_rule_test:
      - {eval_time: 100m, alertname: VerbscopeOwnerLeak}
      - eval_time: 2h
        alertname: VerbscopeOwnerLeak
        exp_alerts:
          - exp_labels: {severity: warning, instance: n1, namespace: db, device: mlx5_0, resource: mr, scope: process, pod_namespace: db, pod_name: store-0}
            exp_annotations:
              summary: A workload seems to be leaking RDMA resources.
              description: On n1, pod db/store-0 has been taking about 120 more MRs on mlx5_0 every hour, for well over an hour. If that goes on, it will reach a limit and fail. Run "verbscope status" on the node to find the process. Restarting it frees what it holds.
              owner: pod db/store-0
              dashboard: /d/verbscope-workload?var-kind=pod_name&var-workload=store-0&var-namespace=db
              runbook: alerts.md#verbscopeownerleak
          - exp_labels: {severity: warning, instance: n1, device: mlx5_0, resource: registered_bytes, scope: process, unit: cache@1 a.service, comm: cached}
            exp_annotations:
              summary: A workload seems to be leaking RDMA resources.
              description: On n1, cached in cache@1 a.service has been taking about 60MiB more registered memory on mlx5_0 every hour, for well over an hour. If that goes on, it will reach a limit and fail. Run "verbscope status" on the node to find the process. Restarting it frees what it holds.
              owner: cached in cache@1 a.service
              dashboard: /d/verbscope-workload?var-kind=unit&var-workload=cache%401+a.service
              runbook: alerts.md#verbscopeownerleak
      - {eval_time: 8h, alertname: VerbscopeOwnerLeak}
    promql_expr_test:
      - {eval_time: 9h, expr: 'count_over_time(ALERTS{alertstate="firing", severity="info"}[9h])', exp_samples: []}

  - name: a kernel module that leaks in hourly bursts is told of after some hours
    interval: 1m
    input_series:
      - {series: 'verbscope_owner_used{instance="n1", device="mlx5_0", resource="qp", scope="kernel", comm="nvme_rdma"}', values: 100x59 200x59 300x59 400x59 500x59 600x59 700x59 800x59}
    alert_rule_test:
      - {eval_time: 6h, alertname: VerbscopeOwnerLeak}
      - eval_time: 7h
        alertname: VerbscopeOwnerLeak
        exp_alerts:
          - exp_labels: {severity: info, instance: n1, device: mlx5_0, resource: qp, scope: kernel, comm: nvme_rdma}
            exp_annotations:
              summary: A workload's RDMA resources have grown, with pauses, for hours on end.
              description: On n1, nvme_rdma has been taking about 100 more QPs on mlx5_0 every hour, for well over an hour. If that goes on, it will reach a limit and fail. Run "rdma resource" and "dmesg" on the node to see what it is connecting to.
              owner: kernel module nvme_rdma
              dashboard: /d/verbscope-node?var-instance=n1
              runbook: alerts.md#verbscopeownerleak
