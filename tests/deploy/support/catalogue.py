"""The agent's metrics and their labels, from the reference that is generated from its catalogue."""

import functools
import re

from .tools import ROOT

OWNER_LABELS = {
    "scope",
    "pod_namespace",
    "pod_name",
    "pod_uid",
    "container_name",
    "slurm_job_id",
    "batch_job_id",
    "unit",
    "comm",
}
TARGET_LABELS = {"job", "instance"}


@functools.cache
def _catalogue() -> dict[str, set[str]]:
    metrics = {}
    for row in (ROOT / "docs/metrics.md").read_text().splitlines():
        if match := re.match(r"\| `(?:verbscope_)?(\w+)` \| (?:gauge|counter) \|([^|]*)\|", row):
            owner = OWNER_LABELS if "OWNER" in match[2] else set()
            metrics[f"verbscope_{match[1]}"] = {*re.findall(r"\w+", match[2]), *owner, *TARGET_LABELS}
    return metrics


def unknown_names(query: str) -> list[str]:
    """The metrics that a query selects, and labels that it matches on, which the agent does not have."""
    catalogue = _catalogue()
    unknown = []
    for metric, matchers in re.findall(r"\b(verbscope_\w+)(\{[^}]*\})?", query):
        if metric not in catalogue:
            unknown.append(metric)
            continue
        labels = re.findall(r"[{ ](\w+)(?:=|!=|=~|!~)\"", matchers)
        unknown += [f"{metric}{{{label}}}" for label in labels if label not in catalogue[metric]]
    return unknown
