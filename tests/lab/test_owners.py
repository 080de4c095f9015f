"""Who holds what."""

import html
import json
import signal

import pytest

from tests.lab.acts import one
from tests.lab.harness import NO_BPF, hog, wait_until
from tests.lab.oracles import (
    RDMA_NAMES,
    assert_attributed,
    assert_clean_exposition,
    rdma_by_comm,
    rdma_rows,
    rdma_summary,
    verbs_limits,
)

POD_UID = "0f6c1a52-7d3e-4b8a-9c41-5e2f8a7b6d10"
CONTAINER_ID = "c3" * 32


def held_by_processes(metrics, device):
    return {
        resource: metrics.by("comm", "owner_used", device=device, resource=resource, scope="process")
        for resource in RDMA_NAMES
    }


def wait_while_running(programs, probe, what):
    """Like `wait_until`, but fails at once, with its output, when one of the programs ends."""

    def checked_probe():
        ended = [outcome for program in programs if (outcome := program.wait(0)).status is not None]
        assert not ended, f"while waiting for {what}: {ended}"
        return probe()

    wait_until(checked_probe, what)


def wait_for_listeners(guest, servers, ports):
    checks = " && ".join(f"ss -Hltn 'sport = {port}' | grep -q ." for port in ports)
    wait_while_running(servers, lambda: guest.attempt(checks).status == 0, f"servers on {ports}")


@pytest.mark.core
def test_pods_jobs_and_units_are_named(guest, agent, cgroup):
    pod_slice = f"kubepods-burstable-pod{POD_UID.replace('-', '_')}.slice"
    pod = f"kubepods.slice/kubepods-burstable.slice/{pod_slice}/cri-containerd-{CONTAINER_ID}.scope"
    guest.run(
        f"""mkdir -p /var/log/pods/research_trainer-0_{POD_UID}/worker /var/log/containers
        touch /var/log/containers/trainer-0_research_worker-{CONTAINER_ID}.log"""
    )
    hog(guest, "-q 1", setup=cgroup(pod), processes=2)
    hog(guest, "-q 3", setup=cgroup("system.slice/slurmstepd.scope/job_42/step_0/user/task_0"))
    hog(guest, "-q 4 -n storage", setup=cgroup("system.slice/storage.service"))
    hog(guest, "-q 5 -n loose")
    metrics = agent.metrics()

    common = {"device": "rxe0", "resource": "qp", "scope": "process"}
    in_pod = {"pod_namespace": "research", "pod_name": "trainer-0", "pod_uid": POD_UID}
    assert sorted(metrics.select("owner_used", **common), key=lambda series: series[1]) == [
        ({**common, **in_pod, "container_name": "worker"}, 2),
        ({**common, "slurm_job_id": "42"}, 3),
        ({**common, "unit": "storage.service", "comm": "storage"}, 4),
        ({**common, "comm": "loose"}, 5),
    ]
    assert metrics.get("owner_processes", **in_pod) == 2
    assert_attributed(metrics)


def test_verbs_example_programs_match_rdma_resource(guest, agent):
    commands = [
        "ibv_rc_pingpong -d mlx5_0 -p 20001",
        "ibv_ud_pingpong -d mlx5_0 -p 20002",
        "ibv_srq_pingpong -d mlx5_0 -p 20003 -q 5",
        # It keeps its XRC domain in /tmp, which is read-only.
        "unshare -m sh -c 'mount -t tmpfs none /tmp; exec ibv_xsrq_pingpong -d mlx5_0 -p 20004 -c 3'",
        "ibv_srq_pingpong -d rxe0 -g 1 -p 20005 -q 3",
        "rping -s -a 192.0.2.1",
    ]
    servers = [guest.start(f"exec {command}") for command in commands]
    wait_for_listeners(guest, servers, range(20001, 20006))
    wait_while_running(servers, lambda: rdma_summary(guest)["rxe0"]["cm_id"], "rping to listen")

    metrics = agent.metrics()
    wanted = {device: rdma_by_comm(guest, device) for device in ("mlx5_0", "rxe0")}
    assert set(wanted["mlx5_0"]["srq"]) == {"ibv_srq_pingpon", "ibv_xsrq_pingpo"}
    assert {device: held_by_processes(metrics, device) for device in wanted} == wanted
    assert_attributed(metrics)


def test_connected_perftest_programs_match_rdma_resource(guest, agent):
    commands = [
        "ib_atomic_bw -F -d mlx5_0 -p 20001 -q 3",
        "ib_send_bw -F -d mlx5_0 -p 20002 -q 2 --use-srq",
        "ib_read_bw -F -d mlx5_0 -p 20003 -c XRC",
    ]
    # They poll for completions that the model never makes, so they must not crowd out the rest.
    start = "exec chrt --idle 0 unshare -m sh -c 'mount -t tmpfs none /tmp; exec {}'"
    servers = [guest.start(start.format(command)) for command in commands]
    wait_for_listeners(guest, servers, range(20001, 20004))
    clients = [guest.start(start.format(f"{command} 127.0.0.1")) for command in commands]
    programs = clients + servers

    def all_connected():
        qps = rdma_rows(guest, "qp", "mlx5_0")
        return {client.pid for client in clients} <= {qp.get("pid") for qp in qps if qp["state"] == "RTS"}

    wait_while_running(programs, all_connected, "perftest to connect")
    # Its last preparations take a fraction of this, so by then it has posted its work and only polls.
    goals = {client: client.cpu_seconds() + 1 for client in clients}
    wait_while_running(
        programs, lambda: all(client.cpu_seconds() > goals[client] for client in clients), "perftest to poll"
    )
    for program in programs:
        program.signal(signal.SIGSTOP)
    metrics = agent.metrics()
    assert held_by_processes(metrics, "mlx5_0") == rdma_by_comm(guest, "mlx5_0")
    assert_attributed(metrics)


