"""Firmware commands, as the modelled adapters count them."""

import signal
import statistics
from collections.abc import Callable, Iterator

from tests.lab import connect
from tests.lab.oracles import growth

from .bench import Bench
from .table import Row

DEFAULT_BUDGET = 2000


def sent_during(bench: Bench, device: str, action: Callable[[], object]) -> int:
    before = bench.guest.ledger(device)
    action()
    grown = growth(before, bench.guest.ledger(device))
    return sum(count for name, count in grown.items() if name.startswith("command."))


def queries_since(bench: Bench, before: dict[str, int]) -> int:
    grown = growth(before, bench.guest.ledger("mlx5_0"))
    return sum(grown.get(f"command.QUERY_{queue}", 0) for queue in ("QP", "CQ", "RMP"))


def commands(bench: Bench) -> Iterator[Row]:
    qps = bench.scaled(500)
    bench.load(f"-d mlx4_0 -q {qps} + -d mlx5_0 -q {qps}")
    bench.node_exporter()
    server = bench.agent(details=True)
    server.next_sample(3)

    for device in ("mlx4_0", "mlx5_0"):
        # The median leaves out the one sample a minute that reads port state.
        ours = statistics.median(sent_during(bench, device, server.next_sample) for _ in range(5))
        server.process.signal(signal.SIGSTOP)
        exporter = sent_during(bench, device, bench.scrape_node_exporter)
        tool = sent_during(bench, device, lambda: bench.guest.run("rdma resource show qp >/dev/null"))
        server.process.signal(signal.SIGCONT)
        against = f"node_exporter: {exporter}; `rdma resource show qp`: {tool:,}"
        yield Row(
            f"Firmware commands of a steady sample, {device[:4]}", f"{ours}", against, "", "0", ours == 0
        )

    connect.install(bench.guest)
    pairs = bench.scaled(250)
    for device in ("mlx4_0", "mlx5_0"):
        # Under the agent, which then knows their ring and reads it with each sample.
        connect.attempts(bench.guest.start(f"exec connect {device} -n {pairs} -w write -h"))
        server.next_sample(3)
        ours = statistics.median(sent_during(bench, device, server.next_sample) for _ in range(5))
        work = f"The same with {2 * pairs:,} connected QPs, {device[:4]}"
        yield Row(work, f"{ours}", goal="0", met=ours == 0)

    qps = bench.scaled(5000)
    before = bench.guest.ledger("mlx5_0")
    bench.load(f"-d mlx5_0 -q {qps} -C 4095 -v 20 + -d mlx4_0 -q 1")
    server.next_sample(3)
    sent = queries_since(bench, before)
    yield Row(f"Firmware queries while a job makes {qps:,} QPs, mlx5", f"{sent:,}", goal="0", met=sent == 0)

    # An agent that samples once meets all the job's QPs at the same moment, which is the worst case.
    server.process.stop()
    before = bench.guest.ledger("mlx5_0")
    bench.agent(interval="1h", bpf=False)
    sent = queries_since(bench, before)
    work = "The same without BPF, in one sample"
    yield Row(work, f"{sent:,}", goal=f"at most {DEFAULT_BUDGET:,}", met=sent <= DEFAULT_BUDGET)
