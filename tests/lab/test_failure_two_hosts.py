"""Unmodified programs on two hosts. Each gets the cause, and the QP numbers that it prints itself.

The main cases run also where the RDMA modules have no type information, as in a vendor's stack.
"""

import json
import re
import signal

import pytest

from tests.lab import mpi, ucx
from tests.lab.acts import one
from tests.lab.connect import STATUS_NAMES
from tests.lab.harness import Process, wait_until
from tests.lab.harness.guest import LAB
from tests.lab.oracles import rdma_rows
from tests.lab.two_hosts import (
    EMPTY_GID,
    IPV4_GID,
    LINK_LOCAL_GID,
    A,
    B,
    TwoHosts,
    start_pair,
    start_perftest,
)

pytestmark = pytest.mark.one_kernel

A_TO_B = {"device": A.device, "port": 1, "gid_index": IPV4_GID, "peer": B.address}
# Whose cable is pulled, and what host A's job is told.
CABLES = pytest.mark.parametrize(
    ("host", "cause"), [(A, "link_down"), (B, "retries_exceeded")], ids=["own", "peers"]
)
ONLY_TYPED = pytest.mark.parametrize("booted_guest", [True], ids=["typed"], indirect=True, scope="module")


@pytest.fixture(scope="module", params=[True, False], ids=["typed", "stripped"])
def booted_guest(boot_guest, request):
    with boot_guest({"mlx5_0": "connectx6,umr=off,loopback=off"}, module_types=request.param) as guest:
        TwoHosts.build(guest)
        guest.add_program(LAB / "programs/alltoall.c", compiler="mpicc")
        yield guest


def number(pattern, outcome):
    found = re.search(pattern, outcome.stdout + outcome.stderr)
    assert found, outcome
    return int(found[1], 0)


def perftest_says(process):
    outcome = process.wait()
    return {
        "pid": process.pid,
        "qpn": number(r"local address: .* QPN (0x\w+)", outcome),
        "peer_qpn": number(r"remote address: .* QPN (0x\w+)", outcome),
        "status": STATUS_NAMES[number(r"Failed status (\d+)", outcome)],
        "exit_code": outcome.status,
    }


def ucx_says(process):
    outcome = process.wait()
    statuses = {"retry count": "IBV_WC_RETRY_EXC_ERR", "Flushed Error": "IBV_WC_WR_FLUSH_ERR"}
    (status,) = (name for words, name in statuses.items() if words in outcome.stderr)
    return {
        "qpn": number(r"(?:\[qpn|RC QP) (0x\w+)", outcome),
        "peer_qpn": number(r"\[rqpn (0x\w+)", outcome),
        "status": status,
        "signal": signal.SIGABRT,
    }


def pingpong(host, flags):
    return f"stdbuf -oL ibv_rc_pingpong -d {host.device} -g {IPV4_GID} -e {flags}"


def test_perftest_loses_a_killed_peer_beside_a_healthy_job(watched, hosts):
    killed, victim, neighbour = watched.new_job(), watched.new_job(), watched.new_job()
    pair = start_perftest(watched.scene, (killed, victim))
    hosts.wait_for_traffic(A)
    endless = "-s 64 -n 100000000"
    healthy = start_pair(watched.scene, (neighbour, neighbour), pingpong(B, endless), pingpong(A, endless))
    healthy.client.lines(2)
    before = hosts.counter(A, "retry_exceeded_err")

    watched.scene.kill_job(killed)
    watched.assert_failure(victim, cause="retries_exceeded", **A_TO_B, **perftest_says(pair.client))
    assert f"lost its connection to {B.address}" in watched.text(f"why --job {victim}")
    assert hosts.counter(A, "retry_exceeded_err") > before
    assert healthy.client.wait(0).status is None
    watched.scene.kill_job(neighbour)
    watched.assert_no_failure(neighbour, killed)


@CABLES
def test_perftest_loses_a_cable(watched, hosts, host, cause):
    server, client = watched.new_job(), watched.new_job()
    pair = start_perftest(watched.scene, (server, client))
    hosts.wait_for_traffic(A)
    hosts.pull_cable(host)
    watched.assert_failure(client, cause=cause, **A_TO_B, **perftest_says(pair.client))


def test_perftest_has_a_wrong_gid_index(watched):
    # Where only one end's is wrong, perftest sees that by itself and makes no call.
    jobs = watched.new_job(), watched.new_job()
    command = f"ib_write_bw -F -x {EMPTY_GID}"
    pair = start_pair(watched.scene, jobs, f"{command} -d {B.device}", f"{command} -d {A.device}")
    for job, process, host in zip(jobs, (pair.server, pair.client), (B, A), strict=True):
        qpn = number(r"Failed to modify QP (\d+) to RTR", process.wait())
        watched.assert_failure(
            job, cause="gid_index", call="ibv_modify_qp", device=host.device, gid_index=EMPTY_GID, qpn=qpn
        )


