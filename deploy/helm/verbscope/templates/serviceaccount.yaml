{{- if .Values.serviceAccount.create -}}
apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ include "verbscope.serviceAccountName" . | quote }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "verbscope.labels" (list . dict) | nindent 4 }}
automountServiceAccountToken: false
{{- end }}
