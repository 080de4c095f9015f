"""What the tests of several folders share."""

import subprocess
from collections.abc import Iterator
from pathlib import Path

import pytest

from tests.cli.node import Node

LONGEST_GROUPS = ("test_cluster", "linux-6.12", "test_deb", "incidents")


@pytest.fixture
def node(tmp_path: Path) -> Iterator[Node]:
    """A made-up node with the devices mlx5_0 and mlx5_1."""
    started: list[subprocess.Popen[bytes]] = []
    node = Node(tmp_path, started)
    node.add_device("mlx5_0")
    node.add_device("mlx5_1")
    yield node
    for process in started:
        process.kill()
        process.wait()


def _group_of(item: pytest.Item) -> str | None:
    """Names the guest, or the other costly fixtures, that the test shares with others."""
    if item.path.parent.name == "deploy":
        return "incidents" if "incidents" in item.fixturenames else item.path.stem
    if item.path.parent.name != "lab" or "booted_guest" not in item.fixturenames:
        return None
    kernel = item.callspec.params["kernel"]
    return f"{item.path.stem}-{kernel}" if hasattr(item.module, "booted_guest") else f"linux-{kernel}"


def _rank_of(item: pytest.Item) -> tuple[int, str]:
    group = _group_of(item) or ""
    if group in LONGEST_GROUPS:
        return LONGEST_GROUPS.index(group), group
    return len(LONGEST_GROUPS) + (not group), group


@pytest.hookimpl(hookwrapper=True)
def pytest_collection_modifyitems(items: list[pytest.Item]) -> Iterator[None]:
    """Keeps the tests that share a guest in one process, when pytest-xdist spreads them over several.

    The longest groups start first and single tests last, so that the processes end together.
    """
    for item in items:
        if group := _group_of(item):
            item.add_marker(pytest.mark.xdist_group(group))
    yield
    items.sort(key=_rank_of)
