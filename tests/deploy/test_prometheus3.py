"""The rules, the dashboards' queries and a scrape under Prometheus 3. The other tests use Prometheus 2.

Prometheus 3 leaves the first moment out of a range, and refuses a scrape whose content type it does not know.
"""

import os
from pathlib import Path

import pytest

from tests.cli.node import SNAPSHOT, Node
from tests.deploy.support.dashboards import DASHBOARDS, ask_dashboard
from tests.deploy.support.history import prometheus_with_history
from tests.deploy.support.rules import ALERTS, RULES
from tests.deploy.support.tools import ROOT, need, run
from tests.lab.harness import Metrics, free_port, prometheus, scrape, wait_until

CASE_FILES = sorted((Path(__file__).parent / "alerts").glob("*.yaml"))


@pytest.fixture(scope="module")
def programs():
    need("apt-get")
    folder = Path(run(ROOT / "tests/lab/machine/fetch-prometheus3").strip())
    for program in ("prometheus", "promtool"):
        assert f"{program}, version 3." in run(folder / program, "--version")
    return folder


@pytest.fixture
def node(tmp_path):
    node = Node(tmp_path, [])
    yield node
    for process in node.started:
        process.kill()
        process.wait()


def test_promtool_accepts_the_rules(programs):
    assert f"{len(RULES)} rules found" in run(programs / "promtool", "check", "rules", "--lint-fatal", ALERTS)


@pytest.mark.parametrize("file", CASE_FILES, ids=lambda file: file.stem)
def test_promtool_cases(programs, file):
    assert "SUCCESS" in run(programs / "promtool", "test", "rules", file)


def test_a_scrape_stores_every_series_of_the_agent(programs, node, tmp_path):
    address = f"127.0.0.1:{free_port()}"
    node.start(f"serve --replay {SNAPSHOT} --web.listen-address {address}")
    job = {"job_name": "verbscope", "static_configs": [{"targets": [address]}]}
    config = {"global": {"scrape_interval": "1s"}, "scrape_configs": [job]}
    with prometheus(tmp_path, config, program=programs / "prometheus") as server:
        wait_until(lambda: server.query("verbscope_device_used"), "a scrape")
        rows = server.query('{__name__=~"verbscope_.+"}')

    stored = {frozenset(labels.items()): value for labels, value in rows}
    target = {"job": "verbscope", "instance": address}
    served = {
        frozenset((labels | target | {"__name__": f"verbscope_{name}"}).items()): value
        for name, labels, value in scrape(address).series
    }
    assert stored.keys() == served.keys()
    figures = [key for key in served if {("__name__", "verbscope_owner_used")} <= key]
    assert figures and [stored[key] for key in figures] == [served[key] for key in figures]


def dashboard_answers(folder, version, metrics):
    """By query, each series' last value, for a node that answers all hour and one that stops halfway."""
    chosen = {"instance": "node-1", "kind": "slurm_job_id", "namespace": ".*"}
    chosen["workload"] = max(metrics.by("slurm_job_id", "owner_used"))
    folder.mkdir()
    with prometheus_with_history(
        folder, {"node-1": {0: metrics}, "node-2": {0: metrics, 30: None}}
    ) as server:
        assert server.api("status/buildinfo")["version"].startswith(f"{version}.")
        return {
            answer["expr"]: {
                frozenset(row["metric"].items()): float(row.get("values", [row.get("value")])[-1][1])
                for row in answer["result"]
            }
            for board in DASHBOARDS.values()
            for answer in ask_dashboard(server, board, chosen)
        }


def test_the_dashboards_get_the_same_answers_as_from_prometheus_2(programs, node, tmp_path, monkeypatch):
    metrics = Metrics(node.run(f"metrics --replay {SNAPSHOT}").stdout)
    old = dashboard_answers(tmp_path / "2", 2, metrics)
    monkeypatch.setenv("PATH", str(programs), prepend=os.pathsep)
    new = dashboard_answers(tmp_path / "3", 3, metrics)

    assert sum(map(bool, old.values())) > len(old) / 2
    for query, answer in old.items():
        assert new[query] == pytest.approx(answer, rel=1e-6, nan_ok=True), query
