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
              summary: An RDMA adapter has room for fewer processes than others of its model.
              description: The PCI memory window (BAR) of a on n3, at 8MiB, is only 25% of the size that the best-equipped MT4123 adapters have. It holds the doorbell pages (UARs) that every process needs, so a job that fits on other nodes may fail on this one. Compare "mlxconfig query" with that of such a node.
              dashboard: /d/verbscope-fleet
              runbook: alerts.md#verbscopebarsmallerthanpeers
      - eval_time: 35m
        alertname: VerbscopeLimitSmallerThanPeers
        exp_alerts:
          - exp_labels: {severity: info, instance: n2, device: a, resource: qp, driver: mlx5, model: MT4123, function: pf}
            exp_annotations:
              summary: An RDMA adapter reports a smaller limit than others of its model.
              description: a on n2 allows 131072 QPs, only 50% of what the best-equipped MT4123 adapters allow. A job that fits on other nodes may fail on this one. Compare its firmware, kernel and module parameters with those of such a node.
              dashboard: /d/verbscope-fleet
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
              summary: An RDMA kernel module has been left with a debug switch on.
              description: On n1, the debug switch debug_level of the module mlx4_core has been on for 30 minutes or more. It can flood the kernel log and slow RDMA traffic. Run "verbscope status" on the node for the command that turns it off.
              dashboard: /d/verbscope-node?var-instance=n1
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
              description: On n1, the module ib_ipoib writes 50 lines a second to the kernel log, which can slow RDMA traffic. Run "dmesg | tail" on the node to see what it reports.
              dashboard: /d/verbscope-node?var-instance=n1
              runbook: alerts.md#verbscopekernellogflood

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

  - name: where the small BARs and limits are the majority, each of them is named
    interval: 1m
    input_series:
      - {series: 'verbscope_device_info{instance="old1", device="a", driver="mlx5", model="MT4126", function="vf"}', values: 1x40}
      - {series: 'verbscope_device_bar_bytes{instance="old1", device="a"}', values: 2097152x40}
      - {series: 'verbscope_device_limit{instance="old1", device="a", resource="qp"}', values: 4096x40}
      - {series: 'verbscope_device_limit_info{instance="old1", device="a", resource="qp", basis="reported"}', values: 1x40}
      - {series: 'verbscope_device_info{instance="old2", device="a", driver="mlx5", model="MT4126", function="vf"}', values: 1x40}
      - {series: 'verbscope_device_bar_bytes{instance="old2", device="a"}', values: 2097152x40}
      - {series: 'verbscope_device_limit{instance="old2", device="a", resource="qp"}', values: 4096x40}
      - {series: 'verbscope_device_limit_info{instance="old2", device="a", resource="qp", basis="reported"}', values: 1x40}
      - {series: 'verbscope_device_info{instance="new1", device="a", driver="mlx5", model="MT4126", function="vf"}', values: 1x40}
      - {series: 'verbscope_device_bar_bytes{instance="new1", device="a"}', values: 268435456x40}
      - {series: 'verbscope_device_limit{instance="new1", device="a", resource="qp"}', values: 131072x40}
      - {series: 'verbscope_device_limit_info{instance="new1", device="a", resource="qp", basis="reported"}', values: 1x40}
    promql_expr_test:
      - eval_time: 35m
        expr: count by (alertname, instance) (ALERTS{alertstate="firing"})
        exp_samples:
          - {labels: '{alertname="VerbscopeBarSmallerThanPeers", instance="old1"}', value: 1}
          - {labels: '{alertname="VerbscopeBarSmallerThanPeers", instance="old2"}', value: 1}
          - {labels: '{alertname="VerbscopeLimitSmallerThanPeers", instance="old1"}', value: 1}
          - {labels: '{alertname="VerbscopeLimitSmallerThanPeers", instance="old2"}', value: 1}

  - name: queues fire when they are a large part of memory and more than what is left, not for either alone
    interval: 1m
    input_series:
      - {series: 'verbscope_host_memory_bytes{instance="n1"}', values: 274877906944x30}
      - {series: 'verbscope_host_memory_available_bytes{instance="n1"}', values: 214748364800x9 12884901888x20}
      - {series: 'verbscope_device_buffer_bytes{instance="n1", device="mlx5_0", queue="qp"}', values: 1073741824x9 21474836480x20}
      - {series: 'verbscope_device_buffer_bytes{instance="n1", device="mlx5_1", queue="qp"}', values: 1073741824x9 21474836480x20}
      - {series: 'verbscope_host_memory_bytes{instance="roomy"}', values: 274877906944x30}
      - {series: 'verbscope_host_memory_available_bytes{instance="roomy"}', values: 161061273600x30}
      - {series: 'verbscope_device_buffer_bytes{instance="roomy", device="mlx5_0", queue="qp"}', values: 32212254720x30}
      - {series: 'verbscope_device_buffer_bytes{instance="roomy", device="mlx5_1", queue="qp"}', values: 32212254720x30}
      - {series: 'verbscope_host_memory_bytes{instance="full-of-data"}', values: 274877906944x30}
      - {series: 'verbscope_host_memory_available_bytes{instance="full-of-data"}', values: 1073741824x30}
      - {series: 'verbscope_device_buffer_bytes{instance="full-of-data", device="mlx5_0", queue="qp"}', values: 2147483648x30}
      - {series: 'verbscope_device_buffer_bytes{instance="full-of-data", device="mlx5_1", queue="qp"}', values: 2147483648x30}
      - {series: 'verbscope_owner_buffer_bytes{instance="n1", device="mlx5_0", queue="qp", scope="process", slurm_job_id="42"}', values: _x10 20401094656x20}
      - {series: 'verbscope_owner_buffer_bytes{instance="n1", device="mlx5_1", queue="qp", scope="process", slurm_job_id="42"}', values: _x10 20401094656x20}
    alert_rule_test:
      - {eval_time: 9m, alertname: VerbscopeQueueMemoryHigh}
      - eval_time: 15m
        alertname: VerbscopeQueueMemoryHigh
        exp_alerts:
          - exp_labels: {severity: warning, instance: n1}
            exp_annotations:
              summary: RDMA queues take so much of a node's memory that it may run out.
              description: RDMA queues take 40GiB of the memory of n1, and only 12GiB is still available. Queue memory cannot be swapped out, so the kernel may soon kill processes. The largest holder, with 38GiB, is Slurm job 42. Run fewer ranks on the node, or use shorter queues or a transport with fewer QPs (UD, XRC or DC).
              owner: 'Largest holder now, with 38GiB: Slurm job 42'
              dashboard: /d/verbscope-node?var-instance=n1
              runbook: alerts.md#verbscopequeuememoryhigh
