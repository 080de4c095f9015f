"""For each limit, a job exits at its first refusal and its cgroup is removed. `why` still names both.

One agent, at its default settings, sees all the jobs. Each test then looks at one job's record.
"""

import json
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

import pytest

from tests.lab.acts import AS_NOBODY, job_owner, picked
from tests.lab.harness import Agent, Metrics, Tally, wait_until
from tests.lab.oracles import MIB, assert_clean_exposition
from tests.lab.scene import job_cgroup, scene_in

MAP_COUNT = "/proc/sys/vm/max_map_count"
PROVEN = {"memlock", "cgroup_handles", "cgroup_objects", "open_files"}
MMAP = {"call": "mmap", "errno": "ENOMEM"}
UAR = {"call": "alloc_uar", "errno": "ENOMEM"}


@dataclass(frozen=True)
class Case:
    """The record must have the call and the errno that hog saw, unless `record` says otherwise."""

    name: str
    device: str
    flags: str
    resource: str
    wall: str | None
    limit: Any = None
    ulimit: str = ""
    rdma_max: str = ""
    record: dict[str, Any] = field(default_factory=dict)


def cases_of_every_driver(device):
    too_large = {"requested_bytes": 4 * MIB, "count": 1}
    # Soft-RoCE's queues are the kernel's memory, so its first pinned page is an MR's.
    first_pinned, mapped = ("mr", "-q 400") if device == "rxe0" else ("cq", "-c 400")
    return [
        Case("memlock", device, f"-m 1 -s {4 * MIB}", "mr", "memlock", 2 * MIB, "-l 2048", record=too_large),
        Case("memlock-0", device, "-m 1", first_pinned, "memlock", 0, "-l 0"),
        Case("handles", device, "-c 9", "context", "cgroup_handles", 3, rdma_max="hca_handle=3"),
        Case("objects", device, "-m 30", "mr", "cgroup_objects", 12, rdma_max="hca_object=12"),
        # A context takes two descriptors. Under an even limit, it is the second that is refused.
        Case("event-file", device, "-c 99 -i", "context", "open_files", 32, "-n 32"),
        Case("map-count", device, mapped, "other", "map_count", 300, record=MMAP),
    ]


CASES = [
    *(case for device in ("rxe0", "mlx4_0", "mlx5_0") for case in cases_of_every_driver(device)),
    Case("open", "rxe0", "-c 99 -i", "context", "open_files", 33, "-n 33"),
    Case("first-cq", "mlx5_0", "-C 4096", "cq", "memlock", 65536, "-l 64"),
    Case("devx-memlock", "mlx5_0", "-v 10", "mr", "memlock", 262144, "-l 256"),
    Case("uars", "mlx4_1", "-c 200 -i", "context", "uar", 128),
    # hog sees EINVAL from ibv_create_cq, which is only a consequence.
    Case("uars", "mlx5_1", "-c 99 -q 1", "uar", "uar", 60, record=UAR),
    # max_pd is 32,764. The driver keeps one PD that no count shows, so a limit that is learnt is one less.
    Case("pds", "mlx4_2", "-P 40000", "pd", "device", pytest.approx(32_763.5, abs=0.5)),
    Case("qps", "mlx5_2", "-q 300", "qp", "device", 256),
    Case("devx-uars", "mlx5_1", "-v 200", "uar", "uar", 60, record=UAR),
    Case("bad-depth", "rxe0", "-q 1 -D 100000000", "qp", None),
    Case("devx-qps", "mlx5_2", "-v 300", "qp", "device", 256),
    Case("bad-size-beside-a-tight-limit", "rxe0", "-C 100000000", "cq", None, ulimit="-l 0"),
]
# One for each hook, and for each way to find a cause.
CORE = {"memlock-mlx4_0", "handles-rxe0", "objects-mlx5_0", "open-rxe0", "map-count-rxe0", "uars-mlx5_1"}
CORE |= {"devx-qps-mlx5_2", "bad-depth-rxe0"}
JOBS = {f"{case.name}-{case.device}": (job, case) for job, case in enumerate(CASES, start=100)}


@dataclass(frozen=True)
class Aftermath:
    got: dict[int, Tally]
    metrics: Metrics
    failures: list[Any]
    failures_after_restart: list[Any]
    skipped_hooks: int


def of_job(failures, job):
    return [failure for failure in failures if failure.get("owner") == job_owner(job)]


