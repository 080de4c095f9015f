"""How a figure is shown: its unit, its colours, and the words that stand for some of its values."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

Json = dict[str, Any]


@dataclass(frozen=True)
class Scale:
    """`colors` maps a value to the colour from that value up, and `words` to the text in its place."""

    unit: str
    colors: Mapping[float, str] = field(default_factory=dict)
    words: Mapping[float, str] = field(default_factory=dict)

    def config(self, missing: str) -> Json:
        """Grafana's field config. `missing` is the text for a figure that is absent."""
        steps = [{"color": color, "value": value} for value, color in (self.colors or {0: "text"}).items()]
        steps[0]["value"] = None
        # Without a colour of its own, an absent figure would be as green as a healthy one.
        absent = {"match": "null+nan", "result": {"text": missing, "color": "text"}}
        config: Json = {
            "unit": self.unit,
            "min": 0,
            "thresholds": {"mode": "absolute", "steps": steps},
            "mappings": [{"type": "special", "options": absent}],
        }
        if self.words:
            config["mappings"].append(in_words({str(value): word for value, word in self.words.items()}))
        if self.unit == "percentunit":
            config["decimals"] = 1
        return config


def in_words(words: Mapping[str, str]) -> Json:
    return {"type": "value", "options": {value: {"text": word} for value, word in words.items()}}


# "locale" shows 8,188, where "short" would round it to 8.19 K.
COUNT = Scale("locale")
BYTES = Scale("bytes")
BYTES_A_SECOND = Scale("Bps")
SECONDS = Scale("s")
MOMENT = Scale("dateTimeAsIso")
FAULTS = Scale("locale", {0: "green", 1: "red"})
OPENS_LEFT = Scale("locale", {0: "red", 1: "orange", 4: "green"})
# The defaults of the alerts' deviceWarningRatio and deviceCriticalRatio.
FULLNESS = Scale("percentunit", {0: "green", 0.8: "orange", 0.95: "red"})
SEVERITY = Scale("locale", {1: "blue", 2: "orange", 3: "red"}, {1: "info", 2: "warning", 3: "critical"})
