"""`calibrate` on adapters whose limits differ from what the agent takes them to be."""

import json
import signal

import pytest

from tests.lab.acts import AS_NOBODY, one
from tests.lab.harness import Agent, hog, wait_until
from tests.lab.harness.alerts import assert_alerts
from tests.lab.oracles import MIB, growth

pytestmark = pytest.mark.one_kernel

ADAPTERS = {
    "mlx4_0": "connectx3,uar_mib=1",  # 128 UARs
    "mlx5_0": "connectx6,bar=1M,reserved_uars=24,log_max_qp=9,umr=off",  # The agent takes 4 to be reserved.
    "mlx5_1": "connectx6,bar=256K,reserved_uars=9,write_combining=off,umr=off,boot_pages=300,pages_per_qp=2",
}
LIVE_OBJECTS = ("uars", "qps", "cqs", "pds", "uctxs")


@pytest.fixture(scope="module")
def booted_guest(boot_guest):
    with boot_guest(ADAPTERS) as guest:
        yield guest


def calibrate(guest, arguments, wrapper=""):
    outcome = guest.attempt(f"{wrapper} verbscope calibrate --json {arguments}")
    assert outcome.stdout, outcome
    return outcome.status, json.loads(outcome.stdout)


def live(guest, device):
    return {name: guest.ledger(device)[name] for name in LIVE_OBJECTS}


def test_it_finds_the_real_capacity_and_its_lines_work_as_a_config(guest, agent):
    idle = live(guest, "mlx5_0")
    text = agent.run("calibrate mlx5_0")
    assert live(guest, "mlx5_0") == idle
    assert "WRONG" not in text
    assert "taken the limit to be 252" in " ".join(text.split())

    guest.write("/var/tmp/config.yaml", text[text.index("limits:") :])
    configured = Agent(guest, "verbscope --config.file /var/tmp/config.yaml")
    limits = configured.metrics().by("resource", "device_limit", device="mlx5_0")
    assert limits["uar"] == guest.ledger("mlx5_0")["uar_capacity"] == 232
    assert configured.metrics().get("device_headroom", device="mlx5_0", resource="qp") == (
        hog(guest, "-d mlx5_0 -q 999", may_fail=True).got.qps
    )


def test_it_checks_the_agents_figures_and_is_no_incident(guest, agent):
    server = agent.serve("--devices.include mlx5_0", bpf=True)
    before = server.scrape()
    status, result = calibrate(guest, "mlx5_0")
    after = server.next_sample(4)
    refusals = {"name": "device_refusals_total", "resource": "uar"}
    assert after.get(**refusals) > before.get(**refusals)
    assert_alerts([(before, 1), (after, 1)], wanted=[])
    assert agent.failures() == agent.status()["failures"] == []
    assert "firmware_refusals" not in [finding["id"] for finding in agent.status()["findings"]]
    assert guest.run("find /run/verbscope -path '*.d/*'") == ""
    assert guest.attempt("verbscope check").status == 0

    assert status == 0
    assert {check["figure"]: check["right"] for check in result["checks"]} == dict.fromkeys(
        ("contexts", "uars", "uars_of_device", "qps", "queue_bytes"), True
    )
    assert one(result["checks"], figure="uars")["held"] == 232 - guest.ledger("mlx5_0")["uars"]


