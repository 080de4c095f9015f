rule_files: [../../../deploy/prometheus/alerts.yaml]
evaluation_interval: 1m
tests:
  - name: firmware that stays stopped pages once, although its device is removed too, and until it is back
    interval: 1m
    input_series:
      - {series: 'verbscope_device_fault{instance="n1", device="mlx5_0", cause="firmware_fault"}', values: 1x9 stale}
      - {series: 'verbscope_device_fault{instance="n1", device="mlx5_0", cause="device_removed"}', values: 1x9 stale}
    alert_rule_test:
      - {eval_time: 0m, alertname: VerbscopeFirmwareStopped}
      - eval_time: 1m
        alertname: VerbscopeFirmwareStopped
        exp_alerts:
          - exp_labels: {severity: critical, instance: n1, device: mlx5_0, cause: firmware_fault}
            exp_annotations:
              summary: An RDMA adapter's firmware has stopped.
              description: The driver of mlx5_0 on n1 has logged that the adapter's firmware has stopped, and has not recovered it. Its ports may still read as active. Drain the node, and run "verbscope status" on it for the line from the kernel's log and the fix.
              dashboard: /d/verbscope-node?var-instance=n1
              runbook: alerts.md#verbscopefirmwarestopped
      - {eval_time: 5m, alertname: VerbscopeAdapterVanished}
      - {eval_time: 10m, alertname: VerbscopeFirmwareStopped}

  - name: an adapter that stays away pages, but not one that is reset
    interval: 1m
    input_series:
      - {series: 'verbscope_device_fault{instance="n1", device="mlx5_0", cause="device_removed"}', values: 1x9 stale}
      - {series: 'verbscope_device_fault{instance="n2", device="mlx5_0", cause="device_removed"}', values: 1 1 stale}
      - {series: 'verbscope_device_recent_events{instance="n2", device="mlx5_0", change="device_removed"}', values: 1x9}
    alert_rule_test:
      - {eval_time: 1m, alertname: VerbscopeAdapterVanished}
      - eval_time: 2m
        alertname: VerbscopeAdapterVanished
        exp_alerts:
          - exp_labels: {severity: critical, instance: n1, device: mlx5_0, cause: device_removed}
            exp_annotations:
              summary: An RDMA adapter has vanished.
              description: mlx5_0 on n1 has left the PCI bus, or was removed while programs were using it, and has not come back for 2 minutes or more. Drain the node, and run "verbscope status" and "dmesg" on it.
              dashboard: /d/verbscope-node?var-instance=n1
              runbook: alerts.md#verbscopeadaptervanished
      - {eval_time: 10m, alertname: VerbscopeAdapterVanished}
