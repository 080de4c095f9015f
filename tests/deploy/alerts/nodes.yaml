rule_files: [../../../deploy/prometheus/alerts.yaml]
evaluation_interval: 1m
tests:
  - name: a BAR or a reported limit is judged against devices of the same model and function
    interval: 1m
    input_series:
      - {series: 'verbscope_device_info{instance="n1", device="a", driver="mlx5", model="MT4123", function="pf"}', values: 1x40}
      - {series: 'verbscope_device_info{instance="n2", device="a", driver="mlx5", model="MT4123", function="pf"}', values: 1x40}
      - {series: 'verbscope_device_info{instance="n3", device="a", driver="mlx5", model="MT4123", function="pf"}', values: 1x40}
      - {series: 'verbscope_device_info{instance="n4", device="a", driver="mlx5", model="MT4123", function="pf"}', values: 1x40}
      - {series: 'verbscope_device_info{instance="n1", device="vf", driver="mlx5", model="MT4123", function="vf"}', values: 1x40}
      - {series: 'verbscope_device_bar_bytes{instance="n1", device="a"}', values: 33554432x40}
      - {series: 'verbscope_device_bar_bytes{instance="n2", device="a"}', values: 33554432x40}
      - {series: 'verbscope_device_bar_bytes{instance="n3", device="a"}', values: 8388608x40}
      - {series: 'verbscope_device_bar_bytes{instance="n1", device="vf"}', values: 1048576x40}
      - {series: 'verbscope_device_limit{instance="n1", device="a", resource="qp"}', values: 262144x40}
      - {series: 'verbscope_device_limit{instance="n2", device="a", resource="qp"}', values: 131072x40}
      - {series: 'verbscope_device_limit{instance="n3", device="a", resource="qp"}', values: 262144x40}
      - {series: 'verbscope_device_limit{instance="n4", device="a", resource="qp"}', values: 1000x40}
      - {series: 'verbscope_device_limit_info{instance="n1", device="a", resource="qp", basis="reported"}', values: 1x40}
      - {series: 'verbscope_device_limit_info{instance="n2", device="a", resource="qp", basis="reported"}', values: 1x40}
      - {series: 'verbscope_device_limit_info{instance="n3", device="a", resource="qp", basis="reported"}', values: 1x40}
      - {series: 'verbscope_device_limit_info{instance="n4", device="a", resource="qp", basis="configured"}', values: 1x40}
      - {series: 'verbscope_device_info{instance="n1", device="filled", driver="mlx5", model="MT4123", function="pf"}', values: 1x40}
      - {series: 'verbscope_device_limit{instance="n1", device="filled", resource="qp"}', values: 90000x40}
      - {series: 'verbscope_device_limit_info{instance="n1", device="filled", resource="qp", basis="observed"}', values: 1x40}
    alert_rule_test:
      - {eval_time: 20m, alertname: VerbscopeBarSmallerThanPeers}
      - {eval_time: 20m, alertname: VerbscopeLimitSmallerThanPeers}
      - eval_time: 35m
        alertname: VerbscopeBarSmallerThanPeers
        exp_alerts:
          - exp_labels: {severity: info, instance: n3, device: a, driver: mlx5, model: MT4123, function: pf}
            exp_annotations:
              summary: An adapter has a smaller BAR, and so fewer UARs, than others of its model.
              description: The BAR of a on n3 is 25% of the median for MT4123.
              runbook: alerts.md#verbscopebarsmallerthanpeers
      - eval_time: 35m
        alertname: VerbscopeLimitSmallerThanPeers
        exp_alerts:
          - exp_labels: {severity: info, instance: n2, device: a, resource: qp, driver: mlx5, model: MT4123, function: pf}
            exp_annotations:
              summary: An adapter reports a smaller limit than others of its model.
              description: The qp limit of a on n2 is 50% of the median for MT4123.
              runbook: alerts.md#verbscopelimitsmallerthanpeers

  - name: a debug switch that stays on fires, and a short look does not
    interval: 1m
    input_series:
      - {series: 'verbscope_debug_enabled{instance="n1", module="mlx4_core", parameter="debug_level"}', values: 1x10 stale _x8 1x40}
    alert_rule_test:
      - {eval_time: 35m, alertname: VerbscopeDebugEnabled}
      - eval_time: 55m
        alertname: VerbscopeDebugEnabled
        exp_alerts:
          - exp_labels: {severity: warning, instance: n1, module: mlx4_core, parameter: debug_level}
            exp_annotations:
              summary: An RDMA kernel module has a debug switch on.
              description: debug_level of mlx4_core is on, on n1.
              runbook: alerts.md#verbscopedebugenabled

  - name: a lasting flood of the kernel log fires, and one burst does not
    interval: 1m
    input_series:
      - {series: 'verbscope_kernel_log_lines_total{instance="n1", module="ib_ipoib"}', values: 0x4 9000x14 9000+3000x20}
    alert_rule_test:
      - {eval_time: 9m, alertname: VerbscopeKernelLogFlood}
      - {eval_time: 12m, alertname: VerbscopeKernelLogFlood}
      - eval_time: 35m
        alertname: VerbscopeKernelLogFlood
        exp_alerts:
          - exp_labels: {severity: warning, instance: n1, module: ib_ipoib}
            exp_annotations:
              summary: An RDMA kernel module is flooding the kernel log.
              description: ib_ipoib on n1 writes 50 lines a second.
              runbook: alerts.md#verbscopekernellogflood

  - name: a port that polls or has lost its link fires, and one that was always disabled does not
    interval: 1m
    input_series:
      - {series: 'verbscope_port_active{instance="n1", device="unused", port="1"}', values: 0x60}
      - {series: 'verbscope_port_physical_state_id{instance="n1", device="unused", port="1"}', values: 3x60}
      - {series: 'verbscope_port_active{instance="n1", device="roce", port="1"}', values: 1x19 0x40}
      - {series: 'verbscope_port_physical_state_id{instance="n1", device="roce", port="1"}', values: 5x19 3x40}
      - {series: 'verbscope_port_active{instance="n1", device="polling", port="1"}', values: _x40 0x20}
      - {series: 'verbscope_port_physical_state_id{instance="n1", device="polling", port="1"}', values: _x40 2x20}
    alert_rule_test:
      - {eval_time: 19m, alertname: VerbscopePortDown}
      - eval_time: 30m
        alertname: VerbscopePortDown
        exp_alerts:
          - exp_labels: {severity: warning, instance: n1, device: roce, port: "1"}
            exp_annotations:
              summary: An RDMA port is not active.
              description: Port 1 of roce on n1 is not active.
              runbook: alerts.md#verbscopeportdown
    promql_expr_test:
      - eval_time: 50m
        expr: count by (device) (ALERTS{alertstate="firing"})
        exp_samples: [{labels: '{device="roce"}', value: 1}, {labels: '{device="polling"}', value: 1}]

  - name: the 508 UARs that the usual BAR gives with 64 KiB pages fire nothing, even beside nodes with 4 KiB pages
    interval: 1m
    input_series:
      - {series: 'verbscope_device_info{instance="n1", device="a", driver="mlx5", model="MT4129", function="pf"}', values: 1x40}
      - {series: 'verbscope_device_bar_bytes{instance="n1", device="a"}', values: 33554432x40}
      - {series: 'verbscope_device_limit{instance="n1", device="a", resource="uar"}', values: 8188x40}
      - {series: 'verbscope_device_limit_info{instance="n1", device="a", resource="uar", basis="derived"}', values: 1x40}
      - {series: 'verbscope_device_info{instance="n2", device="a", driver="mlx5", model="MT4129", function="pf"}', values: 1x40}
      - {series: 'verbscope_device_bar_bytes{instance="n2", device="a"}', values: 33554432x40}
      - {series: 'verbscope_device_limit{instance="n2", device="a", resource="uar"}', values: 8188x40}
      - {series: 'verbscope_device_limit_info{instance="n2", device="a", resource="uar", basis="derived"}', values: 1x40}
      - {series: 'verbscope_device_info{instance="grace", device="a", driver="mlx5", model="MT4129", function="pf"}', values: 1x40}
      - {series: 'verbscope_device_bar_bytes{instance="grace", device="a"}', values: 33554432x40}
      - {series: 'verbscope_device_limit{instance="grace", device="a", resource="uar"}', values: 508x40}
      - {series: 'verbscope_device_limit_info{instance="grace", device="a", resource="uar", basis="derived"}', values: 1x40}
    promql_expr_test:
      - {eval_time: 40m, expr: ALERTS, exp_samples: []}
