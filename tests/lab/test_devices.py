"""Which devices there are, what they are, and what they hold."""

import pytest

from tests.lab.acts import add_rxe, driver_scripts, pci_address, remove_rxe
from tests.lab.harness import AGENT_PORT, hog, prometheus, wait_until
from tests.lab.oracles import (
    MIB,
    assert_attributed,
    assert_clean_exposition,
    growth,
    rdma_rows,
    rdma_summary,
    verbs_limits,
)


def test_soft_roce_workload_reaches_prometheus(guest, agent, tmp_path):
    server = agent.serve()
    workload = hog(guest, "-c 2 -q 2 -D 512 -C 1000 -m 1 -s 1048576")
    metrics = server.next_sample(2)
    job = {"job_name": "verbscope", "static_configs": [{"targets": [guest.address(AGENT_PORT)]}]}
    wanted = {
        'device_used{device="rxe0",resource="context"}': 2,
        'owner_used{device="rxe0",comm="hog",resource="context"}': 2,
        'owner_used{device="rxe0",comm="hog",resource="qp"}': 4,
        'device_buffer_bytes{device="rxe0",queue="qp"}': 1_343_488,
        'device_buffer_bytes{device="rxe0",queue="cq"}': 270_336,
        'device_registered_bytes{device="rxe0"}': 2 * MIB,
    }
    with prometheus(tmp_path, {"global": {"scrape_interval": "1s"}, "scrape_configs": [job]}) as store:
        wait_until(lambda: store.query("up == 1"), "a scrape")
        got = {query: [value for _, value in store.query(f"verbscope_{query}")] for query in wanted}

    assert got == {query: [value] for query, value in wanted.items()}
    assert_clean_exposition(metrics.text)
    assert_attributed(metrics)
    assert [row["pid"] for row in rdma_rows(guest, "context", "rxe0")] == [workload.pid] * 2
    assert sum(counts["context"] for counts in rdma_summary(guest).values()) == 2


@pytest.mark.core
def test_counts_limits_and_identity_of_every_device(guest, agent):
    hog(guest, "-d rxe0 -c 2 -q 3 -m 4 + -d mlx4_0 -c 3 -q 2 -m 1 + -d mlx5_0 -c 2 -q 5 -m 2")
    metrics = agent.metrics()

    summary = rdma_summary(guest)
    # `rdma` misses some of the mlx5 driver's own queues.
    for device in ("mlx5_0", "mlx5_1", "mlx5_2"):
        ledger = guest.ledger(device)
        summary[device] |= {"qp": ledger["qps"], "cq": ledger["cqs"]}
    assert set(metrics.by("device", "device_info")) == set(summary)
    for device, counts in summary.items():
        used = metrics.by("resource", "device_used", device=device)
        assert {resource: used[resource] for resource in used.keys() - {"uar", "ah"}} == counts, device
        assert metrics.get("port_active", device=device, port="1") == 1
    assert_attributed(metrics)

    for device, driver in {"rxe0": "rxe", "mlx4_0": "mlx4", "mlx5_0": "mlx5"}.items():
        limits = verbs_limits(guest, device)
        assert len(limits) == 5
        assert limits.items() <= metrics.by("resource", "device_limit", device=device).items()
        assert metrics.get("device_limit_info", device=device, resource="qp", basis="reported") == 1
        assert metrics.get("device_headroom", device=device, resource="qp") == (
            limits["qp"] - summary[device]["qp"]
        )
        assert metrics.get("device_info", device=device, driver=driver) == 1
    assert metrics.get("device_limit", device="rxe0", resource="uar") is None

    ((identity, _),) = metrics.select("device_info", device="mlx5_0")
    assert identity["pci_address"] == pci_address(guest, "mlx5_0")
    assert identity["firmware"] == guest.read("/sys/class/infiniband/mlx5_0/fw_ver").strip()
    assert identity["function"] == "pf"


@pytest.mark.core
def test_devices_come_go_and_are_renamed(guest, agent, afterwards):
    server = agent.serve()
    afterwards(remove_rxe("renamed") + "; " + remove_rxe("late"))

    guest.run(add_rxe("late"))
    server.wait_for("device_limit", verbs_limits(guest, "late")["qp"], device="late", resource="qp")
    workload = hog(guest, "-d late -q 3")

    guest.run("rdma dev set late name renamed")
    metrics = server.wait_for("owner_used", 3, device="renamed", resource="qp", comm="hog")
    assert 'device="late"' not in metrics.text

    workload.stop()
    guest.run("rdma link delete renamed")
    assert 'device="renamed"' not in server.wait_for("device_info", None, device="renamed").text


def test_an_adapter_that_is_bound_later_gets_its_limits(guest, agent, afterwards):
    unbind, bind = driver_scripts(guest, "mlx5_2")
    afterwards(bind)
    guest.run(unbind)
    server = agent.serve()
    assert server.scrape().get("device_info", device="mlx5_2") is None

    guest.run(bind)
    server.wait_for("device_limit", 256, device="mlx5_2", resource="qp")
    server.wait_for("device_used", guest.ledger("mlx5_2")["uars"], device="mlx5_2", resource="uar")


def test_excluded_devices_are_never_read_and_configured_limits_win(guest, agent):
    guest.write(
        "/var/tmp/config.yaml",
        """
        devices: {include: ["mlx*"], exclude: ["mlx?_[12]"]}
        limits: [{device: "mlx4_*", qp: 100, registered_bytes: 1GiB}]
        """,
    )
    before = {device: guest.ledger(device) for device in ("mlx4_1", "mlx5_1")}
    metrics = agent.metrics("--config.file /var/tmp/config.yaml --collector.counters")

    assert set(metrics.by("device", "device_info")) == {"mlx4_0", "mlx5_0"}
    assert [growth(ledger, guest.ledger(device)) for device, ledger in before.items()] == [{}, {}]
    assert metrics.get("device_limit_info", device="mlx4_0", resource="qp", basis="configured") == 1
    assert metrics.get("device_headroom", device="mlx4_0", resource="qp") == (
        100 - rdma_summary(guest)["mlx4_0"]["qp"]
    )
    assert metrics.by("device", "device_registered_limit_bytes") == {"mlx4_0": 1024 * MIB}
