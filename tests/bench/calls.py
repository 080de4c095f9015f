"""What the agent's BPF programs cost the calls of other processes."""

import json
from collections.abc import Iterator
from pathlib import Path

from tests.lab.harness import Agent

from .bench import Bench
from .table import Row, microseconds, times

ROUNDS = 10
RUNS = 6  # In each round and on each side. Some runs are slow throughout, whatever the batch.
SAME = ("the same, within 5%", 1.05)
# For each name in calls.c: its row, and its goal with the largest ratio that meets it.
WORK = {
    "getppid": ("`getppid`", SAME),
    "write": ("`write` to `/dev/null`", SAME),
    "qp": ("Creating and destroying a QP", ("at most 1.1x", 1.1)),
    "ioctl": ("An `ioctl` that does nothing", None),
    "open": ("`open` and `close` of `/dev/null`", None),
    "mmap": ("`mmap` and `munmap` of a page", None),
}


def hooks(bench: Bench) -> Iterator[Row]:
    guest = bench.guest
    program = guest.compile(Path(__file__).with_name("calls.c"), "-libverbs")

    def best_times() -> dict[str, float]:
        runs = [json.loads(guest.run(f"taskset --cpu-list 1 {program} rxe0")) for _ in range(RUNS)]
        return {name: min(run[name] for run in runs) for name in WORK}

    alone, watched = [], []
    for _ in range(max(2, bench.scaled(ROUNDS))):
        alone.append(best_times())
        server = Agent(guest).serve_with_defaults()
        server.wait_for("failures_dropped_total", 0)  # It is exported only while the programs are attached.
        watched.append(best_times())
        server.process.stop()

    for name, (work, goal) in WORK.items():
        ours, without = (min(run[name] for run in runs) for runs in (watched, alone))
        # How far the method is from repeating itself: the even rounds with no agent against the odd ones.
        even, odd = (min(run[name] for run in alone[first::2]) for first in (0, 1))
        against = f"no agent: {microseconds(without)}, repeatable to {abs(even - odd) / without:.1%}"
        text, met = (goal[0], ours / without <= goal[1]) if goal else ("", None)
        yield Row(work, microseconds(ours), against, times(ours / without), text, met)
