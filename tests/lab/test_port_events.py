"""What befalls a port or an adapter under a job is kept, and set beside that job."""

import pytest

from tests.lab.acts import add_rxe, driver_scripts, job_owner, one, pci_address, picked, remove_rxe
from tests.lab.harness import wait_until
from tests.lab.oracles import growth

pytestmark = pytest.mark.one_kernel

# On a loaded node the agent pauses for up to ten seconds between two polls.
LONGEST_POLL_SECONDS = 12


def events_of(agent, job):
    return agent.why(f"--job {job}")[1].get("device_events", [])


def is_critical(guest):
    return guest.attempt("verbscope check --leftovers").status == 2


def test_a_loss_of_a_link_is_told_to_its_job_alone(scene, guest, agent):
    guest.run(f"{add_rxe('cut')}; {add_rxe('off')}")
    scene.afterwards(f"{remove_rxe('cut')}; {remove_rxe('off')}")
    server = agent.serve_with_defaults("--devices.include cut --devices.include off --devices.include rxe0")
    jobs = [
        scene.lasting_job(job, f"-d {device} -q 1") for job, device in ((7, "off"), (8, "cut"), (9, "rxe0"))
    ]
    assert agent.why("--job 7")[0] == 1

    cut = "ip link set off-net down; ip link set cut-net carrier off"
    began, is_down = map(float, guest.run(f"date +%s.%N; {cut}; date +%s.%N").split())
    for device in ("off", "cut"):
        server.wait_for("port_link_downs_total", 1, device=device)
    guest.run("ip link set off-net up; ip link set cut-net carrier on")
    for job, device in ((7, "off"), (8, "cut")):
        loss = wait_until(lambda job=job: [it for it in events_of(agent, job) if "until" in it], "the loss")[
            0
        ]
        assert picked(loss, "change", "device", "port", "owners") == (
            "link_down",
            device,
            1,
            [job_owner(job)],
        )
        assert began - LONGEST_POLL_SECONDS < loss["since"] < is_down < loss["until"]
        assert f"Port 1 of {device} lost its link" in agent.run(f"job {job}")
        assert one(agent.status()["findings"], id="link_down", device=device)["severity"] == "warning"
        assert agent.why(f"--job {job}")[0] == 3
    assert (agent.why("--job 9")[0], events_of(agent, 9)) == (1, [])

    # Soft-RoCE cannot take a device from under a program, so the command would wait for the job.
    jobs[1].stop()
    guest.run("rdma link delete cut")
    assert one(agent.why()[1]["device_events"], change="device_removed")["device"] == "cut"
    assert not is_critical(guest)


@pytest.mark.parametrize("cut", ["down", "carrier off"])
def test_an_agent_at_rest_does_not_wake_until_a_link_is_lost(scene, guest, agent, cut):
    guest.run(add_rxe("cut"))
    scene.afterwards(remove_rxe("cut"))
    scene.lasting_job(7, "-d cut -q 1")
    server = agent.serve_with_defaults("--devices.include cut --sample.interval 10m")

    def wakes():
        counts = guest.run(f"grep -h ^voluntary /proc/{server.process.pid}/task/*/status").split()[1::2]
        return sum(map(int, counts))

    def rests():
        before = wakes()
        guest.run("sleep 3")
        return wakes() == before

    wait_until(rests, "the agent to rest")
    began, is_down = map(float, guest.run(f"date +%s.%N; ip link set cut-net {cut}; date +%s.%N").split())
    server.wait_for("port_link_downs_total", 1, device="cut")
    assert began - 2 < one(events_of(agent, 7), change="link_down")["since"] < is_down


def test_an_adapter_that_leaves_the_bus_under_a_job_is_critical_until_it_is_back(scene, guest, agent):
    rescan = "echo 1 >/sys/bus/pci/rescan; chmod 666 /dev/infiniband/*"
    address = pci_address(guest, "mlx5_2")
    scene.afterwards(rescan)
    server = agent.serve("--devices.include mlx5_2")
    scene.lasting_job(91, "-d mlx5_2 -q 1")
    server.next_sample(2)

    guest.run(f"echo 1 >/sys/bus/pci/devices/{address}/remove")
    server.wait_for("device_fault", 1, device="mlx5_2", cause="device_removed")
    finding = one(agent.status()["findings"], id="device_removed")
    assert finding["severity"] == "critical"
    assert "left the PCI bus" in finding["text"] and "Slurm job 91" in finding["text"]
    assert is_critical(guest)

    guest.run(rescan)
    server.wait_for("device_fault", None)
    assert not is_critical(guest)
    assert "until" in one(events_of(agent, 91), change="device_removed")


def test_unbinding_the_driver_is_a_fault_only_from_under_a_job(scene, guest, agent):
    unbind, bind = driver_scripts(guest, "mlx5_2")
    scene.afterwards(bind)
    server = agent.serve("--devices.include mlx5_2")
    for ends_first in (True, False):
        job = scene.lasting_job(1, "-d mlx5_2 -q 1")
        server.next_sample(2)
        if ends_first:
            job.stop()
        guest.run(unbind)
        assert is_critical(guest) != ends_first
        guest.run(bind)
        assert not is_critical(guest)


def test_a_fault_in_the_real_log_is_critical_with_no_agent_until_the_driver_is_bound_again(
    scene, guest, agent
):
    address, driver = pci_address(guest, "mlx5_2"), "/sys/bus/pci/drivers/mlx5_core"
    scene.afterwards("dmesg --clear; chmod 666 /dev/infiniband/*")
    guest.run(f"echo 'mlx5_core {address}: poll_health:810:(pid 0): Fatal error 1 detected' >/dev/kmsg")
    assert is_critical(guest)
    guest.run(f"echo {address} >{driver}/unbind; echo {address} >{driver}/bind")
    assert not is_critical(guest)


def test_without_the_hooks_the_error_counters_are_read_only_when_a_job_comes_or_goes(scene, guest, agent):
    def readings():
        return growth(start, guest.ledger("mlx5_0")).get("command.QUERY_Q_COUNTER", 0)

    server = agent.serve("--devices.include mlx5_0")
    start = guest.ledger("mlx5_0")
    job = scene.lasting_job(1, "-d mlx5_0 -q 1")
    server.next_sample(2)
    at_its_start = readings()
    server.next_sample(3)
    assert 0 < at_its_start == readings()
    job.stop()
    server.next_sample(2)
    assert readings() > at_its_start
    assert events_of(agent, 1) == []
