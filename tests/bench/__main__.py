"""Measures the agent against its peers and against itself, in one lab guest, and prints a table."""

import argparse
import sys
import tempfile
from pathlib import Path

from tests.lab.harness import AGENT_PORT, DEFAULT_KERNEL, KERNELS, agent_binary, boot

from . import calls, churn, firmware, peers, scaling
from .bench import NODE_EXPORTER_PORT, Bench

PARTS = {
    "peers": peers.against_peers,
    "calls": calls.hooks,
    "firmware": firmware.commands,
    "qps": scaling.qps,
    "mrs": scaling.mrs,
    "processes": scaling.processes,
    "devices": scaling.devices,
    "bystanders": scaling.bystanders,
    "huge": scaling.huge_registration_cache,
    "churn": churn.leaks,
}


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="scripts/bench", description=__doc__)
    parser.add_argument("--only", nargs="+", choices=PARTS, default=list(PARTS), help="the parts to run")
    parser.add_argument("--kernel", choices=KERNELS, default=DEFAULT_KERNEL)
    parser.add_argument("--scale", type=float, default=1, help="multiplies every load (1)")
    parser.add_argument("--seconds", type=int, default=15, help="length of each measurement (15)")
    parser.add_argument("--churn-seconds", type=int, default=600, help="length of the churn (600)")
    return parser.parse_args()


def main() -> int:
    options = parse_options()
    missed = 0
    with (
        tempfile.TemporaryDirectory() as work,
        boot(
            Path(work),
            kernel=options.kernel,
            memory_mib=8192,
            adapters={"mlx4_0": "connectx3", "mlx5_0": "connectx6"},
            ports=[AGENT_PORT, NODE_EXPORTER_PORT],
            programs={"verbscope": agent_binary()},
        ) as guest,
    ):
        bench = Bench(guest, options.scale, options.seconds, options.churn_seconds)
        print("| Work | Measured | Against | Ratio | Goal | Met |\n|---|---|---|---|---|---|")
        for name in options.only:
            for row in PARTS[name](bench):
                print(row.markdown(), flush=True)
                missed += row.met is False
            guest.stop_all(timeout=bench.patience)
    return 1 if missed else 0


sys.exit(main())
