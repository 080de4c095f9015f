"""The .deb, installed by apt in a minimal Debian 12 that a guest then boots with its own systemd."""

import contextlib
import json
import re
import shlex

import pytest

from tests.cli.web import HASH, PASSWORD, make_ca
from tests.deploy.support.busy_node import start_workloads
from tests.deploy.support.systemd_host import (
    IN_ROOT,
    boot_systemd,
    root_with_package,
    scrape_service,
    service_property,
    wait_for_the_hooks,
    wait_for_the_service,
)
from tests.deploy.support.tools import ROOT
from tests.lab.acts import AS_NOBODY, AS_USER
from tests.lab.harness import AGENT_PORT, Agent, Metrics, Process, boot, hog, wait_until
from tests.lab.oracles import verbs_limits

ADAPTERS = {"mlx4_0": "connectx3", "mlx5_0": "connectx6", "mlx5_1": "connectx6"}
# These describe the agent's own run, or count from its start.
OWN_METRICS = ("agent_", "collector_duration", "sample_age", "device_used_peak", "kernel_log_lines")
OWN_METRICS += ("device_failures", "failures_dropped")
# This differs from one moment to the next.
OWN_METRICS += ("host_memory_available",)
DAC_READ_SEARCH, SYS_PTRACE, SYS_ADMIN, SYSLOG, PERFMON, BPF = (1 << bit for bit in (2, 19, 21, 34, 38, 39))
ALWAYS_NEEDED = DAC_READ_SEARCH | SYS_PTRACE | SYSLOG | PERFMON | BPF
DROP_INS = "/proc/1/root/etc/systemd/system/verbscope.service.d"
MANUAL = "".join((ROOT / "docs" / page).read_text() for page in ("slurm.md", "web.md"))


@pytest.fixture(scope="module")
def clean_root(deb, tmp_path_factory):
    with root_with_package(deb, tmp_path_factory.mktemp("debian")) as root:
        yield root


@pytest.fixture(scope="module")
def guest(clean_root, tmp_path_factory):
    work = tmp_path_factory.mktemp("guest")
    # One CPU throughout, because systemd and dpkg decide when the service attaches and detaches its hooks.
    with boot(work, adapters=ADAPTERS, ports=[AGENT_PORT]) as guest, guest.one_cpu():
        guest.run("rdma system set netns exclusive")
        boot_systemd(guest, clean_root)
        yield guest


def override_from_the_manual(guest, setting):
    """Overrides the unit with the manual's example that has this setting."""
    (drop_in,) = (text for text in re.findall(r"```ini\n(.*?)```", MANUAL, flags=re.S) if setting in text)
    guest.run(f"mkdir -p {DROP_INS}")
    guest.write(f"{DROP_INS}/override.conf", drop_in)


def forget_the_user(guest):
    guest.run("cd /proc/1/root/etc; sed -i /^_verbscope:/d passwd shadow group gshadow")


def ordinary_user(guest):
    return Agent(guest, f"{IN_ROOT} {AS_NOBODY} verbscope")


def die_of_memlock(guest):
    """Returns the pid of a process that has come and gone, once an ordinary user can see why it failed."""
    flags = "-d mlx5_0 -m 1 -s 8388608 -x"
    pid = hog(guest, flags, setup="ulimit -l 1024", wrapper=AS_USER, may_fail=True).pid
    (failure,) = ordinary_user(guest).wait_for_failures(f"--pid {pid}")
    assert (failure["call"], failure["errno"], failure["wall"]) == ("ibv_reg_mr", "ENOMEM", "memlock")
    return pid


@pytest.fixture(scope="module")
def dead_job(guest):
    wait_for_the_hooks(guest)
    return die_of_memlock(guest)


def service_status(guest):
    return Process(guest, int(service_property(guest, "MainPID"))).status_fields()


def figures(metrics):
    return {
        (name, *sorted(labels.items())): value
        for name, labels, value in metrics.series
        if not name.startswith(OWN_METRICS)
    }


def test_the_package_holds_what_an_operator_looks_for(clean_root):
    for file in (
        "etc/verbscope/verbscope.yaml",
        "usr/share/man/man1/verbscope.1.gz",
        "usr/share/bash-completion/completions/verbscope",
        "usr/share/doc/verbscope/alerts.md",
        "usr/share/verbscope/alerts.yaml",
        "usr/share/verbscope/incidents.yaml",
        "usr/share/verbscope/alertmanager.yml",
        "usr/share/verbscope/verbscope.tmpl",
        "usr/share/verbscope/dashboards/verbscope-fleet.json",
        "usr/share/verbscope/slurm/nhc.conf",
    ):
        assert (clean_root / file).stat().st_size > 0
    for script in ("prolog", "epilog"):
        assert (clean_root / "usr/share/verbscope/slurm" / script).stat().st_mode & 0o777 == 0o755


