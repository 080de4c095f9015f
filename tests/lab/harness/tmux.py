"""A program in a terminal of tmux, on this machine or in a guest."""

import re
import shlex
from collections.abc import Callable
from dataclasses import dataclass

from .network import wait_until


@dataclass(frozen=True)
class Tmux:
    """`shell` runs a script and returns its output. `socket` is the path of this server's own."""

    shell: Callable[[str], str]
    socket: str

    def order(self, *arguments: object) -> str:
        words = ["tmux", "-f", "/dev/null", "-u", "-S", self.socket, *map(str, arguments)]
        return self.shell(f"LC_ALL=C.UTF-8 {shlex.join(words)}")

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

    def stop(self) -> None:
        self.order("kill-server")
