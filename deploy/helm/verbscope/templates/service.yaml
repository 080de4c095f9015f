{{- /* Its name has the address of every agent, for `verbscope why --nodes` and for a ServiceMonitor. */ -}}
apiVersion: v1
kind: Service
metadata: {{- include "verbscope.metadata" (list . dict) | nindent 2 }}
spec:
  clusterIP: None
  # An agent that is not ready must count as one that did not answer.
  publishNotReadyAddresses: true
  selector: {{- include "verbscope.selectorLabels" . | nindent 4 }}
  ports:
    - {name: metrics, port: {{ int .Values.port }}, targetPort: metrics}
