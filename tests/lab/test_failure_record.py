"""The record of failures under strain: many at once, very many in a row, a full disk, and the old ABI."""

import json

import pytest

from tests.lab.acts import AS_USER, STATE_FOLDER, job_owner, one, picked
from tests.lab.harness import Tally, hog, wait_until
from tests.lab.oracles import MIB, rdma_summary
from tests.lab.scene import job_cgroup

OVER_MEMLOCK = {"flags": f"-d mlx4_0 -e -m 1 -s {4 * MIB}", "ulimit": "-l 2048"}


def kill_in_turn(guest, signal, *pids):
    """No two exits overlap, not even the shell's, since a kernel that preempts may skip the hook for one."""
    for pid in pids:
        guest.run(f"kill -{signal} {pid}; while [ -e /proc/{pid}/root ]; do :; done")


@pytest.mark.core
def test_how_each_process_ended_is_kept_with_its_job(scene, guest, agent):
    server = agent.serve_with_defaults()
    server.wait_for_hooks()

    def ends_of(job):
        ends = json.loads(guest.attempt(f"verbscope job --json {job}").stdout).get("ends", [])
        keys = ("count", "signal", "exit_code", "told_to_stop", "out_of_memory")
        return [{key: entry[key] for key in keys if key in entry} for entry in ends]

    # They start in turn too: a process whose open the kernel skipped is not known to use a device.
    join = scene.cgroup(job_cgroup(1))
    kill_in_turn(guest, "KILL", *(hog(guest, "-d rxe0 -q 1", setup=join).got.pid for _ in range(3)))
    kill_in_turn(guest, "SEGV", scene.lasting_job(2, "-d rxe0 -q 1").got.pid)
    cramped = scene.cgroup(job_cgroup(3), {"memory.max": str(32 * MIB)})
    guest.attempt(f"{cramped}; exec hog -x -d rxe0 -m 1 -s {128 * MIB}")
    guest.attempt(f"{scene.cgroup(job_cgroup(4))}; hog -x -d rxe0; false")

    wanted = {
        1: [{"count": 3, "signal": 9}],
        2: [{"count": 1, "signal": 11}],
        3: [{"count": 1, "signal": 9, "out_of_memory": True}],
        4: [],  # One of its processes had no peer and ended well, and the other used no device.
    }
    for job, ends in wanted.items():
        wait_until(lambda job=job, ends=ends: ends_of(job) == ends, f"the ends of job {job}", timeout=60)
    assert agent.failures("--job 1,2,4") == []
    server.process.stop()
    assert {job: ends_of(job) for job in wanted} == wanted


@pytest.mark.one_kernel
def test_an_end_that_finds_no_room_leaves_a_gap(scene, guest, agent):
    server = agent.serve(interval="5m", bpf=True)
    job = scene.lasting_job(1, "-d rxe0 -q 1")
    guest.run(f"kill -STOP {server.process.pid}")  # A sample would empty the map.
    ends = one([row for row in json.loads(guest.run("bpftool --json map")) if row["name"] == "new_ends"])
    rest_of_key, value = " 0" * (ends["bytes_key"] - 2), " 0" * ends["bytes_value"]
    update = f"map update id {ends['id']} key $((n / 256)) $((n % 256)){rest_of_key} value{value}"
    guest.run(f"for n in $(seq {ends['max_entries']}); do echo {update}; done | bpftool batch file -")

    kill_in_turn(guest, "SEGV", job.got.pid)
    guest.run(f"kill -CONT {server.process.pid}")
    outcome = guest.attempt("verbscope why --json --job 1")
    assert outcome.status == 3
    assert [gap["reason"] for gap in json.loads(outcome.stdout)["gaps"]] == ["lost"]


