"""Small helpers for servers on the host's loopback."""

import http.client
import socket
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import TypeVar

T = TypeVar("T")
# Deadlines only catch what hangs: emulation on a busy host is slow.
DEADLINE_SECONDS = 180


@dataclass(frozen=True)
class Response:
    status: int
    headers: http.client.HTTPMessage
    body: bytes


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return int(probe.getsockname()[1])


def http_get(address: str, path: str, headers: Mapping[str, str] | None = None) -> Response:
    connection = http.client.HTTPConnection(address, timeout=DEADLINE_SECONDS)
    try:
        connection.request("GET", path, headers=dict(headers or {}))
        response = connection.getresponse()
        return Response(response.status, response.headers, response.read())
    finally:
        connection.close()


def is_ready(address: str) -> bool:
    """The agent and Prometheus have this route in common."""
    return http_get(address, "/-/ready").status == 200


def wait_until(
    probe: Callable[[], T | None],
    what: str,
    timeout: float = DEADLINE_SECONDS,
    pause: float = 0.2,
    passing: tuple[type[Exception], ...] = (),
) -> T:
    """Returns the first true value of `probe`. No answer from a server, or a `passing` error, is false."""
    passing += (ConnectionError, http.client.HTTPException)
    deadline = time.monotonic() + timeout
    while True:
        try:
            last: object = (value := probe())
            if value:
                return value
        except passing as error:
            last = error
        if time.monotonic() > deadline:
            raise AssertionError(f"waited {timeout} s for {what}; last saw {last!r}")
        time.sleep(pause)
