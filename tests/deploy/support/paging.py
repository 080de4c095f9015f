"""Plays clusters to a real Prometheus and Alertmanager, with time sped up."""

import contextlib
import functools
import json
import re
import shutil
import subprocess
import threading
import time
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any

import yaml

from tests.lab.harness import Metrics, free_port, prometheus, wait_until
from tests.lab.harness.network import is_ready

from .history import Timeline
from .rules import ALERTS, INCIDENTS, ROUTING

# Each node's timeline, by its name.
Cluster = Mapping[str, Timeline]

# On a busy machine, one evaluation of the rules can take a second.
_SECONDS_PER_MINUTE = 1.5
# What a site might have without the project's routing: Debian's example groups and waits like this.
_PLAIN_ROUTING = """
route:
  receiver: verbscope
  group_by: [alertname, job]
  group_wait: 30s
  group_interval: 5m
  repeat_interval: 3h
  routes: [{receiver: nobody, matchers: ['alertname = "RdmaIncident"']}]
receivers: [{name: nobody}, {name: verbscope}]
"""
_TITLE_AND_TEXT = '{{ template "verbscope.title" . }}\n{{ template "verbscope.text" . }}'


@dataclass(frozen=True)
class Told:
    """What one cluster's administrator got."""

    # The webhook's messages, and the same as the template words them.
    messages: list[Any]
    texts: list[str]
    # The webhook's messages from an Alertmanager without the project's routing.
    plain_messages: list[Any]
    nodes_scraped: int


def _minutes(count: float) -> str:
    return f"{round(count * _SECONDS_PER_MINUTE * 1000)}ms"


def _faster(text: str) -> Any:
    """Parses rules or routing, with each duration sped up."""

    def scaled(found: re.Match[str]) -> str:
        units = {"h": 3600, "m": 60, "s": 1}
        seconds = sum(int(count) * units[unit] for count, unit in re.findall(r"(\d+)(\w)", found[0]))
        return _minutes(seconds / 60)

    return yaml.safe_load(re.sub(r"\b(\d+[hms])+\b", scaled, text))


@functools.cache
def _as_node(scrape: Metrics, node: str) -> str:
    return "".join(
        f"verbscope_{name}{{{''.join(f'{key}={json.dumps(text)},' for key, text in labels.items())}"
        f'instance="{node}"}} {value}\n'
        for name, labels, value in scrape.series
    )


class _Stage(ThreadingHTTPServer):
    """GET /NAME is a scrape of all nodes of that cluster, and a POST is a notification."""

    def __init__(self, clusters: Mapping[str, Cluster]) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self.address = f"127.0.0.1:{self.server_port}"
        self.clusters = clusters
        self.began: float | None = None
        self.posts: dict[str, list[Any]] = defaultdict(list)

    def scrape(self, cluster: str) -> str:
        now = (time.monotonic() - self.began) / _SECONDS_PER_MINUTE if self.began else 0
        return "".join(
            _as_node(timeline[max(minute for minute in timeline if minute <= now)], node)
            for node, timeline in self.clusters[cluster].items()
        )


