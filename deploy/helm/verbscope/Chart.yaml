apiVersion: v2
name: verbscope
description: Prometheus exporter for RDMA resource use, limits and owners
type: application
version: 0.2.0
appVersion: 0.2.0
kubeVersion: ">=1.22.0-0"
keywords: [rdma, infiniband, roce, prometheus, exporter]
annotations:
  licenses: Apache-2.0
