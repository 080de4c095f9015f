"""The dashboards' queries on written series, for owners and devices that the busy node lacks."""

import re

import pytest

from tests.deploy.support.dashboards import DASHBOARDS, ask, choices, fill_in
from tests.deploy.support.fleet import LAST_HOUR, NOW
from tests.deploy.support.remote_write import encode_series, send
from tests.lab.acts import one
from tests.lab.harness import prometheus

# The third differs from the first only where a regular expression would not tell them apart.
FIRST, SECOND, LOOKALIKE = "4464[7].head", "4464[8].head", "44647.head"
# Each owner's labels, QPs and users.
OWNERS = [
    ({"scope": "process", "batch_job_id": FIRST}, 1, ["ada", "root"]),
    ({"scope": "process", "batch_job_id": SECOND}, 2, ["bo"]),
    ({"scope": "process", "batch_job_id": LOOKALIKE}, 4, ["bo"]),
    ({"scope": "process", "batch_job_id": "fA", "pod_uid": "u", "pod_name": "flux-0"}, 8, ["1000"]),
    ({"scope": "process", "batch_job_id": "fB", "pod_uid": "u", "pod_name": "flux-0"}, 16, ["1000"]),
    ({"scope": "kernel", "comm": "nvme_rdma"}, 32, []),
    ({"scope": "kernel"}, 64, []),
]
JOBS = {FIRST: 1, SECOND: 2, LOOKALIKE: 4, "fA": 8, "fB": 16}


def node_series():
    for owner, qps, users in OWNERS:
        yield "owner_used", owner | {"device": "mlx5_0", "resource": "qp"}, qps
        yield from (("owner_info", owner | {"user": user}, 1) for user in users)
        if users:
            yield "owner_processes", owner, 1
            yield "owner_pinned_bytes", owner, qps
            yield "owner_wall_ratio", owner | {"wall": "memlock"}, qps
    yield "device_firmware_memory_bytes", {"device": "mlx5_0"}, 4096
    for device, driver in (("mlx5_0", "mlx5"), ("hfi1_0", "hfi1")):
        yield "device_info", {"device": device, "driver": driver}, 1
    for device, resource, used in (("mlx5_0", "uar", 25), ("hfi1_0", "context", 100), ("hfi1_0", "ah", 50)):
        yield "device_used", {"device": device, "resource": resource}, used
        yield "device_limit", {"device": device, "resource": resource}, 100


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    target = {"job": "verbscope", "instance": "n1"}
    request = b"".join(
        encode_series({"__name__": f"verbscope_{name}", **labels, **target}, [(NOW, value)])
        for name, labels, value in node_series()
    )
    flags = ["--web.enable-remote-write-receiver"]
    with prometheus(tmp_path_factory.mktemp("prometheus"), {}, flags) as server:
        send(server.address, request)
        yield server


def figures(server, name, title, *labels, **chosen):
    """Each series' figure, by the values of `labels`, which must tell the series apart."""
    board = DASHBOARDS[name]
    target = one(board["panels"], title=title)["targets"][0]
    query = fill_in(board, target["expr"], {"instance": "n1", **chosen})
    rows = ask(server, target, query, start=NOW, end=NOW, step=1)["result"]
    found = {
        " ".join(row["metric"][label] for label in labels): float((row.get("value") or row["values"][0])[1])
        for row in rows
    }
    assert len(found) == len(rows)
    return found


def test_each_batch_job_and_kernel_module_shows_by_name_and_the_parts_add_up(server):
    assert figures(server, "node", "QPs by owner", "workload") == JOBS | {"nvme_rdma": 32, "kernel": 64}


@pytest.mark.parametrize(
    ("name", "title"),
    [
        ("fleet", "Nearest a wall of their own"),
        ("fleet", "Most pinned memory"),
        ("node", "Owners' own walls"),
    ],
)
def test_each_batch_job_has_one_row_with_what_its_link_needs(server, name, title):
    wanted = {f"batch_job_id {job}": figure for job, figure in JOBS.items()}
    assert figures(server, name, title, "kind", "workload") == wanted


def test_a_batch_job_can_be_chosen_as_the_workload(server):
    board = DASHBOARDS["workload"]
    variables = board["templating"]["list"]
    assert "batch_job_id" in one(variables, name="kind")["query"].split(",")
    assert set(choices(server, board, "workload", {"kind": "batch_job_id"}, **LAST_HOUR)) == set(JOBS)
    # Grafana escapes a value for a regular expression only if the variable can have several.
    assert one(variables, name="workload")["multi"]
    chosen = {"kind": "batch_job_id", "workload": re.escape(FIRST).replace("\\", "\\\\")}
    assert figures(server, "workload", "QPs", **chosen) == {"": JOBS[FIRST]}
    assert figures(server, "workload", "Users", "user", **chosen) == {"ada": 1, "root": 1}


def test_a_pod_is_the_sum_of_its_jobs(server):
    assert figures(server, "workload", "QPs", workload="flux-0") == {"": JOBS["fA"] + JOBS["fB"]}
    assert figures(server, "workload", "Users", "user", workload="flux-0") == {"1000": 1}


def test_the_node_shows_each_user_of_a_workload_and_the_firmwares_memory(server):
    users = {f"{owner['batch_job_id']} {user}" for owner, _, names in OWNERS for user in names}
    assert set(figures(server, "node", "Users", "workload", "user")) == users
    assert figures(server, "node", "Firmware memory", "device") == {"mlx5_0": 4096}


def test_omni_paths_contexts_hide_nothing_else(server):
    assert figures(server, "fleet", "Nearest the open limit") == {"": 0.25}
    fullest = figures(server, "fleet", "Nearest a device limit", "device", "resource")
    assert fullest == {"mlx5_0 uar": 0.25, "hfi1_0 ah": 0.5}
    assert figures(server, "node", "Fullest resource", "device") == {"mlx5_0": 0.25, "hfi1_0": 0.5}
    assert figures(server, "node", "Use against limit", "device", "resource")["hfi1_0 context"] == 1
