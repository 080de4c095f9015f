{{- define "verbscope.name" -}}
{{ .Values.nameOverride | default .Chart.Name | trunc 63 | trimSuffix "-" }}
{{- end }}

{{- define "verbscope.fullname" -}}
{{- $name := include "verbscope.name" . }}
{{- $joined := ternary .Release.Name (printf "%s-%s" .Release.Name $name) (contains $name .Release.Name) }}
{{- .Values.fullnameOverride | default $joined | trunc 63 | trimSuffix "-" }}
{{- end }}

{{- define "verbscope.selectorLabels" -}}
app.kubernetes.io/name: {{ include "verbscope.name" . | quote }}
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{/* An object's labels. Takes the root context and a map of further labels. */}}
{{- define "verbscope.labels" -}}
{{- $root := first . }}
{{- $selector := include "verbscope.selectorLabels" $root | fromYaml }}
{{- $version := dict "app.kubernetes.io/version" $root.Chart.AppVersion }}
{{- merge $selector (last .) $root.Values.commonLabels $version | toYaml }}
{{- end }}

{{/* The metadata of most objects. Takes the same. */}}
{{- define "verbscope.metadata" -}}
name: {{ include "verbscope.fullname" (first .) | quote }}
namespace: {{ (first .).Release.Namespace | quote }}
labels: {{- include "verbscope.labels" . | nindent 2 }}
{{- end }}

{{- define "verbscope.serviceAccountName" -}}
{{- $fallback := ternary (include "verbscope.fullname" .) "default" .Values.serviceAccount.create }}
{{- .Values.serviceAccount.name | default $fallback }}
{{- end }}

{{/* A container's image fields. */}}
{{- define "verbscope.image" -}}
{{- $image := .Values.image }}
{{- $version := ternary (print ":" ($image.tag | default .Chart.AppVersion)) (print "@" $image.digest) (empty $image.digest) -}}
image: {{ print $image.repository $version | quote }}
imagePullPolicy: {{ $image.pullPolicy }}
{{- end }}
