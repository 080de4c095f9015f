"""A program in a terminal of tmux, on this machine or in a guest."""

import contextlib
import re
import shlex
import subprocess
import tempfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

from .network import wait_until


@dataclass(frozen=True)
class Tmux:
    """`shell` runs a script and returns its output. `socket` is the path of this server's own."""

    shell: Callable[[str], str]
    socket: str

    def order(self, *arguments: object) -> str:
        words = ["tmux", "-f", "/dev/null", "-u", "-S", self.socket, *map(str, arguments)]
        # Under pytest 8, readline exports a size, which curses would believe more than the terminal.
        return self.shell(f"env -u COLUMNS -u LINES LC_ALL=C.UTF-8 {shlex.join(words)}")

    def start(self, command: str, columns: int = 80, lines: int = 24) -> None:
        """When the command ends, the terminal shows its status and settings, and stays."""
        script = f'trap : INT; {command}; echo "exit status $?"; stty; exec sleep 600'
        self.order("new-session", "-d", "-x", columns, "-y", lines, "bash", "-c", script)

    def press(self, *keys: str) -> None:
        self.order("send-keys", *keys)

    def resize(self, columns: int, lines: int) -> None:
        self.order("resize-window", "-x", columns, "-y", lines)

    def wait_for(self, pattern: str) -> str:
        """Returns the screen once it has the pattern, in which ^ and $ are of a line."""
        seen = [""]

        def probe() -> str | None:
            seen[0] = self.order("capture-pane", "-p")
            return seen[0] if re.search(pattern, seen[0], flags=re.M) else None

        try:
            return wait_until(probe, f"the screen to show {pattern!r}", pause=0.1)
        except AssertionError as error:
            raise AssertionError(f"{error}; it shows\n{seen[0]}") from None


@contextlib.contextmanager
def local_tmux(folder: Path | None = None) -> Iterator[Tmux]:
    """A server of its own on this machine, whose programs run in `folder`."""
    # A socket's path must be short, which those of pytest's folders are not.
    with tempfile.TemporaryDirectory() as sockets:
        tmux = Tmux(
            lambda script: subprocess.check_output(script, shell=True, text=True, cwd=folder),
            f"{sockets}/tmux",
        )
        try:
            yield tmux
        finally:
            tmux.order("kill-server")
