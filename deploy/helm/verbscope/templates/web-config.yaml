{{- with include "verbscope.webConfig" . -}}
apiVersion: v1
kind: Secret
metadata:
  name: {{ include "verbscope.webConfigName" $ | quote }}
  namespace: {{ $.Release.Namespace | quote }}
  labels: {{- include "verbscope.labels" (list $ dict) | nindent 4 }}
data:
  web.yaml: {{ b64enc . }}
{{- end }}