def test_the_package_brings_what_asking_an_agent_needs(guest):
    asked = guest.attempt(f"{IN_ROOT} verbscope why --job 1 --nodes 127.0.0.1 --http.timeout 2m --json")
    assert [node["answered"] for node in json.loads(asked.stdout)["nodes"]] == [True], asked


def test_the_service_starts_at_boot_under_its_restrictions(guest):
    fields = service_status(guest)
    assert set(fields["Uid"].split()) == {guest.run(f"{IN_ROOT} id -u _verbscope").strip()} != {"0"}
    assert (fields["NoNewPrivs"], fields["Seccomp"]) == ("1", "2")
    assert int(fields["CapBnd"], 16) == ALWAYS_NEEDED | SYS_ADMIN


def test_the_service_gives_the_same_figures_as_root_does(guest):
    start_workloads(guest)
    hog(guest, "-d mlx4_0 -c 2 -q 3 -f")
    hog(guest, "-d rxe0 -q 2 -t")
    guest.run("ip netns add tenant; rdma dev set mlx5_1 netns tenant")
    hog(guest, "-d mlx5_1 -q 5", wrapper="ip netns exec tenant")
    # A device that is new to the service needs its uverbs node, which did not exist at the start.
    guest.run("ip link add eth2 up type dummy; rdma link add rxe2 type rxe netdev eth2")

    # The service's brief context on a new device would show in the other's figures.
    def has_read_limits():
        return {"rxe2", "mlx5_1"} <= scrape_service(guest).by("device", "device_limit", resource="qp").keys()

    wait_until(has_read_limits, "the service to read the new limits", pause=1)
    unrestricted = Metrics(guest.run(f"{IN_ROOT} verbscope metrics"))
    assert unrestricted.by("device", "owner_used", resource="qp", scope="process") == {
        "mlx4_0": 6,
        "mlx5_0": 9,
        "mlx5_1": 5,
        "rxe0": 2,
    }
    assert unrestricted.get("device_limit", device="rxe2", resource="qp")
    assert set(unrestricted.by("collector", "collector_success").values()) == {1}

    wanted = figures(unrestricted)
    # On a timeout, the comparison below shows what differs.
    with contextlib.suppress(AssertionError):
        wait_until(lambda: figures(scrape_service(guest)) == wanted, "the service's next sample", 120, 1)
    restricted = scrape_service(guest)
    assert figures(restricted) == wanted
    # Soft-RoCE logs each link that is added.
    assert restricted.get("kernel_log_lines_total", module="rdma_rxe") > 0
    assert service_property(guest, "NRestarts") == "0"
    assert "mlx5_0" in guest.run(f"{IN_ROOT} verbscope status --replay")


def test_an_ordinary_user_can_read_what_the_service_keeps(guest):
    assert "mlx5_0" in ordinary_user(guest).run("status --replay")
    assert "the running agent's figures" in " ".join(ordinary_user(guest).run("status").split())


def test_an_ordinary_user_still_has_the_failure_and_its_moment_after_a_restart(guest, dead_job):
    user = ordinary_user(guest)
    incidents = f"{IN_ROOT} {AS_NOBODY} find /run/verbscope -name '*-failed.json'"
    (incident,) = wait_until(lambda: guest.run(incidents).split(), "the failure's snapshot", pause=1)
    restarted_at = float(guest.run("date +%s.%N"))
    guest.run(f"{IN_ROOT} systemctl restart verbscope")
    wait_for_the_hooks(guest)

    status, answer = user.why(f"--pid {dead_job}")
    assert (status, answer["recording"], len(answer["failures"])) == (0, True, 1)
    for file in ("", incident):
        assert user.status(f"--replay {file}")["taken_at"] < restarted_at


def test_the_service_starts_under_a_filter_that_lacks_clone3(guest):
    """As with EL8's systemd, whose @system-service is older than that call."""
    assert "clone3" in service_property(guest, "SystemCallFilter").split()
    guest.run(f"mkdir -p {DROP_INS}")
    guest.write(f"{DROP_INS}/el8.conf", "[Service]\nSystemCallFilter=~clone3\n")
    guest.run(f"{IN_ROOT} sh -ec 'systemctl daemon-reload; systemctl restart verbscope'")
    assert "clone3" not in service_property(guest, "SystemCallFilter").split()
    wait_for_the_hooks(guest)
    assert int(service_status(guest)["Threads"]) > 1
    guest.run(f"rm -r {DROP_INS}")


