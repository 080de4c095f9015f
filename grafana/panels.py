"""Grafana's stock panels, as the JSON that a dashboard holds."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from scales import FULLNESS, Json, Scale, in_words

DATASOURCE = {"type": "prometheus", "uid": "${datasource}"}
# An owner's zeros have no series, so an empty panel cannot tell the two apart.
NONE_OR_UNKNOWN = "None, or not known"
_BLANK = "-"


def _panel(kind: str, title: str, description: str, defaults: Json, targets: list[Json]) -> Json:
    return {
        "type": kind,
        "title": title,
        "description": description,
        "datasource": DATASOURCE,
        "targets": [
            {"refId": chr(ord("A") + index), "datasource": DATASOURCE, **target}
            for index, target in enumerate(targets)
        ],
        "fieldConfig": {"defaults": defaults, "overrides": []},
    }


def _override(matcher: str, match: str, properties: Json) -> Json:
    return {
        "matcher": {"id": matcher, "options": match},
        "properties": [{"id": name, "value": value} for name, value in properties.items()],
    }


def note(markdown: str) -> Json:
    options = {"mode": "markdown", "content": markdown}
    return {"type": "text", "title": "", "transparent": True, "options": options}


def stat(title: str, description: str, scale: Scale, query: str) -> Json:
    """One figure."""
    defaults = scale.config(missing="unknown") | {"noValue": "unknown"}
    panel = _panel("stat", title, description, defaults, [{"expr": query, "instant": True}])
    panel["options"] = {
        "colorMode": "value" if scale.colors else "none",
        "graphMode": "none",
        "reduceOptions": {"calcs": ["lastNotNull"], "fields": "", "values": False},
        "text": {"valueSize": 28},
    }
    return panel


# By the last word of a legend. A solid peak would cover the line of the use, which it mostly equals.
_LINE_STYLES = {"peak": {"fill": "dot", "dash": [0, 10]}, "limit": {"fill": "dash", "dash": [10, 10]}}


def graph(
    title: str,
    description: str,
    scale: Scale,
    queries: Mapping[str, str],
    *,
    stacked: bool = False,
    step: str = "30s",
    worst: str = "max",
    empty: str = NONE_OR_UNKNOWN,
) -> Json:
    """Figures over time. `queries` maps a legend to its query, and `step` is the finest.

    The legend shows each line's last value, and its `worst`: "max" or "min".
    """
    custom: Json = {
        "fillOpacity": 60 if stacked else 0,
        # In a stack, the line of an owner that holds nothing would run along the top of the others.
        "lineWidth": 0 if stacked else 2,
        "showPoints": "never",
        "stacking": {"mode": "normal" if stacked else "none", "group": "A"},
        "thresholdsStyle": {"mode": "dashed" if scale == FULLNESS else "off"},
        # Or 2% would fill the panel, and a line of zeros would get an axis to 100.
        "axisSoftMax": 1,
    }
    color = {"mode": "palette-classic"}
    defaults = scale.config(missing=_BLANK) | {"noValue": empty, "color": color, "custom": custom}
    targets = [{"expr": query, "legendFormat": legend, "range": True} for legend, query in queries.items()]
    panel = _panel("timeseries", title, description, defaults, targets)
    for word, style in _LINE_STYLES.items():
        if any(legend.endswith(f" {word}") for legend in queries):
            panel["fieldConfig"]["overrides"].append(
                _override("byRegexp", f"/ {word}$/", {"custom.lineStyle": style})
            )
    # "last", because "lastNotNull" would show an owner that has gone as if it still held something.
    legend = {"showLegend": True, "displayMode": "table", "placement": "right", "calcs": ["last", worst]}
    legend |= {"sortBy": worst.capitalize(), "sortDesc": worst == "max"}
    panel["options"] = {"legend": legend, "tooltip": {"mode": "multi", "sort": "desc"}}
    return panel | {"interval": step}


@dataclass(frozen=True)
class Label:
    """A table's column of text. Without a width in pixels, it gets a share of what is left."""

    name: str
    title: str
    width: int | None = None
    words: Mapping[str, str] = field(default_factory=dict)
    link: str = ""
    # Labels that the link needs, and that the table does not show.
    link_labels: tuple[str, ...] = ()

    def config(self) -> Json:
        # A label such as a job id is text, though it may look like a number.
        config: Json = {"unit": "string"}
        if self.words:
            config["mappings"] = [in_words(self.words)]
        if self.link:
            url = self.link + "&${datasource:queryparam}&${__url_time_range}"
            config["links"] = [{"title": "Open its dashboard", "url": url}]
        return config


@dataclass(frozen=True)
class Figure:
    """A table's column of numbers. The queries of one table must give the same label sets."""

    title: str
    scale: Scale
    query: str
    width: int = 90

    def config(self) -> Json:
        config = self.scale.config(missing=_BLANK)
        if self.scale == FULLNESS:
            config |= {"max": 1, "custom.cellOptions": {"type": "gauge", "mode": "basic"}}
        elif self.scale.colors:
            config["custom.cellOptions"] = {"type": "color-text"}
        return config


def table(
    title: str,
    description: str,
    *columns: Label | Figure,
    rows: str = "",
    ascending: bool = False,
    empty: str = NONE_OR_UNKNOWN,
) -> Json:
    """A row for each series, sorted by the first column. Without a `Figure`, `rows` is the query."""
    queries = [column.query for column in columns if isinstance(column, Figure)] or [rows]
    targets = [{"expr": query, "instant": True, "format": "table"} for query in queries]
    # Grafana's own least width, 150 pixels, would push the last columns out of the panel.
    defaults = {"noValue": empty, "custom": {"minWidth": 60}}
    panel = _panel("table", title, description, defaults, targets)

    value_names = (
        f"Value #{target['refId']}" if len(targets) > 1 else "Value" for target in panel["targets"]
    )
    fields: dict[str, Json] = {}
    for column in columns:
        name = column.name if isinstance(column, Label) else next(value_names)
        fields[name] = {"displayName": column.title, "noValue": _BLANK, **column.config()}
        if column.width:
            fields[name]["custom.width"] = column.width
    for name in (name for column in columns if isinstance(column, Label) for name in column.link_labels):
        # Newer Grafanas know the second option, and older ones the first.
        fields[name] = {"unit": "string", "custom.hidden": True, "custom.hideFrom.viz": True}

    panel["fieldConfig"]["overrides"] = [_override("byName", name, config) for name, config in fields.items()]
    panel["transformations"] = [
        *([{"id": "merge", "options": {}}] if len(targets) > 1 else []),
        {"id": "filterFieldsByName", "options": {"include": {"names": list(fields)}}},
        {"id": "organize", "options": {"indexByName": {name: index for index, name in enumerate(fields)}}},
    ]
    panel["options"] = {"sortBy": [{"displayName": columns[0].title, "desc": not ascending}]}
    return panel
