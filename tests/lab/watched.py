"""One agent, at its default settings, that all the tests of a module share. Each test has jobs of its own."""

import contextlib
import itertools
from collections.abc import Iterator
from typing import Any

from tests.lab import connect
from tests.lab.acts import AS_NOBODY, job_owner
from tests.lab.harness import Agent, Guest, wait_until
from tests.lab.scene import Scene, scene_in

# Four samples, for what only a sample finds.
PATIENCE_SECONDS = 60


class WatchedNode:
    def __init__(self, scene: Scene) -> None:
        self.scene = scene
        self.guest = scene.guest
        self.server = Agent(self.guest).serve_with_defaults()
        self.server.wait_for_hooks()
        self.user = Agent(self.guest, f"{AS_NOBODY} verbscope")
        self._numbers = itertools.count(100)
        self._jobs: list[int] = []

    def new_job(self) -> int:
        self._jobs.append(next(self._numbers))
        return self._jobs[-1]

    def kill_jobs(self) -> None:
        while self._jobs:
            job = self._jobs.pop()
            if self.scene.has_job(job):
                self.scene.kill_job(job)

    def failures(self, job: int, entries: int = 1, having: str = "time") -> list[Any]:
        """Waits until `why` has so many entries with that key for the job, and returns all of the job's."""

        def found() -> list[Any] | None:
            failures = self.user.failures(f"--job {job}")
            return failures if sum(having in failure for failure in failures) >= entries else None

        try:
            return wait_until(found, f"{entries} of job {job} with {having!r}", timeout=PATIENCE_SECONDS)
        except AssertionError as error:
            raise AssertionError(f"{error}. `why` says {self.user.why(f'--job {job}')}") from None

    def assert_failure(self, job: int, **wanted: object) -> Any:
        """The job has one entry, with these values. None stands for a key that is absent."""
        ends = [key for key in ("exit_code", "signal") if wanted.get(key) is not None]
        failures = self.failures(job, having=ends[0] if ends else "time")
        wanted["owner"] = job_owner(job)
        assert [{key: failure.get(key) for key in wanted} for failure in failures] == [wanted], failures
        return failures[0]

    def assert_no_failure(self, *jobs: int) -> None:
        """Failures are recorded in order. So once a further one is there, any of these jobs' would be."""
        last = next(self._numbers)
        self.scene.doomed_job(last, "-m 1", ulimit="-l 0")
        self.failures(last)
        owners = [job_owner(job) for job in jobs]
        assert [failure for failure in self.user.failures() if failure["owner"] in owners] == []

    def text(self, command: str) -> str:
        """What a command prints for people, on one line."""
        return " ".join(self.guest.attempt(f"{self.user.command} {command}").stdout.split())


@contextlib.contextmanager
def watching(guest: Guest) -> Iterator[WatchedNode]:
    connect.install(guest)
    with scene_in(guest) as scene:
        yield WatchedNode(scene)
