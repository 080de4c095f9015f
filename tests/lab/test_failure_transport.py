"""A work request fails, and the agent reads that from the job's own completion ring.

Soft-RoCE and the models write each entry. What the job's library read from it is the oracle.
"""

import errno
import signal

import pytest

from tests.lab import connect
from tests.lab.acts import one
from tests.lab.harness.guest import LAB
from tests.lab.oracles import firmware_commands, growth

OWN_ADDRESS = "192.0.2.1"  # rxe0's
NOBODYS_LID = 900  # Nor does anybody have a higher one.
# mlx4_0 has entries of 64 bytes, and mlx4_2 of 32.
MODELS = ("mlx5_0", "mlx4_0", "mlx4_2")
# connect's ring has 1,024 entries, and the owner bit of an entry flips with each lap.
GOOD_COMPLETIONS = {"first-lap": 5, "second-lap": 1900, "across-the-end": 3000}


def lose_peer(watched, job, device, good, ending=""):
    """So many good completions, then "retries exceeded" on another QP, then 300 flushes."""
    arguments = f"{device} -w write -t {good} + -l {NOBODYS_LID} -w write -R 300 {ending}"
    got = connect.run(watched.scene, job, arguments)
    assert (got.status, got.vendor_error, got.flushes) == (12, 0x81, 300)
    return got.completion | {
        "device": device,
        "cause": "retries_exceeded",
        "vendor_error": 0x81,
        "peer": f"LID {NOBODYS_LID}",
        "count": 1,
    }


@pytest.mark.core
def test_the_first_error_is_read_when_the_process_exits(watched):
    job = watched.new_job()
    got = connect.run(watched.scene, job, "rxe0 -w send -R 300")
    assert (got.status, got.flushes) == (13, 300)
    watched.assert_failure(
        job,
        **got.completion,
        cause="receiver_not_ready",
        device="rxe0",
        peer=OWN_ADDRESS,
        gid_index=1,
        exit_code=1,
    )


@pytest.mark.core
def test_a_job_that_catches_its_cancellation_has_not_died_of_its_connection(watched):
    cancelled, dies = watched.new_job(), watched.new_job()
    process = connect.start(watched.scene, cancelled, "rxe0 -c + -w send -d")
    connect.attempts(process)
    process.signal(signal.SIGTERM)
    connect.run(watched.scene, dies, "rxe0 -w send -d")
    for job in (cancelled, dies):
        watched.assert_failure(job, cause="receiver_not_ready", exit_code=1)
    fatal = watched.server.wait_for("owner_fatal_connection_failures", 1, slurm_job_id=str(dies))
    assert fatal.get("owner_recent_failures", slurm_job_id=str(cancelled)) == 1
    assert fatal.get("owner_fatal_connection_failures", slurm_job_id=str(cancelled)) is None


def test_an_error_is_read_when_its_qp_is_destroyed(watched):
    job = watched.new_job()
    # The good completions that follow leave nothing of it in the ring.
    process = connect.start(watched.scene, job, "rxe0 -w bad-key -d + -w write -t 2000")
    got, _ = connect.attempts(process, 2)
    assert got.status == 10
    watched.assert_failure(job, **got.completion, cause="remote_error", count=1)


def test_a_request_with_a_bad_local_key(watched):
    job = watched.new_job()
    got = connect.run(watched.scene, job, "rxe0 -w bad-local-key")
    # Some kernels' Soft-RoCE only flushes it. With the port up, a flush alone has no known cause.
    watched.assert_failure(job, **got.completion, cause={4: "local_error", 5: None}[got.status])


@pytest.mark.parametrize("device", MODELS)
@pytest.mark.parametrize("place", GOOD_COMPLETIONS)
def test_an_adapters_entry_is_found_anywhere_in_the_ring(watched, device, place):
    exits, destroys = watched.new_job(), watched.new_job()
    watched.assert_failure(exits, **lose_peer(watched, exits, device, GOOD_COMPLETIONS[place]), exit_code=1)
    watched.assert_failure(destroys, **lose_peer(watched, destroys, device, GOOD_COMPLETIONS[place], "-d"))


@pytest.mark.parametrize("device", ["rxe0", *MODELS])
def test_good_work_and_flushes_that_the_job_asks_for_leave_nothing(watched, device):
    job = watched.new_job()
    got = connect.run(watched.scene, job, f"{device} -w write -t 1500 -d + -R 9 -e -d + -w write -R 9 -e")
    assert (got.status, got.flushes) == (0, 9)
    watched.assert_no_failure(job)


