{{- define "verbscope.haproxyConfig" -}}
{{- $tls := .Values.tls }}
{{- $any := ternary "[::]:%d v4v6" ":%d" $tls.ipv6 -}}
global
  maxconn 64
  nbthread 1
  ssl-default-bind-options ssl-min-ver TLSv1.2
  # Pairs tls.crt with tls.key.
  ssl-load-extra-del-ext

defaults
  mode http
  timeout connect 5s
  timeout http-request 5s
  timeout client 30s
  timeout server 30s

frontend metrics
  bind {{ printf $any (int .Values.port) }} ssl crt /etc/tls/tls.crt
  {{- if $tls.requireClientCertificate }} ca-file /etc/tls/ca.crt verify required{{ end }}
  default_backend agent

# The kubelet has no client certificate.
frontend probes
  bind {{ printf $any (int $tls.probePort) }}
  http-request deny unless { path /-/healthy /-/ready }
  default_backend agent

backend agent
  server agent 127.0.0.1:{{ int $tls.upstreamPort }}
{{- end }}
