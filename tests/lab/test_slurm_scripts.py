"""The prolog and the epilog that are shipped, under a real Slurm."""

import re
from pathlib import Path

import pytest

from tests.lab import slurm
from tests.lab.acts import AS_NOBODY
from tests.lab.harness import hog, wait_until
from tests.lab.oracles import MIB

pytestmark = pytest.mark.one_kernel

SCRIPTS = Path(__file__).parents[2] / "deploy/slurm"
MANUAL = Path(__file__).parents[2] / "docs/slurm.md"


@pytest.fixture
def cluster(scene, guest):
    """Runs a command of Slurm."""
    # The scripts have a search path of their own.
    scene.afterwards("umount /usr/local/sbin")
    guest.run(
        "mount -t tmpfs -o mode=755 none /usr/local/sbin; ln -s $(command -v verbscope) /usr/local/sbin"
    )
    for name in ("prolog", "epilog"):
        guest.write(f"/usr/local/sbin/{name}", (SCRIPTS / name).read_text())
        guest.run(f"chmod +x /usr/local/sbin/{name}")
    settings = "".join(
        re.findall(r"^((?:Prolog|Epilog|SchedulerParameters)=.*\n)", MANUAL.read_text(), flags=re.M)
    )
    slurm.start_slurm(scene, settings.replace("/usr/share/verbscope/slurm", "/usr/local/sbin"))
    return lambda command: guest.run(f"{slurm.ENVIRONMENT}; cd /var/tmp; {command}").strip()


def submit(cluster, script, output):
    # Slurm gives a job the limits of the shell that submits it.
    return cluster(f"ulimit -l 32768; {AS_NOBODY} sbatch --parsable --output {output} --wrap '{script}'")


def wait_for_the_end(cluster):
    wait_until(lambda: not cluster("squeue -h"), "the job and its epilog to end")
    assert cluster("sinfo -ho %T") == "idle"


def test_the_epilog_appends_failures_and_peaks_as_the_user(guest, agent, cluster):
    server = agent.serve_with_defaults("--sample.interval 2s")
    script = f"""hog -p 2 -d mlx4_1 -c 3 -q 5 >/dev/null &
        until [ -e go ]; do sleep 1; done; exec hog -x -d mlx5_0 -m 1 -s {38 * MIB}"""
    job = submit(cluster, script, "dies.out")
    server.wait_for("owner_used", 30, slurm_job_id=job, resource="qp")
    guest.run("touch /var/tmp/go")
    wait_for_the_end(cluster)

    own, _, appended = " ".join(guest.read("/var/tmp/dies.out").split()).partition("verbscope: ")
    assert '"failed":"ibv_reg_mr"' in own
    assert f"ibv_reg_mr of 38 MiB failed with ENOMEM on mlx5_0 in Slurm job {job} (user nobody)" in appended
    assert "LimitMEMLOCK=infinity" in appended
    assert "doorbell pages (UARs) mlx4_1 6 128 4%" in appended
    assert " QPs mlx4_1 30 " in appended

    job = submit(cluster, "hog -d rxe0 -q 7 >/dev/null & until [ -e done ]; do sleep 1; done", "well.out")
    server.wait_for("owner_used", 7, slurm_job_id=job, resource="qp")
    guest.run("touch /var/tmp/done")
    wait_for_the_end(cluster)
    summary = " ".join(guest.read("/var/tmp/well.out").split())
    assert "No RDMA call of this job was seen to fail." in summary and " QPs rxe0 7 " in summary

    submit(cluster, "echo no RDMA", "plain.out")
    wait_for_the_end(cluster)
    assert guest.read("/var/tmp/plain.out") == "no RDMA\n"

    guest.run("install -m 644 /dev/null /var/tmp/roots")
    job = submit(cluster, f"ln -sf roots turned.out; hog -x -d mlx5_0 -m 1 -s {38 * MIB}", "turned.out")
    wait_for_the_end(cluster)
    assert agent.failures(f"--job {job}")
    assert guest.run("readlink /var/tmp/turned.out; cat /var/tmp/roots") == "roots\n"


def test_each_task_of_an_array_gets_its_own_report(guest, agent, cluster):
    agent.serve_with_defaults()
    script = "hog -x -d mlx5_0 -m 1 -s $((SLURM_ARRAY_TASK_ID << 20))"
    submit(cluster, script, "%N-%a.out --array 41,42")
    wait_for_the_end(cluster)
    for task in (41, 42):
        output = guest.run(f'cat "/var/tmp/$(uname -n)-{task}.out"')
        assert re.findall(r"ibv_reg_mr of (\d+) MiB", output) == [str(task)]


def test_the_prolog_drains_for_a_full_device_and_not_for_a_users_own_limit(scene, guest, cluster):
    join = scene.cgroup("cramped", {"rdma.max": "mlx4_1 hca_handle=4"})
    assert hog(guest, "-d mlx4_1 -c 5 -i", setup=join, may_fail=True).got.failed
    submit(cluster, "echo ran", "first.out")
    wait_for_the_end(cluster)
    assert guest.read("/var/tmp/first.out") == "ran\n"

    leaky = hog(guest, "-n leaky -d mlx4_1 -c 120 -i")
    job = submit(cluster, "echo ran", "second.out")
    wait_until(lambda: cluster("sinfo -ho %T").startswith("drain"), "the node to be drained")
    wait_until(lambda: cluster("squeue -ho %T") == "PENDING", "the job to be requeued")
    reason = (
        "verbscope CRITICAL: mlx4_1 has 126 of its 128 doorbell pages (UARs) in use (98%); leaky holds 120."
    )
    assert reason in cluster("scontrol show node")
    assert "ran" not in guest.run("cat /var/tmp/second.out || true")

    leaky.stop()
    # Slurm makes a requeued job wait two minutes.
    cluster(f"scontrol update NodeName=localhost State=RESUME; scontrol update JobId={job} StartTime=now")
    wait_for_the_end(cluster)
    assert guest.read("/var/tmp/second.out") == "ran\n"
