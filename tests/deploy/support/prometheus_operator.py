"""Stands in for the Prometheus Operator: its two resource types, and a config made from them."""

import base64
import re
from typing import Any

from .cluster import Cluster

_META = "__meta_kubernetes_"


def define_resources(cluster: Cluster) -> None:
    """The definitions have no schema, so the API server stores what it is given."""
    schema = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
    for kind in ("PodMonitor", "PrometheusRule"):
        plural = f"{kind.lower()}s"
        spec = {
            "group": "monitoring.coreos.com",
            "scope": "Namespaced",
            "names": {"kind": kind, "plural": plural},
            "versions": [{"name": "v1", "served": True, "storage": True, "schema": schema}],
        }
        header = {"apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition"}
        cluster.apply({**header, "metadata": {"name": f"{plural}.monitoring.coreos.com"}, "spec": spec})
        cluster.wait_for("customresourcedefinition", "default", "Established", name=plural)


def _keep(label: str, value: str) -> dict[str, Any]:
    return {"action": "keep", "source_labels": [label], "regex": value}


def _operators_relabelling(monitor: Any, port_name: str) -> list[dict[str, Any]]:
    """What the Operator puts before a monitor's own steps: it selects the pods, and names them."""
    selected = monitor["spec"]["selector"]["matchLabels"].items()
    named = {"namespace": "namespace", "pod": "pod_name", "container": "pod_container_name"}
    return [
        *(_keep(_META + "pod_label_" + re.sub(r"\W", "_", key), value) for key, value in selected),
        _keep(_META + "pod_container_port_name", port_name),
        *({"source_labels": [_META + source], "target_label": label} for label, source in named.items()),
        {"target_label": "endpoint", "replacement": port_name},
    ]


def _tls_settings(cluster: Cluster, namespace: str, endpoint: Any) -> dict[str, Any]:
    """The Operator hands Prometheus the Secrets' keys as files."""
    if "tlsConfig" not in endpoint:
        return {}
    secrets = {item["metadata"]["name"]: item["data"] for item in cluster.items("secrets", namespace)}

    def file_of(selector: dict[str, str]) -> str:
        name = f"{selector['name']}_{selector['key']}"
        (cluster.guest.work / name).write_bytes(base64.b64decode(secrets[selector["name"]][selector["key"]]))
        return f"/mnt/{name}"

    wanted = endpoint["tlsConfig"]
    tls_config = {
        "server_name": wanted["serverName"],
        "ca_file": file_of(wanted["ca"]["secret"]),
        "cert_file": file_of(wanted["cert"]["secret"]),
        "key_file": file_of(wanted["keySecret"]),
    }
    return {"scheme": endpoint["scheme"], "tls_config": tls_config}


def scrape_config(cluster: Cluster, monitor: Any) -> dict[str, Any]:
    """The job that a PodMonitor asks for."""
    (endpoint,) = monitor["spec"]["podMetricsEndpoints"]
    namespace = monitor["metadata"]["namespace"]
    spelling = {"sourceLabels": "source_labels", "targetLabel": "target_label"}
    own = [{spelling.get(key, key): value for key, value in step.items()} for step in endpoint["relabelings"]]
    return {
        "job_name": f"podMonitor/{monitor['metadata']['name']}",
        "scrape_interval": endpoint["interval"],
        "scrape_timeout": endpoint["scrapeTimeout"],
        "honor_labels": endpoint["honorLabels"],
        "kubernetes_sd_configs": [{"role": "pod", "namespaces": {"names": [namespace]}}],
        "relabel_configs": _operators_relabelling(monitor, endpoint["port"]) + own,
        **_tls_settings(cluster, namespace, endpoint),
    }
