"""The objects collector, against the adapters' ledgers and what the kernel pinned."""

import json
import re

import pytest

from tests.lab.acts import one, without
from tests.lab.harness import NO_BPF, Agent, hog
from tests.lab.oracles import (
    MIB,
    assert_attributed,
    assert_right_or_absent,
    firmware_commands,
    growth,
    ledger_figures,
    pinned_bytes,
    queue_bytes,
    queue_figures,
)


@pytest.fixture(autouse=True)
def kernel_has_its_own_queues(guest):
    """Newer kernels make queues of their own for the first QP and MR. Those are not the workload's."""
    guest.run("hog -d mlx5_0 -q 1 -m 1 -x")


def one_page_cq(guest):
    """hog's flag for a CQ that fills its page. The agent's bytes are whole pages, and a ledger's are not."""
    return f"-C {guest.page_bytes // 64 - 1}"


def started(scene, job, flags, device="mlx5_0"):
    """A job, and what the ledger says that it holds."""
    before = scene.guest.ledger(device)
    workload = scene.lasting_job(job, f"-d {device} {flags}")
    return workload, growth(before, scene.guest.ledger(device))


@pytest.mark.arm64
def test_devx_queues_go_each_to_their_job_with_no_firmware_command(scene, guest, agent):
    one_page = one_page_cq(guest)
    _, service = started(scene, 821, "-q 6 -C 4095 -E -S 2")
    _, qps = started(scene, 822, f"-v 80 {one_page}")
    _, cqs = started(scene, 823, f"-V 40 {one_page}")

    before = guest.ledger("mlx5_0")
    metrics = agent.metrics("--no-collector.verbs --no-collector.ports")
    assert firmware_commands(growth(before, guest.ledger("mlx5_0"))) == {}

    service["qp_bytes"] = queue_bytes(guest, service, "qp")
    service["srq_bytes"] = queue_bytes(guest, service, "srq")
    # hog gives each DEVX queue a page for its doorbell record, within the queue's own umem.
    qps["qp_bytes"] += 80 * guest.page_bytes
    cqs["cq_bytes"] += 40 * guest.page_bytes
    for job, gained in {"821": service, "822": qps, "823": cqs}.items():
        assert queue_figures(metrics, slurm_job_id=job) == ledger_figures(gained)
        assert metrics.get("owner_used", slurm_job_id=job, resource="uar") == gained["uars"]
    assert_attributed(metrics)


@pytest.mark.core
def test_queues_that_were_destroyed_are_gone(scene, agent, kernel):
    server = agent.serve_with_defaults()
    workload, gained = started(scene, 1, "-q 2 -v 8 -y")
    assert gained["qps"] == workload.got.qps == 6
    server.wait_for("owner_used", 6, slurm_job_id="1", resource="qp")
    # Without the agent's hooks, nothing on Linux 5.10 tells a DEVX QP from one that was refused.
    qps = None if kernel == "5.10" else 6
    for flags in ("", "--no-collector.objects", NO_BPF):
        assert agent.metrics(flags).get("owner_used", slurm_job_id="1", resource="qp") == qps, flags


def test_an_agent_sends_no_query_while_a_job_starts(scene, guest, agent):
    server = agent.serve(bpf=True)
    before = guest.ledger("mlx5_0")
    hog(guest, "-d mlx5_0 -q 300 -C 4095 -v 20 -V 5 -m 30 + -d mlx4_0 -q 5")
    server.wait_for("owner_used", 320, device="mlx5_0", resource="qp", comm="hog")
    server.next_sample(2)
    sent = firmware_commands(growth(before, guest.ledger("mlx5_0")))
    assert sent["command.CREATE_QP"] == 320
    assert not {"command.QUERY_QP", "command.QUERY_CQ", "command.QUERY_RMP"} & set(sent)


