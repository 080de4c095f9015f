"""One answer for a job of two nodes, which an ordinary user gets on a login host, under a real Slurm.

Each incident befalls each node in turn. The clock of node2 is ahead, so there the echo seems to come first.
"""

import json
import re
import signal
import time

import pytest

from tests.lab.acts import one, picked
from tests.lab.harness import wait_until
from tests.lab.oracles import MIB
from tests.lab.scene import Scene
from tests.lab.slurm_cluster import LOGIN, NODE1, NODE2, NODES, Cluster
from tests.lab.two_hosts import TwoHosts
from tests.lab.watched import PATIENCE_SECONDS

pytestmark = pytest.mark.one_kernel

EITHER_NODE = pytest.mark.parametrize(
    ("origin", "other"), [(NODE1, NODE2), (NODE2, NODE1)], ids=["true-clock", "clock-ahead"]
)


@pytest.fixture(scope="module")
def booted_guest(boot_guest):
    with boot_guest({}) as guest:
        TwoHosts.build(guest)
        yield guest


@pytest.fixture(scope="module")
def running_cluster(booted_guest):
    return Cluster(Scene(booted_guest))


@pytest.fixture
def cluster(running_cluster):
    yield running_cluster
    running_cluster.run("scancel --user nobody")
    running_cluster.wait_for_the_end()


def end_with(rank, number):
    rank.signal(number)
    wait_until(lambda: rank.guest.attempt(f"test -e /proc/{rank.pid}").status != 0, "the rank to end")


def settled_answer(cluster, flags, summary, wanted, host=LOGIN):
    """Asks until `summary` of the status and the answer is as wanted, since a busy agent answers late."""
    deadline = time.monotonic() + PATIENCE_SECONDS
    while True:
        status, answer = cluster.why(flags, host)
        if summary(status, answer) == wanted:
            return answer
        assert time.monotonic() < deadline, f"wanted {wanted}, but got {status} and {json.dumps(answer)}"
        time.sleep(1)


def assert_first_fault(cluster, job, origin, other, cause):
    """Returns the answer, the text for people and the epilog's report."""

    def summary(status, answer):
        fault = answer.get("first_fault", {})
        return status, *picked(fault, "nodes", "cause", "echoes")

    wanted = (0, [origin.name], cause, [other.name])
    settled_answer(cluster, f"--job {job}", summary, wanted)
    # The epilog cannot ask again, so the job ends only now.
    cluster.run(f"touch {job}.end")
    cluster.wait_for_the_end()
    answer = settled_answer(
        cluster,
        f"--job {job}",
        lambda status, answer: (summary(status, answer), [node.get("complete") for node in answer["nodes"]]),
        (wanted, [True, True]),
    )
    echo = one(answer["failures"], node=other.name)
    assert picked(echo, "cause", "peer") == ("retries_exceeded", origin.host.address)

    text = " ".join(cluster.run(f"verbscope why --job {job}").split())
    assert re.match(f"It began on {origin.name} at .*{other.name}.*2 of 2 nodes answered", text), text
    report = " ".join(cluster.read(f"{job}.err").split())
    assert re.findall(r"It (?:began|may have begun) on (\w+)", report) == [origin.name], report
    assert report.count("verbscope: ") == 1, report
    return answer, text, report


@EITHER_NODE
def test_a_limit_on_locked_memory_comes_before_its_echo(cluster, origin, other):
    job, ranks = cluster.start_ranks()
    cluster.guest.run(f"prlimit --pid {ranks[origin].pid} --memlock=65536")
    end_with(ranks[origin], signal.SIGUSR2)
    end_with(ranks[other], signal.SIGUSR1)
    answer, text, report = assert_first_fault(cluster, job, origin, other, "memlock")
    assert picked(answer["failures"][0], "node", "call") == (origin.name, "ibv_reg_mr")
    assert "ibv_reg_mr of 16 MiB" in text and "ibv_reg_mr of 16 MiB" in report


@EITHER_NODE
def test_a_killed_rank_comes_before_its_echo(cluster, origin, other):
    job, ranks = cluster.start_ranks()
    end_with(ranks[origin], signal.SIGKILL)
    end_with(ranks[other], signal.SIGUSR1)
    answer, _, _ = assert_first_fault(cluster, job, origin, other, "killed")
    assert answer["first_fault"]["kind"] == "process_end"
    assert one(answer["ends"], node=origin.name)["signal"] == signal.SIGKILL


