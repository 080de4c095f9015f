"""A dashboard: its variables, and its rows of panels laid out on Grafana's grid."""

from panels import DATASOURCE, Json

GRID_COLUMNS = 24


def label_variable(name: str, label: str, selector: str, **options: object) -> Json:
    """A choice among the values that `label` has on the series of `selector`."""
    query = f"label_values({selector}, {label})"
    return {
        "type": "query",
        "name": name,
        "datasource": DATASOURCE,
        "query": query,
        "definition": query,
        "refresh": 2,  # Whenever the time range changes.
        "sort": 1,
        **options,
    }


def many_or_all(name: str, label: str, selector: str) -> Json:
    """The same with "All", which also matches series that lack the label."""
    everything = {"text": "All", "value": "$__all"}
    return label_variable(
        name, label, selector, multi=True, includeAll=True, allValue=".*", current=everything
    )


def _lay_out(rows: list[list[Json]]) -> list[Json]:
    placed: list[Json] = []
    top = 0
    for row in rows:
        width = GRID_COLUMNS // len(row)
        height = 4 if row[0]["type"] == "stat" else 9
        for column, panel in enumerate(row):
            position = {"x": column * width, "y": top, "w": width, "h": height}
            placed.append({"id": len(placed) + 1, "gridPos": position, **panel})
        top += height
    return placed


def dashboard(name: str, description: str, variables: list[Json], rows: list[list[Json]]) -> Json:
    datasource = {"type": "datasource", "name": "datasource", "query": "prometheus"}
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
        "templating": {"list": [datasource, *variables]},
        "panels": _lay_out(rows),
    }
