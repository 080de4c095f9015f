"""What every part of the benchmark uses: loads, the two exporters, and the cost of a sample."""

import time
from collections.abc import Iterator
from dataclasses import dataclass

from tests.lab.harness import Agent, Guest, Hog, Metrics, Process, Server, hog, http_get, wait_until

NODE_EXPORTER_PORT = 9100


def ticks(count: int, period: float = 1) -> Iterator[int]:
    """Yields at the end of each period, however long the caller takes in between."""
    start = time.monotonic()
    for tick in range(1, count + 1):
        time.sleep(max(0, start + tick * period - time.monotonic()))
        yield tick


@dataclass(frozen=True)
class Cost:
    start_seconds: float  # CPU from the program's start to its first complete report.
    sample_seconds: float  # CPU for a steady sample and a scrape.
    peak_bytes: int


@dataclass(frozen=True)
class Bench:
    guest: Guest
    scale: float
    seconds: int
    churn_seconds: int
    patience: float = 1800

    def scaled(self, count: int) -> int:
        return max(1, round(count * self.scale))

    def load(self, flags: str, processes: int = 1) -> Hog:
        return hog(self.guest, flags, processes=processes, timeout=self.patience)

    def agent(self, interval: str = "1s", details: bool = False, bpf: bool = True) -> Server:
        server = Agent(self.guest).serve(interval=interval, details=details, bpf=bpf)
        if bpf:
            server.wait_for_hooks()
        return server

    def settled_agent(self, resource: str, held: int, bpf: bool = True) -> Server:
        server = self.agent(bpf=bpf)
        self.wait_until_settled(server, resource, held)
        return server

    def wait_until_settled(self, server: Server, resource: str, held: int) -> None:
        """Until it has seen all that the load holds: a cheap sample counts only if it is right."""

        def settled() -> bool:
            metrics = server.scrape()
            complete = not metrics.total("collector_problems", cause="budget")
            return complete and metrics.total("owner_used", resource=resource, scope="process") == held

        wait_until(settled, f"the agent to see {held} of {resource}", timeout=300, pause=1)

    def sample_seconds(self, server: Server) -> float:
        """CPU for a sample and a scrape, of an agent that samples every second."""

        def sampled_at(metrics: Metrics) -> float:
            return time.monotonic() - metrics.total("sample_age_seconds")

        # Samples are counted, not assumed: a slow agent would otherwise look cheap.
        samples, latest = 0, sampled_at(server.scrape())
        start = server.process.cpu_seconds()
        for _ in ticks(self.seconds):
            previous, latest = latest, sampled_at(server.scrape())
            samples += latest - previous > 0.5
        return (server.process.cpu_seconds() - start) / samples

    def cost(self, resource: str, held: int) -> Cost:
        """Without BPF, whose loading takes a fixed time and memory that would hide the growth."""
        server = self.settled_agent(resource, held, bpf=False)
        start_seconds = server.process.cpu_seconds()
        cost = Cost(start_seconds, self.sample_seconds(server), server.process.memory_bytes("VmHWM"))
        server.process.stop()
        return cost

    def scrape_node_exporter(self) -> str:
        return http_get(self.guest.address(NODE_EXPORTER_PORT), "/metrics").body.decode()

    def node_exporter(self) -> Process:
        """It sees only the adapters, because its collector gives up at a Soft-RoCE device."""
        exporter = self.guest.start(
            f"""mkdir -p /var/tmp/sys/class/infiniband
            ln -sft /var/tmp/sys/class/infiniband /sys/class/infiniband/mlx*
            exec prometheus-node-exporter --collector.disable-defaults --collector.infiniband \
                --path.sysfs=/var/tmp/sys --web.listen-address=:{NODE_EXPORTER_PORT}"""
        )
        working = 'node_scrape_collector_success{collector="infiniband"} 1'
        wait_until(lambda: working in self.scrape_node_exporter(), "node_exporter")
        return exporter