@pytest.mark.arm64
@pytest.mark.also_on("6.1")
def test_only_regions_of_host_memory_count_as_pinned(guest, agent, kernel):
    # Debian's 6.1 has no udmabuf.
    unpinned = f"+ -d mlx5_0 -m 2 -s {MIB} -u" + ("" if kernel == "6.1" else f" + -d mlx5_0 -m 4 -s {MIB} -b")
    workload = hog(guest, f"-d mlx5_0 -m 3 -s 100 -O {guest.page_bytes - 6} {unpinned}")
    agent.run("snapshot /var/tmp/now.json")
    holdings = one(json.loads(guest.read("/var/tmp/now.json"))["devices"], name="mlx5_0")["inventory"][
        "holdings"
    ]

    # Each of the three spans two pages. Each context also pins its CQ and a page of doorbell records.
    assert [(row["pinned_mrs"], row["pinned_mr_pages"]) for row in holdings] == [(3, 6)] + [(0, 0)] * (
        len(holdings) - 1
    )
    assert pinned_bytes(guest, workload.pid) == (6 + 2 * len(holdings)) * guest.page_bytes
    assert (
        agent.metrics().get("owner_registered_bytes", comm="hog") == 300 + (2 if kernel == "6.1" else 6) * MIB
    )


def test_address_handles(guest, agent):
    hog(guest, "-n first -A 30")
    hog(guest, "-n second -c 2 -A 6")
    metrics = agent.metrics()
    (limit,) = re.findall(r"max_ah:\s+(\d+)", guest.run("ibv_devinfo -v -d rxe0"))
    assert metrics.by("comm", "owner_used", resource="ah") == {"first": 30, "second": 12}
    assert metrics.get("device_used", device="rxe0", resource="ah") == 42
    assert metrics.get("device_limit", device="rxe0", resource="ah") == int(limit)
    assert agent.metrics(NO_BPF).select("device_used", resource="ah") == []


@pytest.mark.one_kernel
def test_it_needs_no_capability_but_bpf_and_perfmon(guest):
    hog(guest, "-d mlx5_0 -v 3 -V 2")
    lesser = Agent(guest, f"{without('sys_admin')} verbscope --no-collector.debugfs")
    assert lesser.metrics().by("resource", "owner_used", comm="hog")["qp"] == 3


@pytest.mark.one_kernel
def test_a_steady_job_is_right_in_every_sample_beside_others_that_churn(guest, agent):
    steady = hog(guest, "-n steady -q 700 -m 600")
    hog(guest, "-n churning -q 600 -r", processes=2)
    server = agent.serve("--no-collector.failures", bpf=True)
    for _ in range(8):
        server.next_sample()
        report = server.report()
        usage = one(report["processes"], pid=steady.pid)["devices"]["rxe0"]
        assert (usage["used"]["qp"], usage["used"]["mr"]) == (700, 600)
        churning = one(report["owners"], labels={"scope": "process", "comm": "churning"})
        assert 1200 <= churning["devices"]["rxe0"]["used"]["qp"] <= 1202


@pytest.mark.parametrize(
    ("device", "flags"),
    [
        pytest.param("mlx5_0", "-q 3 -k", id="mlx5-perf"),
        pytest.param("mlx4_0", "-q 3 -k", id="mlx4-perf"),
        pytest.param("mlx5_0", "-q 4 -C 4095 -E", id="long-entries"),
        pytest.param("mlx5_0", "-q 4 -V 3", id="devx-cqs"),
    ],
)
def test_other_pinned_memory_never_counts_as_qps(scene, guest, agent, device, flags):
    _, gained = started(scene, 1, f"{one_page_cq(guest)} {flags}", device)
    truth = ledger_figures(gained)
    truth["qp_bytes"] = queue_bytes(guest, gained, "qp")

    assert_right_or_absent(queue_figures(agent.metrics(), slurm_job_id="1"), truth, present=truth)
    sized = ["qp_bytes"] if device == "mlx5_0" else ["cq_bytes"]
    assert_right_or_absent(
        queue_figures(agent.metrics(NO_BPF), slurm_job_id="1"), truth, present=["qps", "cqs", *sized]
    )
    blind = queue_figures(agent.metrics(f"{NO_BPF} --no-collector.debugfs"), slurm_job_id="1")
    assert blind.get("qp_bytes") in (None, truth["qp_bytes"])
