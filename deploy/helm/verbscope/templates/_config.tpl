{{/*
The agent's config file: the user's, with the paths of the pod's mounts laid over it. They are in the file and
not in flags so that a command run by `kubectl exec` gets them too.

The agent takes `Path: {pod-logs: x}` and `path.pod_logs: x` for the same key, and refuses a key that is set
twice. So the user's keys are brought to the first form's nesting and the second's spelling before the merge.
*/}}
{{- define "verbscope.config" -}}
{{- $own := dict
  "state" (dict "dir" "/var/lib/verbscope")
  "peak" (dict "file" "/var/lib/verbscope/peak.json")
  "path" (dict "sysfs" "/host/sys" "pod_logs" "/host/pod-logs" "container_logs" "/host/container-logs") }}
{{- if regexMatch `"events(\.|":\{[^}]*")enabled":"?(true|yes|on|1)` (toJson .Values.config | lower) }}
  {{- fail "config.events.enabled would leave the agent without a token. Set events.enabled at the top level." }}
{{- end }}
{{- $config := deepCopy $own }}
{{- range $key, $value := .Values.config }}
  {{- $parts := include "verbscope.configKey" $key | splitn "." 2 }}
  {{- $section := $parts._0 }}
  {{- if hasKey $own $section }}
    {{- $entries := ternary ($value | default dict) (dict $parts._1 $value) (empty $parts._1) }}
    {{- if not (kindIs "map" $entries) }}
      {{- fail (printf "config.%s must be a section of keys and values" $key) }}
    {{- end }}
    {{- range $written, $setting := $entries }}
      {{- $name := include "verbscope.configKey" $written }}
      {{- if not (hasKey (get $own $section) $name) }}
        {{- $_ := set (get $config $section) $name $setting }}
      {{- end }}
    {{- end }}
  {{- else }}
    {{- $_ := set $config $key $value }}
  {{- end }}
{{- end }}
{{- toYaml $config }}
{{- end }}

{{- define "verbscope.configKey" -}}
{{ trim . | lower | replace "-" "_" }}
{{- end }}
