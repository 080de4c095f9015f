"""A connection cannot be set up, by verbs or by rdma_cm, and `why` names what is at fault."""

import pytest

from tests.lab import connect
from tests.lab.acts import job_owner
from tests.lab.harness import wait_until
from tests.lab.harness.guest import LAB
from tests.lab.oracles import rdma_rows
from tests.lab.two_hosts import (
    EMPTY_GID,
    IPV4_GID,
    LINK_LOCAL_GID,
    NOBODY,
    UNROUTED,
    A,
    B,
    TwoHosts,
    start_pair,
)
from tests.lab.watched import PATIENCE_SECONDS

CALLS = {"ibv_modify_qp": "", "ibv_create_ah": "-a"}


@pytest.fixture(scope="module")
def booted_guest(boot_guest):
    with boot_guest({}) as guest:
        TwoHosts.build(guest)
        yield guest


def assert_refused(watched, arguments, errno, **wanted):
    """A new job on host A fails to connect."""
    job = watched.new_job()
    got = connect.run(watched.scene, job, f"{A.device} {arguments}")
    assert got.errno == errno
    if got.qpn:
        wanted |= {"qpn": got.qpn, "peer_qpn": got.peer_qpn}
    return watched.assert_failure(job, pid=got.pid, errno=errno, device=A.device, port=1, **wanted)


@pytest.mark.parametrize(
    ("index", "errno"),
    [pytest.param(LINK_LOCAL_GID, "EINVAL", marks=pytest.mark.core), (EMPTY_GID, "ENODATA")],
    ids=["link-local", "empty"],
)
def test_a_wrong_gid_index_and_the_one_that_fits(watched, index, errno):
    failure = assert_refused(
        watched,
        f"-g {index} -p {B.address}",
        errno,
        cause="gid_index",
        call="ibv_modify_qp",
        gid_index=index,
        peer=B.address,
        fitting_gid_index=IPV4_GID,
    )
    for setting in ("NCCL_IB_GID_INDEX", "UCX_IB_GID_INDEX", "FI_VERBS_GID_IDX"):
        assert f"{setting}={IPV4_GID}" in failure["fix"]


def test_the_end_that_fails_may_be_the_one_that_is_right(watched):
    right, wrong = watched.new_job(), watched.new_job()
    pair = start_pair(
        watched.scene,
        (right, wrong),
        f"ibv_rc_pingpong -d {B.device} -g {IPV4_GID}",
        f"ibv_rc_pingpong -d {A.device} -g {LINK_LOCAL_GID}",
    )
    assert "Failed to modify QP to RTR" in pair.server.wait().stderr
    failure = watched.assert_failure(
        right, cause="peer_gid", device=B.device, gid_index=IPV4_GID, fitting_gid_index=None
    )
    assert f"GID {failure['peer']}\n" in pair.client.wait().stdout
    assert failure["peer"].startswith("fe80::")


@pytest.mark.parametrize("call", CALLS)
def test_nobody_answers_for_the_peers_address(watched, call):
    wanted = {"cause": "peer_unreachable", "call": call, "peer": NOBODY, "interface": A.interface}
    assert_refused(watched, f"-p {NOBODY} {CALLS[call]}", "ETIMEDOUT", **wanted)


@pytest.mark.parametrize("call", CALLS)
def test_there_is_no_route_to_the_peer(watched, call):
    assert_refused(
        watched, f"-p {UNROUTED} {CALLS[call]}", "ETIMEDOUT", cause="no_route", call=call, peer=UNROUTED
    )


def test_the_jobs_own_port_is_down(watched, hosts):
    hosts.pull_cable(A)
    assert_refused(watched, f"-p {B.address}", "ETIMEDOUT", cause="link_down", peer=B.address)


def test_a_retry_that_succeeds_withdraws_the_failure(watched, hosts):
    job = watched.new_job()
    hosts.pull_cable(B)
    process = connect.start(watched.scene, job, f"{A.device} -p {B.address} -r")
    assert connect.attempts(process)[0].errno == "ETIMEDOUT"
    watched.assert_failure(job, cause="peer_unreachable", peer=B.address)

    hosts.repair()
    assert process.wait().status == 0
    watched.assert_no_failure(job)
    # The last refusal is a probe of its own if it comes in the sample that sees the success.
    probes = watched.user.why(f"--job {job}")[1]["probes"]
    assert {probe.split()[0] for probe in probes} == {"ibv_modify_qp"}


def test_the_route_is_that_of_the_namespace_with_the_address(watched):
    """Only the pod has a route to UNROUTED, and only the host has one to NOBODY."""
    guest, pods_gid = watched.guest, "0000:0000:0000:0000:0000:ffff:c000:0281"
    with guest.one_cpu():
        guest.run(
            f"""ip netns add pod; ip link add net1 link {A.interface} netns pod type macvlan
            ip -n pod address add 192.0.2.129/25 dev net1; ip -n pod link set net1 up"""
        )
    try:
        search = f"grep -lsx {pods_gid} /sys/class/infiniband/{A.device}/ports/1/gids/?"
        index = int(wait_until(lambda: guest.attempt(search).stdout, "the pod's GID").split("/")[-1])
        for peer, cause in ((UNROUTED, "peer_unreachable"), (NOBODY, "no_route")):
            job = watched.new_job()
            command = f"nsenter --net=/run/netns/pod connect {A.device} -g {index} -p {peer}"
            (got,) = connect.attempts(watched.scene.start_job(job, command))
            assert got.errno == "ETIMEDOUT"
            watched.assert_failure(job, cause=cause, gid_index=index, peer=peer, interface="net1")
    finally:
        guest.run("ip -n pod link delete net1; ip netns delete pod")


