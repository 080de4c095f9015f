apiVersion: v1
kind: ConfigMap
metadata: {{- include "verbscope.metadata" (list . dict) | nindent 2 }}
data:
  verbscope.yaml: | {{- include "verbscope.config" . | nindent 4 }}
  {{- if .Values.tls.enabled }}
  haproxy.cfg: | {{- include "verbscope.haproxyConfig" . | nindent 4 }}
  {{- end }}
