{{- /* `helm upgrade --reuse-values` from a chart that had no such section brings no default for it. */}}
{{- if (.Values.openshift).enabled }}
{{- $account := include "verbscope.serviceAccountName" . }}
{{- if eq $account "default" }}
  {{- fail "openshift.enabled would let every pod of the namespace be privileged. Set serviceAccount.create, or a serviceAccount.name other than default." }}
{{- end -}}
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {{- include "verbscope.metadata" (list . dict) | nindent 2 }}
rules:
  - apiGroups: [security.openshift.io]
    resources: [securitycontextconstraints]
    resourceNames: [privileged]
    verbs: [use]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {{- include "verbscope.metadata" (list . dict) | nindent 2 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: {{ include "verbscope.fullname" . | quote }}
subjects:
  - kind: ServiceAccount
    name: {{ quote $account }}
    namespace: {{ .Release.Namespace | quote }}
{{- end }}
