"""Measures the rules and dashboards on a Prometheus that holds 1,000 nodes, and prints a table."""

import argparse
import functools
import statistics
import sys
import tempfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tests.deploy.support.dashboards import DASHBOARDS, ask_dashboard
from tests.deploy.support.fleet import (
    TROUBLED_NODE,
    ask_now,
    ask_rules,
    fleet_prometheus,
    live_series,
    scrape_busy_node,
)
from tests.deploy.support.rules import INCIDENT_GROUPS, RULE_GROUPS
from tests.lab.harness import Prometheus, scrape

NODES = range(1000)
PLAINEST_QUERY = "count(verbscope_device_used)"
# A tenth of Prometheus's default --query.max-samples, so that ten times the nodes still fit.
MOST_SAMPLES_AT_ONCE = 5_000_000
# Most of the node's are read once, by a selector with `@ end()`, which Prometheus counts again at every step.
MOST_SAMPLES_READ = {"fleet": 4_000_000, "node": 5_000_000, "workload": 2_000_000}
# The workload is one pod on each of 100 nodes.
WORKLOAD = {"kind": "pod_name", "workload": "run1-1-node-00.."}
CHOSEN: dict[str, dict[str, str]] = {"fleet": {}, "node": {"instance": TROUBLED_NODE}, "workload": WORKLOAD}


@dataclass(frozen=True)
class Cost:
    queries: int
    samples_read: int
    samples_at_once: int
    seconds: list[float]  # Of each round.

    def markdown(self, title: str) -> str:
        times = f"{statistics.median(self.seconds):.1f} ({min(self.seconds):.1f} to {max(self.seconds):.1f})"
        return f"| {title} | {self.queries} | {self.samples_read:,} | {self.samples_at_once:,} | {times} |"


@dataclass(frozen=True)
class Queries:
    title: str
    ask_all: Callable[[], list[Any]]
    most_samples_read: int | None = None

    def measure(self, rounds: int) -> Cost:
        stats = [[answer["stats"] for answer in self.ask_all()] for _ in range(rounds)]
        return Cost(
            queries=len(stats[0]),
            samples_read=sum(query["samples"]["totalQueryableSamples"] for query in stats[0]),
            samples_at_once=max(query["samples"]["peakSamples"] for query in stats[0]),
            seconds=[sum(query["timings"]["evalTotalTime"] for query in queries) for queries in stats],
        )

    def allow(self, cost: Cost) -> bool:
        reads_too_much = self.most_samples_read is not None and cost.samples_read > self.most_samples_read
        return cost.samples_at_once <= MOST_SAMPLES_AT_ONCE and not reads_too_much


def ask_panels(server: Prometheus, name: str) -> list[Any]:
    answers = ask_dashboard(server, DASHBOARDS[name], CHOSEN[name])
    # Queries that find nothing would look cheap. Only those about trouble are meant to.
    assert sum(bool(answer["result"]) for answer in answers) > len(answers) / 2
    return answers


def all_queries(server: Prometheus) -> Iterator[Queries]:
    yield Queries(f"`{PLAINEST_QUERY}`", lambda: [ask_now(server, PLAINEST_QUERY)])
    for group in RULE_GROUPS + INCIDENT_GROUPS:
        yield Queries(f"Rules: {group['name']}", functools.partial(ask_rules, server, group))
    for name, most in MOST_SAMPLES_READ.items():
        yield Queries(f"Dashboard: {name}, one hour", functools.partial(ask_panels, server, name), most)


def main() -> int:
    parser = argparse.ArgumentParser(prog="scripts/bench fleet", description=__doc__)
    parser.add_argument("--rounds", type=int, default=3, help="how often each query is timed (3)")
    rounds = parser.parse_args().rounds
    if rounds < 1:
        parser.error("--rounds must be 1 or more")

    too_costly = []
    with tempfile.TemporaryDirectory() as work:
        node = scrape_busy_node(Path(work))
        with fleet_prometheus(Path(work), node, NODES) as server:
            held = server.api("status/tsdb")["headStats"]["numSeries"]
            memory = scrape(server.address).total("process_resident_memory_bytes")
            print(f"{live_series(node):,} live series a node; {held:,} in all, in {memory / 1e9:.1f} GB.\n")
            print("| Queries | Number | Samples read | Most at once | Seconds |\n|---|---|---|---|---|")
            for queries in all_queries(server):
                cost = queries.measure(rounds)
                print(cost.markdown(queries.title), flush=True)
                if not queries.allow(cost):
                    too_costly.append(queries.title)
    for title in too_costly:
        print(f"Over its bound on samples: {title}", file=sys.stderr)
    return 1 if too_costly else 0


sys.exit(main())
