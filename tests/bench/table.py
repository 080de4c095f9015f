"""The benchmark's result: a table in Markdown."""

import math
import statistics
from collections.abc import Sequence
from dataclasses import dataclass


@dataclass(frozen=True)
class Row:
    """`met` is None where there is no goal."""

    work: str
    measured: str
    against: str = ""
    ratio: str = ""
    goal: str = ""
    met: bool | None = None

    def markdown(self) -> str:
        verdict = {True: "yes", False: "**no**", None: ""}[self.met]
        return f"| {' | '.join([self.work, self.measured, self.against, self.ratio, self.goal, verdict])} |"


def paired_ratio(ours: Sequence[float], theirs: Sequence[float]) -> tuple[float, float]:
    """The geometric mean of the pairs' ratios, and two standard errors."""
    ratios = [one / other for one, other in zip(ours, theirs, strict=True)]
    return statistics.geometric_mean(ratios), 2 * statistics.stdev(ratios) / math.sqrt(len(ratios))


def milliseconds(seconds: float) -> str:
    return f"{seconds * 1000:,.1f} ms"


def microseconds(seconds: float) -> str:
    return f"{seconds * 1e6:,.2f} µs"


def mebibytes(size: float) -> str:
    return f"{size / (1 << 20):.1f} MiB"


def times(ratio: float) -> str:
    return f"{ratio:.0f}x" if ratio >= 100 else f"{ratio:.3g}x"


def times_less(ours: float, theirs: float) -> str:
    return f"{times(theirs / ours)} less" if ours <= theirs else f"{times(ours / theirs)} more"