def test_a_site_can_keep_the_record_to_one_group(guest, dead_job):
    override_from_the_manual(guest, "StateDirectoryMode")
    guest.run(f"{IN_ROOT} sh -ec 'systemctl daemon-reload; systemctl restart verbscope'")
    wait_for_the_service(guest)

    status, answer = ordinary_user(guest).why()
    assert (status, answer["failures"]) == (3, [])
    assert "denied" in guest.attempt(f"{ordinary_user(guest).command} status --replay").stderr.lower()
    member = Agent(guest, f"{IN_ROOT} setpriv --reuid=65534 --regid=65534 --groups=_verbscope verbscope")
    assert [failure["pid"] for failure in member.failures()] == [dead_job]
    assert "mlx5_0" in member.run("status --replay")
    guest.run(f"rm -r {DROP_INS}")


def test_removal_stops_the_service_and_a_new_install_starts_it_with_the_old_config_and_record(
    guest, dead_job
):
    config = "/etc/verbscope/verbscope.yaml"
    guest.write(f"/proc/1/root{config}", "devices: {include: [rxe1]}\n")
    guest.run(f"{IN_ROOT} dpkg --remove verbscope")
    assert service_property(guest, "MainPID") == "0"

    guest.run(f"{IN_ROOT} dpkg --install /root/verbscope.deb")
    wait_for_the_service(guest)
    assert scrape_service(guest).by("device", "device_info") == {"rxe1": 1}
    # A command reads the same file without being told to.
    assert Metrics(guest.run(f"{IN_ROOT} verbscope metrics")).by("device", "device_info") == {"rxe1": 1}
    assert [failure["pid"] for failure in ordinary_user(guest).failures()] == [dead_job]


def test_the_service_has_tls_passwords_and_ipv6_with_the_manuals_files_which_are_roots_alone(guest):
    web_config, config = re.findall(r"```yaml\n(.*?)```", (ROOT / "docs/web.md").read_text(), flags=re.S)[:2]
    (guest.work / "web.yaml").write_text(web_config.replace("$2y$10$...", HASH))
    ca = make_ca(guest.work)
    for name in ("node", "prometheus"):
        ca.issue(name)
    folder, files = "/proc/1/root/etc/verbscope", "web.yaml node.crt node.key ca.crt"
    guest.write(f"{folder}/verbscope.yaml", config)
    guest.run(f"install -m 600 {files} {folder}; {IN_ROOT} systemctl restart verbscope")

    curl = f"curl -fsS --cacert ca.crt --cert prometheus.crt --key prometheus.key https://[::1]:{AGENT_PORT}/metrics"
    with_password = f"{curl} --user 'prometheus:{PASSWORD}'"
    wait_until(lambda: "verbscope_device_info" in guest.attempt(with_password).stdout, "a scrape", 300, 1)
    assert "401" in guest.attempt(curl).stderr
    # A command reads the same config, and must not need the key.
    assert "mlx5_0" in ordinary_user(guest).run("status")
    guest.run(f"cd {folder}; rm {files}")


def test_a_purge_leaves_no_file(guest):
    guest.run(f"{IN_ROOT} dpkg --purge verbscope")
    assert guest.run(f"{IN_ROOT} find /etc /usr/bin /lib/systemd /lib/sysusers.d -name 'verbscope*'") == ""
    assert guest.run(f"{IN_ROOT} find /var/lib /run -maxdepth 1 -name verbscope") == ""


def test_the_tarball_runs_under_its_unit_as_the_manual_installs_it(guest, tarball):
    commands = re.search(r"^tar -C /opt [^`]*", MANUAL, flags=re.M)[0]
    forget_the_user(guest)
    override_from_the_manual(guest, "~CAP_SYS_ADMIN")
    guest.run(f"cp {tarball} /proc/1/root/; ln -s /opt/verbscope/bin/verbscope /proc/1/root/usr/bin/")
    guest.run(f"{IN_ROOT} sh -ec {shlex.quote(commands)}", timeout=300)
    wait_for_the_hooks(guest)

    assert int(service_status(guest)["CapBnd"], 16) == ALWAYS_NEEDED
    hog(guest, "-d mlx4_0 -c 7 -i", wrapper="setpriv --reuid=1001")
    limit = verbs_limits(guest, "mlx4_0")["qp"]

    def sees_it():
        metrics = scrape_service(guest)
        idle = metrics.total("owner_idle_contexts", device="mlx4_0")
        return (idle, metrics.get("device_limit", device="mlx4_0", resource="qp")) == (7, limit)

    wait_until(sees_it, "another user's contexts, and the device's limit", 120, 1)
    die_of_memlock(guest)
