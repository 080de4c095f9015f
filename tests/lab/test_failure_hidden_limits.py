"""Limits that no adapter reports, and that show only when it refuses."""

import signal

import pytest

from tests.lab.acts import job_owner, one, picked
from tests.lab.oracles import MIB, verbs_limits

pytestmark = pytest.mark.one_kernel


@pytest.fixture(scope="module")
def booted_guest(boot_guest):
    adapters = {
        "mlx4_0": "connectx3",
        "mlx5_0": "connectx6,log_max_mkey=13",  # The driver caches most of these keys, unseen.
        "mlx5_1": "connectx6,bar=256K,reserved_uars=34,umr=off",  # The agent takes 4 to be reserved.
    }
    # mlx4's page table grows with the node's memory.
    with boot_guest(adapters, memory_mib=1536) as guest:
        yield guest


def test_one_job_fills_the_page_table_of_mlx4(scene, agent):
    size = 128 * MIB
    # Without huge pages, each 4 KiB takes an entry.
    scene.guest.write("/sys/kernel/mm/transparent_hugepage/enabled", "never")
    server = agent.serve_with_defaults()
    culprit = scene.lasting_job(824, f"-d mlx4_0 -e -m 400 -s {size}", may_fail=True).got
    assert (culprit.failed, culprit.errno) == ("ibv_reg_mr", "ENOMEM")
    victim = scene.doomed_job(825, f"-d mlx4_0 -m 1 -s {size}")

    (failure,) = agent.wait_for_failures("--job 825")
    assert picked(failure, "pid", "call", "errno") == (victim.pid, "ibv_reg_mr", "ENOMEM")
    assert picked(failure, "wall", "resource", "used") == ("device", "mr", culprit.mrs * size)
    assert failure["holders"][0] == {"owner": job_owner(824), "used": culprit.mrs * size}

    metrics = server.wait_for("owner_recent_failures", 1, slurm_job_id="825")
    assert metrics.get("device_used", device="mlx4_0", resource="mr") >= culprit.mrs
    assert not metrics.get("device_headroom", device="mlx4_0", resource="mr")
    assert not one(agent.status()["devices"], name="mlx4_0")["resources"]["mr"].get("headroom")
    assert "No known" not in agent.run("status")


def test_the_real_number_of_uars_is_learnt(scene, guest, agent):
    server = agent.serve_with_defaults()
    uars = {"device": "mlx5_1", "resource": "uar"}
    assert server.scrape().get("device_limit", **uars) == 60

    # A job's last rank finds no UAR, and the launcher kills the others before the agent has counted them.
    server.process.signal(signal.SIGSTOP)
    ranks = scene.lasting_job(823, "-d mlx5_1 -c 13 -q 1")
    scene.doomed_job(822, "-d mlx5_1 -c 2 -q 1")
    ranks.stop()
    server.process.signal(signal.SIGCONT)
    (failure,) = agent.wait_for_failures()
    assert picked(failure, "wall", "used", "limit") == ("uar", None, 60)
    assert server.wait_for("owner_recent_failures", 1, slurm_job_id="822").get("device_limit", **uars) == 60
    assert guest.attempt("verbscope check --pass-fail").status == 0

    opener = scene.lasting_job(824, "-d mlx5_1 -c 40 -q 1", may_fail=True)
    capacity = guest.ledger("mlx5_1")["uar_capacity"]
    assert guest.ledger("mlx5_1")["uars"] == capacity == 30

    metrics = server.wait_for("device_limit", capacity, **uars)
    assert metrics.get("device_limit_info", basis="observed", **uars) == 1
    assert metrics.get("device_headroom", device="mlx5_1", resource="context") == 0
    (failure,) = agent.wait_for_failures("--job 824")
    assert picked(failure, "owner", "wall", "used", "limit") == (job_owner(824), "uar", capacity, capacity)
    assert guest.attempt("verbscope check").status == 1

    # What was learnt outlives the job and the agent, and a command that runs once knows it too.
    opener.stop()
    server.process.stop()
    for metrics in (agent.metrics(), agent.serve().scrape()):
        assert metrics.get("device_limit", **uars) == capacity


# It comes last, because the driver then goes on trying to fill its cache for minutes.
def test_no_room_is_promised_for_mrs_that_are_refused(scene, guest, agent):
    most_mrs = verbs_limits(guest, "mlx5_0")["mr"]
    server = agent.serve_with_defaults()
    cache = scene.lasting_job(823, "-d mlx5_0 -m 9000", may_fail=True).got
    assert cache.failed == "ibv_reg_mr"
    assert cache.mrs < most_mrs - 1000

    (failure,) = agent.wait_for_failures("--job 823")
    assert picked(failure, "pid", "resource", "wall") == (cache.pid, "mr", "device")
    metrics = server.wait_for("owner_recent_failures", 1, slurm_job_id="823")
    assert metrics.get("device_used", device="mlx5_0", resource="mr") >= cache.mrs
    assert not metrics.get("device_headroom", device="mlx5_0", resource="mr")
    assert metrics.get("device_limit", device="mlx5_0", resource="mr") == most_mrs
    assert "No known" not in agent.run("status")
