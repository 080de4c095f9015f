"""Whether memory and descriptors stay flat while processes, jobs and devices come and go."""

from collections.abc import Iterator
from statistics import median

from tests.lab.acts import add_rxe, remove_rxe

from .bench import Bench, ticks
from .table import Row, mebibytes, times

MOST_MEMORY_GROWTH = 1.05

# Every round has new pids, a new owner and a new device index, so that any cache which only grows does.
CHURN = f"""
for ((round = 0; ; round++)); do
    job=/sys/fs/cgroup/slurm/job_$round
    mkdir -p $job
    {add_rxe("brief")}
    (echo $BASHPID >$job/cgroup.procs
     exec timeout 3 hog -n job$round -p 8 -d brief -q 4 + -d mlx4_0 -q 4 + -d mlx5_0 -q 4 -m 4) | wc -l
    {remove_rxe("brief")}
    rmdir $job || true
done
"""


def leaks(bench: Bench) -> Iterator[Row]:
    server = bench.agent()
    churn = bench.guest.start(CHURN)
    memory, descriptors = [], []
    for _ in ticks(bench.churn_seconds):
        server.scrape()
        memory.append(server.process.memory_bytes("VmRSS"))
        descriptors.append(len(bench.guest.run(f"echo /proc/{server.process.pid}/fd/*").split()))
    outcome = churn.wait(0)
    if outcome.status is not None:
        raise RuntimeError(f"the churn ended early: {outcome}")
    churn.stop()
    bench.guest.run(remove_rxe("brief"))

    # The first fifth is warm-up; the second is compared with the last.
    fifth = bench.churn_seconds // 5
    early, late = slice(fifth, 2 * fifth), slice(-fifth, None)
    work = f"{bench.churn_seconds} s of churn, {sum(map(int, outcome.stdout.split())):,} processes"
    before, after = median(memory[early]), median(memory[late])
    against, flat = f"early on: {mebibytes(before)}", after / before <= MOST_MEMORY_GROWTH
    yield Row(f"{work}: memory", mebibytes(after), against, times(after / before), "within 5%", flat)
    # A sample in progress holds a few more, so the fewest are compared.
    before, after = min(descriptors[early]), min(descriptors[late])
    yield Row(f"{work}: descriptors", f"{after}", f"early on: {before}", "", "no more", after <= before)
