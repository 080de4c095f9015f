"""What the agent's BPF programs cost the calls of other processes."""

import json
import statistics
from collections.abc import Iterator
from pathlib import Path

from tests.lab.harness import Agent

from .bench import Bench
from .table import Row, microseconds, paired_ratio, times

ROUNDS = 4
# A shared host runs at half speed for seconds on end, which is longer than a turn. So a round has several
# turns on each side, and its shortest time counts. With a median, even `getppid` strays by 10%.
TURNS = 6
RUNS = 6  # In each turn.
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


def shortest_times(runs: list[dict[str, float]]) -> dict[str, float]:
    return {name: min(run[name] for run in runs) for name in WORK}


def hooks(bench: Bench) -> Iterator[Row]:
    guest = bench.guest
    program = guest.compile(Path(__file__).with_name("calls.c"), "-libverbs")

    def take_turn() -> list[dict[str, float]]:
        return [json.loads(guest.run(f"taskset --cpu-list 1 {program} rxe0")) for _ in range(RUNS)]

    alone, watched = [], []
    for _ in range(ROUNDS):
        runs_alone, runs_watched = [], []
        for _ in range(bench.scaled(TURNS)):
            runs_alone += take_turn()
            server = Agent(guest).serve_with_defaults()
            server.wait_for_hooks()
            runs_watched += take_turn()
            server.process.stop()
        alone.append(shortest_times(runs_alone))
        watched.append(shortest_times(runs_watched))

    # The host's speed drifts by more than the hooks cost, so each round gives a ratio of its own.
    for name, (work, goal) in WORK.items():
        ours, without = ([run[name] for run in runs] for runs in (watched, alone))
        ratio, error = paired_ratio(ours, without)
        against = f"no agent: {microseconds(statistics.geometric_mean(without))}"
        text, met = (goal[0], ratio <= goal[1]) if goal else ("", None)
        measured = microseconds(statistics.geometric_mean(ours))
        yield Row(work, measured, against, f"{times(ratio)} ± {error:.2f}", text, met)
