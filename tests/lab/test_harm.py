"""No job's call may fail, and no unload of a driver may be undone, because of the agent."""

from tests.lab.acts import AS_NOBODY
from tests.lab.harness import Agent, hog
from tests.lab.oracles import growth, verbs_limits


def opens_during(guest, action):
    """How often mlx5_0 was opened, by its own account: a probe takes two UARs. Also the action's result."""
    before = guest.ledger("mlx5_0")
    result = action()
    return growth(before, guest.ledger("mlx5_0")).get("command.ALLOC_UAR", 0) / 2, result


def test_no_device_is_opened_under_a_cgroup_limit_that_a_job_shares(guest, agent, cgroup):
    limit = verbs_limits(guest, "mlx5_0")["qp"]
    cgroup("job", {"rdma.max": "mlx5_0 hca_handle=3"})
    hog(guest, "-d mlx5_0 -c 2 -q 1", setup=cgroup("job/ranks"))

    for wrapper in ("", "unshare --cgroup"):
        beside_the_job = Agent(guest, f"{cgroup('job/shell')}; {wrapper} verbscope")
        opens, metrics = opens_during(guest, beside_the_job.metrics)
        assert opens == 0
        assert metrics.get("collector_problems", collector="verbs", cause="deferred") == 1
        assert metrics.get("device_limit", device="mlx5_0", resource="qp") is None
        assert metrics.get("device_limit", device="mlx4_0", resource="qp") is not None

    opens, metrics = opens_during(guest, agent.metrics)
    assert (opens, metrics.get("device_limit", device="mlx5_0", resource="qp")) == (1, limit)


def test_commands_take_the_maxima_from_a_running_agent(guest, agent):
    limit = verbs_limits(guest, "mlx5_0")["qp"]
    agent.serve()
    for user in ("", AS_NOBODY):
        opens, metrics = opens_during(guest, Agent(guest, f"{user} verbscope").metrics)
        assert (opens, metrics.get("device_limit", device="mlx5_0", resource="qp")) == (0, limit)


def test_unloaded_modules_stay_unloaded(boot_guest):
    with boot_guest({"mlx4_0": "connectx3"}) as guest, guest.one_cpu():

        def is_loaded(module):
            return any(line.startswith(f"{module} ") for line in guest.read("/proc/modules").splitlines())

        guest.run("""rdma link delete rxe0; rdma link delete rxe1
            rmmod rdma_ucm rdma_cm iw_cm ib_cm rdma_rxe mlx5_ib""")
        # With so long an interval, it is the polls that meet the unloaded modules first.
        server = Agent(guest).serve(interval="1h")
        for _ in range(3):
            guest.run("modprobe mlx4_ib")
            server.wait_for("device_used", 0, device="mlx4_0", resource="context")
            guest.run("rmmod mlx4_ib ib_uverbs ib_core")
            server.wait_for("device_info", None, device="mlx4_0")
            assert not is_loaded("ib_core")
