"""How the agent's cost grows with what it watches."""

from collections.abc import Iterator

from tests.lab.acts import add_rxe, remove_rxe
from tests.lab.oracles import rdma_summary

from .bench import Bench, Cost, ticks
from .table import Row, mebibytes, milliseconds, times

MOST_GROWTH = 10
DEFAULT_BUDGET_SECONDS = 4


def growth_rows(work: str, small: Cost, large: Cost) -> Iterator[Row]:
    for figure, before, after, show in (
        ("CPU to the first full report", small.start_seconds, large.start_seconds, milliseconds),
        ("CPU for a steady sample", small.sample_seconds, large.sample_seconds, milliseconds),
        ("peak memory", small.peak_bytes, large.peak_bytes, mebibytes),
    ):
        ratio = after / before
        goal = f"at most {MOST_GROWTH}x"
        yield Row(f"{work}: {figure}", show(after), show(before), times(ratio), goal, ratio <= MOST_GROWTH)


def tenfold(bench: Bench, noun: str, resource: str, flags: str, processes: int, each: int) -> Iterator[Row]:
    """Measures with some processes that hold `each` of a resource, and again with ten times as many."""
    held = processes * each
    bench.load(flags, processes)
    small = bench.cost(resource, held)
    bench.load(flags, 9 * processes)
    yield from growth_rows(f"{held:,} to {10 * held:,} {noun}", small, bench.cost(resource, 10 * held))


def qps(bench: Bench) -> Iterator[Row]:
    each = bench.scaled(5000)
    return tenfold(bench, "QPs", "qp", f"-q {each} -D 1", 1, each)


def mrs(bench: Bench) -> Iterator[Row]:
    each = bench.scaled(5000)
    return tenfold(bench, "MRs", "mr", f"-m {each} -e", 1, each)


def processes(bench: Bench) -> Iterator[Row]:
    return tenfold(bench, "processes", "qp", "-q 1 -m 1", bench.scaled(200), 1)


def devices(bench: Bench) -> Iterator[Row]:
    present = len(rdma_summary(bench.guest))
    many = max(bench.scaled(128), present + 1)
    few = max(round(many / 10), present)
    extra = [f"extra{number}" for number in range(many - present)]
    bench.load("-q 1")

    costs = []
    for names in (extra[: few - present], extra[few - present :]):
        bench.guest.run("\n".join(map(add_rxe, names)), bench.patience)
        costs.append(bench.cost("qp", 1))
    bench.guest.run("\n".join(map(remove_rxe, extra)), bench.patience)
    return growth_rows(f"{few} to {many} devices", *costs)


def bystanders(bench: Bench) -> Iterator[Row]:
    bench.load("-q 10", 8)
    server = bench.settled_agent("qp", 80)
    alone = [bench.sample_seconds(server) for _ in range(3)]
    count = bench.scaled(5000)
    bench.load("-c 0", count)
    crowded = sorted(bench.sample_seconds(server) for _ in range(3))[1]

    usual = sorted(alone)[1]
    noise = (max(alone) - min(alone)) / usual
    yield Row(
        f"CPU for a steady sample beside {count:,} processes that use no RDMA",
        milliseconds(crowded),
        f"without them: {milliseconds(usual)}",
        times(crowded / usual),
        f"within the noise, {noise:.1%}",
        crowded / usual <= 1 + noise,
    )


def huge_registration_cache(bench: Bench) -> Iterator[Row]:
    count, size = bench.scaled(500_000), 4096
    bench.load(f"-q 4 -m {count} -s {size} -e")
    server = bench.agent()
    scrapes = [server.scrape(), *(server.scrape() for _ in ticks(bench.seconds))]
    longest = max(scrape.total("collector_duration_seconds", collector="netlink") for scrape in scrapes)
    metrics = scrapes[-1]

    counted = metrics.total("device_used", device="rxe0", resource="mr")
    yield Row(f"{count:,} MRs: counted", f"{counted:,.0f}", goal="all", met=counted == count)
    # The budget is checked between a dump's pages, so the last page overshoots it.
    goal = f"its budget of {DEFAULT_BUDGET_SECONDS} s, and a page"
    met = longest <= 1.25 * DEFAULT_BUDGET_SECONDS
    yield Row(f"{count:,} MRs: longest netlink read", milliseconds(longest), goal=goal, met=met)

    registered = metrics.get("device_registered_bytes", device="rxe0")
    reported = metrics.total("collector_problems", cause="budget") > 0
    outcome = mebibytes(registered) if registered is not None else "left out" + reported * ", and said so"
    met = reported if registered is None else registered == count * size
    yield Row(f"{count:,} MRs: registered bytes", outcome, goal="right, or left out and said so", met=met)
