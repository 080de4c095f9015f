"""Draws the pictures of docs/dashboards.md again. It needs pngquant, which makes them small.

usage: /usr/bin/python3 -m tests.deploy.support.pictures
"""

import tempfile
from pathlib import Path

from .history import prometheus_with_history
from .incidents import play
from .renderer import address, renderer
from .tools import ROOT, run

# Each picture's URL, and the last panel that it shows.
PICTURES = {
    "fleet": (address("fleet"), "Fullest devices over time"),
    "node": (address("node", instance="gpu-01"), "Doorbell pages (UARs)"),
    "workload": (address("workload", namespace="research", workload="trainer-0"), "Contexts"),
    "dead-job": (address("workload", kind="slurm_job_id", workload="4200"), "Its devices over time"),
}
_MARGIN = 6


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        work = Path(folder)
        with prometheus_with_history(work, play(work).timelines) as server, renderer(server) as page:
            for name, (url, last) in PICTURES.items():
                page.draw(
                    url, picture=work / "full.png", height=page.draw(url).panel(last)["bottom"] + _MARGIN
                )
                small = ROOT / f"docs/dashboard-{name}.png"
                run("pngquant", "--force", "--strip", "--nofs", "--output", small, 128, work / "full.png")


if __name__ == "__main__":
    main()
