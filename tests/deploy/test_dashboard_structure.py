"""What can be checked of the dashboards without running a query."""

import itertools
import json
import re
import sys

import pytest

from tests.deploy.support.catalogue import unknown_names
from tests.deploy.support.dashboards import DASHBOARD_FOLDER, DASHBOARDS
from tests.deploy.support.tools import ROOT, run

STOCK_PANELS = {"stat", "table", "timeseries"}
UNITS = {"bytes", "locale", "ops", "percentunit"}

each_dashboard = pytest.mark.parametrize("board", DASHBOARDS.values(), ids=DASHBOARDS.keys())


def variables(board):
    return {variable["name"] for variable in board["templating"]["list"]}


def test_the_committed_files_are_what_the_generator_writes(tmp_path):
    run(sys.executable, ROOT / "grafana/generate.py", tmp_path)
    assert set(DASHBOARDS) == {"fleet", "node", "workload"}
    assert run("diff", "--recursive", DASHBOARD_FOLDER, tmp_path) == ""


@each_dashboard
def test_panels_are_stock_and_explained(board):
    for panel in board["panels"]:
        defaults = panel["fieldConfig"]["defaults"]
        assert panel["type"] in STOCK_PANELS and defaults["unit"] in UNITS
        assert panel["description"].endswith(".")
        if defaults["unit"] == "percentunit":
            assert [step["color"] for step in defaults["thresholds"]["steps"]] == ["green", "orange", "red"]


@each_dashboard
def test_ids_are_unique_and_no_panels_overlap(board):
    panels = board["panels"]
    assert len({panel["id"] for panel in panels}) == len({panel["title"] for panel in panels}) == len(panels)
    cells = []
    for panel in panels:
        assert len({target["refId"] for target in panel["targets"]}) == len(panel["targets"])
        x, y, w, h = (panel["gridPos"][key] for key in "xywh")
        assert x + w <= 24
        cells += itertools.product(range(x, x + w), range(y, y + h))
    assert len(set(cells)) == len(cells)


@each_dashboard
def test_the_data_source_is_a_variable(board):
    assert "datasource" in variables(board) and "__inputs" not in board
    assert {panel["datasource"]["uid"] for panel in board["panels"]} == {"${datasource}"}


@each_dashboard
def test_queries_use_only_the_agents_metrics_and_labels(board):
    queries = [target["expr"] for panel in board["panels"] for target in panel["targets"]]
    assert [name for query in queries for name in unknown_names(query)] == []


@each_dashboard
def test_links_lead_to_dashboards_that_have_their_variables(board):
    assert board["links"][0]["tags"] == board["tags"] == ["verbscope"]
    assert board["links"][0]["includeVars"] and board["links"][0]["keepTime"]
    by_uid = {other["uid"]: other for other in DASHBOARDS.values()}
    links = re.findall(r'"/d/([\w-]+)\?([^"]*)"', json.dumps(board))
    assert links
    for uid, parameters in links:
        assert set(re.findall(r"var-(\w+)=", parameters)) <= variables(by_uid[uid])
