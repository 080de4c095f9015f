"""The image archive, and its amd64 image under containerd."""

import pytest

from tests.deploy.support.tools import ROOT, need, run
from tests.lab.harness import NO_BPF, Metrics, wait_until
from tests.lab.oracles import verbs_limits
from tests.release.artefacts import MACHINES, VERSION, elf_architectures, image_archive, tarball
from tests.release.hosts import LIBRARIES, host_with_verbs
from tests.release.oci import unpack_images

NAME = f"localhost/verbscope:{VERSION}"


def test_the_archive_has_each_architectures_tarball_under_its_platform(tmp_path):
    images = unpack_images(image_archive(), tmp_path)
    assert images.keys() == {f"linux/{architecture}" for architecture in MACHINES}
    for architecture in MACHINES:
        image = images[f"linux/{architecture}"]
        assert elf_architectures(image.root) == {image.config["architecture"]} == {architecture}
        run("tar", "-C", image.root / "opt", "--compare", "-f", tarball(architecture))


@pytest.fixture(scope="module")
def guest(guest_with_adapters):
    need("containerd", "ctr", "runc")
    guest = guest_with_adapters
    guest.run("mount --make-rshared /; mount -t tmpfs none /var/lib")
    guest.start(f"containerd --config {ROOT}/tests/deploy/support/cluster/containerd.toml 2>/dev/null")
    wait_until(lambda: guest.attempt("ctr version").status == 0, "containerd", 300, 1)
    guest.run(f"ctr images import --all-platforms {image_archive()}", timeout=600)
    return guest


def mount(source, target):
    return f"--mount type=bind,src={source},dst={target},options=rbind:ro"


def run_metrics(guest, options=""):
    devices = " ".join(f"--device {node}" for node in guest.run("ls /dev/infiniband/uverbs*").split())
    command = f"ctr run --rm --net-host {devices} {options} {NAME} agent verbscope metrics {NO_BPF}"
    outcome = guest.attempt(command, timeout=300)
    assert outcome.status == 0, outcome
    return Metrics(outcome.stdout), outcome.stderr


def test_containerd_imports_both_platforms_and_runs_its_own(guest):
    assert "linux/amd64,linux/arm64" in guest.run(f"ctr images list name=={NAME}")
    metrics, _ = run_metrics(guest)
    assert metrics.get("build_info", version=VERSION) == 1
    assert metrics.get("device_limit", device="mlx5_0", resource="qp") == verbs_limits(guest, "mlx5_0")["qp"]


def test_the_image_takes_the_hosts_verbs_stack_from_a_mounted_folder(guest):
    without_its_own = mount("/var/lib/empty", "/opt/verbscope/lib/verbscope/verbs")
    host = mount(f"{host_with_verbs('trixie')}{LIBRARIES}", "/etc/verbscope/host-libraries")
    guest.run("mkdir /var/lib/empty")
    metrics, messages = run_metrics(guest, f"{without_its_own} {host}")
    assert metrics.get("device_limit", device="mlx4_0", resource="qp") == verbs_limits(guest, "mlx4_0")["qp"]
    assert "libibverbs" not in messages
