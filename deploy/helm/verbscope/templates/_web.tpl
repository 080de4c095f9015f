{{/* The server's --web.config.file. Empty if clients need neither TLS nor a password. */}}
{{- define "verbscope.webConfig" -}}
{{- /* In any of its nestings. The probes would go to a port that asks for credentials. */}}
{{- if regexMatch `config(\.|":\{")file"` (toJson .Values.config | lower) }}
  {{- fail "config.web.config.file cannot be set, because the chart writes that file. Use tls and basicAuthUsers." }}
{{- end }}
{{- $config := dict }}
{{- if .Values.tls.enabled }}
  {{- $tls := dict "cert_file" "/etc/verbscope-tls/tls.crt" "key_file" "/etc/verbscope-tls/tls.key" }}
  {{- if .Values.tls.requireClientCertificate }}
    {{- $_ := set $tls "client_auth_type" "RequireAndVerifyClientCert" }}
    {{- $_ := set $tls "client_ca_file" "/etc/verbscope-tls/ca.crt" }}
  {{- end }}
  {{- with .Values.tls.minVersion }}
    {{- $_ := set $tls "min_version" . }}
  {{- end }}
  {{- $_ := set $config "tls_server_config" $tls }}
{{- else if .Values.tls.requireClientCertificate }}
  {{- fail "tls.requireClientCertificate needs tls.enabled" }}
{{- end }}
{{- with .Values.basicAuthUsers }}
  {{- $_ := set $config "basic_auth_users" . }}
{{- end }}
{{- with $config }}
  {{- toYaml . }}
{{- end }}
{{- end }}

{{/* Not the release's own name, which a site may have given to the Secret with its certificate. */}}
{{- define "verbscope.webConfigName" -}}
{{ include "verbscope.fullname" . }}-web-config
{{- end }}
