"""Many agents that answer /api/v1/failures for one job, each at its own address on the loopback."""

import contextlib
import json
import resource
import selectors
import socket
import threading
import time
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass, field
from typing import Any

Answer = dict[str, Any]
NODES_PER_RACK = 250
FIGURES = ("context", "uar", "pd", "cq", "qp", "srq", "mr", "ah")


def name_of(node: int) -> str:
    return f"node{node:05}"


def address_of(node: int, network: str = "127.1") -> str:
    return f"{network}.{node // NODES_PER_RACK}.{node % NODES_PER_RACK + 1}"


def fabric_address_of(node: int) -> str:
    return address_of(node, "198.18")


def healthy_answer(node: int, job: str, began: float) -> Answer:
    """Of a node with four adapters."""
    return {
        "hostname": name_of(node),
        "job": job,
        "near_limit": False,
        "peaks": [
            {"device": f"mlx5_{device}", "figure": figure, "peak": 64, "limit": 262144}
            for device in range(4)
            for figure in FIGURES
        ],
        "peers": [fabric_address_of(peer) for peer in range(8)],
        "recording": True,
        "since": began - 3600,
        "until": began + 60,
        "gaps": [],
        "notes": [],
        "failures": [],
        "probes": [],
        "complete": True,
        "addresses": [fabric_address_of(node), f"fe80::{node:x}"],
    }


def answer_after_memlock(node: int, job: str, began: float, origin: int) -> Answer:
    """A rank on `origin` has died of its limit, and every other node has lost its connection to that."""
    failure: Answer = {"count": 1, "node": name_of(node), "device": "mlx5_0", "processes": 1}
    failure["owner"] = {"scope": "process", "slurm_job_id": job}
    if node == origin:
        when, end = began, {"exit_code": 1}
        failure |= {
            "source": "call",
            "call": "ibv_reg_mr",
            "resource": "mr",
            "errno": "ENOMEM",
            "cause": "memlock",
            "wall": "memlock",
            "evidence": "proven",
            "text": f"ibv_reg_mr of 38 MiB failed with ENOMEM on mlx5_0 in Slurm job {job}. The call would "
            "have taken the process past its limit on locked memory (ulimit -l).",
            "fix": "Set `LimitMEMLOCK=infinity` in slurmd's unit.",
        }
    else:
        when, end = began + 1 + node % 8, {"signal": 6}
        peer = fabric_address_of(origin)
        connection = {"peer": peer, "qpn": 200, "peer_qpn": 200 + node}
        failure |= connection | {
            "source": "completion",
            "status": "IBV_WC_RETRY_EXC_ERR",
            "port": 1,
            "gid_index": 3,
            "peers": [connection],
            "cause": "retries_exceeded",
            "text": f"Slurm job {job} lost its connection to {peer} on mlx5_0 port 1 (IBV_WC_RETRY_EXC_ERR). "
            "The peer stopped answering. This node's link was up, and was not seen to drop at that time. "
            f"The job's QP is 200, and the peer's is {200 + node}. The process was ended by signal 6.",
            "fix": f"Look at the node that has {peer} first: run `verbscope why` there, and see whether its "
            "rank ended or its link dropped. If both ends are in order, the fabric between them is the "
            "suspect: check the switches' counters of errors and drops.",
        }
    return healthy_answer(node, job, began) | {
        "failures": [failure | end | {"time": when, "last_time": when}],
        "ends": [end | {"time": when + 0.1, "last_time": when + 0.1, "count": 1}],
    }


@dataclass
class StandIns:
    nodes: int
    port: int = 0
    questions: list[str] = field(default_factory=list)  # The path of each request.

    @property
    def hostlist(self) -> str:
        """curl takes it too, unless the last rack is partly filled."""
        racks, rest = divmod(self.nodes, NODES_PER_RACK)
        whole = [f"127.1.[0-{racks - 1}].[1-{NODES_PER_RACK}]:{self.port}"] if racks else []
        return ",".join(whole + ([f"127.1.{racks}.[1-{rest}]:{self.port}"] if rest else []))


def _serve(selector: selectors.BaseSelector, bodies: list[bytes], questions: list[str]) -> None:
    """A socket's data is its node and what it has received, which is None for a listener."""
    while True:
        for key, _ in selector.select():
            if key.data is None:
                return
            node, request = key.data
            channel = key.fileobj
            assert isinstance(channel, socket.socket)
            if request is None:
                selector.register(channel.accept()[0], selectors.EVENT_READ, (node, bytearray()))
                continue
            with contextlib.suppress(ConnectionError):
                request += (part := channel.recv(65536))
                if part and not request.endswith(b"\r\n\r\n"):
                    continue
                if part:
                    questions.append(request.split()[1].decode())
                    now = time.time()
                    body = b'%s,"asked_at":%f,"answered_at":%f}' % (bodies[node][:-1], now, now)
                    head = b"HTTP/1.1 200 OK\r\nConnection: close\r\nContent-Length: %d\r\n\r\n" % len(body)
                    channel.sendall(head + body)
            selector.unregister(channel)
            channel.close()


@contextlib.contextmanager
def stand_in_agents(
    nodes: int, answer_of: Callable[[int], Answer], silent: Collection[int] = ()
) -> Iterator[StandIns]:
    """A silent one takes connections and never answers, as an agent that hangs does."""
    _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    if nodes > 100:
        resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
    agents = StandIns(nodes)
    bodies = [json.dumps(answer_of(node), separators=(",", ":")).encode() for node in range(nodes)]
    with contextlib.ExitStack() as stack:
        selector = stack.enter_context(selectors.DefaultSelector())
        for node in range(nodes):
            listener = stack.enter_context(socket.create_server((address_of(node), agents.port)))
            agents.port = listener.getsockname()[1]
            if node not in silent:
                selector.register(listener, selectors.EVENT_READ, (node, None))
        stopper, stopped = socket.socketpair()
        stack.enter_context(stopped)
        selector.register(stopped, selectors.EVENT_READ)
        server = threading.Thread(target=_serve, args=(selector, bodies, agents.questions))
        server.start()
        stack.callback(server.join)
        stack.callback(stopper.close)
        yield agents
