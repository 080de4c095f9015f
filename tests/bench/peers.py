"""Under 64 processes of 500 QPs: the agent against `rdma resource`, node_exporter, and no agent."""

import re
import signal
import statistics
from collections.abc import Callable, Iterator

from tests.lab.harness import AGENT_PORT, Process, Server

from .bench import NODE_EXPORTER_PORT, Bench, ticks
from .memory import memory_of, watched_agent
from .table import Row, mebibytes, milliseconds, paired_ratio, times, times_less

DEFAULT_INTERVAL_SECONDS = 15
LESS_CPU = 300
AS_PROMETHEUS = {"Accept-Encoding": "gzip"}
PAIRS = 20
SLOW_CLIENTS = 300
SCRAPE_TIMEOUT_SECONDS = 10


def rdma_tool_seconds(bench: Bench) -> float:
    dumps = "for kind in ctx pd cq mr qp; do rdma -j resource show $kind; done >/dev/null"
    timing = bench.guest.run(f"TIMEFORMAT='%U %S'; {{ time {dumps}; }} 2>&1", bench.patience)
    return sum(map(float, timing.split()))


def p99_seconds(bench: Bench, port: int) -> float:
    url = f"http://127.0.0.1:{port}/metrics"
    output = bench.guest.run(f"wrk -t 1 -c 4 -d {bench.seconds}s --timeout 30s --latency {url}")
    if "Non-2xx" in output:
        raise RuntimeError(output)
    ((value, unit),) = re.findall(r"99%\s+([\d.]+)(us|ms|s)", output)
    return float(value) * {"us": 1e-6, "ms": 1e-3, "s": 1}[unit]


def seconds_beside_slow_clients(bench: Bench, port: int) -> float:
    return float(
        bench.guest.run(f"""
        for _ in {{1..{SLOW_CLIENTS}}}; do
          exec {{client}}<>/dev/tcp/127.0.0.1/{port}; printf 'GET /' >&$client
        done
        curl -fsS -o /dev/null -w '%{{time_total}}' http://127.0.0.1:{port}/metrics""")
    )


def memory_rows(server: Server, exporter: Process) -> Iterator[Row]:
    ours = memory_of(server)
    for work, size, field in (
        ("Resident memory and BPF maps", ours.resident_bytes, "VmRSS"),
        ("The same at their peak", ours.peak_bytes, "VmHWM"),
    ):
        theirs = exporter.memory_bytes(field)
        against = f"node_exporter: {mebibytes(theirs)}"
        yield Row(work, mebibytes(size), against, times_less(size, theirs), "less", size < theirs)
    yield Row("Of that, the BPF maps and programs", mebibytes(ours.bpf_bytes))


def scrape_rows(bench: Bench) -> Iterator[Row]:
    ours, theirs = p99_seconds(bench, AGENT_PORT), p99_seconds(bench, NODE_EXPORTER_PORT)
    against = f"node_exporter: {milliseconds(theirs)}"
    work = "Scrape latency, 99th centile"
    yield Row(work, milliseconds(ours), against, times_less(ours, theirs), "less", ours < theirs)

    ours, theirs = (seconds_beside_slow_clients(bench, port) for port in (AGENT_PORT, NODE_EXPORTER_PORT))
    work = f"A scrape beside {SLOW_CLIENTS} half-sent requests"
    against = f"node_exporter: {milliseconds(theirs)}"
    goal = "a tenth of Prometheus's time-out"
    yield Row(
        work, milliseconds(ours), against, times(ours / theirs), goal, ours < SCRAPE_TIMEOUT_SECONDS / 10
    )


def slowdown(bench: Bench, server: Server) -> Row:
    """Each pair of runs gives a ratio. The order changes from pair to pair, so that drift cancels."""
    laps = bench.scaled(5000)
    alone: list[float] = []
    watched: list[float] = []
    turns = [(signal.SIGSTOP, alone), (signal.SIGCONT, watched)]
    for _ in range(PAIRS):
        for state, runs in turns:
            server.process.signal(state)
            runs.append(bench.load(f"-l {laps} -x").got.seconds)
        turns.reverse()
    ratio, error = paired_ratio(watched, alone)
    noise = 2 * statistics.stdev(alone) / statistics.mean(alone)
    return Row(
        f"Creating and destroying {laps:,} QPs, agent at 1 s",
        milliseconds(statistics.geometric_mean(watched)),
        f"agent paused: {milliseconds(statistics.geometric_mean(alone))}",
        f"{times(ratio)} ± {error:.2f}",
        f"within the noise, {noise:.1%}",
        ratio <= 1 + noise,
    )


def interval_seconds(bench: Bench, server: Server, intervals: int, change: Callable[[], object]) -> float:
    """The mean CPU of so many intervals, each of which ends in a scrape and in the `change`."""
    start = 0.0
    for tick in ticks(1 + intervals, DEFAULT_INTERVAL_SECONDS):
        server.get("/metrics", AS_PROMETHEUS)
        if tick == 1:  # That one still settles what came before it.
            start = server.process.cpu_seconds()
        change()
    return (server.process.cpu_seconds() - start) / intervals


def against_peers(bench: Bench) -> Iterator[Row]:
    """The load starts under the agent, as a job does, so that the hooks follow its queues."""
    processes, qps = 64, bench.scaled(500)
    server = watched_agent(bench.guest)
    bench.load(f"-q {qps} -D 1 -m 4", processes)
    bench.wait_until_settled(server, "qp", processes * qps)
    before = rdma_tool_seconds(bench)
    # Long enough for the work that recurs every few minutes to have its share.
    steady = interval_seconds(bench, server, max(2, bench.scaled(40)), lambda: None)
    peer = min(before, rdma_tool_seconds(bench))
    against = f"`rdma -j resource show`: {milliseconds(peer)}"
    work = f"All CPU in an interval of 15 s with a scrape, {processes} x {qps} QPs"
    met = peer >= LESS_CPU * steady
    yield Row(work, milliseconds(steady), against, times_less(steady, peer), f"{LESS_CPU}x less", met)
    busy = interval_seconds(bench, server, max(2, bench.scaled(6)), lambda: bench.load("-q 1 -x"))
    work = "The same, if a short job comes and goes in each interval"
    yield Row(work, milliseconds(busy), against, times_less(busy, peer))

    exporter = bench.node_exporter()
    for _ in ticks(bench.seconds):
        bench.scrape_node_exporter()
    yield from memory_rows(server, exporter)
    server.process.stop()

    server = bench.settled_agent("qp", processes * qps)
    yield from scrape_rows(bench)
    exporter.stop()
    yield slowdown(bench, server)