def test_a_device_in_another_network_namespace(guest, agent, afterwards):
    limit = verbs_limits(guest, "mlx5_2")["qp"]
    afterwards("ip netns delete pod || true; until rdma system set netns shared; do sleep 0.2; done")
    guest.run("rdma system set netns exclusive; ip netns add pod; rdma dev set mlx5_2 netns pod")
    in_pod = "ip netns exec pod"
    workload = hog(guest, "-d mlx5_2 -c 2 -q 3 -m 2", wrapper=in_pod)
    assert "mlx5_2" not in rdma_summary(guest)

    server = agent.serve()
    metrics = server.wait_for("device_limit", limit, device="mlx5_2", resource="qp")
    assert held_by_processes(metrics, "mlx5_2") == rdma_by_comm(guest, "mlx5_2", in_pod)
    assert metrics.get("device_used", device="mlx5_2", resource="uar") == guest.ledger("mlx5_2")["uars"]
    assert metrics.get("device_info", device="mlx5_2", driver="mlx5") == 1
    assert_attributed(metrics)

    # The agent must not keep the namespace, and with it the device, from going when the pod does.
    workload.stop()
    guest.run("ip netns delete pod")
    wait_until(lambda: "mlx5_2" in rdma_summary(guest), "the device to return")
    server.wait_for("device_used", 0, device="mlx5_2", resource="context")


def test_objects_of_an_exited_thread_go_to_its_process(guest, either_agent):
    hog(guest, "-n threaded -t -c 2 -q 3 -m 1")
    hog(guest, "-n plain -q 1")
    assert sum("pid" not in row for row in rdma_rows(guest, "context", "rxe0")) == 2

    metrics = either_agent.metrics()
    held = metrics.by("resource", "owner_used", device="rxe0", comm="threaded")
    assert held == {"context": 2, "pd": 2, "cq": 2, "qp": 6, "mr": 2}
    assert_attributed(metrics)


def test_objects_of_several_exited_threads_are_not_guessed(guest, agent):
    hog(guest, "-n first -t -d mlx4_0 -q 2")
    hog(guest, "-n second -t -d mlx4_0 -q 5")
    qps = {"device": "mlx4_0", "resource": "qp"}
    assert agent.metrics().by("comm", "owner_used", scope="process", **qps) == {"first": 2, "second": 5}

    metrics = agent.metrics(NO_BPF)
    named = metrics.by("comm", "owner_used", scope="process", **qps)
    assert named.items() <= {"first": 2, "second": 5}.items()
    assert metrics.total("owner_used", scope="unknown", **qps) == 7 - sum(named.values())
    uars = metrics.by("comm", "owner_used", device="mlx4_0", resource="uar", scope="process")
    assert uars == {"first": 1, "second": 1}
    assert_attributed(metrics, unknown=[("mlx4_0", resource) for resource in ("pd", "cq", "qp")])


@pytest.mark.core
@pytest.mark.parametrize("flags", ["", "--no-collector.netlink"], ids=["netlink", "descriptors"])
def test_contexts_by_owner_with_and_without_netlink(guest, agent, flags):
    hog(guest, "-n forker -f -d mlx4_1 -c 20 -q 1")
    hog(guest, "-n other -d mlx4_1 -c 6 -i + -d rxe1 -c 2")
    metrics = agent.metrics(flags)

    assert metrics.by("comm", "owner_used", device="mlx4_1", resource="context") == {"forker": 20, "other": 6}
    assert metrics.get("device_used", device="rxe1", resource="context") == 2
    # Of its 256 UARs, the driver reserves those of the first 512 KiB, and the kernel holds two.
    opens = 256 - (512 << 10) // guest.page_bytes - 2
    assert metrics.get("device_headroom", device="mlx4_1", resource="context") == opens - 26
    assert_attributed(metrics)


def test_small_owners_are_folded_unless_near_a_wall(guest, agent):
    for rank in range(1, 7):
        hog(guest, f"-n rank{rank} -c 2 -q {rank * 10}")
    hog(guest, "-n cornered -c 28 -i", setup="ulimit -n 64")
    metrics = agent.metrics("--owners.max 3")

    named = metrics.by("comm", "owner_used", device="rxe0", resource="context", scope="process")
    assert {"rank6", "cornered"} <= set(named)
    assert len(named) <= 4
    assert metrics.get("owner_used", device="rxe0", resource="context", scope="other") == (
        40 - sum(named.values())
    )
    assert_attributed(metrics)


def test_a_hostile_name_breaks_no_output(guest, agent):
    hog(guest, r"""-c 9 -q 1 -n $'"\'\n\e[2J<xmp>\\\xe2\x82'""")
    hog(guest, r"""-q 2 -n $') Z 1 (\nPid:\t1'""")
    server = agent.serve()

    metrics = server.scrape()
    assert_clean_exposition(metrics.text)
    by_name = metrics.by("comm", "owner_used", device="rxe0", resource="qp", scope="process")
    assert {qps: "<xmp>" in name for name, qps in by_name.items()} == {9: True, 2: False}

    page = server.get("/").body.decode()
    assert "<xmp>" in html.unescape(page)
    assert "<xmp" not in page

    text = agent.run("status").encode().decode()
    assert "xmp" in text
    assert all(line.isprintable() for line in text.split("\n"))

    for document in (agent.run("status --json").encode(), server.get("/api/v1/report").body):
        processes = json.loads(document.decode())["processes"]
        assert one(processes, comm=max(by_name, key=by_name.get))["devices"]["rxe0"]["used"]["qp"] == 9
