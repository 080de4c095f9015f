"""The self-contained tarball and RPM, each alone in an otherwise empty root."""

import json
import re
import sys

import pytest

from tests.deploy.support.tools import ROOT, need, run
from tests.lab.harness import Metrics, boot, hog
from tests.lab.oracles import verbs_limits

ADAPTERS = {"mlx4_0": "connectx3", "mlx5_0": "connectx6"}


@pytest.fixture(scope="module")
def guest(tmp_path_factory):
    with boot(tmp_path_factory.mktemp("guest"), adapters=ADAPTERS) as guest:
        hog(guest, "-d mlx5_0 -c 2 -q 3")
        yield guest


@pytest.fixture(scope="module")
def tarball_root(tarball, guest):
    (guest.work / "tarball/opt").mkdir(parents=True)
    run("tar", "-xf", tarball, "-C", guest.work / "tarball/opt")
    return guest.work / "tarball"


@pytest.fixture(scope="module")
def rpm_root(rpm, guest):
    need("rpm", root=True)
    # Into an empty database and without --nodeps: this fails if the package requires anything.
    run("rpm", "--root", guest.work / "rpm", "--dbpath=/var/lib/rpm", "--install", rpm)
    return guest.work / "rpm"


@pytest.mark.parametrize("root_name", ["tarball_root", "rpm_root"])
def test_the_program_that_the_unit_names_needs_only_the_kernel(guest, root_name, request):
    root = request.getfixturevalue(root_name)
    (unit,) = root.glob("**/lib/systemd/system/verbscope.service")
    program = re.search(r"^ExecStart=(\S+)", unit.read_text(), flags=re.M)[1]
    guest.run(f"cd {root.name}; for d in proc sys dev; do mkdir $d; mount --rbind /$d $d; done")

    outcome = guest.attempt(f"chroot {root.name} {program} metrics")
    assert outcome.status == 0 and "libibverbs" not in outcome.stderr, outcome.stderr
    metrics = Metrics(outcome.stdout)
    assert metrics.get("owner_used", device="mlx5_0", resource="qp", comm="hog") == 6
    # Only a device's verbs provider can ask for its limits.
    for device in (*ADAPTERS, "rxe0"):
        assert metrics.get("device_limit", device=device, resource="qp") == verbs_limits(guest, device)["qp"]

    # Only libcurl can find that the guest has no agent.
    asked = guest.attempt(f"chroot {root.name} {program} why --job 1 --nodes 127.0.0.1 --http.timeout 2m")
    assert asked.status == 3 and "connection refused" in " ".join((asked.stdout + asked.stderr).split()), (
        asked
    )


def test_the_tarball_runs_from_any_folder_and_loads_nothing_of_the_hosts(guest, tarball_root):
    guest.run(
        "cp -r tarball/opt/verbscope '/run/moved here'; ln -s '/run/moved here/bin/verbscope' /run/link"
    )
    outcome = guest.attempt("LD_DEBUG=libs /run/link metrics")
    assert Metrics(outcome.stdout).get("device_limit", device="mlx4_0", resource="qp")
    loaded = re.findall(r"calling init: (.*)", outcome.stderr)
    assert any("libmlx4" in file for file in loaded)
    assert [file for file in loaded if not file.startswith("/run/moved here/")] == []


def test_bundled_libraries_come_with_their_licences(tarball):
    licences = re.findall(r"bundled/(.+)\.copyright", run("tar", "-tf", tarball))
    assert {"libc6", "libibverbs1", "ibverbs-providers", "libbpf1", "libelf1", "libcurl4"} <= set(licences)
    assert {"civetweb", "libcli11-dev", "nlohmann-json3-dev"} <= set(licences)


def test_the_list_of_components_knows_each_licence(tarball):
    listing = run(sys.executable, ROOT / "scripts/lib/release/list_components.py", tarball, "1", "amd64")
    assert "libcurl4" in {component["name"] for component in json.loads(listing)["components"]}


def test_a_host_folder_without_libibverbs_is_refused_with_the_fix(guest, tarball_root):
    outcome = guest.attempt("VERBSCOPE_HOST_LIBRARIES=/usr/share tarball/opt/verbscope/bin/verbscope metrics")
    assert (outcome.status, outcome.stdout) == (2, "")
    assert "no libibverbs.so.1 in /usr/share. Name the folder" in outcome.stderr


def test_the_hosts_libibverbs_can_take_the_place_of_the_bundled_one(guest, tarball_root):
    settings = "LD_DEBUG=libs VERBSCOPE_HOST_LIBRARIES=/usr/lib/x86_64-linux-gnu"
    outcome = guest.attempt(f"{settings} tarball/opt/verbscope/bin/verbscope metrics")
    assert Metrics(outcome.stdout).get("device_limit", device="mlx4_0", resource="qp")
    loaded = re.findall(r"calling init: (.*(?:ibverbs|mlx4).*)", outcome.stderr)
    assert loaded and all(file.startswith("/usr/lib/x86_64-linux-gnu/") for file in loaded)


def test_the_rpm_declares_the_user_that_its_unit_names(rpm_root):
    need("systemd-sysusers")
    unit = (rpm_root / "usr/lib/systemd/system/verbscope.service").read_text()
    run("systemd-sysusers", f"--root={rpm_root}", "verbscope.conf")
    users = [line.partition(":")[0] for line in (rpm_root / "etc/passwd").read_text().splitlines()]
    assert users == re.findall(r"^User=(.*)", unit, flags=re.M) == ["_verbscope"]


def test_an_rpm_upgrade_keeps_the_config(rpm, rpm_root):
    config = rpm_root / "etc/verbscope/verbscope.yaml"
    config.write_text("owners: {max: 5}\n")
    run("rpm", "--root", rpm_root, "--dbpath=/var/lib/rpm", "--upgrade", "--replacepkgs", rpm)
    assert config.read_text() == "owners: {max: 5}\n"
