rule_files: [../../../deploy/prometheus/alerts.yaml]
evaluation_interval: 1m
tests:
  - name: an agent that stays down fires, and a restart or another job's target does not
    interval: 1m
    input_series:
      - {series: 'up{job="verbscope", instance="n1"}', values: 1 0x3 1x14 0x20}
      - {series: 'up{job="node", instance="n1"}', values: 0x40}
    alert_rule_test:
      - {eval_time: 15m, alertname: VerbscopeAgentDown}
      - eval_time: 35m
        alertname: VerbscopeAgentDown
        exp_alerts:
          - exp_labels: {severity: warning, job: verbscope, instance: n1}
            exp_annotations:
              summary: Prometheus cannot reach a verbscope agent.
              description: The agent on n1 has not answered for 10 minutes or more, so no other RDMA alert can fire for that node. Check that the node is up, and then look at "systemctl status verbscope" or at the agent's pod.
              dashboard: /d/verbscope-fleet
              runbook: alerts.md#verbscopeagentdown

  - name: a sample that has grown old fires, and so does an agent that never had one
    interval: 1m
    input_series:
      - {series: 'verbscope_build_info{instance="n1", version="0.1.0"}', values: 1x30}
      - {series: 'verbscope_sample_age_seconds{instance="n1"}', values: 10x9 60+60x20}
      - {series: 'verbscope_build_info{instance="n2", version="0.1.0"}', values: _x10 1x20}
    alert_rule_test:
      - {eval_time: 9m, alertname: VerbscopeAgentStale}
      - eval_time: 19m
        alertname: VerbscopeAgentStale
        exp_alerts:
          - exp_labels: {severity: warning, instance: n1}
            exp_annotations:
              summary: A verbscope agent answers but has no fresh figures.
              description: The agent on n1 took its last sample 10m 0s ago, so no other RDMA alert can fire for that node. Read the agent's log (in Kubernetes, that of the container "collector"), and restart it.
              dashboard: /d/verbscope-node?var-instance=n1
              runbook: alerts.md#verbscopeagentstale
          - exp_labels: {severity: warning, instance: n2}
            exp_annotations:
              summary: A verbscope agent answers but has no fresh figures.
              description: The agent on n2 has not taken a sample yet, so no other RDMA alert can fire for that node. Read the agent's log (in Kubernetes, that of the container "collector"), and restart it.
              dashboard: /d/verbscope-node?var-instance=n2
              runbook: alerts.md#verbscopeagentstale

  - name: a collector that keeps failing fires, and one that fails for a moment does not
    interval: 1m
    input_series:
      - {series: 'verbscope_collector_success{instance="n1", collector="netlink"}', values: 1 0x3 1x14 0x20}
    alert_rule_test:
      - {eval_time: 19m, alertname: VerbscopeAgentBlind}
      - eval_time: 36m
        alertname: VerbscopeAgentBlind
        exp_alerts:
          - exp_labels: {severity: warning, instance: n1, collector: netlink}
            exp_annotations:
              summary: A verbscope agent cannot read one of its sources.
              description: The netlink collector of the agent on n1 has been failing for 15 minutes or more, so some figures and their alerts are missing. Run "verbscope status" on the node for the cause and the fix.
              dashboard: /d/verbscope-node?var-instance=n1
              runbook: alerts.md#verbscopeagentblind
