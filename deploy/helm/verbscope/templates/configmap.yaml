apiVersion: v1
kind: ConfigMap
metadata: {{- include "verbscope.metadata" (list . dict) | nindent 2 }}
data:
  verbscope.yaml: | {{- include "verbscope.config" . | nindent 4 }}
