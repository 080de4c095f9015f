# Alertmanager's half of "one incident, one notification". Prometheus must load incidents.yaml beside alerts.yaml.
# Use this file as it is, or copy its routes, inhibit rules, template and receivers into your own.
templates: [verbscope.tmpl]

route:
  receiver: verbscope
  routes:
    # RdmaIncident tells of these.
    - matchers:
        - alertname =~ "Verbscope(Device.+|Firmware.+|AdapterVanished|Port.+|.+Failed|Owner.+|MemlockTooSmall|IdleContexts)"
        - severity != "info"
      receiver: verbscope-folded

    - matchers: ['alertname =~ "RdmaIncident|Verbscope.+"']
      receiver: verbscope
      group_by: [alertname, job, kind, workload, severity]
      # A warning waits to see whether it turns critical, or is only the echo of a fault on another node.
      group_wait: 5m
      group_interval: 5m
      repeat_interval: 12h
      routes:
        # Long enough for the other nodes of a job to be scraped.
        - matchers: ['severity = "critical"']
          group_wait: 2m

inhibit_rules:
  - source_matchers: ['alertname = "RdmaIncident"', 'severity = "critical"']
    target_matchers: ['alertname = "RdmaIncident"', 'severity = "warning"']
    equal: [job, kind, subject]
  # The flood is told first, and its runbook leads to the switch.
  - source_matchers: ['alertname = "VerbscopeKernelLogFlood"']
    target_matchers: ['alertname = "VerbscopeDebugEnabled"']
    equal: [job, instance, module]

receivers:
  - name: verbscope-folded
  - name: verbscope
    email_configs:
      - to: root@localhost
        from: alertmanager@localhost
        smarthost: localhost:25
        require_tls: false
        headers: {Subject: '{{ template "verbscope.title" . }}'}
        text: '{{ template "verbscope.text" . }}'
        html: ""
