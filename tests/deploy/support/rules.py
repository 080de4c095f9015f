"""The alert rules, as the package installs them."""

from typing import Any

import yaml

from .tools import ROOT

ALERTS = ROOT / "deploy/prometheus/alerts.yaml"
RULE_GROUPS: list[Any] = yaml.safe_load(ALERTS.read_text())["groups"]
RULES: list[Any] = [rule for group in RULE_GROUPS for rule in group["rules"]]
ALERT_NAMES = sorted({rule["alert"] for rule in RULES})

INCIDENTS = ALERTS.with_name("incidents.yaml")
INCIDENT_GROUPS: list[Any] = yaml.safe_load(INCIDENTS.read_text())["groups"]
ROUTING = ALERTS.with_name("alertmanager.yml")
