# The cases that test_paging.py does not play. Their input is the ALERTS series that alerts.yaml would write.
rule_files: [../../../deploy/prometheus/incidents.yaml]
evaluation_interval: 1m
tests:
  - name: the pods of a job are one incident, and a service is one on each node
    interval: 1m
    input_series:
      - {series: 'ALERTS{alertname="VerbscopeMemlockTooSmall", alertstate="firing", severity="warning", instance="n1", pod_namespace="ml", pod_name="bert-master-0"}', values: 1x3}
      - {series: 'ALERTS{alertname="VerbscopeMemlockTooSmall", alertstate="firing", severity="warning", instance="n2", pod_namespace="ml", pod_name="bert-worker-12"}', values: 1x3}
      - {series: 'ALERTS{alertname="VerbscopeMemlockTooSmall", alertstate="firing", severity="warning", instance="n3", pod_namespace="ml", pod_name="bert-3-x7k2p"}', values: 1x3}
      - {series: 'ALERTS{alertname="VerbscopeMemlockTooSmall", alertstate="firing", severity="warning", instance="n3", pod_namespace="ml", pod_name="bert-large-0"}', values: 1x3}
      - {series: 'ALERTS{alertname="VerbscopeMemlockTooSmall", alertstate="firing", severity="warning", instance="n3", pod_namespace="db", pod_name="bert-0"}', values: 1x3}
      - {series: 'ALERTS{alertname="VerbscopeMemlockTooSmall", alertstate="firing", severity="warning", instance="n1", unit="osd.service"}', values: 1x3}
      - {series: 'ALERTS{alertname="VerbscopeMemlockTooSmall", alertstate="firing", severity="warning", instance="n2", unit="osd.service"}', values: 1x3}
    promql_expr_test:
      - eval_time: 2m
        expr: count by (subject) (ALERTS{alertname="RdmaIncident"})
        exp_samples:
          - {labels: '{subject="pods ml/bert"}', value: 1}
          - {labels: '{subject="pods ml/bert-large"}', value: 1}
          - {labels: '{subject="pods db/bert"}', value: 1}
          - {labels: '{subject="n1 osd.service"}', value: 1}
          - {labels: '{subject="n2 osd.service"}', value: 1}

  - name: a dead port explains a job's lost peer at once, although its own rank was killed and left no failure
    interval: 1m
    input_series:
      - {series: 'verbscope_owner_used{instance="n1", device="mlx5_0", resource="qp", scope="process", slurm_job_id="7"}', values: 8x4 stale}
      - {series: 'ALERTS{alertname="VerbscopePortDown", alertstate="pending", severity="warning", instance="n1", device="mlx5_0", port="1"}', values: _x6 1x3}
      - {series: 'verbscope_port_state_id{instance="n1", device="mlx5_0", port="1"}', values: 4x5 2x3}
      - {series: 'ALERTS{alertname="VerbscopeConnectionsFailed", alertstate="firing", severity="warning", instance="n2", device="mlx5_0", cause="retries_exceeded", slurm_job_id="7"}', values: _x6 1x3}
      - {series: 'ALERTS{alertname="VerbscopeConnectionsFailed", alertstate="firing", severity="warning", instance="n2", device="mlx5_0", cause="mtu", slurm_job_id="8"}', values: _x6 1x3}
      - {series: 'ALERTS{alertname="VerbscopePortDown", alertstate="pending", severity="warning", instance="n3", device="mlx5_0", port="1"}', values: _x6 1x3}
    alert_rule_test:
      - {eval_time: 5m, alertname: RdmaIncident}
      - eval_time: 6m
        alertname: RdmaIncident
        exp_alerts:
          - exp_labels: {severity: warning, kind: hardware, subject: n1 mlx5_0}
            exp_annotations:
              summary: An RDMA link or adapter has failed
              description: |-
                Port 1 of mlx5_0 on n1 is down. It was in use by Slurm job 7.
                Fix: Drain the node, and check that the subnet manager is running, because the port has a link.
                Alerts: VerbscopePortDown
              dashboard: /d/verbscope-fleet
              runbook: alerts.md#rdmaincident
          - exp_labels: {severity: warning, kind: connection, workload: Slurm job 8, subject: Slurm job 8}
            exp_annotations:
              summary: A workload's RDMA connections have failed
              description: |-
                On n2, Slurm job 8 ended in an error after a connection had failed.
                Fix: Run "verbscope why" on the node for the cause and the peer. Check the job's settings, and the addresses, routes and MTU at both ends.
                Alerts: VerbscopeConnectionsFailed
              dashboard: /d/verbscope-fleet
              runbook: alerts.md#rdmaincident

  - name: stopped firmware, a leak, a shortage that nothing explains and a holder that no sample saw each have their words
    interval: 1m
    input_series:
      - {series: 'ALERTS{alertname="VerbscopeFirmwareStopped", alertstate="firing", severity="critical", instance="192.0.2.1:14791", node="n1", device="mlx5_0", cause="firmware_fault"}', values: 1x3}
      - {series: 'ALERTS{alertname="VerbscopeOwnerLeak", alertstate="firing", severity="warning", instance="n2", device="mlx5_0", resource="cm_id", unit="osd.service", comm="osd"}', values: 1x3}
      - {series: 'ALERTS{alertname="VerbscopeCallsFailed", alertstate="firing", severity="warning", instance="n3", device="mlx5_0", resource="qp", comm="solver"}', values: 1x3}
      - {series: 'ALERTS{alertname="VerbscopeCallsFailed", alertstate="firing", severity="warning", instance="n4", device="mlx4_0", resource="context", wall="uar", cause="uar", unit="init.scope", comm="victim"}', values: 1x3}
      - {series: 'verbscope_owner_failure_holder{instance="n4", device="mlx4_0", resource="context", wall="uar", holder="Slurm job 1", scope="process", unit="init.scope", comm="victim"}', values: 120x3}
      - {series: 'verbscope_owner_used{instance="n4", device="mlx4_0", resource="context", scope="process", unit="osd.service"}', values: 4x3}
    alert_rule_test:
      - eval_time: 2m
        alertname: RdmaIncident
        exp_alerts:
          - exp_labels: {severity: critical, kind: hardware, subject: "192.0.2.1:14791 mlx5_0"}
            exp_annotations:
              summary: An RDMA link or adapter has failed
              description: |-
                mlx5_0 on n1 has had its firmware stop.
                Fix: Drain the node, and reload the driver or power-cycle it. Keep the output of dmesg for the vendor.
                Alerts: VerbscopeFirmwareStopped
              dashboard: /d/verbscope-fleet
              runbook: alerts.md#rdmaincident
          - exp_labels: {severity: warning, kind: device, subject: n2 mlx5_0}
            exp_annotations:
              summary: An RDMA device is full or filling up
              description: |-
                On n2, osd in osd.service keeps taking more connection ids of mlx5_0.
                Fix: Restart it to free what it holds, and have the leak mended.
                Alerts: VerbscopeOwnerLeak
              dashboard: /d/verbscope-fleet
              runbook: alerts.md#rdmaincident
          - exp_labels: {severity: warning, kind: limit, subject: n3 solver}
            exp_annotations:
              summary: A workload has too little room for its RDMA use
              description: |-
                On n3, solver had RDMA calls fail for a shortage that no known limit explains.
                Fix: Run "verbscope why" on the node for the figures, and read dmesg.
                Alerts: VerbscopeCallsFailed
              dashboard: /d/verbscope-fleet
              runbook: alerts.md#rdmaincident
          - exp_labels: {severity: warning, kind: device, workload: Slurm job 1, subject: Slurm job 1}
            exp_annotations:
              summary: An RDMA device is full or filling up
              description: |-
                mlx4_0 on n4 has run out of doorbell pages (UARs). The largest holder that was seen is Slurm job 1. Calls have failed for victim in init.scope.
                Fix: Send no more jobs to the node. Stop the largest holder, or run it with fewer processes on each node. "verbscope status" on the node shows the processes and the setting to change.
                Alerts: VerbscopeCallsFailed
              dashboard: /d/verbscope-fleet
              runbook: alerts.md#rdmaincident

  - name: an incident outlasts a missed scrape, and stays critical for half an hour but not for ever
    interval: 1m
    input_series:
      - {series: 'ALERTS{alertname="VerbscopeDeviceLimitNear", alertstate="firing", severity="warning", instance="n1", device="mlx5_0", resource="qp"}', values: 1x9 stale _ 1x48 stale}
      - {series: 'ALERTS{alertname="VerbscopeDeviceLimitNear", alertstate="firing", severity="critical", instance="n1", device="mlx5_0", resource="qp"}', values: 1x4 stale}
    promql_expr_test:
      - eval_time: 11m
        expr: &severities count by (severity) (ALERTS{alertname="RdmaIncident"})
        exp_samples: &both [{labels: '{severity="warning"}', value: 1}, {labels: '{severity="critical"}', value: 1}]
      - {eval_time: 35m, expr: *severities, exp_samples: *both}
      - {eval_time: 45m, expr: *severities, exp_samples: [{labels: '{severity="warning"}', value: 1}]}
      - {eval_time: 70m, expr: *severities, exp_samples: []}
