"""The alert rules, their promtool cases and their runbooks."""

import json
import re
from pathlib import Path
from urllib.parse import parse_qs, urlsplit

import pytest
import yaml

from tests.deploy.support.catalogue import unknown_names
from tests.deploy.support.dashboards import DASHBOARDS
from tests.deploy.support.rules import ALERT_NAMES, ALERTS, INCIDENTS, ROUTING, RULES
from tests.deploy.support.tools import ROOT, run

CASE_FILES = sorted((Path(__file__).parent / "alerts").glob("*.yaml"))


def test_promtool_accepts_the_rules():
    assert f"{len(RULES)} rules found" in run("promtool", "check", "rules", "--lint-fatal", ALERTS, INCIDENTS)


def test_amtool_accepts_the_routing_and_finds_its_template():
    assert "1 templates" in run("amtool", "check-config", ROUTING)


@pytest.mark.parametrize("file", CASE_FILES, ids=lambda file: file.stem)
def test_promtool_cases(file):
    assert "SUCCESS" in run("promtool", "test", "rules", file)


def test_each_alert_has_a_firing_and_a_quiet_case():
    cases = {
        (case["alertname"], "exp_alerts" in case)
        for file in CASE_FILES
        for test in yaml.safe_load(file.read_text())["tests"]
        for case in test.get("alert_rule_test", [])
    }
    assert cases == {(name, fires) for name in [*ALERT_NAMES, "RdmaIncident"] for fires in (True, False)}


def test_each_alert_links_to_a_runbook_with_a_fix():
    _, *parts = re.split(r"^### (Verbscope\w+)$", (ROOT / "docs/alerts.md").read_text(), flags=re.M)
    sections = dict(zip(parts[::2], parts[1::2], strict=True))
    assert sorted(sections) == ALERT_NAMES
    for rule in RULES:
        assert rule["annotations"]["runbook"] == f"alerts.md#{rule['alert'].lower()}"
        assert "**Fix.**" in sections[rule["alert"]]
        for threshold in re.findall(r"# (\w+)$", rule["expr"], flags=re.M):
            assert f"`{threshold}`" in sections[rule["alert"]]


def test_each_alert_links_to_a_dashboard_by_variables_that_it_has():
    variables = {
        board["uid"]: {variable["name"] for variable in board["templating"]["list"]}
        for board in DASHBOARDS.values()
    }
    links = [
        urlsplit(alert["exp_annotations"]["dashboard"])
        for file in CASE_FILES
        for test in yaml.safe_load(file.read_text())["tests"]
        for case in test.get("alert_rule_test", [])
        for alert in case.get("exp_alerts", [])
    ]
    assert all("dashboard" in rule["annotations"] for rule in RULES)
    assert {link.path for link in links} == {f"/d/{uid}" for uid in variables}
    for link in links:
        given = {key.removeprefix("var-") for key in parse_qs(link.query)}
        assert given <= variables[link.path.removeprefix("/d/")], link


def test_rules_use_only_the_agents_metrics_and_labels():
    assert [name for rule in RULES for name in unknown_names(rule["expr"])] == []
    assert unknown_names(INCIDENTS.read_text()) == []


def test_the_routing_holds_back_exactly_the_alerts_that_make_an_incident(tmp_path):
    alerts = [{"alertname": rule["alert"], **rule["labels"]} for rule in RULES]

    def receiver(labels):
        pairs = [f"{name}={value}" for name, value in labels.items()]
        return run("amtool", "config", "routes", "test", f"--config.file={ROUTING}", *pairs).strip()

    def case(labels):
        pairs = ", ".join(f'{name}="{value}"' for name, value in labels.items())
        firing = {"series": f'ALERTS{{{pairs}, alertstate="firing", instance="n1"}}', "values": "1x2"}
        incidents = {"verbscope-folded": [{"labels": "{}", "value": 1}], "verbscope": []}[receiver(labels)]
        check = {
            "eval_time": "2m",
            "expr": 'count(ALERTS{alertname="RdmaIncident"})',
            "exp_samples": incidents,
        }
        return {"name": pairs, "interval": "1m", "input_series": [firing], "promql_expr_test": [check]}

    cases = {"rule_files": [str(INCIDENTS)], "tests": [case(labels) for labels in alerts]}
    (tmp_path / "cases").write_text(json.dumps(cases))
    assert "SUCCESS" in run("promtool", "test", "rules", tmp_path / "cases")
    assert {receiver(labels) for labels in alerts} == {"verbscope", "verbscope-folded"}


def test_a_programs_name_stays_text_in_a_notification(tmp_path):
    name = "<!here> `a` [b](c) {{ .Status }}"
    labels = {"severity": "warning", "subject": name}
    alert = {"status": "firing", "labels": labels, "annotations": {"description": name, "runbook_url": "/r"}}
    (tmp_path / "data").write_text(
        json.dumps({"status": "firing", "alerts": [alert], "commonLabels": labels})
    )
    for part in ("title", "text"):
        rendered = run(
            *("amtool", "template", "render", f"--template.glob={ROUTING.with_name('verbscope.tmpl')}"),
            *(f"--template.data={tmp_path}/data", f'--template.text={{{{ template "verbscope.{part}" . }}}}'),
        )
        assert "?!here? ?a? [b] (c) {{ .Status }}" in rendered
