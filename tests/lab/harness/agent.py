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
NO_CENSUS = "--no-collector.objects"
NO_BPF = f"--no-collector.failures {NO_CENSUS}"


def agent_binary() -> Path:
    return Path(os.environ.get("VERBSCOPE_BINARY", LAB.parents[1] / "build/verbscope"))


def agent_binary_without_bpf() -> Path:
    """The program as a build without clang gives it."""
    built = LAB.parents[1] / "build/tests/unit/verbscope-without-bpf"
    return Path(os.environ.get("VERBSCOPE_BINARY_WITHOUT_BPF", built))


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

    def wait_for_hooks(self) -> None:
        """Waits for a counter that is exported only while the BPF programs are attached."""
        self.wait_for("failures_dropped_total", 0)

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
        return self._ask("fit", flags)

    def why(self, flags: str = "") -> tuple[int | None, Any]:
        """The exit status and the answer."""
        return self._ask("why", flags)

    def failures(self, flags: str = "") -> list[Any]:
        return list(self.why(flags)[1]["failures"])

    def wait_for_failures(self, flags: str = "") -> list[Any]:
        return wait_until(lambda: self.failures(flags), f"`why {flags}` to find a failure")

    def start(self, arguments: str, bpf: bool = False) -> Process:
        return self.guest.start(f"exec {self.command} {arguments}", bpf)

    def follow(self, file: str) -> Process:
        """Starts `snapshot --follow`, with a sample every second and without BPF."""
        return self.start(f"snapshot --follow {file} --sample.interval 1s {NO_BPF}")

    def serve(self, flags: str = "", interval: str = "1s", details: bool = True, bpf: bool = False) -> Server:
        """Starts the server and waits until it is ready. The guest must forward AGENT_PORT.

        BPF is left out unless it is asked for, because loading it takes seconds under emulation.
        """
        flags += f" --sample.interval {interval}" + (" --web.details" if details else "")
        return self.serve_with_defaults(flags) if bpf else self._serve(f"{flags} {NO_BPF}", bpf=False)

    def serve_with_defaults(self, flags: str = "") -> Server:
        """Adds no flag, and waits until the BPF programs are attached or have been refused.

        End this server with `process.stop`, or signal it within `Guest.one_cpu`.
        """
        with self.guest.one_cpu():
            server = self._serve(flags, bpf=True)
            server.wait_for("collector_problems", None, collector="failures", cause="deferred")
        return server

    def _serve(self, flags: str, bpf: bool) -> Server:
        server = Server(self.start(f"serve {flags}", bpf))

        def ready() -> bool:
            if server.process.wait(0).status is not None:
                raise AssertionError(f"the agent ended: {server.process.wait(0)}")
            return is_ready(server.address)

        wait_until(ready, "the agent to be ready")
        return server

    def _ask(self, command: str, flags: str) -> tuple[int | None, Any]:
        outcome = self.guest.attempt(f"{self.command} {command} --json {flags}")
        if not outcome.stdout:
            raise AssertionError(f"{command} gave no answer: {outcome}")
        return outcome.status, json.loads(outcome.stdout)
