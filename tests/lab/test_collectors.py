"""What reading costs the firmware, and the collectors beside the resource counts."""

from collections import Counter

import pytest

from tests.lab.harness import hog, wait_until
from tests.lab.oracles import assert_clean_exposition, growth, rdma_rows

PORT_STATE_COMMANDS = {"command.MAD_IFC", "command.QUERY_HCA_VPORT_CONTEXT", "command.ACCESS_REG"}


@pytest.mark.core
def test_a_steady_sample_sends_no_firmware_command(guest, agent):
    hog(guest, "-d mlx4_0 -q 50 -m 5 + -d mlx5_0 -q 50 -m 5 -s 5000")
    server = agent.serve()
    assert server.next_sample().by("device", "owner_used", comm="hog", resource="qp") == {
        "mlx4_0": 50,
        "mlx5_0": 50,
    }

    def commands_of_two_samples():
        before = {device: guest.ledger(device) for device in ("mlx4_0", "mlx5_0")}
        server.next_sample(2)
        changed = {name for device, ledger in before.items() for name in growth(ledger, guest.ledger(device))}
        return {name for name in changed if name.startswith("command.")}

    # Port state is read once a minute, and so may fall into one of the rounds.
    quietest, other = sorted((commands_of_two_samples() for _ in range(2)), key=len)
    assert quietest == set()
    assert other <= PORT_STATE_COMMANDS


def test_sizing_qps_keeps_to_the_command_budget(guest, agent):
    hog(guest, "-d mlx5_0 -q 200 + -d mlx5_2 -q 1")
    before = guest.ledger("mlx5_0")
    agent.serve("--sample.firmware-commands 50", interval="1h")
    assert 0 < growth(before, guest.ledger("mlx5_0"))["command.QUERY_QP"] <= 50


def test_counters_are_opt_in_and_equal_sysfs(guest, agent):
    exchange = "ibv_rc_pingpong -d rxe0 -g 1 -n 10"
    guest.start(f"exec {exchange}")
    wait_until(lambda: guest.attempt(f"{exchange} 127.0.0.1").status == 0, "an exchange over Soft-RoCE")
    assert agent.metrics().select("port_hardware_events_total") == []

    metrics = agent.metrics("--collector.counters")
    assert_clean_exposition(metrics.text)
    for device in ("rxe0", "mlx4_0", "mlx5_0"):
        listing = guest.run(f"cd /sys/class/infiniband/{device}/ports/1/hw_counters; grep . *")
        wanted = {name: int(value) for name, value in (line.split(":") for line in listing.split())}
        del wanted["lifespan"]
        assert metrics.by("counter", "port_hardware_events_total", device=device) == wanted
    assert metrics.get("port_hardware_events_total", device="rxe0", counter="sent_pkts") > 0
    assert metrics.by("direction", "port_data_bytes_total", device="mlx5_0") == {"receive": 0, "transmit": 0}
    assert metrics.get("port_events_total", device="mlx5_0", counter="symbol_error") == 0


def test_qp_states_are_opt_in_and_equal_rdma_resource(guest, agent):
    hog(guest, "-d mlx5_0 -q 7")
    assert agent.metrics().select("device_qps") == []

    series = agent.metrics("--collector.qp_states").select("device_qps", device="mlx5_0")
    wanted = Counter((qp["type"], qp["state"]) for qp in rdma_rows(guest, "qp", "mlx5_0"))
    assert wanted["RC", "INIT"] == 7
    # Debian's `rdma` is too old to ask for the QPs of the driver's own type.
    listed = {(qp["type"], qp["state"]): count for qp, count in series if qp["type"] != "DRIVER"}
    assert listed == wanted
    assert sum(count for _, count in series) <= guest.ledger("mlx5_0")["qps"]


def test_debug_switches_and_log_lines(guest, agent, setting):
    server = agent.serve()
    assert server.scrape().select("debug_enabled") == []
    logged = server.scrape().total("kernel_log_lines_total", module="mlx4_core")

    setting("/sys/module/mlx4_core/parameters/debug_level", 1)
    setting("/proc/sys/kernel/printk_devkmsg", "on\n")
    guest.run("for n in {1..25}; do echo mlx4_core 0000:00:02.0: line $n; echo ext4: $n; done >/dev/kmsg")

    server.wait_for("debug_enabled", 1, module="mlx4_core", parameter="debug_level")
    server.wait_for("kernel_log_lines_total", logged + 25, module="mlx4_core")
