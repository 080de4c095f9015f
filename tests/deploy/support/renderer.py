"""Draws the dashboards with tests/deploy/renderer, and gives what it says is on the screen."""

import contextlib
import json
import subprocess
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import urlencode

from tests.lab.acts import one
from tests.lab.harness import Prometheus

from .dashboards import DASHBOARD_FOLDER
from .fleet import LAST_HOUR
from .tools import ROOT, need, run

RENDERER = ROOT / "tests/deploy/renderer"
# What a laptop's screen leaves for a dashboard.
WIDTH, FIRST_SCREEN = 1366, 768


@dataclass(frozen=True)
class View:
    """A drawn dashboard. renderer/page/report.js has the keys of the report."""

    report: Any

    @property
    def panels(self) -> list[Any]:
        return list(self.report["panels"])

    def panel(self, title: str) -> Any:
        return one(self.panels, title=title)

    def stat(self, title: str) -> tuple[str, str]:
        """Its text and its colour."""
        panel = self.panel(title)
        return "".join(panel["text"].splitlines()), panel["color"]

    def rows(self, title: str, *columns: str) -> list[tuple[str, ...]]:
        """The texts in some columns of a table, in alphabetical order."""
        return sorted(tuple(row[column]["text"] for column in columns) for row in self.panel(title)["rows"])

    def row(self, title: str, *texts: str) -> Any:
        """The cells, by their headings, of the only row of a table that has all these texts."""
        rows = self.panel(title)["rows"]
        matches = [row for row in rows if set(texts) <= {cell["text"] for cell in row.values()}]
        if len(matches) != 1:
            raise AssertionError(f"{len(matches)} rows have {texts}, among {rows}")
        return matches[0]

    def lines(self, title: str) -> dict[str, Any]:
        """A graph's lines, by their legends."""
        return {line["name"]: line for line in self.panel(title)["lines"]}

    def last(self, title: str) -> dict[str, float]:
        """The last value of each line of a graph that ends with one."""
        values = {name: line["values"][-1] for name, line in self.lines(title).items()}
        return {name: value for name, value in values.items() if value is not None}

    def menu(self, name: str) -> Any:
        return self.report["menus"][name]


def address(dashboard: str, minutes: tuple[int, int] = (0, 60), **variables: str) -> str:
    """The URL of a dashboard, over some minutes of the hour that the tests' Prometheus holds."""
    start, end = (1000 * (LAST_HOUR["start"] + 60 * minute) for minute in minutes)
    parameters = {f"var-{name}": value for name, value in variables.items()} | {"from": start, "to": end}
    return f"/d/verbscope-{dashboard}?{urlencode(parameters)}"


class Renderer:
    def __init__(self, process: "subprocess.Popen[str]") -> None:
        self._process = process

    def draw(
        self, url: str, *, expand: bool = False, picture: Path | None = None, height: int | None = None
    ) -> View:
        """Fails if the page, a menu or a panel has an error. `expand` opens the collapsed sections.

        A PNG is written to `picture`: of the whole dashboard, or of its top `height` pixels.
        """
        assert self._process.stdin and self._process.stdout
        request: dict[str, object] = {"url": url, "width": WIDTH, "expand": expand, "pictureHeight": height}
        if picture:
            request["picture"] = str(picture)
        print(json.dumps(request), file=self._process.stdin, flush=True)
        line = self._process.stdout.readline()
        assert line, f"the renderer ended with {self._process.wait()}"
        report = json.loads(line)
        assert not report["errors"], "\n".join([url, *report["errors"]])
        parts = {panel["title"]: panel for panel in report["panels"]} | report["menus"]
        errors = {name: part["error"] for name, part in parts.items() if part["error"]}
        assert not errors, f"{url}: {errors}"
        return View(report)


@contextlib.contextmanager
def renderer(server: Prometheus, dashboards: Path = DASHBOARD_FOLDER) -> Iterator[Renderer]:
    need("chromium", "micromamba")
    packages = run(RENDERER / "install", RENDERER).strip()
    command = [f"{packages}/bin/node", f"{RENDERER}/render.js", packages, f"http://{server.address}"]
    # It ends, and closes its browser, when its input does.
    with subprocess.Popen(
        [*command, dashboards], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
    ) as process:
        yield Renderer(process)
