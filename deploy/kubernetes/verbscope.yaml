# Made from the Helm chart by deploy/kubernetes/generate. Replace localhost/verbscope with your image.
# If that has only one of your cluster's architectures, add it to nodeSelector, as kubernetes.io/arch.
apiVersion: v1
kind: Namespace
metadata:
  name: verbscope
  labels:
    pod-security.kubernetes.io/enforce: privileged
---
# Source: verbscope/templates/serviceaccount.yaml
apiVersion: v1
kind: ServiceAccount
metadata:
  name: "verbscope"
  namespace: "verbscope"
  labels:
    app.kubernetes.io/instance: verbscope
    app.kubernetes.io/name: verbscope
    app.kubernetes.io/version: 0.2.0
automountServiceAccountToken: false
---
# Source: verbscope/templates/configmap.yaml
apiVersion: v1
kind: ConfigMap
metadata:
  name: "verbscope"
  namespace: "verbscope"
  labels:
    app.kubernetes.io/instance: verbscope
    app.kubernetes.io/name: verbscope
    app.kubernetes.io/version: 0.2.0
data:
  verbscope.yaml: |
    path:
      container_logs: /host/container-logs
      pod_logs: /host/pod-logs
      sysfs: /host/sys
    peak:
      file: /var/lib/verbscope/peak.json
    state:
      dir: /var/lib/verbscope
---
# Source: verbscope/templates/service.yaml
apiVersion: v1
kind: Service
metadata:
  name: "verbscope"
  namespace: "verbscope"
  labels:
    app.kubernetes.io/instance: verbscope
    app.kubernetes.io/name: verbscope
    app.kubernetes.io/version: 0.2.0
spec:
  clusterIP: None
  # An agent that is not ready must count as one that did not answer.
  publishNotReadyAddresses: true
  selector:
    app.kubernetes.io/name: "verbscope"
    app.kubernetes.io/instance: "verbscope"
  ports:
    - {name: metrics, port: 14791, targetPort: metrics}
---
# Source: verbscope/templates/daemonset.yaml
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: "verbscope"
  namespace: "verbscope"
  labels:
    app.kubernetes.io/instance: verbscope
    app.kubernetes.io/name: verbscope
    app.kubernetes.io/version: 0.2.0
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: "verbscope"
      app.kubernetes.io/instance: "verbscope"
  updateStrategy:
    rollingUpdate:
      maxUnavailable: 10%
    type: RollingUpdate
  template:
    metadata:
      labels:
        app.kubernetes.io/instance: verbscope
        app.kubernetes.io/name: verbscope
        app.kubernetes.io/version: 0.2.0
      annotations:
        checksum/config: b6141687ffc4af1f47b209ec1b880507bf52fc0ebc7f4518ace185a87a9cc7ca
    spec:
      serviceAccountName: "verbscope"
      automountServiceAccountToken: false
      enableServiceLinks: false
      # The kernel names an object's process only to a reader in that process's PID namespace.
      hostPID: true
      hostNetwork: false
      nodeSelector:
        kubernetes.io/os: linux
      tolerations:
        - effect: NoSchedule
          operator: Exists
      containers:
        - name: collector
          image: "localhost/verbscope:0.2.0"
          imagePullPolicy: IfNotPresent
          args:
            - snapshot
            - --gzip
            - --follow
            - /run/verbscope/snapshot.json
            - --config.file=/etc/verbscope/verbscope.yaml
            - --node.name=$(NODE_NAME)
          env:
            - {name: NODE_NAME, valueFrom: {fieldRef: {fieldPath: spec.nodeName}}}
          securityContext:
            privileged: true
            readOnlyRootFilesystem: true
            runAsGroup: 65532
            runAsUser: 0
          resources:
            limits:
              memory: 320Mi
            requests:
              cpu: 10m
              memory: 32Mi
          volumeMounts:
            - {name: config, mountPath: /etc/verbscope, readOnly: true}
            - {name: snapshots, mountPath: /run/verbscope}
            - {name: state, mountPath: /var/lib/verbscope}
            - {name: sys, mountPath: /host/sys, readOnly: true, mountPropagation: HostToContainer}
            - {name: dev, mountPath: /dev, readOnly: true}
            - {name: pod-logs, mountPath: /host/pod-logs, readOnly: true}
            - {name: container-logs, mountPath: /host/container-logs, readOnly: true}
          # The default place is in /dev, which here is the host's.
          terminationMessagePath: /run/termination-log
          terminationMessagePolicy: FallbackToLogsOnError
        - name: server
          image: "localhost/verbscope:0.2.0"
          imagePullPolicy: IfNotPresent
          args:
            - serve
            - --replay=/run/verbscope/snapshot.json
            - --config.file=/etc/verbscope/verbscope.yaml
            - --web.listen-address=:14791
          ports:
            - {name: metrics, containerPort: 14791}
          livenessProbe:
            httpGet: {path: /-/healthy, port: 14791}
            failureThreshold: 4
            periodSeconds: 30
            timeoutSeconds: 10
          readinessProbe:
            httpGet: {path: /-/ready, port: 14791}
            periodSeconds: 10
            timeoutSeconds: 10
          securityContext:
            allowPrivilegeEscalation: false
            capabilities:
              drop:
              - ALL
            readOnlyRootFilesystem: true
            runAsGroup: 65532
            runAsNonRoot: true
            runAsUser: 65532
            seccompProfile:
              type: RuntimeDefault
          resources:
            limits:
              memory: 256Mi
            requests:
              cpu: 10m
              memory: 32Mi
          volumeMounts:
            - {name: config, mountPath: /etc/verbscope, readOnly: true}
            - {name: snapshots, mountPath: /run/verbscope, readOnly: true}
            - {name: state, mountPath: /var/lib/verbscope, readOnly: true}
          terminationMessagePolicy: FallbackToLogsOnError
      volumes:
        - name: config
          configMap: {name: "verbscope"}
        - name: snapshots
          emptyDir: {medium: Memory}
        - name: state
          hostPath: {path: "/var/lib/verbscope", type: DirectoryOrCreate}
        # With debugfs and the cgroup tree, which a container's own /sys lacks. The census reads kernel/btf and module.
        - name: sys
          hostPath: {path: /sys, type: Directory}
        # A container's own /dev is a copy made at its start, and /dev/infiniband comes and goes
        # with the drivers. Only the host's /dev shows a device that is added later.
        - name: dev
          hostPath: {path: /dev, type: Directory}
        - name: pod-logs
          hostPath: {path: "/var/log/pods"}
        - name: container-logs
          hostPath: {path: "/var/log/containers"}
