"""The dashboards' queries, filled in and sent as Grafana would."""

import json
import re
from collections.abc import Mapping
from typing import Any

from tests.lab.harness import Prometheus

from .tools import ROOT

DASHBOARD_FOLDER = ROOT / "grafana/dashboards"
DASHBOARDS: dict[str, Any] = {
    file.stem.removeprefix("verbscope-"): json.loads(file.read_text())
    for file in sorted(DASHBOARD_FOLDER.glob("*.json"))
}


def fill_in(board: Any, text: str, chosen: Mapping[str, str]) -> str:
    """Replaces each variable with the value chosen for it, or else its default."""
    values = {"__rate_interval": "2m"}
    for variable in board["templating"]["list"]:
        if default := variable.get("current", {}).get("value"):
            values[variable["name"]] = variable["allValue"] if default == "$__all" else default
    values |= chosen
    return re.sub(r"\$([a-z_]+)", lambda match: values[match[1]], text)


def choices(server: Prometheus, board: Any, name: str, chosen: Mapping[str, str], **span: float) -> list[str]:
    """What the menu of a query variable would offer."""
    (variable,) = (v for v in board["templating"]["list"] if v["name"] == name)
    match = re.fullmatch(r"label_values\((.+), (\w+)\)", fill_in(board, variable["query"], chosen))
    assert match, variable["query"]
    return list(server.api(f"label/{match[2]}/values", **{"match[]": match[1]}, **span))


def ask(server: Prometheus, target: Any, query: str, *, start: float, end: float, step: float) -> Any:
    """Prometheus's answer to a panel's query, with its statistics."""
    if target.get("instant"):
        return server.api("query", query=query, time=end, stats="all")
    return server.api("query_range", query=query, start=start, end=end, step=step, stats="all")