def rping(watched, arguments, complaint):
    """Runs it as a new job, which must fail with these words. Returns the job and its pid."""
    job = watched.new_job()
    process = watched.scene.start_job(job, f"rping -C 1 {arguments}")
    assert complaint in process.wait().stderr
    return job, process.pid


@pytest.mark.core
def test_rdma_cm_is_refused_where_nobody_listens(watched):
    job, pid = rping(watched, f"-c -I {A.address} -a {B.address}", "RDMA_CM_EVENT_REJECTED")
    watched.assert_failure(
        job, pid=pid, cause="rejected", call="rdma_connect", peer=B.address, device=A.device
    )


def test_a_connection_that_comes_in_withdraws_no_refusal(watched):
    watched.guest.add_program(LAB / "programs/refused_then_called.c", "-lrdmacm")
    job = watched.new_job()
    outcome = watched.scene.start_job(job, f"refused_then_called {A.address} {B.address}").wait()
    assert outcome.status == 0, outcome
    watched.assert_failure(job, cause="rejected", peer=B.address, exit_code=0)


@pytest.mark.parametrize(
    ("arguments", "complaint", "cause"),
    [
        (f"-I {A.address} -a {NOBODY}", "RDMA_CM_EVENT_ADDR_ERROR", "peer_unreachable"),
        (f"-I {A.address} -a {UNROUTED}", "RDMA_CM_EVENT_ADDR_ERROR", "no_route"),
        (f"-a {UNROUTED}", "Network is unreachable", "no_route"),
    ],
    ids=["no-answer", "no-route-from-an-address", "no-route-at-all"],
)
def test_rdma_cm_cannot_resolve_an_address(watched, arguments, complaint, cause):
    job, pid = rping(watched, f"-c {arguments}", complaint)
    watched.assert_failure(job, pid=pid, cause=cause, call="rdma_resolve_addr", peer=arguments.split()[-1])


def test_rdma_cm_on_an_interface_that_has_no_device(watched):
    guest, own, peer = watched.guest, "198.18.0.1", "198.18.0.2"
    guest.run(
        f"""ip netns add office; ip link add manage up type veth peer name manage netns office
        ip address add {own}/24 dev manage
        ip -n office address add {peer}/24 dev manage; ip -n office link set manage up"""
    )
    try:
        wanted = {"cause": "no_device", "missing": "interface", "interface": "manage"}
        listener, _ = rping(watched, f"-s -a {own}", "rdma_bind_addr: No such device")
        failure = watched.assert_failure(
            listener, **wanted, call="rdma_bind_addr", errno="ENODEV", address=own
        )
        assert A.address in failure["text"] + failure["fix"]
        caller, _ = rping(watched, f"-c -a {peer}", "RDMA_CM_EVENT_ADDR_ERROR, error -19")
        failure = watched.assert_failure(
            caller, **wanted, call="rdma_resolve_addr", errno="ENODEV", peer=peer
        )
        assert A.address in failure["text"] + failure["fix"]
    finally:
        guest.run("ip link delete manage; ip netns delete office")


def test_the_holder_of_an_rdma_cm_port_is_named(watched):
    holder, latecomer = watched.new_job(), watched.new_job()
    command = f"ib_write_bw -d {A.device} -R -F -p 18526"
    first = watched.scene.start_job(holder, command)
    wait_until(
        lambda: any(row["state"] == "LISTEN" for row in rdma_rows(watched.guest, "cm_id", A.device)),
        "perftest to listen",
    )
    assert "rdma_bind_addr failed" in watched.scene.start_job(latecomer, command).wait().stderr
    failure = watched.assert_failure(latecomer, cause="address_in_use", call="rdma_bind_addr")
    assert [(row["owner"], row["pid"]) for row in failure["holders"]] == [(job_owner(holder), first.pid)]
    # The kernel gives the second where either side binds all addresses.
    assert failure["errno"] in ("EADDRINUSE", "EADDRNOTAVAIL")
    assert "18526" in failure["text"]
    watched.assert_no_failure(holder)


def test_a_listener_on_the_same_port_of_another_address_is_not_named(watched):
    holders = {}
    for host in (A, B):
        holders[host.address] = watched.scene.start_job(watched.new_job(), f"rping -s -a {host.address}").pid
        wait_until(
            lambda host=host: any(
                row["state"] == "LISTEN" for row in rdma_rows(watched.guest, "cm_id", host.device)
            ),
            "rping to listen",
        )
    for address, pid in holders.items():
        latecomer, _ = rping(watched, f"-s -a {address}", "Address already in use")
        failure = watched.assert_failure(latecomer, cause="address_in_use")
        assert [row["pid"] for row in failure["holders"]] == [pid]


def test_rdma_cm_is_seen_again_after_its_module_is_reloaded(watched):
    def is_seen(arguments, complaint, cause):
        job, _ = rping(watched, arguments, complaint)
        return [failure["cause"] for failure in watched.user.failures(f"--job {job}")] == [cause]

    # The agent attaches again by itself, which patches the kernel's code too.
    with watched.guest.one_cpu():
        watched.guest.run("rmmod rdma_ucm rdma_cm; modprobe rdma_ucm; chmod 666 /dev/infiniband/*")
        event = (f"-c -I {A.address} -a {B.address}", "RDMA_CM_EVENT_REJECTED", "rejected")
        wait_until(lambda: is_seen(*event), "a refusal to be seen", timeout=PATIENCE_SECONDS, pause=1)
        call = (f"-c -a {UNROUTED}", "Network is unreachable", "no_route")
        wait_until(lambda: is_seen(*call), "a failed call to be seen", timeout=PATIENCE_SECONDS, pause=1)
