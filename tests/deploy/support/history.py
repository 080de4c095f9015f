"""A Prometheus that holds an hour of scrapes and the alerts that they raise, without waiting an hour."""

import contextlib
import re
import struct
from collections import defaultdict
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from tests.lab.harness import Metrics, Prometheus, prometheus

from .fleet import LAST_HOUR, NOW
from .remote_write import encode_series, send
from .rules import RULES

# What a node's agent answers from each minute of the hour on. None is no answer.
Timeline = Mapping[int, Metrics | None]

_START = LAST_HOUR["start"]
_SCRAPE_SECONDS = 30
# A few minutes more than the hour, for the queries that look back from its start.
_SCRAPES = range(_START - 600, NOW + 1, _SCRAPE_SECONDS)
# The NaN with which Prometheus marks a series that has left a scrape (model/value/value.go).
(_STALE,) = struct.unpack("<d", struct.pack("<Q", 0x7FF0000000000002))


def _encode(labels: Mapping[str, str], values: Mapping[int, float]) -> bytes:
    ends = {at + _SCRAPE_SECONDS: _STALE for at in values if at < NOW}
    return encode_series(labels, sorted({**ends, **values}.items()))


def _scrapes(target: dict[str, str], timeline: Timeline) -> bytes:
    series: dict[tuple[tuple[str, str], ...], dict[int, float]] = defaultdict(dict)
    for at in _SCRAPES:
        scrape = timeline[max(minute for minute in timeline if minute * 60 <= max(at - _START, 0))]
        series[(("__name__", "up"),)][at] = scrape is not None
        for name, labels, value in scrape.series if scrape else []:
            series[(("__name__", f"verbscope_{name}"), *labels.items())][at] = value
    return b"".join(_encode(dict(labels) | target, values) for labels, values in series.items())


def _seconds(duration: str) -> int:
    units = {"h": 3600, "m": 60, "s": 1}
    return sum(int(count) * units[unit] for count, unit in re.findall(r"(\d+)([hms])", duration))


def _alerts(server: Prometheus, rule: Any) -> Iterator[bytes]:
    """The ALERTS series of a rule: it fires once its expression has held for the time in `for`."""
    wait = range(0, _seconds(rule.get("for", "")) + 1, _SCRAPE_SECONDS)
    for row in server.api("query_range", query=rule["expr"], step=_SCRAPE_SECONDS, **LAST_HOUR)["result"]:
        held = {at for at, _ in row["values"]}
        if firing := {at: 1.0 for at in held if all(at - ago in held for ago in wait)}:
            own = {"__name__": "ALERTS", "alertname": rule["alert"], "alertstate": "firing"}
            yield _encode(row["metric"] | rule["labels"] | own, firing)


@contextlib.contextmanager
def prometheus_with_history(
    folder: Path, timelines: Mapping[str, Timeline], job: str = "verbscope"
) -> Iterator[Prometheus]:
    # Long blocks let each node's hour be written in one request.
    flags = ["--web.enable-remote-write-receiver", "--storage.tsdb.min-block-duration=1d"]
    with prometheus(folder, {}, flags) as server:
        for instance, timeline in timelines.items():
            send(server.address, _scrapes({"job": job, "instance": instance}, timeline))
        alerts = [series for rule in RULES if "alert" in rule for series in _alerts(server, rule)]
        send(server.address, b"".join(alerts))
        yield server