@pytest.mark.one_kernel
def test_storms_lose_nothing_and_push_nothing_out(scene, guest, agent):
    server = agent.serve_with_defaults()
    earlier = scene.doomed_job(1, **OVER_MEMLOCK)

    # 24 ranks wait for a signal, and then register memory until they are refused.
    setup = f"{scene.cgroup(job_cgroup(2))}; ulimit -l 2048"
    job = hog(guest, f"-d mlx4_0 -s {4 * MIB} -g m", setup=setup, wrapper=AS_USER, processes=24)
    pids = sorted(rank.pid for rank in job.ranks)
    guest.run(f"kill -USR1 {' '.join(map(str, pids))}")
    assert {Tally(**json.loads(line)).failed for line in job.process.lines(48)[24:]} == {"ibv_reg_mr"}
    job.stop()
    wait_until(lambda: len(agent.failures("--job 2")) >= 24, "24 records")
    ranks = sorted(picked(failure, "pid", "wall", "count") for failure in agent.failures("--job 2"))
    assert ranks == [(pid, "memlock", 1) for pid in pids]

    memory = server.process.memory_bytes("RssAnon")
    stored = int(guest.run(f"cat {STATE_FOLDER}/*.jsonl* | wc -c"))
    logged = len(server.log().splitlines())
    loop = scene.doomed_job(3, f"{OVER_MEMLOCK['flags']} -a 49999", OVER_MEMLOCK["ulimit"])
    assert loop.refusals == 50_000
    metrics = server.wait_for("device_failures_total", 50_025, device="mlx4_0", resource="mr")
    assert metrics.by("slurm_job_id", "owner_recent_failures") == {"1": 1, "2": 24, "3": 50_000}
    assert metrics.get("failures_dropped_total") == 0

    wait_until(lambda: one(agent.failures(), pid=loop.pid)["count"] == 50_000, "the repeats to be stored")
    assert [failure["pid"] for failure in agent.failures("--job 1")] == [earlier.pid]
    assert len(agent.failures()) == 26
    # An entry takes about 900 bytes of memory. The bound is 30 for each failure, and one byte of the file.
    # It leaves room for the 600 kB that an agent's first scrapes and writes take once.
    assert server.process.memory_bytes("RssAnon") - memory < 1_500_000
    assert int(guest.run(f"cat {STATE_FOLDER}/*.jsonl* | wc -c")) - stored < 50_000
    assert len(server.log().splitlines()) - logged < 20


@pytest.mark.one_kernel
def test_a_full_disk_is_tried_again(scene, guest, agent):
    guest.run(f"mkdir {STATE_FOLDER}; mount -t tmpfs -o size=64k,mode=755 none {STATE_FOLDER}")
    scene.afterwards(f"umount {STATE_FOLDER}")
    assert "No space" in guest.attempt(f"cat /dev/zero >{STATE_FOLDER}/ballast").stderr
    server = agent.serve_with_defaults()

    got = scene.doomed_job(1, **OVER_MEMLOCK)
    server.wait_for("owner_recent_failures", 1, slurm_job_id="1")
    wait_until(lambda: "No space" in server.log(), "the full disk to be logged")
    assert "No space" in agent.why()[1]["notes"][0]
    guest.run(f"rm {STATE_FOLDER}/ballast")
    wait_until(lambda: not agent.why()[1]["notes"], "the record to be saved")
    server.process.stop()
    assert [picked(failure, "pid", "wall") for failure in agent.failures()] == [(got.pid, "memlock")]


@pytest.mark.one_kernel("latest")
def test_skipped_hooks_count_as_dropped_and_give_no_cause(scene, guest, agent):
    """That kernel preempts a task inside a hook, and then skips the hook for other tasks on that CPU."""

    def skipped():
        lines = guest.run(f"grep -hs recursion_misses /proc/{server.process.pid}/fdinfo/* || true")
        return sum(int(line.split()[1]) for line in lines.splitlines())

    def run_a_job():
        join = scene.cgroup(job_cgroup(1), {"rdma.max": "mlx5_0 hca_handle=1"})
        hog(guest, "-d mlx5_0 -c 2 -i -a 100", setup=join, wrapper=AS_USER, processes=8, may_fail=True).stop()
        return skipped()

    with guest.one_cpu():
        server = agent.serve(bpf=True)
        least = wait_until(run_a_job, "the kernel to skip a hook")
        metrics = server.next_sample(2)
    assert least <= metrics.get("failures_dropped_total") <= skipped()
    assert {failure.get("wall") for failure in agent.failures("--job 1")} - {None} == {"cgroup_handles"}
    assert metrics.get("device_headroom", device="mlx5_0", resource="context") > 1000
    assert guest.attempt("verbscope check --devices.include mlx5_0").status == 0


@pytest.mark.core
def test_the_old_abi_is_seen_on_request_beside_rdma_cm(scene, guest, agent):
    agent.serve_with_defaults("--failures.write-abi")
    old = scene.doomed_job(1, f"-w {OVER_MEMLOCK['flags']}", OVER_MEMLOCK["ulimit"])
    listen = "exec rping -s -a 192.0.2.1"
    guest.start(listen)
    wait_until(lambda: rdma_summary(guest)["rxe0"]["cm_id"], "rping to listen")
    second = guest.start(f"{scene.cgroup(job_cgroup(2))}; {listen}")
    assert "rdma_bind_addr: Address already in use" in second.wait().stderr

    agent.wait_for_failures("--job 2")
    # The kernel log may still tell of what an earlier test was refused.
    calls = [failure for failure in agent.failures() if failure["source"] == "call"]
    assert [picked(failure, "owner", "pid", "call", "errno", "wall") for failure in calls] == [
        (job_owner(2), second.pid, "rdma_bind_addr", "EADDRINUSE", None),
        (job_owner(1), old.pid, "ibv_reg_mr", "ENOMEM", "memlock"),
    ]
