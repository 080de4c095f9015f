"""One guest for each kernel, shared by all tests, each of which leaves it as it found it."""

import contextlib
import os
import platform
import shutil
from pathlib import Path

import pytest

from tests.lab.harness import AGENT_PORT, ARM64_KERNELS, DEFAULT_KERNEL, NO_BPF, Agent, agent_binary, boot
from tests.lab.scene import scene_in
from tests.lab.two_hosts import TwoHosts
from tests.lab.watched import watching

pytest.register_assert_rewrite("tests.lab.oracles")

ADAPTERS = {
    "mlx4_0": "connectx3",  # 1,024 UARs
    "mlx4_1": "connectx3,uar_mib=1",  # 256 UARs
    "mlx4_2": "connectx3,uar_mib=2,blueflame=off,cqe_bytes=32,clock=off,part=25418",  # 512 UARs
    "mlx5_0": "connectx6",  # 8,188 UARs
    "mlx5_1": "connectx6,bar=256K,umr=off",  # 60 UARs
    "mlx5_2": "connectx6,log_max_qp=8,umr=off",  # 256 QPs; the one that tests move and unbind
}
# A UAR is a page of the host's, so with pages of 16 KiB the same numbers take four times the BAR.
ADAPTERS_FOR_16K_PAGES = ADAPTERS | {
    "mlx4_0": "connectx3,uar_mib=16",
    "mlx4_1": "connectx3,uar_mib=4",
    "mlx4_2": "connectx3,uar_mib=8,blueflame=off,cqe_bytes=32,clock=off,part=25418",
    "mlx5_1": "connectx6,bar=1M,umr=off",
}

FULL_KERNELS = os.environ.get("LAB_KERNELS", DEFAULT_KERNEL).split()
CORE_KERNELS = [name for name in os.environ.get("LAB_CORE_KERNELS", "").split() if name not in FULL_KERNELS]


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line(
        "markers", "one_kernel(name): a lab test that runs only on that kernel, or on the last of LAB_KERNELS"
    )
    config.addinivalue_line(
        "markers", "also_on(name): a lab test that has a case for that one of LAB_CORE_KERNELS"
    )
    config.addinivalue_line("markers", "arm64: a lab test that a release runs on arm64, besides the core")


def pytest_collection_modifyitems(config: pytest.Config, items: list[pytest.Item]) -> None:
    """Leaves out the tests that are not for a kernel, by the marks `one_kernel`, `also_on` and `core`."""

    def is_wanted(item: pytest.Item) -> bool:
        kernel = item.callspec.params.get("kernel") if hasattr(item, "callspec") else None
        if mark := item.get_closest_marker("one_kernel"):
            return kernel in (mark.args or FULL_KERNELS[-1:])
        if any(kernel in mark.args for mark in item.iter_markers("also_on")):
            return True
        return kernel not in CORE_KERNELS or item.get_closest_marker("core") is not None

    config.hook.pytest_deselected(items=[item for item in items if not is_wanted(item)])
    items[:] = filter(is_wanted, items)


@pytest.fixture(scope="session", params=FULL_KERNELS + CORE_KERNELS)
def kernel(request):
    return request.param


@pytest.fixture(scope="session", autouse=True)
def lab_can_run() -> None:
    if platform.machine() != "x86_64" or not (shutil.which("qemu-system-x86_64") and shutil.which("apt-get")):
        pytest.skip("the lab needs Debian 12 on x86-64, with QEMU")


@pytest.fixture(scope="session")
def boot_guest(kernel, tmp_path_factory):
    """For a module that needs other adapters, or cannot undo what it does: it overrides `booted_guest`."""

    @contextlib.contextmanager
    def start(adapters=ADAPTERS_FOR_16K_PAGES if kernel == "arm64-16k" else ADAPTERS, **how):
        package = Path(os.environ["VERBSCOPE_ARM64_DEB"]) if kernel in ARM64_KERNELS else None
        programs = {} if package else {"verbscope": agent_binary()}
        work = tmp_path_factory.mktemp(f"linux-{kernel}-")
        with boot(
            work, kernel=kernel, adapters=adapters, ports=[AGENT_PORT], programs=programs, **how
        ) as guest:
            if package:
                guest.install(package)
            yield guest

    return start


@pytest.fixture(scope="session")
def booted_guest(boot_guest):
    with boot_guest() as guest:
        yield guest


@pytest.fixture
def scene(booted_guest):
    with scene_in(booted_guest) as scene:
        yield scene


@pytest.fixture
def guest(scene):
    return scene.guest


@pytest.fixture
def agent(guest):
    return Agent(guest)


@pytest.fixture(params=["", NO_BPF], ids=["bpf", "no-bpf"])
def either_agent(guest, request):
    """For a figure that must be the same with the census and without."""
    return Agent(guest, f"verbscope {request.param}")


@pytest.fixture
def afterwards(scene):
    return scene.afterwards


@pytest.fixture
def cgroup(scene):
    return scene.cgroup


@pytest.fixture
def setting(scene):
    return scene.setting


@pytest.fixture(scope="module")
def watched_node(booted_guest):
    with watching(booted_guest) as node:
        yield node


@pytest.fixture
def watched(watched_node):
    """In place of `scene` and `agent`, for all tests of a module. A test's jobs are killed when it ends."""
    yield watched_node
    watched_node.kill_jobs()


@pytest.fixture
def hosts(watched):
    """For a module whose `booted_guest` has built them."""
    hosts = TwoHosts(watched.guest)
    yield hosts
    watched.kill_jobs()
    hosts.repair()
