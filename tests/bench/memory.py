"""The agent's memory together with that of its BPF maps, which the kernel counts apart."""

import json
import shutil
from dataclasses import dataclass
from pathlib import Path

from tests.lab.harness import Agent, Guest, Server

IN_GUEST = "/usr/bin/python3 -IS /mnt/memory_in_guest.py"


@dataclass(frozen=True)
class Memory:
    resident_bytes: int
    peak_bytes: int
    bpf_bytes: int


def watched_agent(guest: Guest) -> Server:
    """An agent at its default settings, whose peak memory_of() can tell."""
    shutil.copy(Path(__file__).with_name("memory_in_guest.py"), guest.work)
    server = Agent(guest, f"{IN_GUEST} start verbscope").serve_with_defaults()
    server.wait_for_hooks()
    return server


def memory_of(server: Server) -> Memory:
    return Memory(**json.loads(server.process.guest.run(f"{IN_GUEST} tell {server.process.pid}")))
