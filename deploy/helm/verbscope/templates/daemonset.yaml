{{- $tls := .Values.tls }}
{{- with pick $tls "image" "resources" "upstreamPort" "ipv6" | keys | sortAlpha }}
  {{- $instead := ternary " For IPv6, set ipv6 at the top level." "" (has "ipv6" .) }}
  {{- fail (printf "the chart no longer has tls.%s. Remove that from your values, and upgrade with -f and without --reuse-values; `helm get values` prints them.%s" (join ", tls." .) $instead) }}
{{- end }}
{{- $webConfig := include "verbscope.webConfig" . }}
{{- $image := include "verbscope.image" . }}
{{- $everyAddress := ternary "" "[::]" (empty .Values.ipv6) }}
{{- /* The kubelet has no client certificate and no password. */}}
{{- $probePort := ternary .Values.port $tls.probePort (empty $webConfig) | int }}
{{- $events := (.Values.events).enabled }}
{{- $stateFolder := .Values.hostPaths.state }}
{{- $checksum := print (include (print .Template.BasePath "/configmap.yaml") .) $webConfig | sha256sum -}}
apiVersion: apps/v1
kind: DaemonSet
metadata: {{- include "verbscope.metadata" (list . dict) | nindent 2 }}
spec:
  selector:
    matchLabels: {{- include "verbscope.selectorLabels" . | nindent 6 }}
  updateStrategy: {{- toYaml .Values.updateStrategy | nindent 4 }}
  template:
    metadata:
      labels: {{- include "verbscope.labels" (list . .Values.podLabels) | nindent 8 }}
      annotations:
        {{- merge (dict "checksum/config" $checksum) .Values.podAnnotations | toYaml | nindent 8 }}
    spec:
      serviceAccountName: {{ include "verbscope.serviceAccountName" . | quote }}
      automountServiceAccountToken: false
      enableServiceLinks: false
      # The kernel names an object's process only to a reader in that process's PID namespace.
      hostPID: true
      hostNetwork: {{ .Values.hostNetwork }}
      {{- if .Values.hostNetwork }}
      # So that a command in the pod finds the other agents by the Service's name.
      dnsPolicy: ClusterFirstWithHostNet
      {{- end }}
      {{- range $field := list "imagePullSecrets" "nodeSelector" "tolerations" "affinity" }}
      {{- with get $.Values $field }}
      {{ $field }}: {{- toYaml . | nindent 8 }}
      {{- end }}
      {{- end }}
      {{- with .Values.priorityClassName }}
      priorityClassName: {{ quote . }}
      {{- end }}
      {{- with .Values.podSecurityContext }}
      securityContext: {{- toYaml . | nindent 8 }}
      {{- end }}
      containers:
        - name: collector
          {{- $image | nindent 10 }}
          args:
            - snapshot
            - --gzip
            - --follow
            - /run/verbscope/snapshot.json
            - --config.file=/etc/verbscope/verbscope.yaml
            - --node.name=$(NODE_NAME)
            {{- range .Values.collector.extraArgs }}
            - {{ quote . }}
            {{- end }}
          env:
            - {name: NODE_NAME, valueFrom: {fieldRef: {fieldPath: spec.nodeName}}}
          securityContext: {{- toYaml .Values.collector.securityContext | nindent 12 }}
          resources: {{- toYaml .Values.collector.resources | nindent 12 }}
          volumeMounts:
            - {name: config, mountPath: /etc/verbscope, readOnly: true}
            - {name: snapshots, mountPath: /run/verbscope}
            - {name: state, mountPath: /var/lib/verbscope}
            - {name: sys, mountPath: /host/sys, readOnly: true, mountPropagation: HostToContainer}
            - {name: dev, mountPath: /dev, readOnly: true}
            - {name: pod-logs, mountPath: /host/pod-logs, readOnly: true}
            - {name: container-logs, mountPath: /host/container-logs, readOnly: true}
            {{- with .Values.collector.extraVolumeMounts }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
          # The default place is in /dev, which here is the host's.
          terminationMessagePath: /run/termination-log
          terminationMessagePolicy: FallbackToLogsOnError
        - name: server
          {{- $image | nindent 10 }}
          args:
            - serve
            - --replay=/run/verbscope/snapshot.json
            - --config.file=/etc/verbscope/verbscope.yaml
            {{- /* Addresses add up, and one in extraArgs is meant to take the place of this one. */}}
            {{- if not (contains "--web.listen-address" (join " " .Values.server.extraArgs)) }}
            - --web.listen-address={{ $everyAddress }}:{{ int .Values.port }}
            {{- end }}
            {{- if $webConfig }}
            - --web.probe-address={{ $everyAddress }}:{{ $probePort }}
            - --web.config.file=/etc/verbscope-web/web.yaml
            {{- end }}
            {{- if $events }}
            - --events.enabled
            {{- end }}
            {{- range .Values.server.extraArgs }}
            - {{ quote . }}
            {{- end }}
          ports:
            - {name: metrics, containerPort: {{ int .Values.port }}}
          livenessProbe:
            httpGet: {path: /-/healthy, port: {{ $probePort }}}
            {{- toYaml .Values.server.livenessProbe | nindent 12 }}
          readinessProbe:
            httpGet: {path: /-/ready, port: {{ $probePort }}}
            {{- toYaml .Values.server.readinessProbe | nindent 12 }}
          securityContext: {{- toYaml .Values.server.securityContext | nindent 12 }}
          resources: {{- toYaml .Values.server.resources | nindent 12 }}
          volumeMounts:
            - {name: config, mountPath: /etc/verbscope, readOnly: true}
            - {name: snapshots, mountPath: /run/verbscope, readOnly: true}
            - {name: state, mountPath: /var/lib/verbscope, readOnly: true}
            {{- if $webConfig }}
            - {name: web-config, mountPath: /etc/verbscope-web, readOnly: true}
            {{- end }}
            {{- if $tls.enabled }}
            - {name: tls, mountPath: /etc/verbscope-tls, readOnly: true}
            {{- end }}
            {{- if $events }}
            - {name: token, mountPath: /var/run/secrets/kubernetes.io/serviceaccount, readOnly: true}
            {{- end }}
            {{- with .Values.server.extraVolumeMounts }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
          terminationMessagePolicy: FallbackToLogsOnError
      volumes:
        - name: config
          configMap: {name: {{ include "verbscope.fullname" . | quote }}}
        - name: snapshots
          emptyDir: {medium: Memory}
        - name: state
          {{- if $stateFolder }}
          hostPath: {path: {{ quote $stateFolder }}, type: DirectoryOrCreate}
          {{- else }}
          emptyDir: {}
          {{- end }}
        # With debugfs and the cgroup tree, which a container's own /sys lacks. The census reads kernel/btf and module.
        - name: sys
          hostPath: {path: /sys, type: Directory}
        # A container's own /dev is a copy made at its start, and /dev/infiniband comes and goes
        # with the drivers. Only the host's /dev shows a device that is added later.
        - name: dev
          hostPath: {path: /dev, type: Directory}
        - name: pod-logs
          hostPath: {path: {{ quote .Values.hostPaths.podLogs }}}
        - name: container-logs
          hostPath: {path: {{ quote .Values.hostPaths.containerLogs }}}
        {{- if $webConfig }}
        - name: web-config
          secret: {secretName: {{ include "verbscope.webConfigName" . | quote }}}
        {{- end }}
        {{- if $tls.enabled }}
        - name: tls
          secret: {secretName: {{ required "tls.enabled needs tls.secretName, the Secret with tls.crt and tls.key" $tls.secretName | quote }}}
        {{- end }}
        {{- if $events }}
        # In place of the automatic one, which the privileged container would get too.
        - name: token
          projected:
            sources:
              - serviceAccountToken: {path: token, expirationSeconds: 3600}
              - configMap: {name: kube-root-ca.crt, items: [{key: ca.crt, path: ca.crt}]}
        {{- end }}
        {{- with .Values.extraVolumes }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
