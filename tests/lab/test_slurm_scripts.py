"""The prolog and the epilog that are shipped, under a real Slurm."""

import json
import re
import signal
from pathlib import Path

import pytest

from tests.lab import slurm
from tests.lab.acts import AS_NOBODY
from tests.lab.harness import hog, wait_until
from tests.lab.oracles import MIB

pytestmark = pytest.mark.one_kernel

SCRIPTS = Path(__file__).parents[2] / "deploy/slurm"
MANUAL = Path(__file__).parents[2] / "docs/slurm.md"
SETTINGS = "/var/tmp/slurm.env"  # The guest's /etc cannot be written.


@pytest.fixture
def cluster(scene, guest):
    """Runs a command of Slurm."""
    # The scripts have a search path of their own.
    scene.afterwards("umount /usr/local/sbin")
    guest.run(
        "mount -t tmpfs -o mode=755 none /usr/local/sbin; ln -s $(command -v verbscope) /usr/local/sbin"
    )
    for name in ("prolog", "epilog"):
        script = (SCRIPTS / name).read_text().replace("/etc/verbscope/slurm.env", SETTINGS)
        guest.write(f"/usr/local/sbin/{name}", script)
        guest.run(f"chmod +x /usr/local/sbin/{name}")
    guest.run(f"echo EPILOG_SECONDS=300 >{SETTINGS}")
    settings = "".join(
        re.findall(r"^((?:Prolog|Epilog|SchedulerParameters)=.*\n)", MANUAL.read_text(), flags=re.M)
    )
    slurm.start_slurm(scene, settings.replace("/usr/share/verbscope/slurm", "/usr/local/sbin"))
    return lambda command: guest.run(f"{slurm.ENVIRONMENT}; cd /var/tmp; {command}").strip()


def submit(cluster, script, output):
    # Slurm gives a job the limits of the shell that submits it.
    return cluster(f"ulimit -l 32768; {AS_NOBODY} sbatch --parsable --output {output} --wrap '{script}'")


def is_drained(cluster):
    return cluster("sinfo -ho %T").startswith("drain")


def wait_for_the_end(cluster):
    wait_until(lambda: not cluster("squeue -h"), "the job and its epilog to end")
    assert cluster("sinfo -ho %T") == "idle"


def test_the_epilog_reports_a_failure_as_the_user_and_leaves_a_healthy_job_alone(guest, agent, cluster):
    server = agent.serve_with_defaults("--sample.interval 2s")

    def run_after_a_sample(name, holder, qps, ending):
        """Returns the job's id, its StdOut and its StdErr."""
        script = f"{holder} >/dev/null & until [ -e {name}.go ]; do sleep 1; done; {ending}"
        job = submit(cluster, script, f"{name}.out --error {name}.err")
        server.wait_for("owner_used", qps, slurm_job_id=job, resource="qp")
        guest.run(f"touch /var/tmp/{name}.go")
        wait_for_the_end(cluster)
        return job, guest.read(f"/var/tmp/{name}.out"), guest.read(f"/var/tmp/{name}.err")

    job, output, errors = run_after_a_sample(
        "dies", "hog -p 2 -d mlx4_1 -c 3 -q 5", 30, f"exec hog -x -d mlx5_0 -m 1 -s {38 * MIB}"
    )
    assert json.loads(output)["failed"] == "ibv_reg_mr"
    report = " ".join(errors.split())
    assert f"ibv_reg_mr of 38 MiB failed with ENOMEM on mlx5_0 in Slurm job {job} (user nobody)" in report
    assert "ulimit -l unlimited" in report
    assert "doorbell pages (UARs) mlx4_1 6 128 4%" in report
    assert " 30 QPs on mlx4_1" in report

    # As a library does that looks for the deepest queue.
    healthy = ("hog -d rxe0 -q 7", 7, "hog -x -q 1 -D 100000000 >/dev/null; printf result; printf remark >&2")
    job, output, errors = run_after_a_sample("well", *healthy)
    assert [failure["errno"] for failure in agent.wait_for_failures(f"--job {job}")] == ["EINVAL"]
    assert (output, errors) == ("result", "remark")

    guest.run(f"echo EPILOG_REPORT=always >>{SETTINGS}")
    _, output, errors = run_after_a_sample("asked", *healthy)
    assert output == "result"
    assert errors.startswith("remark\n") and " 7 QPs on rxe0" in " ".join(errors.split())

    _, _, errors = run_after_a_sample("flawless", "hog -d rxe0 -q 7", 7, "true")
    assert "No failure is recorded for Slurm job" in errors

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
    submit(cluster, script, "%N-%a-%J-%s-%3t-%%.out --array 41,42")
    wait_for_the_end(cluster)
    for task in (41, 42):
        output = guest.run(f"cat /var/tmp/$(uname -n)-{task}-*-batch-000-%.out")
        assert re.findall(r"ibv_reg_mr of (\d+) MiB", output) == [str(task)]


