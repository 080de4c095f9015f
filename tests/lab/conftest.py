"""One guest for each kernel, shared by all tests, each of which leaves it as it found it."""

import os
import platform
import shutil
from pathlib import PurePosixPath

import pytest

from tests.lab.harness import AGENT_PORT, DEFAULT_KERNEL, Agent, agent_binary, boot

pytest.register_assert_rewrite("tests.lab.oracles")

ADAPTERS = {
    "mlx4_0": "connectx3",  # 1,024 UARs
    "mlx4_1": "connectx3,uar_mib=1",  # 256 UARs
    "mlx4_2": "connectx3,uar_mib=2,blueflame=off,cqe_bytes=32,clock=off,part=25418",  # 512 UARs
    "mlx5_0": "connectx6",  # 8,188 UARs
    "mlx5_1": "connectx6,bar=256K,umr=off",  # 60 UARs
    "mlx5_2": "connectx6,log_max_qp=8,umr=off",  # 256 QPs; the one that tests move and unbind
}

FULL_KERNELS = os.environ.get("LAB_KERNELS", DEFAULT_KERNEL).split()
CORE_KERNELS = [name for name in os.environ.get("LAB_CORE_KERNELS", "").split() if name not in FULL_KERNELS]


def pytest_collection_modifyitems(config: pytest.Config, items: list[pytest.Item]) -> None:
    """On the core kernels, only the tests that are marked `core` run."""

    def is_wanted(item: pytest.Item) -> bool:
        kernel = item.callspec.params.get("kernel") if hasattr(item, "callspec") else None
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
def booted_guest(kernel, tmp_path_factory):
    with boot(
        tmp_path_factory.mktemp(f"linux-{kernel}-"),
        kernel=kernel,
        adapters=ADAPTERS,
        ports=[AGENT_PORT],
        programs={"verbscope": agent_binary()},
    ) as guest:
        yield guest


@pytest.fixture
def afterwards(booted_guest):
    """Takes scripts to run, last first, once the test's processes are gone."""
    scripts = ["rm -rf /run/verbscope /var/tmp/* /var/log/*"]
    yield scripts.append
    booted_guest.stop_all()
    booted_guest.run("\n".join(reversed(scripts)))


@pytest.fixture
def guest(booted_guest, afterwards):
    return booted_guest


@pytest.fixture
def agent(guest):
    return Agent(guest)


@pytest.fixture
def cgroup(guest, afterwards):
    """Makes a cgroup with some of its files set, and returns the shell line that joins it."""
    root = PurePosixPath("/sys/fs/cgroup")
    afterwards(
        f"find {root} -mindepth 1 -type d ! -name lab -delete; echo -rdma >{root}/cgroup.subtree_control"
    )

    def make(path, settings=None):
        lines = [f"mkdir -p {root / path}"]
        for parent in reversed(PurePosixPath(path).parents):
            lines.append(f"echo +rdma +memory >{root / parent}/cgroup.subtree_control")
        lines += [f"echo '{value}' >{root / path / name}" for name, value in (settings or {}).items()]
        guest.run("\n".join(lines))
        return f"echo $$ >{root / path}/cgroup.procs"

    return make


@pytest.fixture
def setting(guest, afterwards):
    """Changes a kernel setting for the length of the test."""

    def change(path, value):
        afterwards(f"echo {guest.read(path).strip()} >{path}")
        guest.write(path, value)

    return change