def connected_ranks(watched, job):
    """Returns mpirun, and the ranks on A and on B, which sleep until they are told to send."""
    mpirun = mpi.start_on_two_hosts(watched.scene, job, "hold")
    pids = dict(map(str.split, mpirun.lines(2)))
    return mpirun, Process(watched.guest, int(pids["0"])), Process(watched.guest, int(pids["1"]))


def kill_rank(rank, host):
    rank.signal(signal.SIGKILL)
    wait_until(
        lambda: all(row["type"] != "RC" for row in rdma_rows(rank.guest, "qp", host.device)), "its QPs to go"
    )


def test_open_mpi_loses_a_killed_peer(watched):
    job = watched.new_job()
    mpirun, survivor, peer = connected_ranks(watched, job)
    kill_rank(peer, B)
    survivor.signal(signal.SIGUSR1)
    watched.assert_failure(job, cause="retries_exceeded", pid=survivor.pid, **A_TO_B, **ucx_says(mpirun))


@CABLES
def test_open_mpi_loses_a_cable(watched, hosts, host, cause):
    job = watched.new_job()
    mpirun, sender, peer = connected_ranks(watched, job)
    hosts.pull_cable(host)
    sender.signal(signal.SIGUSR1)
    wait_until(lambda: "rqpn" in mpirun.wait(0).stderr, "the send to fail")
    kill_rank(peer, B)
    watched.assert_failure(job, cause=cause, pid=sender.pid, **A_TO_B, **ucx_says(mpirun))


def test_open_mpi_has_a_wrong_gid_index_on_one_host(watched):
    job = watched.new_job()
    outcome = mpi.start_on_two_hosts(watched.scene, job, gid_on_a=LINK_LOCAL_GID).wait()
    # UCX fails before it has a QP to the peer. mpirun may kill one rank before it gets that far.
    refused = re.findall(
        r":(\d+) +:0\].*ibv_create_ah\(.*dgid=(?:::ffff:)?(\S+) .* on (\w+) failed", outcome.stdout
    )
    assert refused, outcome
    failures = watched.failures(job, entries=len(refused))
    right = {A.device: ("gid_index", LINK_LOCAL_GID, IPV4_GID), B.device: ("peer_gid", IPV4_GID, None)}
    for pid, peer, device in refused:
        failure = one(failures, pid=int(pid), peer=peer, device=device, call="ibv_create_ah")
        assert (failure["cause"], failure["gid_index"], failure.get("fitting_gid_index")) == right[device]


@ONLY_TYPED
def test_ucx_perftest_loses_a_killed_peer_on_its_own_host(watched, hosts):
    killed, victim = watched.new_job(), watched.new_job()
    # Its server takes the device from the client.
    command = (
        f"env UCX_IB_GID_INDEX={IPV4_GID} UCX_RC_RETRY_COUNT=3 UCX_RC_TIMEOUT=500ms UCX_HANDLE_ERRORS=none"
    )
    command += " env -u LD_PRELOAD ucx_perftest"
    work = f"-d {A.device}:1 -x rc_verbs -t put_bw -D zcopy -s 4096 -n 100000000 -f"
    pair = start_pair(watched.scene, (killed, victim), command, f"{command} {work}")
    hosts.wait_for_traffic(A)
    watched.scene.kill_job(killed)
    watched.assert_failure(victim, cause="retries_exceeded", peer=A.address, **ucx_says(pair.client))
    assert f"lost its connection to {A.address}" in watched.text(f"job {victim}")


@pytest.mark.parametrize("devx", [True, False], ids=["devx", "verbs"])
@pytest.mark.parametrize("build", ucx.BUILDS)
def test_ucx_gets_no_answer_on_mlx5(watched, build, devx):
    sender, receiver = watched.new_job(), watched.new_job()
    process, _ = ucx.start_perftest(watched.scene, build, devx, "mlx5_0", (sender, receiver))
    outcome = process.wait()
    assert number(r"synd 0x15 vend (0x\w+)", outcome) == 0x81
    peer = f"LID {number(r'dlid=([0-9]+)', outcome)}"
    watched.assert_failure(
        sender, cause="retries_exceeded", device="mlx5_0", vendor_error=0x81, peer=peer, **ucx_says(process)
    )
    watched.scene.kill_job(receiver)
    watched.assert_no_failure(receiver)


