"""A missing privilege costs only the figures that need it, and the agent says why, once."""

from collections import Counter

import pytest

from tests.lab.acts import AS_NOBODY, AS_USER, without
from tests.lab.harness import Agent, hog
from tests.lab.oracles import assert_attributed, verbs_limits


@pytest.mark.parametrize(
    ("wrapper", "denied"),
    [
        pytest.param(without("sys_ptrace"), {"procfs"}, id="ptrace"),
        pytest.param(without("dac_read_search", "dac_override"), {"procfs"}, id="read-search"),
        pytest.param(without("syslog", "sys_admin"), {"kernel_log"}, id="syslog"),
        pytest.param(without("net_admin", "ipc_lock", "net_raw"), set(), id="unneeded"),
        pytest.param(AS_NOBODY, {"procfs", "kernel_log", "debugfs", "verbs"}, id="all"),
    ],
)
def test_each_privilege_missing(guest, afterwards, wrapper, denied):
    hog(guest, "-d mlx5_0 -c 2 -q 5 -m 1 + -d mlx4_1 -c 26 -i", wrapper=AS_USER)
    limit = verbs_limits(guest, "mlx5_0")["qp"]
    ledger = guest.ledger("mlx5_0")
    afterwards("chmod 666 /dev/infiniband/*")
    guest.run("chmod 600 /dev/infiniband/*")

    server = Agent(guest, f"{wrapper} verbscope").serve("--peak.file ''")
    metrics = server.next_sample(2)

    assert set(metrics.by("collector", "collector_problems", cause="denied")) >= denied
    failed = {name for name, success in metrics.by("collector", "collector_success").items() if not success}
    assert denied <= failed <= denied | ({"debug_switches"} if wrapper == AS_NOBODY else set())
    assert metrics.get("owner_used", device="mlx5_0", resource="qp", comm="hog") == 10
    assert metrics.get("device_used", device="mlx4_1", resource="context") == 26
    assert metrics.get("device_limit", device="mlx5_0", resource="qp") == (
        None if "verbs" in denied else limit
    )
    # Only a process's mappings tell which of the firmware's UARs are its own.
    assert_attributed(metrics, unknown=[("mlx5_0", "uar")] if wrapper == without("sys_ptrace") else [])

    # What cannot be read is left out, never guessed.
    blind = "debugfs" in denied
    uars = metrics.get("device_used", device="mlx5_0", resource="uar")
    assert uars == (None if blind else ledger["uars"])
    room = metrics.get("device_headroom", device="mlx4_1", resource="context")
    assert room == (None if blind else 100)

    complaints = Counter(line.split(" ", 1)[1] for line in server.log().splitlines() if "level=warn" in line)
    assert set(complaints.values()) == ({1} if denied else set())
