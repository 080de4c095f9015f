{{- $monitor := .Values.monitor }}
{{- if $monitor.enabled -}}
apiVersion: monitoring.coreos.com/v1
kind: {{ $monitor.kind }}
metadata: {{- include "verbscope.metadata" (list . $monitor.additionalLabels) | nindent 2 }}
spec:
  selector:
    matchLabels: {{- include "verbscope.selectorLabels" . | nindent 6 }}
  {{- with $monitor.sampleLimit }}
  sampleLimit: {{ int . }}
  {{- end }}
  {{ eq $monitor.kind "PodMonitor" | ternary "podMetricsEndpoints" "endpoints" }}:
    - port: metrics
      interval: {{ $monitor.interval }}
      scrapeTimeout: {{ $monitor.scrapeTimeout }}
      honorLabels: {{ $monitor.honorLabels }}
      {{- if .Values.tls.enabled }}
      scheme: https
      tlsConfig: {{- toYaml $monitor.tlsConfig | nindent 8 }}
      {{- end }}
      {{- with $monitor.basicAuth }}
      basicAuth: {{- toYaml . | nindent 8 }}
      {{- end }}
      # A series is named for its node, not for the agent's pod, so that it outlives an upgrade.
      relabelings:
        - {action: replace, targetLabel: job, replacement: verbscope}
        - {action: replace, targetLabel: instance, sourceLabels: [__meta_kubernetes_pod_node_name]}
        - {action: replace, targetLabel: node, sourceLabels: [__meta_kubernetes_pod_node_name]}
        - {action: labeldrop, regex: pod|container|endpoint|service}
        {{- with $monitor.relabelings }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
      {{- with $monitor.metricRelabelings }}
      metricRelabelings: {{- toYaml . | nindent 8 }}
      {{- end }}
{{- end }}
