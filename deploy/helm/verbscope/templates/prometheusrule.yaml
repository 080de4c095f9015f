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

{{- $groups := list }}
{{- range $group := (fromYaml $text).groups }}
{{- $rules := list }}
{{- range $group.rules }}
{{- $_ := merge .labels $values.alertLabels }}
{{- if $values.runbookBaseUrl }}
{{- $_ := set .annotations "runbook_url" (printf "%s/%s" (trimSuffix "/" $values.runbookBaseUrl) .annotations.runbook) }}
{{- end }}
{{- if $values.grafanaBaseUrl }}
{{- $_ := set .annotations "dashboard_url" (print (trimSuffix "/" $values.grafanaBaseUrl) .annotations.dashboard) }}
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
