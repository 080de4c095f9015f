"""Measures `why --nodes` against stand-in agents on the loopback, beside curl, and prints a table."""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from dataclasses import astuple, dataclass

from tests.cli.stand_in_agents import NODES_PER_RACK, StandIns, answer_after_memlock, name_of, stand_in_agents
from tests.lab.harness import agent_binary

from .table import mebibytes

JOB = "4200"
ORIGIN = 17
DEFAULT_OPEN_FILES = 1024
CURL_SECONDS = 4  # As long as verbscope waits for 1,000 nodes.
# The goal is for the first of the default sizes. The others show the growth.
GOAL_NODES, MOST_SECONDS, MOST_BYTES = 1000, 5, 100 << 20


@dataclass(frozen=True)
class Cost:
    seconds: float
    cpu_seconds: float
    peak_bytes: float

    def cells(self) -> str:
        return f"{self.seconds:.2f} s | {self.cpu_seconds:.2f} s | {mebibytes(self.peak_bytes)}"


def measure(command: Sequence[str], check: Callable[[str], None], rounds: int) -> Cost:
    """The medians. A child of this process would start with its peak memory, so GNU time is the parent."""
    costs = []
    for _ in range(rounds):
        with tempfile.NamedTemporaryFile("r") as usage, tempfile.TemporaryFile("w+") as output:
            timed = ["/usr/bin/time", "--quiet", f"--output={usage.name}", "--format=%e %U %S %M", *command]
            subprocess.run(["prlimit", f"--nofile={DEFAULT_OPEN_FILES}", *timed], stdout=output, check=False)
            output.seek(0)
            check(output.read())
            seconds, user, system, kibibytes = map(float, usage.read().split())
        costs.append(Cost(seconds, user + system, kibibytes * 1024))
    return Cost(*(statistics.median(column) for column in zip(*map(astuple, costs), strict=True)))


def measure_verbscope(agents: StandIns, answering: int, rounds: int) -> Cost:
    def check(output: str) -> None:
        text = " ".join(output.replace(",", "").split())
        wanted = (
            "ibv_reg_mr",
            f"{answering - 1} other nodes",
            f"{answering} of {agents.nodes} nodes answered",
        )
        if not text.startswith(f"It began on {name_of(ORIGIN)} ") or not all(part in text for part in wanted):
            sys.exit(f"verbscope gave a wrong answer:\n{output}")

    flags = [f"--config.file={os.devnull}", f"--job={JOB}", "--raw-id", f"--nodes={agents.hostlist}"]
    return measure([str(agent_binary()), "why", *flags], check, rounds)


def measure_curl(agents: StandIns, answering: int, rounds: int) -> Cost:
    def check(output: str) -> None:
        if (answers := output.count('"answered_at"')) != answering:
            sys.exit(f"curl got {answers} answers, not {answering}")

    # 300 at once is the most that it allows.
    flags = ["--parallel", "--parallel-immediate", "--parallel-max", "300", "--max-time", str(CURL_SECONDS)]
    urls = f"http://{agents.hostlist}/api/v1/failures?job={JOB}"
    quiet = ["--silent", "--no-progress-meter"]
    return measure(["curl", "--disable", "--noproxy", "*", *quiet, *flags, urls], check, rounds)


def main() -> int:
    parser = argparse.ArgumentParser(prog="scripts/bench job", description=__doc__)
    parser.add_argument("--nodes", type=int, nargs="+", default=[GOAL_NODES, 3000, 10000], help="the sizes")
    parser.add_argument("--rounds", type=int, default=3, help="how often each is timed (3)")
    options = parser.parse_args()
    if options.rounds < 1:
        parser.error("--rounds must be 1 or more")
    if any(nodes % NODES_PER_RACK or not 0 < nodes <= 16000 for nodes in options.nodes):
        parser.error(f"--nodes takes multiples of {NODES_PER_RACK}, up to 16000")

    began = time.time() - 300
    is_met = True
    print(
        "| Nodes | Silent | Time | CPU | Peak memory | curl: time | CPU | Peak memory |\n" + "|---" * 8 + "|"
    )
    for nodes in options.nodes:
        for silent in (range(nodes // 10 - 1, nodes, nodes // 10), range(0)):
            with stand_in_agents(
                nodes, lambda node: answer_after_memlock(node, JOB, began, ORIGIN), silent
            ) as agents:
                ours = measure_verbscope(agents, nodes - len(silent), options.rounds)
                curls = measure_curl(agents, nodes - len(silent), options.rounds)
            print(f"| {nodes:,} | {len(silent)} | {ours.cells()} | {curls.cells()} |", flush=True)
            is_met &= nodes > GOAL_NODES or (ours.seconds < MOST_SECONDS and ours.peak_bytes < MOST_BYTES)
    if not is_met:
        print(
            f"Missed: {GOAL_NODES:,} nodes in {MOST_SECONDS} s and {mebibytes(MOST_BYTES)}", file=sys.stderr
        )
    return 0 if is_met else 1


sys.exit(main())
