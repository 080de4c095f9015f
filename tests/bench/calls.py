"""What the agent's BPF programs cost the calls of other processes."""

import json
import statistics
import subprocess
from collections.abc import Iterator
from pathlib import Path

from tests.lab.harness import Agent, Guest

from .bench import Bench
from .table import Row, microseconds, paired_ratio, times

ROUNDS = 4
# A shared host runs at half speed for seconds on end, which is longer than a turn. So a round has several
# turns on each side, and its shortest time counts. With a median, even `getppid` strays by 10%.
TURNS = 6
RUNS = 6  # In each turn.
SAME = ("the same, within 5%", 1.05)
# For each device and each name in calls.c: its row, and its goal with the largest ratio that meets it.
WORK = {
    ("rxe0", "getppid"): ("`getppid`", SAME),
    ("rxe0", "write"): ("`write` to `/dev/null`", SAME),
    ("rxe0", "file"): ("`write` to an ordinary file", SAME),
    ("mlx5_0", "send"): ("Sending and polling, mlx5", SAME),
    ("rxe0", "send"): ("Sending and polling, Soft-RoCE", SAME),
    ("rxe0", "qp"): ("Creating and destroying a QP", ("at most 1.1x", 1.1)),
    ("rxe0", "connection"): ("A QP's whole life, with its three changes of state", ("at most 1.2x", 1.2)),
    ("none", "exit"): ("`fork` and exit of a process that never used RDMA", ("at most 1.05x", 1.05)),
    ("rxe0", "ioctl"): ("An `ioctl` that does nothing", None),
    ("rxe0", "open"): ("`open` and `close` of `/dev/null`", None),
    ("rxe0", "mmap"): ("`mmap` and `munmap` of a page", None),
}
IOCTL = ("rxe0", "ioctl")
Goal = tuple[str, float]
Times = dict[tuple[str, str], float]


def shortest_times(runs: list[Times]) -> Times:
    return {name: min(run[name] for run in runs) for name in WORK}


def build_empty_hook(guest: Guest) -> str:
    """Returns the command that attaches it."""
    source = Path(__file__).with_name("empty_hook.bpf.c")
    subprocess.run(["clang", "-O2", "-target", "bpf", "-c", source, "-o", guest.work / "empty.o"], check=True)
    return f"exec {guest.compile(source.with_name('attach.c'), '-lbpf')} empty.o"


def compared(work: str, ours: list[float], peer: str, theirs: list[float], goal: Goal | None) -> Row:
    """The host's speed drifts by more than the hooks cost, so each round gives a ratio of its own."""
    ratio, error = paired_ratio(ours, theirs)
    against = f"{peer}: {microseconds(statistics.geometric_mean(theirs))}"
    text, met = (goal[0], ratio <= goal[1]) if goal else ("", None)
    measured = microseconds(statistics.geometric_mean(ours))
    return Row(work, measured, against, f"{times(ratio)} ± {error:.2f}", text, met)


def hooks(bench: Bench) -> Iterator[Row]:
    guest = bench.guest
    program = guest.compile(Path(__file__).with_name("calls.c"), "-libverbs")
    attach_empty_hook = build_empty_hook(guest)

    def run_once() -> Times:
        found: Times = {}
        for device in dict.fromkeys(device for device, _ in WORK):
            kinds = " ".join(kind for on, kind in WORK if on == device)
            printed = json.loads(guest.run(f"taskset --cpu-list 1 {program} {device} {kinds}"))
            found |= {(device, kind): seconds for kind, seconds in printed.items()}
        return found

    def take_turn() -> list[Times]:
        return [run_once() for _ in range(RUNS)]

    def time_an_ioctl() -> float:
        return float(json.loads(guest.run(f"taskset --cpu-list 1 {program} rxe0 ioctl"))["ioctl"])

    alone, watched, hooked = [], [], []
    for _ in range(ROUNDS):
        runs_alone, runs_watched, runs_hooked = [], [], []
        for _ in range(bench.scaled(TURNS)):
            runs_alone += take_turn()
            server = Agent(guest).serve_with_defaults()
            server.wait_for_hooks()
            runs_watched += take_turn()
            server.process.stop()
            with guest.one_cpu():
                empty_hook = guest.start(attach_empty_hook, bpf=True)
                empty_hook.lines(1)
            runs_hooked += [time_an_ioctl() for _ in range(RUNS)]
            empty_hook.stop()
        alone.append(shortest_times(runs_alone))
        watched.append(shortest_times(runs_watched))
        hooked.append(min(runs_hooked))

    for name, (work, goal) in WORK.items():
        ours, without = ([run[name] for run in runs] for runs in (watched, alone))
        yield compared(work, ours, "no agent", without, goal)
        if name == IOCTL:
            yield compared("The same, against a hook that does nothing", ours, "an empty hook", hooked, SAME)
