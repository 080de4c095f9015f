{{- /* `helm upgrade --reuse-values` from a chart that had no such section brings no default for it. */}}
{{- if (.Values.events).enabled }}
{{- $account := include "verbscope.serviceAccountName" . }}
{{- if eq $account "default" }}
  {{- fail "events.enabled would let every pod of the namespace create Events anywhere. Set serviceAccount.create, or a serviceAccount.name other than default." }}
{{- end }}
{{- /* Releases in two namespaces may have the same name. */}}
{{- $name := printf "%s-%s-events" .Release.Namespace (include "verbscope.fullname" .) -}}
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ quote $name }}
  labels: {{- include "verbscope.labels" (list . dict) | nindent 4 }}
rules:
  - apiGroups: [events.k8s.io]
    resources: [events]
    verbs: [create]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: {{ quote $name }}
  labels: {{- include "verbscope.labels" (list . dict) | nindent 4 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: {{ quote $name }}
subjects:
  - kind: ServiceAccount
    name: {{ quote $account }}
    namespace: {{ .Release.Namespace | quote }}
{{- end }}
