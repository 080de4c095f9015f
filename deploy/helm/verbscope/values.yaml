image:
  # No image is published: build one as docs/kubernetes.md says, push it, and name it here.
  # The default is the name of a local build, for an image that is already loaded on the nodes.
  repository: localhost/verbscope
  # Defaults to the chart's appVersion. A digest wins over a tag.
  tag: ""
  digest: ""
  pullPolicy: IfNotPresent
imagePullSecrets: []

nameOverride: ""
fullnameOverride: ""
commonLabels: {}
podLabels: {}
podAnnotations: {}

# The agent's config file, as config/verbscope.yaml describes it; both containers get it, and so does a
# command run by `kubectl exec`. The chart itself sets web.listen_address, node.name, state.dir, peak.file,
# path.sysfs, path.pod_logs and path.container_logs.
config: {}
#  collector:
#    objects: false
#  owners:
#    job_patterns: ["batch.slice/job-{id}.scope"]

port: 14791
hostNetwork: false
# Listen on the pod's IPv6 addresses too. A cluster that has only IPv6 needs this.
ipv6: false

hostPaths:
  # Where the kubelet keeps logs. Only the names in these folders are read, to name pods.
  podLogs: /var/log/pods
  containerLogs: /var/log/containers
  # Where the collector keeps the record of failures and the peak files, so that they outlive the pod. It is made
  # if it is missing. With "", nothing is written to the host's folders, and the record ends with the pod.
  state: /var/lib/verbscope

# Reads the host, and listens on nothing.
collector:
  extraArgs: []
  extraVolumeMounts: []
  resources:
    requests: {cpu: 10m, memory: 32Mi}
    limits: {memory: 320Mi}
  # Only a privileged container may open the uverbs node of a device that no plugin granted it.
  # That also covers what the BPF hooks and the census need: CAP_BPF, CAP_PERFMON and the bpf system call.
  securityContext:
    privileged: true
    runAsUser: 0
    runAsGroup: 65532 # The server's. Where /proc has hidepid, only this group may read the record.
    readOnlyRootFilesystem: true

# Serves what the collector wrote, and of the host's files sees only hostPaths.state, read-only.
server:
  extraArgs: []
  extraVolumeMounts: []
  resources:
    requests: {cpu: 10m, memory: 32Mi}
    limits: {memory: 256Mi}
  securityContext:
    runAsNonRoot: true
    runAsUser: 65532
    runAsGroup: 65532
    allowPrivilegeEscalation: false
    readOnlyRootFilesystem: true
    capabilities: {drop: [ALL]}
    seccompProfile: {type: RuntimeDefault}
  livenessProbe: {periodSeconds: 30, timeoutSeconds: 10, failureThreshold: 4}
  readinessProbe: {periodSeconds: 10, timeoutSeconds: 10}

tls:
  enabled: false
  # A kubernetes.io/tls Secret in the release's namespace. A renewed certificate is taken up without a restart.
  secretName: ""
  # Admit only clients whose certificate is signed by the Secret's ca.crt.
  requireClientCertificate: false
  # TLS12 or TLS13.
  minVersion: TLS12
  # With TLS or passwords, the kubelet's probes use this port, which asks for neither and answers nothing else.
  probePort: 14793

# Each user's name with the bcrypt hash of its password, as `htpasswd -nBC 10 NAME` gives it.
basicAuthUsers: {}

nodeSelector:
  kubernetes.io/os: linux
  # A release's image runs on amd64 and arm64. If yours has only one of a cluster's architectures, name it.
  # kubernetes.io/arch: amd64
tolerations:
  - {operator: Exists, effect: NoSchedule}
affinity: {}
priorityClassName: ""
podSecurityContext: {}
extraVolumes: []
updateStrategy:
  type: RollingUpdate
  rollingUpdate: {maxUnavailable: 10%}

events:
  # Gives each pod that fails a Warning Event with the cause and the fix. The account may then create Events in
  # every namespace, and the server container alone has its token.
  enabled: false

# The account has no role but those for Events and OpenShift, and without Events its token is not mounted.
serviceAccount:
  create: true
  name: ""

openshift:
  # Lets the account use the "privileged" security context constraint, without which OpenShift starts no pod.
  enabled: false

# For the Prometheus Operator. kube-prometheus-stack takes only monitors and rules that are
# labelled "release: ITS_RELEASE_NAME".
monitor:
  enabled: false
  # PodMonitor, or ServiceMonitor.
  kind: PodMonitor
  additionalLabels: {}
  interval: 30s
  scrapeTimeout: 10s
  honorLabels: false
  sampleLimit: 0
  # Applied after the chart's own, which set job, instance and node.
  relabelings: []
  metricRelabelings: []
  # How Prometheus checks the agent's certificate, and which it shows, with tls.enabled.
  tlsConfig: {}
  # The Secret's keys with the name and password of one of basicAuthUsers.
  basicAuth: {}

prometheusRule:
  enabled: false
  additionalLabels: {}
  # Adds the alert RdmaIncident, so that one incident is one notification. Alertmanager needs the routing that
  # docs/alerts.md describes. The chart has no AlertmanagerConfig for it: the Operator confines one to alerts of its own
  # namespace, and lets each alert go on to the other routes, so it could not hold the folded alerts back.
  incidents: false
  # Added to every alert.
  alertLabels: {}
  # Names of alerts to leave out.
  disabledAlerts: []
  # The address of a folder in which you serve docs/alerts.md; gives each alert a runbook_url.
  runbookBaseUrl: ""
  # Grafana's address, such as https://grafana.example.com; gives each alert a dashboard_url.
  grafanaBaseUrl: ""
  # docs/alerts.md says which alert uses which.
  thresholds:
    deviceWarningRatio: 0.8
    deviceCriticalRatio: 0.95
    runningOutHours: 4
    leakObjectsPerHour: 10
    leakBytesPerHour: 10485760
    ownerWallRatio: 0.8
    smallMemlockBytes: 67108864
    idleContexts: 8
    idleContextsDeviceRatio: 0.5
    queueMemoryRatio: 0.1
    peerRatio: 0.75
    peerQuantile: 0.95
    linkDowns: 3
    logLinesPerSecond: 10
    staleSeconds: 120

# One ConfigMap a dashboard, for Grafana's sidecar.
dashboards:
  enabled: false
  # Defaults to the release's.
  namespace: ""
  labels:
    grafana_dashboard: "1"
  annotations: {}
