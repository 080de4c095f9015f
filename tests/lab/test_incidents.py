"""Real incidents, acted out: `status` must name each."""

import json
import re

from tests.lab.acts import AS_USER, one
from tests.lab.harness import hog, wait_until
from tests.lab.oracles import pinned_bytes, rdma_summary

DYNAMIC_DEBUG = "/proc/dynamic_debug/control"


def finding_ids(status, device=None):
    return {finding["id"] for finding in status["findings"] if finding.get("device") == device}


def test_a_quiet_host_has_no_incident(guest, agent):
    hog(guest, "-d mlx4_0 -q 4 + -d mlx5_0 -q 4")
    status = agent.status()
    assert [finding_ids(status, device) for device in (None, "mlx4_0", "mlx5_0")] == [set()] * 3
    assert status["problems"] == []


def test_one_process_too_many_cannot_open_the_device(guest, agent):
    hog(guest, "-n rank -d mlx4_1 -i", processes=126)
    assert hog(guest, "-d mlx4_1 -i -x", may_fail=True).got.failed == "ibv_open_device"

    status = agent.status()
    contexts = one(status["devices"], name="mlx4_1")["resources"]["context"]
    assert (contexts["used"], contexts["headroom"]) == (126, 0)
    finding = one(status["findings"], id="near_wall", device="mlx4_1", wall="uar")
    assert finding["severity"] == "critical"
    assert "LOG_BAR_SIZE" in finding["fix"]


def test_idle_contexts_use_up_another_adapter(guest, agent):
    hog(guest, "-n client -d mlx5_0 -q 1 + -d mlx4_1 -i", processes=20)
    status = agent.status()

    assert "client" in one(status["findings"], id="idle_contexts", device="mlx4_1")["text"]
    assert "idle_contexts" not in finding_ids(status, "mlx5_0")
    assert agent.metrics().by("device", "owner_idle_contexts", comm="client") == {"mlx4_1": 20}


def test_queue_memory_grows_with_the_square_of_the_ranks(guest, agent, cgroup):
    join = cgroup("slurm/uid_1000/job_7/step_0", {"memory.max": "100M"})
    job = hog(guest, "-d mlx5_0 -q 8 -D 2048", setup=join, processes=8)
    pinned = sum(pinned_bytes(guest, rank.pid) for rank in job.ranks)
    status = agent.status()

    assert re.search("Slurm job 7 .*twice the ranks", one(status["findings"], id="queue_memory")["text"])
    owner = one(status["owners"], labels={"scope": "process", "slurm_job_id": "7"})
    assert 0.98 * pinned <= sum(owner["devices"]["mlx5_0"]["buffer_bytes"].values()) <= pinned


def test_eight_contexts_in_one_process(guest, agent):
    hog(guest, "-n together -d mlx5_0 -c 8 -q 1")
    hog(guest, "-n apart -d mlx5_0 -q 1", processes=8)

    assert "together" in one(agent.status()["findings"], id="many_contexts")["text"]
    assert agent.metrics().by("comm", "owner_contexts_per_process") == {"together": 8, "apart": 1}


def test_a_debug_switch_floods_the_kernel_log(guest, agent, afterwards):
    afterwards(f"echo module mlx5_core -p >{DYNAMIC_DEBUG}; dmesg --clear")
    guest.write(
        DYNAMIC_DEBUG, "module mlx5_core func mlx5_cmd_invoke +p; module mlx5_core func cmd_work_handler +p"
    )
    hog(guest, "-d mlx5_0 -r", wrapper="chrt --idle 0")

    def findings_of_a_flood():
        findings = agent.status()["findings"]
        return findings if any(finding["id"] == "log_flood" for finding in findings) else None

    findings = wait_until(findings_of_a_flood, "the flood to be named")
    assert "mlx5_core" in one(findings, id="log_flood")["text"]
    assert "mlx5_core" in one(findings, id="debug_enabled")["text"]


def test_clients_fail_although_the_counts_look_harmless(guest, agent):
    clients = hog(guest, "-n client -d mlx5_1 -q 2", processes=32, may_fail=True)
    assert any(client.failed for client in clients.ranks)
    status = agent.status()

    assert "PF_LOG_BAR_SIZE" in one(status["findings"], id="near_wall", device="mlx5_1", wall="uar")["fix"]
    assert {"firmware_refusals", "small_bar"} <= finding_ids(status, "mlx5_1")

    text = agent.run("status")
    assert re.search(r"mlx5_1.*client.*PF_LOG_BAR_SIZE", text, re.DOTALL)
    assert max(map(len, text.splitlines())) <= 80
    assert "\x1b" not in text


def test_a_job_dies_between_two_samples(guest, agent):
    server = agent.serve(interval="1h")
    job = hog(guest, "-n doomed -d mlx4_1 -c 200 -q 1", may_fail=True)
    assert job.got.contexts == 126

    def recorded_contexts():
        outcome = guest.attempt("verbscope status --json --replay")
        holders = json.loads(outcome.stdout)["processes"] if outcome.status == 0 else []
        return [holder["devices"]["mlx4_1"]["used"]["context"] for holder in holders]

    wait_until(lambda: recorded_contexts() == [126], "the peak to be recorded")
    job.stop()
    wait_until(lambda: rdma_summary(guest)["mlx4_1"]["context"] == 0, "its contexts to be freed")
    hog(guest, "-d rxe0")  # Only a rise brings a sample early.
    later = server.wait_for("device_used", 0, device="mlx4_1", resource="context")
    assert later.get("device_used_peak", device="mlx4_1", resource="context") == 126

    past = agent.status("--replay")
    assert one(past["processes"], pid=job.pid)["comm"] == "doomed"
    assert one(past["findings"], id="near_wall", device="mlx4_1", wall="uar")
    assert "recent_peak" in finding_ids(agent.status(), "mlx4_1")


def test_a_memlock_limit_too_small_for_rdma(guest, agent):
    hog(guest, "-n cramped -m 1", setup="ulimit -l 64", wrapper=AS_USER)
    finding = one(agent.status()["findings"], id="small_memlock")
    assert "cramped" in finding["text"]
    assert "ulimit" in finding["fix"]


def test_a_port_is_down_but_not_switched_off(guest, agent, afterwards):
    afterwards("ip link set eth0 up; ip link set eth1 carrier on")
    guest.run("ip link set eth0 down; ip link set eth1 carrier off")
    assert one(agent.status()["findings"], id="port_down")["device"] == "rxe1"
