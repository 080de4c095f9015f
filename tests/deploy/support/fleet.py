"""A fleet's series, multiplied out from what the real agent says of one device and one pod."""

import contextlib
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from tests.lab.harness import Agent, Metrics, Prometheus, prometheus

from .busy_node import busy_node
from .remote_write import encode_series, send

DEVICES = 16
PODS = 8
POD_LIFE_SECONDS = 2 * 3600
# A whole hour, because subqueries look at round times. Any will do.
NOW = 1_700_002_800
# The most that Prometheus keeps in memory; thinner than real scrapes before the last five minutes.
TIMES = [*range(NOW - 3 * 3600, NOW - 3600, 1800), *range(NOW - 3600, NOW - 300, 300)]
TIMES += range(NOW - 300, NOW + 1, 30)
LAST_HOUR = {"start": NOW - 3600, "end": NOW}

# On this node mlx5_3 has used 97% of its UARs, and a pod that never ends leaks MRs.
TROUBLED_NODE = "node-0777"
_ANY_NODE = "node-????"


@dataclass(frozen=True)
class Series:
    name: str
    labels: dict[str, str]
    value: float
    born: int = 0
    ended: int = NOW + 1
    growth_per_hour: float = 0

    def relabelled(self, **labels: str) -> "Series":
        return replace(self, labels=self.labels | labels)

    def encode(self) -> bytes:
        name = self.name if self.name == "up" else f"verbscope_{self.name}"
        target = {"__name__": name, "job": "verbscope", "namespace": "monitoring"}
        samples = [
            (at, self.value + self.growth_per_hour * (at - TIMES[0]) / 3600)
            for at in TIMES
            if self.born <= at < self.ended
        ]
        return encode_series(self.labels | target | {"instance": _ANY_NODE, "node": _ANY_NODE}, samples)


def _on_devices(series: Series, numbers: range) -> list[Series]:
    if "device" not in series.labels:
        return [series]
    return [series.relabelled(device=f"mlx5_{number}") for number in numbers]


def _successive_pods(series: Series, slot: int) -> Iterator[Series]:
    """The pods of one slot follow one another; those of different slots end at different times."""
    first_born = TIMES[0] - slot * POD_LIFE_SECONDS // PODS
    for generation, born in enumerate(range(first_born, NOW + 1, POD_LIFE_SECONDS)):
        name = f"run{generation}-{slot}-{_ANY_NODE}"
        pod = series.relabelled(pod_name=name, pod_uid=f"uid-{name}", pod_namespace=f"team-{slot}")
        yield replace(pod, born=born, ended=born + POD_LIFE_SECONDS)


def node_series(real: Metrics) -> list[Series]:
    """One node's series, those of pods that have ended included. Each pod has two devices to itself."""
    result = []
    share = DEVICES // PODS
    for series in (Series(*found) for found in real.series):
        if "pod_name" in series.labels:
            for slot in range(PODS):
                for pod in _successive_pods(series, slot):
                    result += _on_devices(pod, range(slot * share, (slot + 1) * share))
        elif "slurm_job_id" not in series.labels:
            result += _on_devices(series, range(DEVICES))
    return result


def _with_trouble(node: list[Series], uar_limit: float) -> Iterator[Series]:
    for series in node:
        is_use = series.name in ("device_used", "device_used_peak")
        is_full = is_use and series.labels == {"device": "mlx5_3", "resource": "uar"}
        yield replace(series, value=0.97 * uar_limit) if is_full else series
    pod = {"scope": "process", "pod_namespace": "db", "pod_name": "store-0"}
    yield Series("owner_used", pod | {"device": "mlx5_0", "resource": "mr"}, 1, growth_per_hour=600)


def _load_fleet(address: str, real: Metrics, numbers: range) -> None:
    node = [*node_series(real), Series("up", {}, 1)]
    calm = b"".join(series.encode() for series in node)
    uar_limit = real.total("device_limit", resource="uar")
    troubled = b"".join(series.encode() for series in _with_trouble(node, uar_limit))
    for name in (f"node-{number:04}" for number in numbers):
        request = troubled if name == TROUBLED_NODE else calm
        # The names are of one length, so the encoding holds.
        send(address, request.replace(_ANY_NODE.encode(), name.encode()))


def scrape_busy_node(work: Path) -> Metrics:
    with busy_node(work) as guest:
        return Agent(guest).serve(bpf=True).scrape()


def live_series(real: Metrics) -> int:
    """How many series one node of the fleet has now."""
    return sum(series.ended > NOW for series in node_series(real))


@contextlib.contextmanager
def fleet_prometheus(folder: Path, real: Metrics, numbers: range) -> Iterator[Prometheus]:
    """A Prometheus that holds three hours of the nodes with these numbers."""
    # Long blocks let each node's three hours be written in one request.
    flags = ["--web.enable-remote-write-receiver", "--storage.tsdb.min-block-duration=1d"]
    with prometheus(folder, {}, flags) as server:
        _load_fleet(server.address, real, numbers)
        yield server


def ask_now(server: Prometheus, query: str) -> Any:
    return server.api("query", query=query, time=NOW, stats="all")


def ask_rules(server: Prometheus, group: Any) -> list[Any]:
    return [ask_now(server, rule["expr"]) for rule in group["rules"]]