def act_out(scene, job, case):
    flags = f"-d {case.device} {case.flags}"
    if case.wall != "map_count":
        return scene.doomed_job(job, flags, case.ulimit, case.rdma_max and f"{case.device} {case.rdma_max}")

    usual = scene.guest.read(MAP_COUNT)
    scene.setting(MAP_COUNT, case.limit)
    # The heap is large from the start. Else malloc may meet the limit first, and no call on the device fails.
    got = scene.doomed_job(job, flags, wrapper=f"env MALLOC_TOP_PAD_={64 * MIB}")
    with suppress(AssertionError):  # The agent reads the limit after the failure.
        wait_until(lambda: Agent(scene.guest).failures(f"--job {job}"), "the record", timeout=60)
    scene.guest.write(MAP_COUNT, usual)
    return got


@pytest.fixture(scope="module")
def booted_guest(boot_guest):
    """On Linux 5.10 a refusal stays in mlx5's counts and in the log, where other tests find it."""
    with boot_guest() as guest:
        yield guest


@pytest.fixture(scope="module")
def aftermath(request, kernel, booted_guest):
    """Acts out the cases that are selected for this kernel."""
    own = [item for item in request.session.items if item.path == request.path]
    selected = [item.callspec.params for item in own if hasattr(item, "callspec")]
    jobs = dict(
        JOBS[params["cause"]] for params in selected if "cause" in params and params["kernel"] == kernel
    )
    agent, user = Agent(booted_guest), Agent(booted_guest, f"{AS_NOBODY} verbscope")

    def all_recorded():
        failures = user.failures()
        return all(of_job(failures, job) for job in jobs)

    # On one CPU, a job can fail and be gone before the agent runs at all.
    with booted_guest.one_cpu(), scene_in(booted_guest) as scene:
        server = agent.serve_with_defaults()
        got = {job: act_out(scene, job, case) for job, case in jobs.items()}
        with suppress(AssertionError):  # A missing record fails only its own test.
            wait_until(all_recorded, "every job's record", timeout=60)
            wait_until(
                lambda: (
                    len(server.scrape().by("slurm_job_id", "owner_recent_failures").keys() - {""})
                    >= len(jobs)
                ),
                "every job's series",
                timeout=60,
            )
        failures, metrics = user.failures(), server.scrape()
        programs = json.loads(booted_guest.run("bpftool --json prog"))
        skipped_hooks = sum(program.get("recursion_misses", 0) for program in programs)
        server.process.stop()  # With SIGKILL.
        agent.serve_with_defaults()
        return Aftermath(got, metrics, failures, user.failures(), skipped_hooks)


@pytest.mark.parametrize(
    "cause", [pytest.param(name, marks=[pytest.mark.core] * (name in CORE)) for name in JOBS]
)
def test_the_job_the_call_and_the_limit_are_named(aftermath, cause):
    job, case = JOBS[cause]
    got = aftermath.got[job]
    found = of_job(aftermath.failures, job)
    assert len(found) == 1, got
    (failure,) = found

    wanted = {
        "pid": got.pid,
        "comm": "hog",
        "uid": 1000,
        "source": "call",
        "call": got.failed,
        "errno": got.errno,
        "resource": case.resource,
        "wall": case.wall,
        "evidence": case.wall and ("proven" if case.wall in PROVEN else "inferred"),
        "limit": case.limit,
        **case.record,
    }
    assert {key: failure.get(key) for key in wanted} == wanted
    # A file that could not be opened is no device yet.
    assert failure.get("device") in ({case.device, None} if case.name == "open" else {case.device})
    if case.rdma_max:
        assert failure["cgroup"].strip("/") == job_cgroup(job)
    if case.wall:
        assert failure["fix"]
    else:
        assert "memlock" in failure["ruled_out"]

    labels = {"resource": case.resource, "errno": wanted["errno"], "wall": case.wall or ""}
    assert aftermath.metrics.get("owner_recent_failures", slurm_job_id=str(job), **labels) >= 1

    lasting = [*wanted, "time", "device", "used", "holders", "text", "fix"]
    restarted = of_job(aftermath.failures_after_restart, job)
    assert [picked(again, *lasting) for again in restarted] == [picked(failure, *lasting)]


@pytest.mark.core
def test_nothing_else_is_recorded_and_nothing_is_dropped(aftermath):
    """The firmware's statistics and the kernel log tell of the same refusals, which must not count twice."""
    for failures in (aftermath.failures, aftermath.failures_after_restart):
        assert [failure.get("pid") for failure in failures] == [got.pid for got in aftermath.got.values()][
            ::-1
        ]
    # A kernel that preempts skips a hook now and then. The agent itself must drop nothing.
    assert aftermath.metrics.get("failures_dropped_total") <= aftermath.skipped_hooks
    assert_clean_exposition(aftermath.metrics.text)
