"""An exposition, parsed by Prometheus's own client library."""

from prometheus_client.parser import text_string_to_metric_families

from .network import http_get

Labels = dict[str, str]


class Metrics:
    """Names are given without the prefix `verbscope_`. As in PromQL, an absent label equals ""."""

    def __init__(self, text: str) -> None:
        self.text = text
        self.series: list[tuple[str, Labels, float]] = [
            (sample.name.removeprefix("verbscope_"), sample.labels, sample.value)
            for family in text_string_to_metric_families(text)  # type: ignore[no-untyped-call]
            for sample in family.samples
        ]

    def __repr__(self) -> str:
        return f"<{len(self.series)} series>"

    def select(self, name: str, **wanted: str) -> list[tuple[Labels, float]]:
        return [
            (labels, value)
            for found, labels, value in self.series
            if found == name and all(labels.get(key, "") == text for key, text in wanted.items())
        ]

    def get(self, name: str, **wanted: str) -> float | None:
        """The value of the one series that matches, or None if there is none."""
        matches = self.select(name, **wanted)
        if len(matches) > 1:
            raise AssertionError(f"more than one {name}{wanted}: {matches}")
        return matches[0][1] if matches else None

    def total(self, name: str, **wanted: str) -> float:
        return sum(value for _, value in self.select(name, **wanted))

    def by(self, label: str, name: str, **wanted: str) -> dict[str, float]:
        """Like PromQL's `sum by (label)`."""
        sums: dict[str, float] = {}
        for labels, value in self.select(name, **wanted):
            key = labels.get(label, "")
            sums[key] = sums.get(key, 0) + value
        return sums


def scrape(address: str) -> Metrics:
    return Metrics(http_get(address, "/metrics").body.decode())
