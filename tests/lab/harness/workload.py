"""hog, the verbs workload: its own account of what it got is the tests' first oracle."""

import json
import signal
from dataclasses import dataclass

from .guest import Guest, GuestError, Process
from .network import DEADLINE_SECONDS


@dataclass(frozen=True)
class Tally:
    """`failed` names the call that was refused, and `errno` the reason; both are empty if none was."""

    pid: int
    contexts: int
    qps: int
    mrs: int
    seconds: float
    refusals: int
    failed: str
    errno: str


@dataclass(frozen=True)
class Hog:
    process: Process
    ranks: list[Tally]

    @property
    def got(self) -> Tally:
        return self.ranks[0]

    @property
    def pid(self) -> int:
        return self.got.pid

    def grow(self) -> Tally:
        """Makes a hog that has `-g` grow until it is refused, and returns its new totals."""
        self.process.signal(signal.SIGUSR1)
        return Tally(**json.loads(self.process.lines(2)[1]))

    def stop(self) -> None:
        self.process.stop()


def hog(
    guest: Guest,
    flags: str,
    *,
    setup: str = "",
    wrapper: str = "",
    processes: int = 1,
    may_fail: bool = False,
    timeout: float = DEADLINE_SECONDS,
) -> Hog:
    """Starts hog after the shell lines of `setup`, and waits until it holds everything."""
    process = guest.start(f"{setup}\nexec {wrapper} hog -p {processes} {flags}")
    ranks = [Tally(**json.loads(line)) for line in process.lines(processes, timeout)]
    if not may_fail and (refused := [rank for rank in ranks if rank.failed]):
        raise GuestError(f"hog {flags} was refused: {refused[0]}")
    return Hog(process, ranks)
