apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
authentication: {anonymous: {enabled: true}, webhook: {enabled: false}}
authorization: {mode: AlwaysAllow}
# The guest's root is the host's, read-only.
localStorageCapacityIsolation: false
evictionHard: {memory.available: 1Mi}
volumePluginDir: /var/lib/plugins
makeIPTablesUtilChains: false
resolvConf: ""
# Emulation is slow.
runtimeRequestTimeout: 10m
