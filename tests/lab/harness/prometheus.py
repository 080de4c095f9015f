"""A real Prometheus on the host's loopback."""

import contextlib
import json
import subprocess
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import urlencode

from .network import free_port, http_get, is_ready, wait_until


@dataclass(frozen=True)
class Prometheus:
    address: str

    def api(self, path: str, **parameters: object) -> Any:
        reply = json.loads(http_get(self.address, f"/api/v1/{path}?{urlencode(parameters)}").body)
        if reply["status"] != "success":
            raise AssertionError(f"{path} {parameters}: {reply}")
        return reply["data"]

    def query(self, expression: str) -> list[tuple[dict[str, str], float]]:
        rows = self.api("query", query=expression)["result"]
        return [(row["metric"], float(row["value"][1])) for row in rows]


@contextlib.contextmanager
def prometheus(
    folder: Path, config: Mapping[str, object], flags: Sequence[str] = (), program: str | Path = "prometheus"
) -> Iterator[Prometheus]:
    """Runs one with its data in `folder`/data, and waits until it is ready."""
    (folder / "prometheus.yml").write_text(json.dumps(config))
    address = f"127.0.0.1:{free_port()}"
    with (folder / "prometheus.log").open("wb") as log:
        server = subprocess.Popen(
            [
                program,
                f"--config.file={folder}/prometheus.yml",
                f"--storage.tsdb.path={folder}/data",
                f"--web.listen-address={address}",
                *flags,
            ],
            stderr=log,
        )
    try:
        wait_until(lambda: is_ready(address), "Prometheus to start")
        yield Prometheus(address)
    finally:
        server.kill()
        server.wait()
