rule_files: [../../../deploy/prometheus/alerts.yaml]
evaluation_interval: 1m
tests:
  - name: an outage fires, and a port that was never cabled, an idle VF and a VF that was handed back do not
    interval: 1m
    input_series:
      - {series: 'verbscope_port_active{instance="n1", device="uncabled", port="1"}', values: 0x60}
      - {series: 'verbscope_port_active{instance="n1", device="idle", port="1"}', values: 0x60}
      - {series: 'verbscope_device_info{instance="n1", device="idle", function="vf"}', values: 1x60}
      - {series: 'verbscope_port_active{instance="n1", device="handed-back", port="1"}', values: 1x19 0x40}
      - {series: 'verbscope_device_info{instance="n1", device="handed-back", function="vf"}', values: 1x60}
      - {series: 'verbscope_port_active{instance="n1", device="mlx5_0", port="1"}', values: 1x19 0x40}
      - {series: 'verbscope_port_outage{instance="n1", device="mlx5_0", port="1"}', values: _x20 1x40}
      - {series: 'verbscope_port_state_id{instance="n1", device="mlx5_0", port="1"}', values: 4x19 1x40}
      - {series: 'verbscope_owner_used{instance="n1", device="mlx5_0", resource="qp", scope="process", slurm_job_id="42"}', values: 64x60}
      - {series: 'verbscope_port_active{instance="n1", device="unmanaged", port="1"}', values: 1x19 0x40}
      - {series: 'verbscope_port_outage{instance="n1", device="unmanaged", port="1"}', values: _x20 1x40}
      - {series: 'verbscope_port_state_id{instance="n1", device="unmanaged", port="1"}', values: 4x19 2x40}
    alert_rule_test:
      - {eval_time: 22m, alertname: VerbscopePortDown}
      - eval_time: 30m
        alertname: VerbscopePortDown
        exp_alerts:
          - exp_labels: {severity: warning, instance: n1, device: mlx5_0, port: "1"}
            exp_annotations:
              summary: An RDMA port that jobs need is down.
              description: Port 1 of mlx5_0 on n1 has not been active for 4 minutes or more, so jobs cannot reach other nodes through it. The device's largest user is Slurm job 42. Send no more jobs to the node, and check the cable and the switch port.
              dashboard: /d/verbscope-node?var-instance=n1
              runbook: alerts.md#verbscopeportdown
          - exp_labels: {severity: warning, instance: n1, device: unmanaged, port: "1"}
            exp_annotations:
              summary: An RDMA port that jobs need is down.
              description: Port 1 of unmanaged on n1 has not been active for 4 minutes or more, so jobs cannot reach other nodes through it. It has a link, so check that the subnet manager is running.
              dashboard: /d/verbscope-node?var-instance=n1
              runbook: alerts.md#verbscopeportdown

  - name: an alert lasts until the port is active, although the agent restarts or the node reboots and so forgets
    interval: 1m
    input_series:
      - {series: 'verbscope_port_active{instance="n1", device="dead-since-boot", port="1"}', values: 1x29 stale _x19 0x799 1x20}
      - {series: 'verbscope_port_active{instance="n1", device="rebooted", port="1"}', values: 1x29 0x449 stale _x29 0x339 1x20}
      - {series: 'verbscope_port_outage{instance="n1", device="rebooted", port="1"}', values: _x30 1x449 stale}
      - {series: 'verbscope_port_active{instance="n1", device="vf", port="1"}', values: 1x29 0x449 stale _ 0x367 1x20}
      - {series: 'verbscope_port_outage{instance="n1", device="vf", port="1"}', values: _x30 1x449 stale}
      - {series: 'verbscope_device_info{instance="n1", device="vf", function="vf"}', values: 1x870}
    promql_expr_test:
      - eval_time: 14h
        expr: count by (device) (ALERTS{alertname="VerbscopePortDown", alertstate="firing"})
        exp_samples:
          - {labels: '{device="dead-since-boot"}', value: 1}
          - {labels: '{device="rebooted"}', value: 1}
          - {labels: '{device="vf"}', value: 1}
      - {eval_time: 14h20m, expr: ALERTS, exp_samples: []}

  - name: three losses of a link in half an hour fire once, by either counter; two, old ones and a reset do not
    interval: 1m
    input_series:
      - {series: 'verbscope_port_link_downs_total{instance="n1", device="by-default", port="1"}', values: 0x9 1x4 2x4 3x60}
      - {series: 'verbscope_port_link_downs_total{instance="n1", device="both", port="1"}', values: 0x9 1x9 3x60}
      - {series: 'verbscope_port_events_total{instance="n1", device="both", port="1", counter="link_downed"}', values: 40x9 42x9 47x60}
      - {series: 'verbscope_port_link_downs_total{instance="n1", device="twice", port="1"}', values: 0 2x79}
      - {series: 'verbscope_port_events_total{instance="n1", device="twice", port="1", counter="link_downed"}', values: 0 2x79}
      - {series: 'verbscope_port_events_total{instance="n1", device="twice", port="1", counter="symbol_error"}', values: 0+50x80}
      - {series: 'verbscope_port_link_downs_total{instance="n1", device="restarted", port="1"}', values: 9x14 0x65}
    alert_rule_test:
      - {eval_time: 18m, alertname: VerbscopePortFlapping}
      - eval_time: 24m
        alertname: VerbscopePortFlapping
        exp_alerts:
          - exp_labels: {severity: warning, instance: n1, device: by-default, port: "1"}
            exp_annotations:
              summary: An RDMA port keeps losing its link.
              description: Port 1 of by-default on n1 has lost its link 3 times in the last 30 minutes. Each loss can stall or kill the jobs that use it. Drain the node, and reseat or replace the cable and its transceivers.
              dashboard: /d/verbscope-node?var-instance=n1
              runbook: alerts.md#verbscopeportflapping
          - exp_labels: {severity: warning, instance: n1, device: both, port: "1"}
            exp_annotations:
              summary: An RDMA port keeps losing its link.
              description: Port 1 of both on n1 has lost its link 7 times in the last 30 minutes. Each loss can stall or kill the jobs that use it. Drain the node, and reseat or replace the cable and its transceivers.
              dashboard: /d/verbscope-node?var-instance=n1
              runbook: alerts.md#verbscopeportflapping
      - {eval_time: 60m, alertname: VerbscopePortFlapping}