def test_the_headroom_of_an_idle_device_allows_for_write_combining(agent):
    metrics = agent.metrics()
    uars, contexts = (metrics.by("device", "device_headroom", resource=name) for name in ("uar", "context"))
    assert (contexts["mlx5_0"], contexts["mlx5_1"]) == (uars["mlx5_0"] // 2, uars["mlx5_1"])


def test_without_write_combining_and_within_a_memory_cap(guest):
    status, result = calibrate(guest, "mlx5_1 --max-memory 20MiB")
    assert (status, result["limits"]) == (0, {"device": "mlx5_1", "uar": 55})
    qps = one(result["trials"], resource="qp")
    # Each takes a page of its own and two of the firmware's.
    assert (qps["stopped_by"], 0 < qps["used"] < 20 * MIB / 4096) == ("memory", True)


@pytest.mark.parametrize(("device", "uars"), [("mlx4_0", 128), ("mlx5_0", 232)])
def test_an_ordinary_user(guest, device, uars):
    status, result = calibrate(guest, f"{device} --max-memory 16MiB", f"ulimit -l unlimited; {AS_NOBODY}")
    assert (status, result["limits"]["uar"]) == (0, uars)


@pytest.mark.parametrize(
    ("ulimit", "resource", "wall"), [("-n 120", "uar", "open_files"), ("-l 512", "qp", "memlock")]
)
def test_its_own_limit_is_never_taken_for_the_devices(guest, ulimit, resource, wall):
    status, result = calibrate(guest, "mlx4_0 --max-memory 16MiB", f"ulimit {ulimit}; {AS_NOBODY}")
    assert (status, one(result["trials"], resource=resource)["stopped_by"]) == (3, wall)
    assert result["limits"] == {"device": "mlx4_0"}


def test_nor_is_that_of_a_cgroup_above_its_container(scene, guest):
    scene.cgroup("pod", {"rdma.max": "mlx4_0 hca_handle=20"})
    container = """unshare --cgroup --mount sh -c 'umount /sys/fs/cgroup; mount -t cgroup2 none /sys/fs/cgroup
        exec "$@"' sh"""
    status, result = calibrate(guest, "mlx4_0 --max-memory 4MiB", f"{scene.cgroup('pod/main')}; {container}")
    assert (status, one(result["trials"], resource="uar")["stopped_by"]) == (3, "cgroup_handles")
    assert result["limits"] == {"device": "mlx4_0"}


def test_a_device_in_use_is_refused_untouched(scene, guest):
    scene.lasting_job(7, "-d mlx5_0 -i")
    before = guest.ledger("mlx5_0")
    refused = guest.attempt("verbscope calibrate mlx5_0")
    assert (refused.status, "in use by Slurm job 7" in refused.stderr) == (1, True), refused
    assert "command.CREATE_QP" not in growth(before, guest.ledger("mlx5_0"))
    assert guest.attempt("verbscope calibrate mlx5_9").status == 2


def filling(guest, flags=""):
    """A run that has many QPs to go."""
    idle = guest.ledger("mlx5_1")["qps"]
    run = guest.start(f"exec verbscope calibrate mlx5_1 {flags}")
    wait_until(lambda: guest.ledger("mlx5_1")["qps"] > idle + 50, "calibrate to take QPs")
    return run


def test_a_refusal_that_no_other_process_meets_gives_no_figure(guest):
    run = filling(guest, "--json")
    guest.run(f"prlimit --pid {run.pid} --data={run.memory_bytes('VmData') + MIB}")
    outcome = run.wait()
    assert outcome.status == 3, outcome
    result = json.loads(outcome.stdout)
    assert one(result["trials"], resource="qp")["stopped_by"] == "unknown"
    assert result["limits"] == {"device": "mlx5_1"}


def test_it_releases_everything_when_interrupted(guest):
    idle = live(guest, "mlx5_1")
    run = filling(guest)
    run.signal(signal.SIGTERM)
    outcome = run.wait()
    assert (outcome.status, outcome.stdout, "released" in outcome.stderr) == (-signal.SIGTERM, "", True)
    assert live(guest, "mlx5_1") == idle


def test_it_gives_way_to_a_job_that_starts(guest):
    run = filling(guest)
    hog(guest, "-d mlx5_1 -q 2")
    outcome = run.wait()
    assert (outcome.status, "another process has opened mlx5_1" in outcome.stderr) == (1, True), outcome


def test_the_firmwares_memory_is_shown_and_fit_counts_it(scene, guest, agent):
    def settled(qps):
        wait_until(lambda: guest.ledger("mlx5_1")["firmware_pages"] == 300 + 2 * qps, "the firmware's pages")

    job = scene.lasting_job(1, "-d mlx5_1 -q 400")
    settled(guest.ledger("mlx5_1")["qps"])
    pages = guest.ledger("mlx5_1")["firmware_pages"]
    assert agent.metrics().get("device_firmware_memory_bytes", device="mlx5_1") == pages * 4096
    agent.run("snapshot /var/tmp/job.json")
    job.stop()
    settled(guest.ledger("mlx5_1")["qps"])

    _, answer = agent.fit("--like-from /var/tmp/job.json --processes 10")
    assert answer["need"]["firmware_memory_bytes"] == 10 * 400 * 2 * 4096
