"""The tarball's own rdma-core, and a host's in its place. The mlx4 provider plays the vendor's."""

import re
import shlex

import pytest

from tests.deploy.support.tools import run
from tests.lab.harness import NO_BPF, Metrics
from tests.lab.oracles import verbs_limits
from tests.release.artefacts import tarball
from tests.release.hosts import LIBRARIES, host_with_verbs

# Each has a C library that is older than the bundled one, as old, or newer; and rdma-core 33, 44 or 56.
HOSTS = ("bullseye", "bookworm", "trixie")
LINK = "/etc/verbscope/host-libraries"


@pytest.fixture(scope="module")
def guest(guest_with_adapters):
    """With the tarball in whole/, and without its mlx4 provider in lacking/."""
    work = guest_with_adapters.work
    for folder, options in {"whole": [], "lacking": ["--exclude=libmlx4-*"]}.items():
        (work / folder).mkdir()
        run("tar", "-C", work / folder, *options, "-xf", tarball("amd64"))
    for folder in ("proc", "sys", "dev", "opt", "host", "etc/verbscope", "etc/libibverbs.d"):
        (work / "container" / folder).mkdir(parents=True)
    return guest_with_adapters


@pytest.fixture(scope="module")
def true_limits(guest):
    return {device: verbs_limits(guest, device)["qp"] for device in ("mlx4_0", "mlx5_0", "rxe0", "rxe1")}


def read_limits(guest, root, bundle, setup=""):
    """Runs the bundle in `root`, and gives each device's limit on QPs, and the standard error."""
    script = f"""
        cd {root}
        for folder in proc sys dev; do mount --rbind /$folder $folder; done
        mount --bind /mnt/{bundle} opt
        mount -t tmpfs none etc/verbscope
        {setup}
        exec chroot . /opt/verbscope/bin/verbscope metrics {NO_BPF}"""
    outcome = guest.attempt(f"unshare --mount sh -ec {shlex.quote(script)}")
    assert outcome.status == 0, outcome
    return Metrics(outcome.stdout).by("device", "device_limit", resource="qp"), outcome.stderr


def loaded_by_the_program(trace):
    """chroot's own libraries come first in the trace."""
    return re.findall(r"calling init: (.*)", trace.partition("transferring control: chroot")[2])


def test_the_bundled_providers_all_load_and_open_each_device(guest, true_limits):
    limits, trace = read_limits(guest, host_with_verbs("bookworm"), "whole", "export LD_DEBUG=libs")
    assert limits == true_limits
    loaded = loaded_by_the_program(trace)
    assert all(file.startswith("/opt/verbscope/") for file in loaded)
    providers = re.findall(r"/lib(\w+)-rdmav65\.so", " ".join(loaded))
    assert {"bnxt_re", "ionic", "efa", "irdma", "mlx5"} <= set(providers)


@pytest.mark.parametrize("has_config", [True, False])
def test_a_device_without_a_provider_costs_only_its_limits_and_no_warning(guest, true_limits, has_config):
    setup = "" if has_config else "mount -t tmpfs none etc"
    limits, messages = read_limits(guest, host_with_verbs("bookworm"), "lacking", setup)
    assert limits == {device: limit for device, limit in true_limits.items() if device != "mlx4_0"}
    assert "libibverbs" not in messages.replace("libibverbs has no provider", "")


@pytest.mark.parametrize("suite", HOSTS)
def test_a_link_puts_the_hosts_stack_in_place_of_the_bundled_one(guest, true_limits, suite):
    setup = f"ln -s {LIBRARIES} .{LINK}; export LD_DEBUG=libs"
    limits, trace = read_limits(guest, host_with_verbs(suite), "lacking", setup)
    assert limits == true_limits
    assert "Warning" not in trace
    loaded = loaded_by_the_program(trace)
    assert f"{LIBRARIES}/libibverbs.so.1" in loaded
    assert sum("libmlx4" in file for file in loaded) == sum("libibverbs.so" in file for file in loaded) == 1
    assert (f"{LIBRARIES}/libc.so.6" in loaded) == (suite == "trixie")


@pytest.mark.parametrize("suite", HOSTS)
def test_a_container_needs_only_the_hosts_library_folder(guest, true_limits, suite):
    setup = f"mount --bind {host_with_verbs(suite)}{LIBRARIES} host; export VERBSCOPE_HOST_LIBRARIES=/host"
    assert read_limits(guest, "container", "lacking", setup) == (true_limits, "")


def test_an_empty_variable_overrules_the_link(guest):
    setup = f"ln -s {LIBRARIES} .{LINK}; export VERBSCOPE_HOST_LIBRARIES="
    limits, _ = read_limits(guest, host_with_verbs("bookworm"), "lacking", setup)
    assert "mlx5_0" in limits and "mlx4_0" not in limits


def test_a_provider_outside_the_folder_is_named_in_the_usual_variable(guest, true_limits):
    setup = f"""
        mount --bind {host_with_verbs("bookworm")}{LIBRARIES} host
        cp -L host/libibverbs/libmlx4-* etc/verbscope/
        mount -t tmpfs none host/libibverbs
        export VERBSCOPE_HOST_LIBRARIES=/host RDMAV_DRIVERS=/etc/verbscope/libmlx4"""
    limits, messages = read_limits(guest, "container", "lacking", setup)
    assert limits == {"mlx4_0": true_limits["mlx4_0"]}
    assert "(mlx5_0): libibverbs has no provider" in messages and "mlx4" not in messages
