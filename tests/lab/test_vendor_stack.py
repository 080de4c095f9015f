"""Modules without type information, as DOCA-OFED builds them. Every figure is right or absent."""

import pytest

from tests.lab import ucx
from tests.lab.acts import one
from tests.lab.harness import NO_BPF, Agent, hog
from tests.lab.oracles import (
    assert_attributed,
    assert_right_or_absent,
    firmware_commands,
    growth,
    ledger_figures,
    queue_figures,
)
from tests.lab.scene import job_cgroup

pytestmark = pytest.mark.one_kernel

ADAPTERS = {"mlx5_0": "connectx6"}


@pytest.fixture(scope="module")
def booted_guest(boot_guest):
    with boot_guest(ADAPTERS, module_types=False) as guest:
        guest.run("hog -d mlx5_0 -q 1 -m 1 -x")  # The kernel then has made its own queues.
        yield guest


def test_jobs_that_start_under_the_agent_get_their_own(scene, guest, agent):
    server = agent.serve(bpf=True)
    before = guest.ledger("mlx5_0")
    truth = ledger_figures(ucx.stalled_perftest(scene, "conda-forge", devx=True).gained, owners=2)
    server.next_sample(2)
    settled = guest.ledger("mlx5_0")

    metrics = server.next_sample(2)
    for job in "12":
        assert_right_or_absent(queue_figures(metrics, slurm_job_id=job), truth, present=truth)
    assert_attributed(metrics)
    assert firmware_commands(growth(settled, guest.ledger("mlx5_0")), "QUERY_CQ") == {}
    assert growth(before, settled)["cqs_devx"] == 4

    assert metrics.by("cause", "collector_problems", collector="objects") == {"unavailable": 1}
    assert metrics.get("collector_success", collector="objects") == 1
    assert server.log().count("ib_uverbs was built without type information") == 1


def test_an_older_job_gets_what_the_newer_ones_leave(scene, guest, agent):
    scene.lasting_job(1, "-d mlx5_0 -q 1 -v 7 -V 2")
    server = agent.serve(bpf=True)
    scene.lasting_job(2, "-d mlx5_0 -v 30 -V 5")
    metrics = server.next_sample(2)

    assert metrics.by("slurm_job_id", "owner_used", scope="process", resource="qp") == {"1": 8, "2": 30}
    assert metrics.by("slurm_job_id", "owner_used", scope="process", resource="cq") == {"1": 3, "2": 6}
    assert metrics.select("owner_buffer_bytes", slurm_job_id="1") == []
    assert_attributed(metrics)


def test_short_jobs_neither_push_a_long_one_out_nor_keep_a_new_one_out(scene, guest, agent):
    server = agent.serve(bpf=True)
    scene.lasting_job(1, "-d mlx5_0 -v 5")
    scene.lasting_job(2, "-d mlx5_0 -v 7")
    # The hooks have room for 8,192 contexts.
    guest.run("for n in {1..22}; do hog -c 400 -i -x; done")
    scene.lasting_job(3, "-d mlx5_0 -v 9")
    scene.lasting_job(4, "-d mlx5_0 -v 11")
    qps = server.next_sample(2).by("slurm_job_id", "owner_used", scope="process", resource="qp")
    assert qps == {"1": 5, "2": 7, "3": 9, "4": 11}


def test_the_only_devx_user_gets_them_without_an_agent(scene, guest, agent):
    hog(guest, "-n storaged -d mlx5_0 -q 6")
    hog(guest, "-d mlx5_0 -q 1 -v 20 -V 3", setup=scene.cgroup(job_cgroup(1)), processes=4)
    for flags in ("", NO_BPF):
        metrics = agent.metrics(flags)
        assert queue_figures(metrics, slurm_job_id="1") == {"qps": 84, "cqs": 16}
        assert metrics.get("owner_used", comm="storaged", resource="qp") == 6
        assert_attributed(metrics)
    job = one(agent.status()["owners"], labels={"scope": "process", "slurm_job_id": "1"})
    assert job["devices"]["mlx5_0"]["methods"]["qp"] == "only_user"

    # With a second one, neither has a count of QPs.
    scene.lasting_job(2, "-d mlx5_0 -v 5")
    metrics = agent.metrics()
    assert metrics.by("scope", "owner_used", device="mlx5_0", resource="qp")["unknown"] == 89
    assert metrics.by("comm", "owner_used", scope="process", resource="qp") == {"storaged": 6}


def test_the_cores_types_alone_give_no_census(boot_guest):
    with boot_guest(ADAPTERS, module_types="core") as guest:
        hog(guest, "-d mlx5_0 -q 2 -v 7")
        status = Agent(guest).status()
    assert "mlx5_ib was built without" in one(status["problems"], collector="objects")["message"]
    usage = one(status["processes"], comm="hog")["devices"]["mlx5_0"]
    assert (usage["used"]["qp"], usage["buffer_bytes"].get("qp")) == (9, None)
