"""Real UCX against the adapter's ledger, by each of the three ways in which queues are known."""

import pytest

from tests.lab import ucx
from tests.lab.acts import one
from tests.lab.harness import NO_BPF, NO_CENSUS
from tests.lab.oracles import assert_attributed, assert_right_or_absent, ledger_figures, queue_figures


@pytest.mark.parametrize(
    ("build", "devx"),
    [
        pytest.param("debian", True, id="debian-devx", marks=pytest.mark.arm64),
        pytest.param("debian", False, id="debian-verbs", marks=pytest.mark.one_kernel),
        pytest.param("conda-forge", True, id="conda-forge-devx", marks=pytest.mark.core),
        pytest.param("conda-forge", False, id="conda-forge-verbs", marks=pytest.mark.one_kernel),
    ],
)
def test_each_owner_has_what_the_ledger_gained(scene, agent, kernel, build, devx):
    server = agent.serve_with_defaults(NO_CENSUS)
    perftest = ucx.stalled_perftest(scene, build, devx, jobs=(1, 2))
    assert bool(perftest.gained.get("qps_devx")) == devx
    truth = ledger_figures(perftest.gained, owners=2)
    if kernel == "5.10":
        del truth["srqs"]  # Its netlink counts none.

    # With no flag, `status` is the agent's, which counts by its hooks. Linux 5.10 has no type information for
    # modules, and so no census.
    methods = {"": "calls"} if kernel == "5.10" else {"": "calls", "--collector.objects": "census"}
    for flags, method in methods.items():
        process = one(agent.status(flags)["processes"], pid=perftest.client_pid)
        assert process["devices"]["mlx5_0"]["methods"]["cq_bytes"] == method
        metrics = agent.metrics(flags) if flags else server.scrape()
        for job in "12":
            assert_right_or_absent(queue_figures(metrics, slurm_job_id=job), truth, present=truth)
        assert_attributed(metrics)

    # Nothing tells which of the two jobs has which DEVX QP, nor that the CQs have entries of 128 bytes.
    blind = agent.metrics(NO_BPF)
    for job in "12":
        assert_right_or_absent(
            queue_figures(blind, slurm_job_id=job), truth, present=["cqs"] if devx else ["cqs", "qps"]
        )
    # The statistics of Linux 5.10 cannot tell a DEVX QP from one that was refused.
    qps = None if devx and kernel == "5.10" else scene.guest.ledger("mlx5_0")["qps"]
    assert blind.get("device_used", device="mlx5_0", resource="qp") == qps
    assert blind.select("device_buffer_bytes", device="mlx5_0") == []
