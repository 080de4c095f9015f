"""Agents on loopback for the tests that ask several nodes: real ones with a stored record, and stand-ins."""

import contextlib
import http.server
import json
import os
import subprocess
import threading
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

from tests.cli.node import Node
from tests.cli.web import serve
from tests.lab.harness import agent_binary

MEMLOCK = {
    "source": "call",
    "pid": 7311,
    "uid": 1000,
    "comm": "solver",
    "launcher": "slurm",
    "device": "mlx5_0",
    "call": "ibv_reg_mr",
    "resource": "mr",
    "errno": "ENOMEM",
    "requested_bytes": 38 << 20,
    "wall": "memlock",
    "evidence": "proven",
    "used": 8192,
    "limit": 32 << 20,
}


def lost(peer: str) -> dict[str, object]:
    return {
        "source": "completion",
        "device": "mlx5_0",
        "resource": "qp",
        "status": "IBV_WC_RETRY_EXC_ERR",
        "wall": "retries_exceeded",
        "evidence": "proven",
        "connections": [{"port": 1, "qpn": 17, "peer": peer, "peer_qpn": 40, "failures": 1}],
    }


def failed(failure: Mapping[str, object], age: float, **owner: str) -> dict[str, object]:
    """An entry of the stored record."""
    when = time.time() - age
    return {**failure, "time": when, "last_time": when, "count": 1, "owner": {"scope": "process", **owner}}


def start_agent(
    parent: Node,
    name: str,
    lid: int,
    failures: Sequence[Mapping[str, object]],
    web_config: Mapping[str, object] | None = None,
    flags: str = "--web.listen-address=127.0.0.1:0",
) -> str:
    """Gives its address. It has no hooks, so its record is never complete."""
    node = Node(parent.folder / name, parent.started)
    node.add_adapter("mlx5_0", "mlx5_core", "0000:01:00.0", "15b3:101b", 32)
    node.write("sys/class/infiniband/mlx5_0/ports/1/lid", hex(lid))
    lines = [json.dumps({"verbscope_record": 1, "failures": [failure]}) for failure in failures]
    node.write("state/failures.jsonl", "\n".join(lines))
    (node.folder / "log").write_text("")
    (address,) = serve(node, web_config or {}, f"{flags} --node.name={name} --state.dir=state")
    return address


def ask(folder: os.PathLike[str], *arguments: str) -> subprocess.CompletedProcess[str]:
    """On a machine with no agent and no Slurm."""
    flags = ["--config.file=/dev/null", "--state.dir=none", "--peak.file=none"]
    if not any(argument.startswith("--http.timeout") for argument in arguments):
        flags.append("--http.timeout=2m")
    return subprocess.run(
        [agent_binary().resolve(), *flags, *arguments],
        cwd=folder,
        env={"PATH": "/nonexistent", "TZ": "UTC"},
        capture_output=True,
        text=True,
        timeout=180,
    )


def ask_json(folder: os.PathLike[str], *arguments: str) -> tuple[int, Any]:
    outcome = ask(folder, *arguments, "--json")
    if not outcome.stdout:
        raise AssertionError(outcome.stderr)
    return outcome.returncode, json.loads(outcome.stdout)


@contextlib.contextmanager
def stand_in(reply: Callable[[], tuple[int, bytes]]) -> Iterator[str]:
    """A server that gives every request that status and body. Yields its address."""

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self) -> None:
            status, body = reply()
            with contextlib.suppress(ConnectionError):
                self.send_response(status)
                self.send_header("Content-Length", str(len(body)))
                self.end_headers()
                self.wfile.write(body)

        def log_message(self, *_arguments: object) -> None:
            pass

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        try:
            yield f"127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()
