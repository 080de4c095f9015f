"""Rules and dashboards on a Prometheus that holds a large fleet. With -s, prints docs/scale.md's figures.

The bounds are on Prometheus's own sample counts. Times are only reported: the median of SCALE_ROUNDS.
"""

import functools
import os
import statistics

import pytest

from tests.deploy.support.busy_node import busy_node
from tests.deploy.support.dashboards import DASHBOARDS, ask, choices, fill_in
from tests.deploy.support.fleet import DEVICES, NODES, NOW, PODS, TROUBLED_NODE, load_fleet, node_series
from tests.deploy.support.rules import RULE_GROUPS
from tests.lab.harness import Agent, prometheus, scrape

ROUNDS = int(os.environ.get("SCALE_ROUNDS", "1"))
PEER_QUERY = "count(verbscope_device_used)"
# A tenth of Prometheus's default --query.max-samples, so that ten times the nodes still fit.
MOST_SAMPLES_AT_ONCE = 5_000_000
HOUR = {"start": NOW - 3600, "end": NOW}
# The workload is one pod on each of 100 nodes.
WORKLOAD = {"workload": "run1-1-node-00..", "nodes": "node-00.."}
CHOSEN = {"fleet": {}, "node": {"instance": TROUBLED_NODE}, "workload": WORKLOAD}


@pytest.fixture(scope="module")
def real_scrape(tmp_path_factory):
    with busy_node(tmp_path_factory.mktemp("guest")) as guest:
        return Agent(guest).serve().scrape()


@pytest.fixture(scope="module")
def live_series_per_node(real_scrape):
    return sum(series.ended > NOW for series in node_series(real_scrape))


@pytest.fixture(scope="module")
def server(real_scrape, tmp_path_factory):
    # Long blocks let each node's three hours be written in one request.
    flags = ["--web.enable-remote-write-receiver", "--storage.tsdb.min-block-duration=1d"]
    with prometheus(tmp_path_factory.mktemp("prometheus"), {}, flags) as server:
        load_fleet(server.address, real_scrape)
        yield server


def ask_now(server, query):
    return server.api("query", query=query, time=NOW, stats="all")


def measure(title, ask_all):
    """Reports what some queries cost, and checks that none holds too much at once.

    Returns their answers, and the samples that they read.
    """
    rounds = [ask_all() for _ in range(ROUNDS)]
    times = [sum(answer["stats"]["timings"]["evalTotalTime"] for answer in answers) for answers in rounds]
    counts = [answer["stats"]["samples"] for answer in rounds[0]]
    read, at_once = sum(c["totalQueryableSamples"] for c in counts), max(c["peakSamples"] for c in counts)
    print(
        f"\n{title}: {len(counts)} queries read {read:,} samples, at most {at_once:,} at once,"
        f" in {statistics.median(times):.2f} s ({min(times):.2f} to {max(times):.2f})"
    )
    assert at_once <= MOST_SAMPLES_AT_ONCE
    return rounds[0], read


def test_prometheus_holds_the_whole_fleet(server, real_scrape, live_series_per_node):
    held = server.api("status/tsdb")["headStats"]["numSeries"]
    memory = scrape(server.address).get("process_resident_memory_bytes")
    print(f"\n{live_series_per_node} live series a node; with ended pods', {held:,} in {memory / 1e9:.1f} GB")
    assert held == NODES * len(node_series(real_scrape)) + 1
    (answer,), _ = measure(PEER_QUERY, lambda: [ask_now(server, PEER_QUERY)])
    assert int(answer["result"][0]["value"][1]) == NODES * DEVICES * len(real_scrape.select("device_used"))
    assert live_series_per_node <= 1200


def ask_rules(server, group):
    return [ask_now(server, rule["expr"]) for rule in group["rules"]]


def test_rules_find_the_one_troubled_node_with_bounded_work(server, live_series_per_node):
    total, found = 0, set()
    for group in RULE_GROUPS:
        answers, read = measure(group["name"], functools.partial(ask_rules, server, group))
        total += read
        for rule, answer in zip(group["rules"], answers, strict=True):
            found |= {(rule["alert"], row["metric"]["instance"]) for row in answer["result"]}
    assert found == {("VerbscopeDeviceOpenLimitNear", TROUBLED_NODE), ("VerbscopeOwnerLeak", TROUBLED_NODE)}
    assert total <= 6 * NODES * live_series_per_node


def ask_panels(server, name):
    board, answers = DASHBOARDS[name], []
    for panel in board["panels"]:
        step = {"5m": 300, None: 15}[panel.get("interval")]
        for target in panel["targets"]:
            query = fill_in(board, target["expr"], CHOSEN[name])
            answers.append(ask(server, target, query, **HOUR, step=step))
            assert answers[-1]["result"], query
    return answers


@pytest.mark.parametrize(("name", "most_samples"), [("fleet", 4e6), ("node", 2e5), ("workload", 2e6)])
def test_a_dashboard_over_an_hour_is_bounded_work(server, name, most_samples):
    _, read = measure(f"{name} dashboard", lambda: ask_panels(server, name))
    assert read <= most_samples


def test_menus_list_the_fleets_nodes_and_a_namespaces_pods(server):
    assert len(choices(server, DASHBOARDS["node"], "instance", {}, **HOUR)) == NODES
    assert len(choices(server, DASHBOARDS["workload"], "namespace", {}, **HOUR)) == PODS
    assert len(choices(server, DASHBOARDS["workload"], "workload", {"namespace": "team-1"}, **HOUR)) >= NODES
