"""Jobs that die of a shared limit: who is blamed, and what `status` and the peak record say afterwards."""

import json
from pathlib import Path

import pytest

from tests.lab.acts import AS_NOBODY, job_owner, one, picked
from tests.lab.harness import Agent, wait_until
from tests.lab.scene import job_cgroup

pytestmark = pytest.mark.one_kernel


def test_the_culprit_is_named_beside_the_victim(scene, guest, agent):
    server = agent.serve_with_defaults()
    ledger = guest.ledger("mlx5_1")
    free = ledger["uar_capacity"] - ledger["uars"]
    scene.lasting_job(1, f"-d mlx4_1 -c 120 -i + -d mlx5_1 -c {free - 1} -i")
    # Each victim still gets a little, and so is among the holders too.
    victims = {2: scene.doomed_job(2, "-d mlx4_1 -c 9 -i"), 3: scene.doomed_job(3, "-d mlx5_1 -q 1")}
    # It passes `write()`, where the agent does not look by default.
    scene.doomed_job(4, "-w -d mlx4_0 -m 1", ulimit="-l 0")
    victims[5] = scene.doomed_job(5, "-d mlx5_0 -m 1", ulimit="-l 0")
    server.wait_for("owner_recent_failures", 1, slurm_job_id="5")

    assert [failure["pid"] for failure in agent.failures()] == [victims[job].pid for job in (5, 3, 2)]
    for job, held in {2: 120, 3: free - 1}.items():
        (failure,) = agent.failures(f"--job {job}")
        assert picked(failure, "wall", "owner") == ("uar", job_owner(job))
        assert failure["holders"][0] == {"owner": job_owner(1), "used": held}
        assert "Slurm job 1" in failure["text"]
    status, answer = agent.why("--job 1")
    assert (status, answer["recording"], answer["failures"]) == (1, True, [])


def test_contexts_that_a_victim_had_closed_are_not_held_against_it(scene, guest, agent):
    program = guest.compile(Path(__file__).parent / "programs/reopen.c", "-libverbs")
    agent.serve_with_defaults()
    scene.lasting_job(1, "-d mlx4_1 -c 100 -i")
    held = int(guest.run(f"{scene.cgroup(job_cgroup(2))}; exec {program} mlx4_1"))

    (failure,) = agent.wait_for_failures("--job 2")
    assert {"owner": job_owner(2), "used": held} in failure["holders"]


def test_jobs_that_die_at_once_show_everywhere_and_each_keeps_its_moment(scene, guest, agent):
    server = agent.serve_with_defaults()
    scene.doomed_job(11, "-d mlx5_0 -C 4096", ulimit="-l 64")
    jobs = range(21, 26)
    for job in jobs:
        scene.doomed_job(job, "-d mlx4_1 -c 200 -i")
        # The job may live between two polls, and so leave no `device_used_peak`. Its failure has the count.
        (failure,) = agent.wait_for_failures(f"--job {job}")
        assert picked(failure, "used", "limit") == (128, 128)

    metrics = wait_until(
        lambda: (metrics := server.scrape()).get("owner_recent_failures", slurm_job_id="25") and metrics,
        "the last job's series",
    )
    assert set(metrics.by("slurm_job_id", "owner_recent_failures", wall="uar")) == set(map(str, jobs))
    assert metrics.get("owner_recent_failures", slurm_job_id="11", wall="memlock", errno="ENOMEM") == 1
    assert b"Slurm job 25" in server.get("/").body

    user = Agent(guest, f"{AS_NOBODY} verbscope")
    headline = " ".join(user.run("status").split("\n\n")[1].split())
    assert "Slurm job 25" in headline
    status = user.status()
    assert [failure["owner"] for failure in status["failures"]] == [*map(job_owner, [*jobs[::-1], 11])]
    assert one(status["findings"], id="failed_call", device="mlx5_0")["wall"] == "memlock"

    def newest_job_of_each_moment():
        files = guest.run("echo /run/verbscope/*.d/*-mlx4_1-uar-failed.json").split()
        if len(files) < len(jobs):
            return None
        moments = [json.loads(user.run(f"status --json --replay {file}")) for file in files]
        return [moment["failures"][0]["owner"] for moment in moments]

    assert wait_until(newest_job_of_each_moment, "a moment for each job", 60) == [*map(job_owner, jobs)]
    assert user.status("--replay")["failures"][0]["owner"] == job_owner(25)
