"""The arm64 packages in an arm64 guest, with pages of 4 KiB and of 16 KiB."""

import contextlib
import json
import os
import subprocess
import sys
import tarfile
from pathlib import Path

import pytest

from tests.lab.acts import AS_NOBODY, AS_USER, MANY_FILES, one, picked
from tests.lab.harness import AGENT_PORT, NO_BPF, Agent, boot, hog, is_ready, scrape, wait_until
from tests.lab.harness.guest import LAB
from tests.lab.oracles import (
    MIB,
    assert_attributed,
    growth,
    mapped_bytes,
    pinned_bytes,
    rdma_by_comm,
    rdma_rows,
    verbs_limits,
)
from tests.lab.scene import scene_in

DEB, TARBALL, IMAGE = "verbscope_*_arm64.deb", "verbscope-*-linux-aarch64.tar.gz", "verbscope-*.oci.tar"
PAGE_BYTES = {"arm64-4k": 4096, "arm64-16k": 16384}
ADAPTERS = {"mlx4_0": "connectx3,uar_mib=1", "mlx5_0": "connectx6,bar=1M,umr=off"}


def artefact(pattern):
    (path,) = Path(os.environ["VERBSCOPE_DIST"]).resolve().glob(pattern)
    return path


@contextlib.contextmanager
def guest_with_package(kernel, folders):
    with boot(folders.mktemp(kernel), kernel=kernel, adapters=ADAPTERS, ports=[AGENT_PORT]) as guest:
        guest.install(artefact(DEB))
        yield guest


@pytest.fixture(scope="module", params=PAGE_BYTES)
def booted_guest(request, tmp_path_factory):
    with guest_with_package(request.param, tmp_path_factory) as guest:
        assert (guest.run("uname -m").strip(), guest.page_bytes) == ("aarch64", PAGE_BYTES[request.param])
        yield guest


@pytest.fixture
def guest(booted_guest):
    with scene_in(booted_guest):
        yield booted_guest


@pytest.mark.parametrize(("device", "flags"), [("mlx4_0", "-i"), ("mlx5_0", "-q 1")])
def test_headroom_is_the_number_of_contexts_that_then_fit(guest, device, flags):
    hog(guest, f"-d {device} -c 10 {flags}")
    said = Agent(guest).metrics().get("device_headroom", device=device, resource="context")

    got = hog(guest, f"-d {device} -c 999 {flags}", setup=MANY_FILES, may_fail=True).got
    assert got.failed
    # The last context on mlx5 opens, and then gets no QP.
    assert said == (got.qps if device == "mlx5_0" else got.contexts) > 0


def test_qp_headroom_follows_how_many_qps_share_a_uar(guest):
    ledger = guest.ledger("mlx5_0")
    hog(guest, f"-d mlx5_0 -i -c {ledger['uar_capacity'] - ledger['uars'] - 3}", setup=MANY_FILES)
    workload = hog(guest, "-d mlx5_0 -q 1 -g q")
    process = one(Agent(guest).status()["processes"], pid=workload.pid)
    said = one(process["headroom"], device="mlx5_0", resource="qp")
    assert picked(said, "wall", "count") == ("uar", workload.grow().qps - 1)


def test_bytes_on_soft_roce_are_what_is_mapped_and_pinned(guest):
    workload = hog(guest, "-c 2 -q 3 -D 512 -C 1000 -m 2 -s 100000")
    for flags in ("", NO_BPF):
        metrics = Agent(guest).metrics(flags)
        assert metrics.total("owner_buffer_bytes", comm="hog") == mapped_bytes(guest, workload.pid)
        assert metrics.get("owner_registered_bytes", comm="hog") == 400_000
        assert metrics.get("owner_pinned_bytes", comm="hog") == pinned_bytes(guest, workload.pid)


def test_perftest_holds_what_rdma_resource_says(guest):
    command = "exec ib_write_bw -F -d rxe0 -x 1 -q 3 -D 600"
    server = guest.start(command)
    wait_until(lambda: guest.run("ss -Hltn 'sport = 18515'"), "perftest to listen")
    client = guest.start(f"{command} 127.0.0.1")

    def is_connected():
        states = sorted(qp["state"] for qp in rdma_rows(guest, "qp", "rxe0") if "pid" in qp)
        return states == ["RTR"] * 3 + ["RTS"] * 3  # The server only receives.

    wait_until(is_connected, "perftest to connect its QPs")
    guest.run(f"kill -STOP {server.pid} {client.pid}")

    metrics = Agent(guest).metrics()
    held = {name: by_comm["ib_write_bw"] for name, by_comm in rdma_by_comm(guest, "rxe0").items() if by_comm}
    assert metrics.by("resource", "owner_used", comm="ib_write_bw") == held
    assert metrics.total("owner_registered_bytes") == sum(
        mr["mrlen"] for mr in rdma_rows(guest, "mr", "rxe0")
    )
    assert metrics.total("owner_buffer_bytes") == sum(mapped_bytes(guest, it.pid) for it in (server, client))
    assert_attributed(metrics)


def assert_reads_every_device(guest, agent):
    """Only a device's verbs provider gives its limits, and only the census gives the bytes of DEVX queues."""
    idle = guest.ledger("mlx5_0")
    hog(guest, "-n first -d mlx5_0 -v 3")
    held = growth(idle, guest.ledger("mlx5_0"))
    hog(guest, "-n second -d mlx5_0 -v 2")

    metrics = agent.metrics()
    used = metrics.by("resource", "owner_used", comm="first")
    assert picked(used, "qp", "uar") == picked(held, "qps", "uars")
    # hog gives each DEVX queue a page for its doorbell record, within the queue's own umem.
    assert (
        metrics.get("owner_buffer_bytes", comm="first", queue="qp") == held["qp_bytes"] + 3 * guest.page_bytes
    )
    for device in (*ADAPTERS, "rxe0"):
        assert metrics.get("device_limit", device=device, resource="qp") == verbs_limits(guest, device)["qp"]


