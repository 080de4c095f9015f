"""`fit` says how many more processes like one will start, and then they are started."""

import itertools

import pytest

from tests.lab.acts import AS_NOBODY
from tests.lab.harness import Guest, hog
from tests.lab.harness.guest import GuestError
from tests.lab.mpi import running_alltoall
from tests.lab.oracles import mapped_bytes, rdma_summary
from tests.lab.scene import CGROUPS, job_cgroup

FITS, DOES_NOT_FIT, BAD_USAGE, CANNOT_TELL = 0, 1, 2, 3


def ranks_that_start(guest, flags, setup=""):
    return next(n for n in itertools.count() if hog(guest, flags, setup=setup, may_fail=True).got.failed)


@pytest.mark.parametrize(
    "flags",
    ["-d mlx4_1 -c 15 -q 1", "-d mlx5_1 -q 12", "-d mlx5_0 -q 2 + -d mlx4_1 -c 20 -i"],
    ids=["mlx4", "mlx5", "idle-on-a-second-device"],
)
def test_at_the_uar_wall(guest, agent, flags):
    model = hog(guest, flags)
    status, answer = agent.fit(f"--like {model.pid} --processes 100")

    assert (status, answer["fits"], answer["wall"]) == (DOES_NOT_FIT, False, "uar")
    assert answer["max_processes"] == ranks_that_start(guest, flags)


def test_from_the_peaks_of_a_job_that_has_ended(scene, guest, agent):
    flags = "-d mlx4_1 -c 15 -q 1"
    server = agent.serve()
    for _ in range(2):
        scene.lasting_job(1, flags)
    server.next_sample(2)
    scene.kill_job(1)
    server.next_sample(2)

    assert agent.fit("--job 1 --processes 2")[0] == FITS
    status, answer = agent.fit("--job 1 --processes 100")
    assert (status, answer["from_peaks"], answer["wall"]) == (DOES_NOT_FIT, True, "uar")
    assert answer["max_processes"] == ranks_that_start(guest, flags)


@pytest.mark.core
def test_at_a_cgroup_wall(guest, agent, cgroup):
    join = cgroup("job", {"rdma.max": "rxe0 hca_object=100"})
    flags = "-q 10 -m 2"  # With its PD and CQ, 14 objects: 7 such processes fit.
    model = hog(guest, flags, setup=join)

    assert agent.fit(f"--like {model.pid} --processes 6")[0] == FITS
    status, answer = agent.fit(f"--like {model.pid} --processes 7")
    assert (status, answer["wall"]) == (DOES_NOT_FIT, "cgroup_objects")
    assert answer["max_processes"] == ranks_that_start(guest, flags, join) == 6


def test_under_a_memory_limit(guest, agent, cgroup):
    join = cgroup("job", {"memory.max": "160M"})
    flags = "-d mlx5_0 -q 24 -D 2048"
    model = hog(guest, flags, setup=join)
    _, answer = agent.fit(f"--like {model.pid} --processes 100")

    def none_was_killed():
        return "oom_kill 0\n" in guest.read("/sys/fs/cgroup/job/memory.events")

    def one_more_runs():
        try:
            hog(guest, flags, setup=join)
        except GuestError:
            return False
        return none_was_killed()

    ran = next(n for n in itertools.count() if not one_more_runs())
    assert not none_was_killed()
    assert (answer["wall"], answer["max_processes"]) == ("memory", pytest.approx(ran, rel=0.1, abs=1))


def test_from_a_saved_profile_with_more_qps(guest, agent):
    model = hog(guest, "-d mlx5_2 -q 10")
    agent.run("snapshot /var/tmp/profile.json")
    model.stop()

    _, answer = agent.fit(
        f"--like {model.pid} --like-from /var/tmp/profile.json --processes 60 --qps-per-process 60"
    )
    assert answer["wall"] == "device"
    assert answer["max_processes"] == ranks_that_start(guest, "-d mlx5_2 -q 60")


@pytest.mark.one_kernel
def test_from_two_runs_of_open_mpi_to_a_larger_one(scene, guest, agent):
    idle_qps = rdma_summary(guest)["rxe0"]["qp"]
    for ranks in (2, 4):
        with running_alltoall(scene, job=ranks, ranks=ranks):
            agent.run(f"snapshot /var/tmp/{ranks}.json")
    question = "--job 2 --job 4 --like-from /var/tmp/2.json --like-from /var/tmp/4.json --processes 8"
    status, answer = agent.fit(question)
    assert (status, answer["extrapolated_from"]) == (FITS, [2, 4])
    text = " ".join(agent.run(f"fit {question}").split())
    assert "an extrapolation from 2 and 4 processes" in text
    assert "checks only this node" in text

    with running_alltoall(scene, job=8, ranks=8) as pids:
        assert answer["need"]["qps"] == pytest.approx(rdma_summary(guest)["rxe0"]["qp"] - idle_qps, rel=0.1)
        assert answer["need"]["queue_bytes"] == pytest.approx(
            sum(mapped_bytes(guest, pid) for pid in pids), rel=0.1
        )


def test_a_new_job_is_not_held_to_the_memory_limit_of_an_ended_one(guest, agent, cgroup):
    flags = "-d mlx5_0 -q 24 -D 2048"
    small = hog(guest, flags, setup=cgroup(job_cgroup(1), {"memory.max": "48M"}), processes=2)
    agent.run("snapshot /var/tmp/small.json")
    small.stop()
    guest.run(f"rmdir {CGROUPS / job_cgroup(1)}")

    for selector in ("--job 1", f"--like {small.pid}"):
        status, answer = agent.fit(f"{selector} --like-from /var/tmp/small.json --processes 8")
        assert status == FITS
        assert any("memory limit comes from its own request" in caveat for caveat in answer["caveats"])
    hog(guest, flags, setup=cgroup(job_cgroup(2), {"memory.max": "192M"}), processes=8)


def test_a_doorbell_for_each_devx_qp(scene, guest, agent):
    scene.lasting_job(1, "-d mlx5_1 -v 8")
    _, answer = agent.fit("--job 1 --processes 9 --qps-per-process 20")
    assert (answer["wall"], answer["room_is_upper_bound"]) == ("uar", True)
    assert answer["max_processes"] == ranks_that_start(guest, "-d mlx5_1 -v 20")

    # The firmware has now refused, so the room that the BAR leaves is no promise.
    guest.stop_all()
    status, answer = agent.fit(f"--like {hog(guest, '-d mlx5_1 -q 1').pid} --processes 1")
    assert (status, answer["fits"]) == (CANNOT_TELL, None)


def test_cannot_tell_without_the_limits(guest, agent):
    model = hog(guest, "-d mlx5_2 -q 10")
    status, answer = agent.fit(f"--like {model.pid} --processes 2 --no-collector.verbs")
    assert (status, answer["fits"]) == (CANNOT_TELL, None)


def test_a_process_that_may_not_be_looked_at_differs_from_one_that_uses_no_device(guest: Guest) -> None:
    question = f"verbscope fit --like {hog(guest, '-q 1').pid} --processes 1 --no-collector.netlink"
    blind = guest.attempt(f"{AS_NOBODY} {question}")
    assert blind.status == CANNOT_TELL
    assert "for want of a privilege" in blind.stderr
    assert guest.attempt("verbscope fit --like 1 --processes 1").status == BAD_USAGE
