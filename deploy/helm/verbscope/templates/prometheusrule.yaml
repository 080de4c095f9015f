{{- $values := .Values.prometheusRule }}
{{- if $values.enabled }}

{{- $text := .Files.Get "files/alerts.yaml" | required "files/alerts.yaml is a link into the repository: install from a checkout, or from the output of helm package" }}
{{- range $name, $value := $values.thresholds }}
{{- $text = regexReplaceAll (printf "(?m)[0-9.]+ # %s$" $name) $text (printf "%s # %s" (toJson $value) $name) }}
{{- end }}
{{- range $values.disabledAlerts }}
{{- if not (contains (printf "alert: %s\n" .) $text) }}
{{- fail (printf "prometheusRule.disabledAlerts: no alert is named %s; docs/alerts.md lists them" .) }}
{{- end }}
{{- end }}

{{- $all := (fromYaml $text).groups }}
{{- if $values.incidents }}
{{- $all = concat $all (.Files.Get "files/incidents.yaml" | fromYaml).groups }}
{{- end }}

{{- $groups := list }}
{{- range $group := $all }}
{{- $rules := list }}
{{- range $group.rules }}
{{- if .alert }}
{{- if $values.alertLabels }}
{{- $_ := set . "labels" (merge (.labels | default dict) $values.alertLabels) }}
{{- end }}
{{- if $values.runbookBaseUrl }}
{{- $_ := set .annotations "runbook_url" (printf "%s/%s" (trimSuffix "/" $values.runbookBaseUrl) .annotations.runbook) }}
{{- end }}
{{- if $values.grafanaBaseUrl }}
{{- $_ := set .annotations "dashboard_url" (print (trimSuffix "/" $values.grafanaBaseUrl) .annotations.dashboard) }}
{{- end }}
{{- end }}
{{- if not (has .alert $values.disabledAlerts) }}
{{- $rules = append $rules . }}
{{- end }}
{{- end }}
{{- if $rules }}
{{- $groups = append $groups (set $group "rules" $rules) }}
{{- end }}
{{- end -}}

apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata: {{- include "verbscope.metadata" (list . $values.additionalLabels) | nindent 2 }}
spec:
  groups: {{- toYaml $groups | nindent 4 }}
{{- end }}