@EITHER_NODE
def test_a_pulled_cable_comes_before_its_echo(cluster, origin, other):
    hosts = TwoHosts(cluster.guest)
    job, ranks = cluster.start_ranks()
    hosts.pull_cable(origin.host)
    try:
        end_with(ranks[other], signal.SIGUSR1)
        end_with(ranks[origin], signal.SIGUSR1)
        assert_first_fault(cluster, job, origin, other, "link_down")
    finally:
        hosts.repair()


@pytest.mark.parametrize(("number", "cause"), [(signal.SIGKILL, "killed"), (signal.SIGUSR2, "memlock")])
def test_the_first_fault_is_found_where_mpirun_ends_the_other_rank_at_once(cluster, number, cause):
    job, ranks = cluster.start_ranks(outlive_each_other=False)
    cluster.guest.run(f"prlimit --pid {ranks[NODE2].pid} --memlock=65536")
    end_with(ranks[NODE2], number)
    cluster.run(f"touch {job}.end")
    cluster.wait_for_the_end()

    def summary(status, answer):
        ended = sorted({entry["node"] for entry in answer["ends"]})
        return status, *picked(answer.get("first_fault", {}), "nodes", "cause"), ended

    settled_answer(cluster, f"--job {job}", summary, (0, ["node2"], cause, ["node1", "node2"]))


def test_a_job_that_is_cancelled_is_clear(cluster):
    job, _ = cluster.start_ranks(outlive_each_other=False)
    cluster.run(f"scancel {job}")
    cluster.wait_for_the_end()

    def summary(status, answer):
        return status, sorted({entry["node"] for entry in answer["ends"]})

    settled_answer(cluster, f"--job {job}", summary, (1, ["node1", "node2"]))
    assert "verbscope" not in cluster.read(f"{job}.err")


def test_the_tasks_of_an_array_are_found_as_people_write_them(cluster):
    script = "prlimit --memlock=65536 hog -x -d rxe_a -m 1 -s $((SLURM_ARRAY_TASK_ID << 20))"
    array = int(cluster.submit(f"--job-name sweep --array 1-3 --nodelist node1 --wrap '{script}'"))
    cluster.wait_for_the_end()

    def sizes(status, answer):
        return status, sorted(failure["requested_bytes"] // MIB for failure in answer["failures"])

    # The last task has the array's id as its own.
    tasks_of = {
        f"{array}": [1, 2, 3],
        f"{array}_1": [1],
        f"{array + 1},{array + 2}": [1, 2],
        "sweep": [1, 2, 3],
        f"{array} --raw-id": [3],
    }
    for host in (LOGIN, NODE1.name):
        for job, tasks in tasks_of.items():
            settled_answer(cluster, f"--job {job}", sizes, (0, tasks), host)
        for job in ("nonesuch", f"{array}_9"):
            outcome = cluster.attempt(f"verbscope why --job {job}", host)
            assert outcome.status in (2, 3) and "Slurm knows no" in outcome.stdout + outcome.stderr, outcome


def test_a_healthy_job_is_clear_only_while_every_agent_answers(cluster):
    job = cluster.submit("--nodes 2 mpi-job")
    cluster.wait_for_the_end()
    assert "JobState=COMPLETED" in cluster.run(f"scontrol show job {job}")
    assert cluster.read(f"{job}.err") == ""

    def coverage(status, answer):
        return status, answer["failures"], [node["node"] for node in answer["nodes"] if node["answered"]]

    answer = settled_answer(cluster, f"--job {job}", coverage, (1, [], ["node1", "node2"]))
    for node in NODES:
        assert one(answer["nodes"], node=node.name)["clock_offset"] == pytest.approx(
            node.clock_offset, abs=14
        )

    cluster.stop_agent(NODE2)
    try:
        settled_answer(cluster, f"--job {job}", coverage, (3, [], ["node1"]))
        text = " ".join(cluster.attempt(f"verbscope why --job {job}").stdout.split())
        assert "1 of 2 nodes answered; node2 did not (connection refused)" in text
    finally:
        cluster.start_agents(NODE2)