def test_the_prolog_drains_only_for_leftovers(scene, guest, agent, cluster):
    def assert_that_a_job_runs(name):
        job = submit(cluster, "echo ran", f"{name}.out")
        wait_until(lambda: is_drained(cluster) or job not in cluster("squeue -ho %A"), "the job to end")
        assert not is_drained(cluster), cluster("sinfo -ho %E")
        assert guest.read(f"/var/tmp/{name}.out") == "ran\n"

    def reason_for_which_a_job_is_kept_off(name):
        job = submit(cluster, "echo ran", f"{name}.out")
        wait_until(lambda: is_drained(cluster), "the node to be drained")
        wait_until(lambda: cluster("squeue -ho %T") == "PENDING", "the job to be requeued")
        assert "ran" not in guest.run(f"cat /var/tmp/{name}.out || true")
        return job, cluster("sinfo -ho %E")

    # A user's own limit is reached. An oversized job has come and gone between two samples of the agent.
    join = scene.cgroup("cramped", {"rdma.max": "mlx4_1 hca_handle=4"})
    assert hog(guest, "-d mlx4_1 -c 5 -i", setup=join, may_fail=True).got.failed
    ranks = guest.compile(Path(__file__).parent / "programs/ranks.c", "-libverbs")
    server = agent.serve_with_defaults()
    server.process.signal(signal.SIGSTOP)
    oversized = submit(cluster, f"{ranks} mlx5_1 40", "oversized.out")
    wait_for_the_end(cluster)
    server.process.signal(signal.SIGCONT)
    assert "JobState=FAILED" in cluster(f"scontrol show job {oversized}")
    assert "mlx5_1" in {failure["device"] for failure in agent.wait_for_failures(f"--job {oversized}")}
    assert guest.attempt("verbscope check").status == 0
    assert_that_a_job_runs("after-oversized")

    # A running job fills a device, with a process that has left its parent.
    script = "echo $PPID >stepd; (hog -d mlx4_1 -c 118 -i >filled &); sleep 3600"
    neighbour = submit(cluster, script, "neighbour.out")
    filler = json.loads(wait_until(lambda: guest.run("cat /var/tmp/filled || true"), "the device to fill"))
    assert guest.attempt("verbscope check").status == 2
    assert_that_a_job_runs("beside")

    # That process outlives its job, in the job's cgroup.
    cluster(f"kill -9 $(cat stepd); scancel {neighbour}")
    wait_for_the_end(cluster)
    job, reason = reason_for_which_a_job_is_kept_off("kept-off")
    assert reason.startswith("verbscope CRITICAL: mlx4_1 ") and f"Slurm job {neighbour} holds 118" in reason

    # Slurm makes a requeued job wait two minutes.
    guest.run(f"kill {filler['pid']}")
    wait_until(lambda: guest.attempt("verbscope check").status != 2, "the device to be released")
    cluster(f"scontrol update NodeName=node1 State=RESUME; scontrol update JobId={job} StartTime=now")
    wait_for_the_end(cluster)
    assert guest.read("/var/tmp/kept-off.out") == "ran\n"

    # With no agent. A process in no job's cgroup may be a running job's, even as another user.
    server.process.stop()
    running = submit(cluster, "echo ran; sleep 3600", "running.out")
    wait_until(lambda: guest.run("cat /var/tmp/running.out || true"), "the job to start")
    hog(guest, "-n leaky -d mlx4_1 -c 120 -i")
    assert guest.attempt("verbscope check --leftovers").status == 1
    assert_that_a_job_runs("beside-rank")
    cluster(f"scancel {running}")
    wait_for_the_end(cluster)
    _, reason = reason_for_which_a_job_is_kept_off("beside-leaky")
    assert f"\n{reason}\n" in MANUAL.read_text()