def exchange_jumbo_frames(watched, mtu_of_b):
    """Returns the jobs on A and on B, and the status of A's first send."""
    on_b, on_a = watched.new_job(), watched.new_job()
    flags = "-s 16384 -n 10 -m"
    pair = start_pair(
        watched.scene, (on_b, on_a), pingpong(B, f"{flags} {mtu_of_b}"), pingpong(A, f"{flags} 4096")
    )
    status = number(r"Failed status .* \((\d+)\)", pair.client.wait())
    watched.scene.kill_job(on_b)
    return on_a, on_b, STATUS_NAMES[status]


@ONLY_TYPED
def test_a_switch_with_a_small_mtu_is_only_a_suspect(watched, hosts):
    hosts.repair(mtu=9000)
    hosts.set_switch_mtu(B, 1500)
    job, _, status = exchange_jumbo_frames(watched, 4096)
    assert status == "IBV_WC_RETRY_EXC_ERR"
    watched.assert_failure(job, cause="retries_exceeded", status=status, suspect="path_mtu", path_mtu=4096)


@ONLY_TYPED
def test_the_two_ends_ask_for_different_mtus(watched, hosts):
    hosts.repair(mtu=9000)
    on_a, on_b, status = exchange_jumbo_frames(watched, 1024)
    assert status == "IBV_WC_REM_INV_REQ_ERR"
    sender = watched.assert_failure(on_a, status=status, path_mtu=4096, **A_TO_B)
    assert sender["cause"] in ("mtu", "remote_error")
    watched.assert_failure(
        on_b, path_mtu=1024, peer=A.address, qpn=sender["peer_qpn"], peer_qpn=sender["qpn"]
    )


def run_both(watched, job, server, is_listening, client):
    first = watched.scene.start_job(job, server)
    wait_until(lambda: is_listening() or first.wait(0).status is not None, f"`{server}` to listen")
    assert_succeed(watched.scene.start_job(job, client), first)


def assert_succeed(*processes):
    for process in processes:
        outcome = process.wait()
        assert outcome.status == 0, outcome


@ONLY_TYPED
def test_healthy_programs_leave_nothing(watched, hosts):
    scene, guest, job = watched.scene, watched.guest, watched.new_job()
    before = hosts.counter(A, "sent_pkts")

    def assert_sent():
        nonlocal before
        before, earlier = hosts.counter(A, "sent_pkts"), before
        assert before > earlier

    def on_both(command):
        pair = start_pair(scene, (job, job), command(B), command(A))
        assert_succeed(pair.client, pair.server)
        assert_sent()

    on_both(lambda host: pingpong(host, "-n 100"))
    on_both(lambda host: f"ib_send_bw -F -d {host.device} -x {IPV4_GID} -s 4096 -t 8 -n 300")
    on_both(lambda host: f"ib_read_lat -F -d {host.device} -x {IPV4_GID} -n 20")

    def rdma_cm_listens():
        return any(row["state"] == "LISTEN" for row in rdma_rows(guest, "cm_id", B.device))

    run_both(
        watched,
        job,
        f"rping -s -a {B.address} -C 3",
        rdma_cm_listens,
        f"rping -c -I {A.address} -a {B.address} -C 3",
    )
    assert_sent()

    assert_succeed(mpi.start_on_two_hosts(scene, job))
    assert_sent()

    # Its client cannot choose a device, so both ends are on one host.
    fabric = "fi_pingpong -p verbs -e msg -I 10 -S 1024"
    run_both(
        watched,
        job,
        f"{fabric} -d {A.device}",
        lambda: guest.run("ss -Hltn 'sport = 47592'"),
        f"{fabric} {A.address}",
    )
    assert_sent()

    gloo = guest.compile(LAB / "programs/allreduce.cc", "-lgloo", "-pthread", compiler="g++")
    meeting = guest.run("mktemp -d").strip()
    ranks = [f"{gloo} {rank} {host.device} {IPV4_GID} {meeting}" for rank, host in enumerate((A, B))]
    assert_succeed(*[scene.start_job(job, rank) for rank in ranks])
    assert_sent()

    watched.assert_no_failure(job)
    # As root, because the earlier tests may have spent the time that the agent allows for users' questions.
    all_clear = " ".join(watched.guest.attempt(f"verbscope why --job {job}").stdout.split())
    assert "No failure is recorded" in all_clear
    assert "connection set-up (also by rdma_cm), and failed work requests" in all_clear
    assert sorted(json.loads(watched.user.run(f"job {job} --json"))["peers"]) == [A.address, B.address]


@ONLY_TYPED
def test_cancelled_jobs_leave_nothing(watched, hosts):
    perftest, ranks = watched.new_job(), watched.new_job()
    start_perftest(watched.scene, (perftest, perftest))
    hosts.wait_for_traffic(A)
    watched.scene.kill_job(perftest)
    connected_ranks(watched, ranks)
    watched.scene.kill_job(ranks)
    watched.assert_no_failure(perftest, ranks)
