"""Every query of the dashboards, on a real Prometheus that scrapes the real agent."""

import re
import time

import pytest

from tests.deploy.support.busy_node import busy_node
from tests.deploy.support.dashboards import DASHBOARDS, ask, choices, fill_in
from tests.lab.harness import AGENT_PORT, Agent, prometheus, wait_until

MIB = 1 << 20
POD = {"namespace": "ml", "workload": "train-0"}
CHOSEN = {"fleet": {}, "node": {"instance": "n1"}, "workload": POD | {"nodes": "(n1|n2)"}}
PANELS = {(name, panel["title"]): panel for name, board in DASHBOARDS.items() for panel in board["panels"]}


@pytest.fixture(scope="module")
def guest(tmp_path_factory):
    with busy_node(tmp_path_factory.mktemp("guest")) as guest:
        yield guest


@pytest.fixture(scope="module")
def server(guest, tmp_path_factory):
    """Scrapes the one agent under two names, so that there is a fleet."""
    Agent(guest).serve()
    targets = [
        {"targets": [guest.address(AGENT_PORT)], "labels": {"instance": name}} for name in ("n1", "n2")
    ]
    job = {"job_name": "verbscope", "scrape_interval": "3s", "static_configs": targets}
    with prometheus(tmp_path_factory.mktemp("prometheus"), {"scrape_configs": [job]}) as server:
        scraped = 'count_over_time(verbscope_device_limit{resource="qp"}[2m]) >= 3'
        wait_until(lambda: len(server.query(scraped)) == 2, "three scrapes of each", timeout=180, pause=1)
        yield server


def rows(server, name, target, **chosen):
    """The labels and the last value of each series."""
    query = fill_in(DASHBOARDS[name], target["expr"], CHOSEN[name] | chosen)
    now = int(time.time())
    result = ask(server, target, query, start=now - 60, end=now, step=5)["result"]
    return [(row["metric"], float((row.get("value") or row["values"][-1])[1])) for row in result]


def figures(server, name, title, label, **chosen):
    target = PANELS[name, title]["targets"][0]
    return {labels.get(label): value for labels, value in rows(server, name, target, **chosen)}


@pytest.mark.parametrize(("name", "title"), PANELS)
def test_each_query_gives_series_with_the_labels_that_its_panel_shows(server, name, title):
    panel = PANELS[name, title]
    for target in panel["targets"]:
        found = rows(server, name, target)
        assert found, target["expr"]
        shown = re.findall(r"\{\{(\w+)\}\}", target.get("legendFormat", ""))
        if panel["type"] == "table":
            shown = [c for c in panel["transformations"][0]["options"]["include"]["names"] if c != "Value"]
        assert set(shown) <= {label for labels, _ in found for label in labels}
        # Two series with one legend, or two equal rows, could not be told apart.
        assert len({tuple(labels.get(label) for label in shown) for labels, _ in found}) == len(found)


def test_variables_offer_what_is_there(server):
    fleet, node, workload = DASHBOARDS.values()
    assert choices(server, fleet, "job", {}) == ["verbscope"]
    assert choices(server, node, "instance", {}) == ["n1", "n2"]
    assert choices(server, node, "device", {"instance": "n1"}) == ["mlx5_0"]
    assert choices(server, workload, "namespace", {}) == ["ml"]
    assert choices(server, workload, "workload", {}) == ["train-0"]
    assert choices(server, workload, "workload", {"kind": "slurm_job_id"}) == ["42"]
    assert choices(server, workload, "nodes", POD) == ["n1", "n2"]


def test_the_fleet_shows_its_nodes_and_the_nearest_wall(server):
    assert figures(server, "fleet", "Nodes", "") == {None: 2}
    walls = rows(server, "fleet", PANELS["fleet", "Nearest a wall of their own"]["targets"][0])
    labels, ratio = max(walls, key=lambda row: row[1])
    assert [labels[key] for key in ("kind", "workload", "wall")] == ["pod_name", "train-0", "cgroup_handles"]
    assert ratio == 5 / 10


def test_the_node_shows_what_the_adapter_and_the_workloads_hold(server, guest):
    uars = guest.ledger("mlx5_0")["uars"]
    assert figures(server, "node", "UARs", "device") == {"mlx5_0": uars}
    assert sum(figures(server, "node", "UARs by owner", "workload").values()) == uars
    assert figures(server, "node", "Contexts by owner", "workload") == {"train-0": 5, "42": 1}
    assert figures(server, "node", "Idle contexts by owner", "workload") == {"train-0": 3}


def test_a_workload_is_a_pod_or_a_job_across_nodes(server):
    assert figures(server, "workload", "Queue pairs", "instance") == {"n1": 8, "n2": 8}
    assert figures(server, "workload", "Registered memory", "instance") == {"n1": 2 * MIB, "n2": 2 * MIB}
    job = {"kind": "slurm_job_id", "namespace": ".*", "workload": "42"}
    assert figures(server, "workload", "QPs", "", **job) == {None: 2}
