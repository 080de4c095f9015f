"""The alert rules, fed with what the agent says of a real kernel and real jobs."""

import pytest

from tests.lab.harness import NO_BPF, Agent
from tests.lab.harness.alerts import LONG_HOURS, assert_alerts
from tests.lab.mpi import running_alltoall

pytestmark = pytest.mark.one_kernel

# The lab's other adapters are made small on purpose, and so are smaller than their peers.
SOUND_DEVICES = "--devices.include=rxe* --devices.include=mlx?_0"


def test_an_mpi_job_fires_nothing_unlike_a_job_that_dies(scene, agent):
    server = agent.serve(SOUND_DEVICES, bpf=True)
    idle = server.next_sample()
    with running_alltoall(scene, job=7, ranks=4):
        running = server.next_sample(2)
    ended = server.wait_for("owner_processes", None, slurm_job_id="7")
    assert running.get("owner_processes", slurm_job_id="7") == 4
    assert running.get("owner_used", resource="qp", slurm_job_id="7") >= 4 * 3
    assert_alerts([(idle, 1), (running, LONG_HOURS), (ended, 1)], wanted=[])

    scene.doomed_job(8, "-d mlx5_0 -m 1", ulimit="-l 0")
    server.wait_for("owner_recent_failures", 1, slurm_job_id="8")
    failed = server.wait_for("owner_processes", None, slurm_job_id="8")
    assert_alerts([(ended, 1), (failed, 1)], wanted=["VerbscopeCallsFailed"])


def test_a_link_that_flaps_between_two_readings_fires(guest, agent, afterwards):
    server = agent.serve(SOUND_DEVICES)
    steady = server.scrape()
    afterwards("ip link set eth1 carrier on")
    guest.run("for n in 1 2 3; do ip link set eth1 carrier off; ip link set eth1 carrier on; done")
    server.wait_for("port_link_downs_total", 3, device="rxe1")
    flapped = server.next_sample(2)
    assert flapped.by("device", "port_link_downs_total") == {"rxe0": 0, "rxe1": 3, "mlx4_0": 0, "mlx5_0": 0}
    assert_alerts([(steady, 1), (flapped, 1)], wanted=["VerbscopePortFlapping"])


def test_a_device_without_a_provider_fires_nothing(guest):
    hide_providers = """unshare -m sh -c 'mount -t tmpfs none /etc/libibverbs.d && exec verbscope "$@"' sh"""
    metrics = Agent(guest, hide_providers).metrics(f"{SOUND_DEVICES} {NO_BPF}")
    assert metrics.get("collector_problems", collector="verbs", cause="unavailable")
    assert metrics.get("device_limit", device="rxe0", resource="qp") is None
    assert_alerts([(metrics, 1)], wanted=[])
