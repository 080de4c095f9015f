"""Runs inside the guest, and answers the host's requests: a line of JSON each, one at a time."""

import contextlib
import json
import os
import select
import signal
import subprocess
import tempfile
import time
from typing import IO, Any


def text_of(data: bytes) -> str:
    return data.decode(errors="surrogateescape")


def contents(file: IO[bytes]) -> str:
    return text_of(os.pread(file.fileno(), os.fstat(file.fileno()).st_size, 0))


class Child:
    """A script in a process group of its own. Its output goes to files, so it never waits for a reader."""

    def __init__(self, script: str) -> None:
        self.stdout = tempfile.TemporaryFile("ab+")
        self.stderr = tempfile.TemporaryFile("ab+")
        self.process = subprocess.Popen(
            ["bash", "-ec", script],
            stdin=subprocess.DEVNULL,
            stdout=self.stdout,
            stderr=self.stderr,
            start_new_session=True,
        )

    def wait(self, timeout: float) -> int | None:
        if self.process.poll() is None:
            handle = os.pidfd_open(self.process.pid)
            select.select([handle], [], [], timeout)
            os.close(handle)
        return self.process.poll()

    def signal_group(self, number: int) -> bool:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(self.process.pid, number)
            return True
        return False


class Executor:
    """Each public method is a request."""

    def __init__(self) -> None:
        self._children: dict[int, Child] = {}

    def start(self, script: str) -> int:
        child = Child(script)
        self._children[child.process.pid] = child
        return child.process.pid

    def wait(self, pid: int, timeout: float) -> tuple[int | None, str, str]:
        child = self._children[pid]
        return child.wait(timeout), contents(child.stdout), contents(child.stderr)

    def run(self, script: str, timeout: float) -> tuple[int | None, str, str]:
        pid = self.start(script)
        outcome = self.wait(pid, timeout)
        if outcome[0] is None:
            self.stop([pid])
        self._children.pop(pid, None)
        return outcome

    def lines(self, pid: int, count: int, timeout: float) -> list[str]:
        """The first `count` lines of output, or fewer if the script ends or time runs out."""
        child = self._children[pid]
        deadline = time.monotonic() + timeout
        while True:
            ended = child.wait(0.03) is not None
            lines = contents(child.stdout).split("\n")[:-1]
            if len(lines) >= count or ended or time.monotonic() > deadline:
                return lines[:count]

    def kill(self, pid: int, number: int) -> None:
        os.kill(pid, number)

    def cpu_seconds(self, pid: int) -> float:
        """From the process's CPU clock (see clock_getcpuclockid), which is finer than /proc's ticks."""
        return time.clock_gettime(~pid << 3 | 2)

    def stop(self, pids: list[int] | None) -> None:
        """Kills scripts with all their children, and waits until those have let go of everything."""
        children = [self._children.pop(pid) for pid in (list(self._children) if pids is None else pids)]
        while children := [child for child in children if child.signal_group(signal.SIGKILL)]:
            if all(child.wait(0.03) is not None for child in children):
                time.sleep(0.01)

    def read(self, path: str) -> str:
        with open(path, "rb") as file:
            return text_of(file.read())

    def write(self, path: str, text: str) -> None:
        with open(path, "wb", buffering=0) as file:
            file.write(text.encode(errors="surrogateescape"))


def main() -> None:
    executor = Executor()
    channel = os.open("/dev/lab-channel", os.O_RDWR)
    with open(channel, "rb") as requests, open(channel, "wb", closefd=False) as replies:
        for line in requests:
            name, *arguments = json.loads(line)
            reply: dict[str, Any]
            try:
                reply = {"value": getattr(executor, name)(*arguments)}
            except (OSError, KeyError) as error:
                reply = {"error": repr(error)}
            replies.write(json.dumps(reply).encode() + b"\n")
            replies.flush()


if __name__ == "__main__":
    main()