def agent_alone_in(guest, folder, program):
    """The program in a root that has nothing but the files of this folder, and the kernel's."""
    guest.run(f"cp -a {folder} /run/; cd /run/{folder}; mkdir -p proc sys dev")
    mounts = f"for d in proc sys dev; do mount --rbind /$d /run/{folder}/$d; done"
    return Agent(guest, f"""unshare --mount sh -c '{mounts}; exec chroot /run/{folder} "$@"' - {program}""")


def test_the_tarball_needs_only_the_kernel(guest):
    with tarfile.open(artefact(TARBALL)) as tarball:
        tarball.extractall(guest.work / "tarball")
    assert_reads_every_device(guest, agent_alone_in(guest, "tarball", "/verbscope/bin/verbscope"))


def unpack_arm64_image(archive, folder):
    """Returns the image's config."""

    def blob(descriptor):
        return archive.extractfile(f"blobs/{descriptor['digest'].replace(':', '/')}")

    (image,) = json.load(archive.extractfile("index.json"))["manifests"]
    (ours,) = (it for it in json.load(blob(image))["manifests"] if it["platform"]["architecture"] == "arm64")
    manifest = json.load(blob(ours))
    for layer in manifest["layers"]:
        with tarfile.open(fileobj=blob(layer)) as files:
            files.extractall(folder)
    return json.load(blob(manifest["config"]))


def test_the_images_arm64_half_runs(guest):
    with tarfile.open(artefact(IMAGE)) as archive:
        config = unpack_arm64_image(archive, guest.work / "image")
    assert config["architecture"] == "arm64"
    (program,) = config["config"]["Entrypoint"]
    assert_reads_every_device(guest, agent_alone_in(guest, "image", program))


def test_the_service_records_a_failure_under_its_restrictions(booted_guest):
    """The unit filters system calls, and arm64 has other ones. This is the guest's last test."""
    guest, address = booted_guest, booted_guest.address(AGENT_PORT)
    with guest.one_cpu():
        guest.run("systemd-machine-id-setup; ln -s /dev/null /etc/systemd/system/getty.target")
        guest.write("/run/lab/init", "/lib/systemd/systemd --unit=verbscope.service\n")
        wait_until(lambda: is_ready(address), "the service", 300, 1)
        wait_until(lambda: scrape(address).get("failures_dropped_total") == 0, "the hooks", pause=1)

        flags = f"-d mlx5_0 -m 1 -s {8 * MIB} -x"
        pid = hog(guest, flags, setup="ulimit -l 1024", wrapper=AS_USER, may_fail=True).pid
        (failure,) = Agent(guest, f"{AS_NOBODY} verbscope").wait_for_failures(f"--pid {pid}")
    assert picked(failure, "call", "wall", "requested_bytes", "limit") == (
        "ibv_reg_mr",
        "memlock",
        8 * MIB,
        MIB,
    )
    assert scrape(address).total("collector_problems") == 0


def test_every_program_and_library_is_aligned_for_pages_of_64_kib(tmp_path):
    """No guest has such pages, and a kernel that does cannot load a file with a smaller alignment."""
    subprocess.run(["dpkg-deb", "--extract", artefact(DEB), tmp_path], check=True)
    subprocess.run(["tar", "-xf", artefact(TARBALL), "-C", tmp_path], check=True)
    files = [file for file in tmp_path.rglob("*") if file.is_file() and file.read_bytes()[:4] == b"\x7fELF"]
    assert {"verbscope", "libc.so.6"} <= {file.name for file in files}
    for file in files:
        headers = subprocess.check_output(["readelf", "--wide", "--program-headers", file], text=True)
        alignments = [int(line.split()[-1], 16) for line in headers.splitlines() if " LOAD " in line]
        assert min(alignments) >= 65536, file


def test_linux_6_1_has_the_census_and_says_why_it_sees_no_calls(tmp_path_factory):
    with guest_with_package("arm64-6.1", tmp_path_factory) as guest:
        agent = Agent(guest)
        assert_reads_every_device(guest, agent)
        metrics = agent.serve_with_defaults().scrape()
        answer = guest.attempt("verbscope why")
    assert metrics.by("cause", "collector_problems", collector="failures") == {"unavailable": 1}
    assert metrics.get("collector_success", collector="failures") == 1
    assert answer.status == 3
    assert "on arm64 that takes Linux 6.4" in " ".join(answer.stdout.split())


# With pages of 4 KiB the arithmetic is that of x86-64, so fewer tests do.
@pytest.mark.parametrize(
    ("name", "files"),
    [
        pytest.param("arm64-4k", ["test_failure_causes.py", "test_real_ucx.py"], id="arm64-4k"),
        pytest.param("arm64-16k", ["."], id="arm64-16k"),
    ],
)
def test_the_labs_core(name, files):
    """In a pytest of its own, because the lab chooses its kernels before the tests are collected."""
    settings = {"LAB_KERNELS": name, "LAB_CORE_KERNELS": ""}
    settings["VERBSCOPE_ARM64_DEB"] = str(artefact(DEB))
    # The arm64 root has only Debian's UCX.
    command = [sys.executable, "-m", "pytest", *files, "-m", "core or arm64", "-k", "not conda-forge"]
    done = subprocess.run(command, cwd=LAB, env=os.environ | settings, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    assert "skipped" not in done.stdout.splitlines()[-1]
