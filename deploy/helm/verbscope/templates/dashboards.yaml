{{- if .Values.dashboards.enabled }}
{{- range $path, $_ := .Files.Glob "files/dashboards/*.json" }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "verbscope.fullname" $ }}-dashboard-{{ base $path | trimPrefix "verbscope-" | trimSuffix ".json" }}
  namespace: {{ $.Values.dashboards.namespace | default $.Release.Namespace | quote }}
  labels: {{- include "verbscope.labels" (list $ $.Values.dashboards.labels) | nindent 4 }}
  annotations: {{- toYaml $.Values.dashboards.annotations | nindent 4 }}
data:
  {{ base $path }}: | {{- $.Files.Get $path | nindent 4 }}
{{- end }}
{{- end }}
