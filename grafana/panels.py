"""Grafana's stock panels, as the JSON that a dashboard holds."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

Json = dict[str, Any]

DATASOURCE = {"type": "prometheus", "uid": "${datasource}"}


@dataclass(frozen=True)
class Scale:
    """How a figure is shown: its unit, and the values from which it is orange and red."""

    unit: str
    orange: float | None = None
    red: float | None = None

    def defaults(self) -> Json:
        steps: list[Json] = [{"color": "green", "value": None}]
        for color, value in (("orange", self.orange), ("red", self.red)):
            if value is not None:
                steps.append({"color": color, "value": value})
        thresholds = {"mode": "absolute", "steps": steps}
        return {"unit": self.unit, "min": 0, "thresholds": thresholds}

    @property
    def judges(self) -> bool:
        return self.orange is not None or self.red is not None


# "locale" shows 8,188, where "short" would round it to 8.19 K.
COUNT = Scale("locale")
BYTES = Scale("bytes")
FAULTS = Scale("locale", red=1)
# The defaults of the alerts' deviceWarningRatio and deviceCriticalRatio.
FULLNESS = Scale("percentunit", orange=0.8, red=0.95)


def _panel(kind: str, title: str, description: str, scale: Scale, targets: list[Json]) -> Json:
    return {
        "type": kind,
        "title": title,
        "description": description,
        "datasource": DATASOURCE,
        "targets": [
            {"refId": chr(ord("A") + index), "datasource": DATASOURCE, **target}
            for index, target in enumerate(targets)
        ],
        "fieldConfig": {"defaults": scale.defaults(), "overrides": []},
    }


def _override(matcher: str, match: str, properties: Json) -> Json:
    return {
        "matcher": {"id": matcher, "options": match},
        "properties": [{"id": name, "value": value} for name, value in properties.items()],
    }


def stat(title: str, description: str, scale: Scale, query: str) -> Json:
    """One figure, now."""
    panel = _panel("stat", title, description, scale, [{"expr": query, "instant": True}])
    panel["fieldConfig"]["defaults"]["noValue"] = "unknown"
    panel["options"] = {
        "colorMode": "value" if scale.judges else "none",
        "graphMode": "none",
        "reduceOptions": {"calcs": ["lastNotNull"], "fields": "", "values": False},
    }
    return panel


def graph(
    title: str, description: str, scale: Scale, queries: dict[str, str], *, stacked: bool = False
) -> Json:
    """Figures over time. `queries` maps a legend to its query; a limit's line is dashed."""
    targets = [{"expr": query, "legendFormat": legend, "range": True} for legend, query in queries.items()]
    panel = _panel("timeseries", title, description, scale, targets)
    panel["fieldConfig"]["defaults"]["color"] = {"mode": "palette-classic"}
    panel["fieldConfig"]["defaults"]["custom"] = {
        "fillOpacity": 30 if stacked else 0,
        "stacking": {"mode": "normal" if stacked else "none", "group": "A"},
        "thresholdsStyle": {"mode": "dashed" if scale.judges else "off"},
    }
    if any(legend.endswith(" limit") for legend in queries):
        dashed = {"custom.lineStyle": {"fill": "dash", "dash": [10, 10]}}
        panel["fieldConfig"]["overrides"].append(_override("byRegexp", "/ limit$/", dashed))
    panel["options"] = {
        "legend": {"showLegend": True, "displayMode": "list", "placement": "bottom"},
        "tooltip": {"mode": "multi", "sort": "desc"},
    }
    return panel


# Where a table's cell leads, by the label in its column.
_CELL_LINKS = {
    "instance": "/d/verbscope-node?var-instance=${__value.raw}",
    "workload": (
        "/d/verbscope-workload?var-kind=${__data.fields.kind}&var-workload=${__value.raw:percentencode}"
    ),
}


def table(
    title: str,
    description: str,
    scale: Scale,
    query: str,
    *,
    columns: Sequence[str],
    value: str | None,
    ascending: bool = False,
) -> Json:
    """A row for each series, now: the labels in `columns`, then the figure, headed `value`."""
    target = {"expr": query, "instant": True, "format": "table"}
    panel = _panel("table", title, description, scale, [target])
    shown = [*columns, "Value"] if value else list(columns)
    panel["transformations"] = [
        {"id": "filterFieldsByName", "options": {"include": {"names": shown}}},
        {
            "id": "organize",
            "options": {
                "indexByName": {name: index for index, name in enumerate(shown)},
                "renameByName": {"Value": value} if value else {},
            },
        },
    ]
    panel["options"] = {"sortBy": [{"displayName": value or columns[0], "desc": not ascending}]}

    overrides = panel["fieldConfig"]["overrides"]
    for column in columns:
        # A label such as a job id is text, though it may look like a number.
        properties: Json = {"unit": "string"}
        if column in _CELL_LINKS:
            url = _CELL_LINKS[column] + "&${datasource:queryparam}&${__url_time_range}"
            properties["links"] = [{"title": f"Show this {column}", "url": url}]
        overrides.append(_override("byName", column, properties))
    if value and scale.judges:
        gauge = {"max": 1, "custom.cellOptions": {"type": "gauge", "mode": "basic"}}
        overrides.append(_override("byName", value, gauge))
    return panel