def test_a_set_up_that_the_firmware_refuses_has_its_peer_too(watched):
    watched.guest.add_program(LAB / "programs/skip_init.c", "-libverbs", "-lmlx5")
    job = watched.new_job()
    process = watched.scene.start_job(job, f"skip_init mlx5_0 {NOBODYS_LID} 77")
    qpn, error, firmware_status = map(int, process.lines(1)[0].split())
    assert (error, firmware_status != 0) == (errno.EREMOTEIO, True)
    watched.assert_failure(
        job, call="mlx5dv_devx_obj_modify", errno="EREMOTEIO", qpn=qpn, peer=f"LID {NOBODYS_LID}", peer_qpn=77
    )


@pytest.mark.also_on("6.1")
def test_a_sample_finds_the_errors_of_jobs_that_hang(watched):
    wanted = {}
    for work, cause in (("bad-key", "remote_error"), ("send", "receiver_not_ready")):
        job = watched.new_job()
        got = connect.run(watched.scene, job, f"rxe0 -w {work} -h")
        wanted[job] = got.completion | {"cause": cause, "peer": OWN_ADDRESS, "count": 1}
    for device in MODELS:
        job = watched.new_job()
        wanted[job] = lose_peer(watched, job, device, 3000, "-h")
    healthy = watched.new_job()
    connect.run(watched.scene, healthy, "mlx5_0 -w write -t 1500 -h")
    before = {device: watched.guest.ledger(device) for device in MODELS}

    for job, values in wanted.items():
        watched.assert_failure(job, **values, exit_code=None, signal=None)
    watched.assert_no_failure(healthy)
    for device in MODELS:
        assert firmware_commands(growth(before[device], watched.guest.ledger(device)), "QUERY_QP") == {}

    # The exit shows the same entries once more.
    watched.kill_jobs()
    for job, values in wanted.items():
        watched.assert_failure(job, **values, signal=9)


def test_ten_thousand_failing_qps_make_one_entry_for_each_cause(watched):
    earlier, flood, later = watched.new_job(), watched.new_job(), watched.new_job()
    others = {earlier: connect.run(watched.scene, earlier, "rxe0 -w bad-key")}
    process = connect.start(
        watched.scene,
        flood,
        "rxe0 -n 4000 -g 9 -p 198.18.0.1 + -n 3000 -p fe80::1 + -n 3000 -w bad-key -d",
    )
    got = dict(zip(("gid_index", "peer_gid", "remote_error"), connect.attempts(process, 3), strict=True))
    process.wait()
    others[later] = connect.run(watched.scene, later, "rxe0 -w bad-key")
    for job, attempt in others.items():
        watched.assert_failure(job, **attempt.completion)

    failures = watched.failures(flood, entries=3)
    assert sorted((failure["cause"], failure["count"]) for failure in failures) == [
        ("gid_index", 4000),
        ("peer_gid", 3000),
        ("remote_error", 3000),
    ]
    for cause, attempt in got.items():
        failure = one(failures, cause=cause)
        assert (failure["count"], failure["qpn"]) == (attempt.failed, attempt.qpn)
    peers = [row["peer"] for row in one(failures, cause="gid_index")["peers"]]
    assert 1 < len(peers) <= 32
    # The allowance of new peers may be partly spent, and a later peer then gets the last place.
    assert peers[:8] == [f"198.18.0.{number}" for number in range(1, 9)]
    assert len(set(peers)) == len(peers)
    assert watched.server.scrape().get("failures_dropped_total") == 0


def test_a_ring_that_is_full_of_errors_at_exit_makes_one_entry(watched):
    job = watched.new_job()
    got = connect.run(watched.scene, job, f"mlx5_0 -n 1200 -l {NOBODYS_LID} -w write")
    assert got.failed == 1200
    failure = watched.assert_failure(job, cause="retries_exceeded", exit_code=1)
    # The ring has room for only so many.
    assert 1 < failure["count"] <= got.failed
    assert len(failure["peers"]) > 1
    assert all(row["peer"] == f"LID {NOBODYS_LID + row['qpn'] - got.qpn}" for row in failure["peers"])


def test_a_ports_counters_blame_no_other_job(watched):
    def counts():
        folder = "/sys/class/infiniband/mlx5_0/ports/1/hw_counters"
        names = ("req_cqe_error", "local_ack_timeout_err", "resp_cqe_flush_error")
        return {name: int(watched.guest.read(f"{folder}/{name}")) for name in names}

    failing, neighbour = watched.new_job(), watched.new_job()
    connect.run(watched.scene, neighbour, "mlx5_0 -w write -h")
    before = counts()
    lose_peer(watched, failing, "mlx5_0", 1)
    assert growth(before, counts()) == {
        "req_cqe_error": 1,
        "local_ack_timeout_err": 4,
        "resp_cqe_flush_error": 300,
    }
    watched.scene.kill_job(neighbour)
    watched.assert_no_failure(neighbour)
