"""Rules and menus on a Prometheus that holds a small fleet. `scripts/bench fleet` measures a large one."""

from collections.abc import Iterator

import pytest

from tests.deploy.support.dashboards import DASHBOARDS, choices
from tests.deploy.support.fleet import (
    LAST_HOUR,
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


def test_a_node_with_16_devices_and_8_pods_has_as_few_series_as_the_manual_says(node: Metrics) -> None:
    assert live_series(node) <= 1350
    assert f"| **{live_series(node):,}** |" in (ROOT / "docs/scale.md").read_text()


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


def test_menus_list_the_fleets_nodes_and_a_namespaces_pods(server: Prometheus) -> None:
    def menu(board: str, variable: str, **chosen: str) -> list[str]:
        return choices(server, DASHBOARDS[board], variable, chosen, **LAST_HOUR)

    assert menu("node", "instance") == [f"node-{number:04}" for number in NODES]
    assert menu("workload", "namespace") == [f"team-{slot}" for slot in range(PODS)]
    assert {f"run1-1-node-{number:04}" for number in NODES} <= set(
        menu("workload", "workload", namespace="team-1")
    )
