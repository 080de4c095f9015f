"""Draws the pictures of the README and docs/status.md again. It needs pngquant, which makes them small.

usage: /usr/bin/python3 -m tests.deploy.support.pictures
"""

import json
import shutil
import tempfile
from pathlib import Path

from .dashboards import DASHBOARD_FOLDER
from .history import prometheus_with_history
from .incidents import play
from .renderer import address, renderer
from .tools import ROOT, run

FOUR_FIGURES = (
    "Contexts by workload",
    "Queue pairs by workload",
    "Opens left over time",
    "Queue memory by workload",
)
# Each picture's URL, and the last panel that it shows.
PICTURES = {
    "fleet": (address("fleet"), "Calls that failed in the last 15 minutes"),
    "figures": (address("node", instance="gpu-01"), FOUR_FIGURES[-1]),
}
_MARGIN = 6


def keep_only_the_four_figures(file: Path) -> None:
    """Those panels of the node dashboard lie in three sections. This sets them two by two."""
    board = json.loads(file.read_text())
    panels = {panel["title"]: panel for top in board["panels"] for panel in top.get("panels") or [top]}
    board["panels"] = [
        panels[title] | {"gridPos": {"x": 12 * (place % 2), "y": 5 * (place // 2), "w": 12, "h": 5}}
        for place, title in enumerate(FOUR_FIGURES)
    ]
    file.write_text(json.dumps(board))


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        work = Path(folder)
        boards = shutil.copytree(DASHBOARD_FOLDER, work / "dashboards")
        keep_only_the_four_figures(boards / "verbscope-node.json")
        with prometheus_with_history(work, play(work).timelines) as server, renderer(server, boards) as page:
            for name, (url, last) in PICTURES.items():
                page.draw(
                    url, picture=work / "full.png", height=page.draw(url).panel(last)["bottom"] + _MARGIN
                )
                small = ROOT / f"docs/dashboard-{name}.png"
                run("pngquant", "--force", "--strip", "--nofs", "--output", small, 128, work / "full.png")


if __name__ == "__main__":
    main()
