"""The dashboards' queries, filled in and sent as Grafana would, to count what they cost.

What the dashboards show is left to renderer.py, which runs Grafana's own code.
"""

import json
import re
from collections.abc import Iterator, Mapping
from typing import Any

from tests.lab.harness import Prometheus

from .fleet import LAST_HOUR, ask_now
from .tools import ROOT

DASHBOARD_FOLDER = ROOT / "grafana/dashboards"
DASHBOARDS: dict[str, Any] = {
    file.stem.removeprefix("verbscope-"): json.loads(file.read_text())
    for file in sorted(DASHBOARD_FOLDER.glob("*.json"))
}
_STEP_SECONDS = {"30s": 30, "1m": 60}


def panels(board: Any) -> Iterator[Any]:
    """The panels that have queries, those of collapsed rows included."""
    for panel in board["panels"]:
        yield from (one for one in panel.get("panels", [panel]) if "targets" in one)


def fill_in(board: Any, text: str, chosen: Mapping[str, str]) -> str:
    """Replaces each variable with the value chosen for it, or else with its "All"."""
    values = {"__rate_interval": "75s", "__range": "1h"}
    values |= {v["name"]: v["allValue"] for v in board["templating"]["list"] if "allValue" in v}
    values |= {v["name"]: v["query"] for v in board["templating"]["list"] if v["type"] == "textbox"}
    values |= chosen
    return re.sub(r"\$([a-z_]+)", lambda match: values[match[1]], text)


def _ask_menu(server: Prometheus, variable: Any, query: str) -> tuple[list[str], list[Any]]:
    """A menu's options, and the answers that they were picked from. `label_values` reads no sample."""
    if match := re.fullmatch(r"label_values\((.+), (\w+)\)", query):
        return list(server.api(f"label/{match[2]}/values", **{"match[]": match[1]}, **LAST_HOUR)), []
    answer = ask_now(server, query.removeprefix("query_result"))
    label = re.findall(r"\w+", variable["regex"])[0]
    return [row["metric"][label] for row in answer["result"]], [answer]


def choices(server: Prometheus, board: Any, name: str, chosen: Mapping[str, str]) -> list[str]:
    """What the menu of a query variable would offer."""
    (variable,) = (v for v in board["templating"]["list"] if v["name"] == name)
    return _ask_menu(server, variable, fill_in(board, variable["query"], chosen))[0]


def ask_dashboard(server: Prometheus, board: Any, chosen: Mapping[str, str]) -> list[Any]:
    """Prometheus's answers to all that a dashboard asks over the last hour, with every row open.

    Each has its statistics, and as "expr" the query before it was filled in.
    """
    chosen, answers = dict(chosen), []
    for variable in (v for v in board["templating"]["list"] if v["type"] == "query"):
        options, found = _ask_menu(server, variable, fill_in(board, variable["query"], chosen))
        answers += [answer | {"expr": variable["query"]} for answer in found]
        if variable.get("hide"):
            chosen[variable["name"]] = "|".join(options)
    for panel in panels(board):
        for target in panel["targets"]:
            query = fill_in(board, target["expr"], chosen)
            if target.get("instant"):
                answer = ask_now(server, query)
            else:
                step = _STEP_SECONDS[panel["interval"]]
                answer = server.api("query_range", query=query, step=step, stats="all", **LAST_HOUR)
            answers.append(answer | {"expr": target["expr"]})
    return answers
