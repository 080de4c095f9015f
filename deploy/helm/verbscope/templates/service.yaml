{{- if and .Values.monitor.enabled (eq .Values.monitor.kind "ServiceMonitor") -}}
apiVersion: v1
kind: Service
metadata: {{- include "verbscope.metadata" (list . dict) | nindent 2 }}
spec:
  clusterIP: None
  selector: {{- include "verbscope.selectorLabels" . | nindent 4 }}
  ports:
    - {name: metrics, port: {{ int .Values.port }}, targetPort: metrics}
{{- end }}
