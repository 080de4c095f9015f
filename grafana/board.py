"""A dashboard: its variables, and its sections of panels laid out on Grafana's grid."""

from collections.abc import Sequence
from dataclasses import dataclass

from panels import DATASOURCE
from scales import Json

GRID_COLUMNS = 24
_HEIGHTS = {"row": 1, "text": 2, "stat": 3, "table": 7, "timeseries": 7}
_ALL = {"text": "All", "value": "$__all"}

# Panels side by side, each as wide as the others unless the first is `sized`.
Line = list[Json]


@dataclass(frozen=True)
class Section:
    """Grafana calls it a row. A collapsed one sends no query until it is opened."""

    title: str
    lines: list[Line]
    collapsed: bool = False


def menu(name: str, title: str, query: str, **options: object) -> Json:
    """A choice among the results of a query."""
    return {
        "type": "query",
        "name": name,
        "label": title,
        "datasource": DATASOURCE,
        "query": query,
        "definition": query,
        "refresh": 2,  # Whenever the time range changes.
        "sort": 1,
        **options,
    }


def many_or_all(name: str, title: str, query: str) -> Json:
    """The same with "All", which also matches series that lack the label."""
    return menu(name, title, query, multi=True, includeAll=True, allValue=".*", current=_ALL)


def hidden_list(name: str, query: str, **options: object) -> Json:
    """All results of a query, as one regular expression. It spares other queries the rest of the fleet."""
    return menu(name, "", query, multi=True, includeAll=True, current=_ALL, hide=2, **options)


def text_box(name: str, title: str) -> Json:
    return {"type": "textbox", "name": name, "label": title, "query": ""}


def sized(panel: Json, *, width: int | None = None, height: int | None = None) -> Json:
    """For the first panel of a line: its width in the grid's columns, and the line's height."""
    return panel | {"gridPos": {"w": width, "h": height}}


class _Grid:
    """Numbers panels, and places each line under the one before."""

    def __init__(self) -> None:
        self._count = 0
        self._top = 0

    def place(self, line: Line) -> list[Json]:
        asked = line[0].get("gridPos", {})
        height = asked.get("h") or _HEIGHTS[line[0]["type"]]
        first_width = asked.get("w") or GRID_COLUMNS // len(line)
        placed, left = [], 0
        for panel in line:
            width = (GRID_COLUMNS - first_width) // (len(line) - 1) if left else first_width
            self._count += 1
            position = {"x": left, "y": self._top, "w": width, "h": height}
            placed.append({"id": self._count, **panel, "gridPos": position})
            left += width
        self._top += height
        return placed


def _lay_out(summary: list[Line], sections: list[Section]) -> list[Json]:
    grid = _Grid()
    placed = [panel for line in summary for panel in grid.place(line)]
    for section in sections:
        (row,) = grid.place([{"type": "row", "title": section.title, "collapsed": section.collapsed}])
        panels = [panel for line in section.lines for panel in grid.place(line)]
        # A collapsed row holds its panels, and an open one is followed by them.
        placed += [row | {"panels": panels}] if section.collapsed else [row | {"panels": []}, *panels]
    return placed


def dashboard(
    name: str,
    description: str,
    *,
    variables: list[Json],
    summary: list[Line],
    sections: list[Section],
    annotations: Sequence[Json] = (),
) -> Json:
    datasource = {
        "type": "datasource",
        "name": "datasource",
        "label": "Data source",
        "query": "prometheus",
        # Without it, Grafana takes the first Prometheus by name.
        "current": {"text": "default", "value": "default"},
    }
    link = {
        "type": "dashboards",
        "title": "RDMA",
        "tags": ["verbscope"],
        "keepTime": True,
        "includeVars": True,  # For the data source, the one variable that the dashboards share.
    }
    return {
        "uid": f"verbscope-{name}",
        "title": f"RDMA / {name.capitalize()}",
        "description": description,
        "tags": ["verbscope"],
        "schemaVersion": 39,
        "graphTooltip": 1,
        "refresh": "1m",
        "time": {"from": "now-1h", "to": "now"},
        "links": [link],
        "annotations": {"list": list(annotations)},
        "templating": {"list": [datasource, *variables]},
        "panels": _lay_out(summary, sections),
    }
