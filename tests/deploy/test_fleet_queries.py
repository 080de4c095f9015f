"""Rules and dashboards on a small fleet's series. `scripts/bench fleet` measures a large one."""

import re
from collections.abc import Iterator

import pytest

from tests.deploy.support.dashboards import DASHBOARDS, ask_dashboard, choices
from tests.deploy.support.fleet import (
    PODS,
    TROUBLED_NODE,
    ask_rules,
    fleet_prometheus,
    live_series,
    scrape_busy_node,
)
from tests.deploy.support.rules import RULE_GROUPS, RULES
from tests.deploy.support.tools import ROOT
from tests.lab.harness import Metrics, Prometheus

NODES = range(770, 790)


@pytest.fixture(scope="module")
def node(tmp_path_factory: pytest.TempPathFactory) -> Metrics:
    return scrape_busy_node(tmp_path_factory.mktemp("guest"))


@pytest.fixture(scope="module")
def server(node: Metrics, tmp_path_factory: pytest.TempPathFactory) -> Iterator[Prometheus]:
    with fleet_prometheus(tmp_path_factory.mktemp("prometheus"), node, NODES) as server:
        yield server


def test_a_node_with_16_devices_and_8_pods_has_as_many_series_as_the_manual_says(node: Metrics) -> None:
    (stated,) = re.findall(r"about ([\d,]+) series", (ROOT / "docs/performance.md").read_text())
    assert live_series(node) == pytest.approx(int(stated.replace(",", "")), rel=0.03)


def test_rules_find_the_one_troubled_node_with_bounded_work(server: Prometheus, node: Metrics) -> None:
    answers = [answer for group in RULE_GROUPS for answer in ask_rules(server, group)]
    found = {
        (rule["alert"], row["metric"]["instance"])
        for rule, answer in zip(RULES, answers, strict=True)
        for row in answer["result"]
    }
    assert found == {("VerbscopeDeviceOpenLimitNear", TROUBLED_NODE), ("VerbscopeOwnerLeak", TROUBLED_NODE)}
    read = sum(answer["stats"]["samples"]["totalQueryableSamples"] for answer in answers)
    assert read <= 6 * len(NODES) * live_series(node)


def test_the_fleet_dashboard_reads_little_of_each_node_and_details_only_of_the_fullest(
    server: Prometheus, node: Metrics
) -> None:
    board = DASHBOARDS["fleet"]
    assert TROUBLED_NODE in choices(server, board, "fullest", {})
    answers = ask_dashboard(server, board, {})
    # The others read at most 25 nodes, however large the fleet is.
    of_all_nodes = [answer for answer in answers if "$fullest" not in answer["expr"]]
    read = sum(answer["stats"]["samples"]["totalQueryableSamples"] for answer in of_all_nodes)
    assert len(NODES) * live_series(node) / 2 < read <= 2 * len(NODES) * live_series(node)


def test_menus_list_the_fleets_nodes_and_a_namespaces_pods(server: Prometheus) -> None:
    def menu(board: str, variable: str, **chosen: str) -> list[str]:
        return choices(server, DASHBOARDS[board], variable, chosen)

    assert menu("node", "instance") == [f"node-{number:04}" for number in NODES]
    assert menu("workload", "namespace") == [f"team-{slot}" for slot in range(PODS)]
    assert {f"run1-1-node-{number:04}" for number in NODES} <= set(
        menu("workload", "workload", kind="pod_name", namespace="team-1")
    )