class _Handler(BaseHTTPRequestHandler):
    server: _Stage

    def do_GET(self) -> None:
        self._answer(self.server.scrape(self.path[1:]))

    def do_POST(self) -> None:
        self.server.posts[self.path].append(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
        self._answer("ok")

    def _answer(self, text: str) -> None:
        self.send_response(200)
        self.send_header("Content-Type", "text/plain")
        self.end_headers()
        self.wfile.write(text.encode())

    def log_message(self, *_: object) -> None:
        pass


@contextlib.contextmanager
def _alertmanager(folder: Path, routing: str, receiver: Mapping[str, object]) -> Iterator[str]:
    """Runs one whose only way out is `receiver`, and gives its address."""
    config = _faster(routing)
    config["receivers"] = [
        {"name": it["name"], **(receiver if it["name"] == "verbscope" else {})} for it in config["receivers"]
    ]
    folder.mkdir()
    (folder / "config.yml").write_text(json.dumps(config))
    shutil.copy(ROUTING.with_name("verbscope.tmpl"), folder)
    address = f"127.0.0.1:{free_port()}"
    flags = [f"--config.file={folder}/config.yml", f"--storage.path={folder}", "--cluster.listen-address="]
    with (folder / "log").open("wb") as log:
        server = subprocess.Popen(
            ["prometheus-alertmanager", f"--web.listen-address={address}", *flags], stderr=log
        )
    try:
        wait_until(lambda: is_ready(address), "Alertmanager to start")
        yield address
    finally:
        server.kill()
        server.wait()


def _prometheus_config(folder: Path, stage: _Stage, alertmanagers: list[str]) -> dict[str, object]:
    alerts = _faster(ALERTS.read_text())
    # No test here reads these texts, and their queries would take most of the time.
    for group in alerts["groups"]:
        for rule in group["rules"]:
            del rule["annotations"]
    (folder / ALERTS.name).write_text(json.dumps(alerts))
    (folder / INCIDENTS.name).write_text(json.dumps(_faster(INCIDENTS.read_text())))
    jobs = [
        {
            "job_name": name,
            "metrics_path": f"/{name}",
            "honor_labels": True,
            "static_configs": [{"targets": [stage.address]}],
        }
        for name in stage.clusters
    ]
    return {
        "global": {"scrape_interval": _minutes(1), "evaluation_interval": _minutes(1)},
        "rule_files": [ALERTS.name, INCIDENTS.name],
        "alerting": {"alertmanagers": [{"static_configs": [{"targets": alertmanagers}]}]},
        "scrape_configs": jobs,
    }


def notifications(folder: Path, clusters: Mapping[str, Cluster], minutes: int) -> dict[str, Told]:
    """The clusters play at the same time, each as a scrape job of its own."""
    with contextlib.ExitStack() as stack:
        stage = stack.enter_context(_Stage(clusters))
        threading.Thread(target=stage.serve_forever).start()
        stack.callback(stage.shutdown)

        def webhook(path: str) -> dict[str, object]:
            return {"webhook_configs": [{"url": f"http://{stage.address}{path}", "send_resolved": False}]}

        # A webhook takes no template, so the same server also gets each notification in Slack's form.
        chat = {"api_url": f"http://{stage.address}/chat", "channel": "{{ .GroupLabels.job }}"}
        receiver = webhook("/hook") | {"slack_configs": [chat | {"text": _TITLE_AND_TEXT}]}
        alertmanagers = [
            stack.enter_context(_alertmanager(folder / "routed", ROUTING.read_text(), receiver)),
            stack.enter_context(_alertmanager(folder / "plain", _PLAIN_ROUTING, webhook("/plain"))),
        ]
        # A firing alert lapses after four resend delays, so a longer one leaves room for a stall.
        flags = [f"--query.lookback-delta={_minutes(5)}", f"--rules.alert.resend-delay={_minutes(2)}"]
        server = stack.enter_context(
            prometheus(folder, _prometheus_config(folder, stage, alertmanagers), flags)
        )
        wait_until(lambda: len(server.query("up == 1")) == len(clusters), "the first scrapes")
        wait_until(lambda: len(server.api("alertmanagers")["activeAlertmanagers"]) == 2, "Alertmanagers")
        stage.began = time.monotonic()
        time.sleep(minutes * _SECONDS_PER_MINUTE)
        rules = [rule for group in server.api("rules")["groups"] for rule in group["rules"]]
        assert [rule["lastError"] for rule in rules if rule["health"] == "err"] == []
        scraped = server.query("count by (job) (last_over_time(verbscope_build_info[10s]))")

    def of_job(path: str, job: str) -> list[Any]:
        return [post for post in stage.posts[path] if post["commonLabels"]["job"] == job]

    return {
        labels["job"]: Told(
            of_job("/hook", labels["job"]),
            [it["attachments"][0]["text"] for it in stage.posts["/chat"] if it["channel"] == labels["job"]],
            of_job("/plain", labels["job"]),
            int(nodes),
        )
        for labels, nodes in scraped
    }
