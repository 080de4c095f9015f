"""Plays the agent's real output to the alert rules, as if each scrape had stayed the same for a long time."""

import json
import subprocess
import tempfile
from collections.abc import Collection, Sequence

from .guest import LAB
from .metrics import Metrics

RULE_FILE = LAB.parents[1] / "deploy/prometheus/alerts.yaml"
# Longer than the slowest rule needs: 2 hours of look-back, and then 4.5 of waiting.
LONG_HOURS = 7
STEP_MINUTES = 2

# A scrape, and the hours for which it lasts.
Phase = tuple[Metrics, int]


def _selector(name: str, labels: dict[str, str]) -> str:
    labels = labels | {"job": "verbscope", "instance": "node-1"}
    return f"verbscope_{name}{{{', '.join(f'{key}={json.dumps(text)}' for key, text in labels.items())}}}"


def _input_series(phases: Sequence[Phase]) -> list[dict[str, str]]:
    scrapes = [{_selector(name, labels): value for name, labels, value in it.series} for it, _ in phases]
    repeats = [hours * 60 // STEP_MINUTES - 1 for _, hours in phases]

    def values(selector: str) -> str:
        return " ".join(
            f"{scrape[selector]:f}x{more}" if selector in scrape else f"stale _x{more}"
            for scrape, more in zip(scrapes, repeats, strict=True)
        )

    selectors = sorted({selector for scrape in scrapes for selector in scrape})
    return [{"series": selector, "values": values(selector)} for selector in selectors]


def assert_alerts(phases: Sequence[Phase], wanted: Collection[str]) -> None:
    """Exactly the alerts with these names fire at some time during the phases."""
    minutes = sum(hours for _, hours in phases) * 60 - STEP_MINUTES
    check = {
        "eval_time": f"{minutes}m",
        "expr": f'group by (alertname) (count_over_time(ALERTS{{alertstate="firing"}}[{minutes}m]))',
        "exp_samples": [{"labels": f'{{alertname="{name}"}}', "value": 1} for name in wanted],
    }
    step = f"{STEP_MINUTES}m"
    test = {"interval": step, "input_series": _input_series(phases), "promql_expr_test": [check]}
    with tempfile.NamedTemporaryFile("w") as file:
        json.dump({"rule_files": [str(RULE_FILE)], "evaluation_interval": step, "tests": [test]}, file)
        file.flush()
        done = subprocess.run(["promtool", "test", "rules", file.name], capture_output=True, text=True)
    if done.returncode != 0:
        raise AssertionError(done.stdout + done.stderr)
