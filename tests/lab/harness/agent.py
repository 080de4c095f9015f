"""The program under test, as a command and as a server in a guest."""

import json
import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from .guest import LAB, Guest, Process
from .metrics import Metrics, scrape
from .network import Response, http_get, is_ready, wait_until

AGENT_PORT = 14791


def agent_binary() -> Path:
    return Path(os.environ.get("VERBSCOPE_BINARY", LAB.parents[1] / "build/verbscope"))


@dataclass(frozen=True)
class Server:
    process: Process

    @property
    def address(self) -> str:
        return self.process.guest.address(AGENT_PORT)

    def get(self, path: str, headers: dict[str, str] | None = None) -> Response:
        return http_get(self.address, path, headers)

    def scrape(self) -> Metrics:
        return scrape(self.address)

    def report(self) -> Any:
        return json.loads(self.get("/api/v1/report").body)

    def log(self) -> str:
        return self.process.wait(0).stderr

    def wait_for(self, name: str, value: float | None, **labels: str) -> Metrics:
        """Returns the first scrape in which a series has the value; None means that it is absent."""
        seen = []

        def probe() -> Metrics | None:
            metrics = self.scrape()
            seen.append(metrics.get(name, **labels))
            return metrics if seen[-1] == value else None

        try:
            return wait_until(probe, f"{name}{labels} to be {value}")
        except AssertionError as error:
            raise AssertionError(f"{error}; its last values were {seen[-3:]}\n{self.log()}") from None

    def next_sample(self, count: int = 1) -> Metrics:
        """Waits for so many further samples. The second of them started after this call."""
        for _ in range(count):
            self._wait_for_sample_after(self._sampled_at())
        return self.scrape()

    def _sampled_at(self) -> float:
        return float(self.report()["taken_at"])

    def _wait_for_sample_after(self, moment: float) -> None:
        wait_until(lambda: self._sampled_at() > moment, "another sample", pause=0.1)


@dataclass(frozen=True)
class Agent:
    """`command` may wrap the program or give it flags, as in "setpriv ... verbscope --no-collector.verbs"."""

    guest: Guest
    command: str = "verbscope"

    def run(self, arguments: str) -> str:
        return self.guest.run(f"{self.command} {arguments}")

    def metrics(self, flags: str = "") -> Metrics:
        return Metrics(self.run(f"metrics {flags}"))

    def status(self, flags: str = "") -> Any:
        return json.loads(self.run(f"status --json {flags}"))

    def fit(self, flags: str) -> tuple[int | None, Any]:
        """The exit status and the answer."""
        outcome = self.guest.attempt(f"{self.command} fit --json {flags}")
        if not outcome.stdout:
            raise AssertionError(f"fit gave no answer: {outcome}")
        return outcome.status, json.loads(outcome.stdout)

    def start(self, arguments: str) -> Process:
        return self.guest.start(f"exec {self.command} {arguments}")

    def serve(self, flags: str = "", interval: str = "1s", details: bool = True) -> Server:
        """Starts the server and waits until it is ready. The guest must forward AGENT_PORT."""
        flags += f" --sample.interval {interval}" + (" --web.details" if details else "")
        server = Server(self.start(f"serve {flags}"))

        def ready() -> bool:
            if server.process.wait(0).status is not None:
                raise AssertionError(f"the agent ended: {server.process.wait(0)}")
            return is_ready(server.address)

        wait_until(ready, "the agent to be ready")
        return server
