"""What the tests of several folders share."""

import subprocess
from collections.abc import Iterator
from pathlib import Path

import pytest

from tests.cli.node import Node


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


# Before pytest-xdist's own hook, which reads the marks.
@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items: list[pytest.Item]) -> None:
    """Keeps the tests that share a guest in one process, when pytest-xdist spreads them over several."""
    for item in items:
        kernel = item.callspec.params.get("kernel") if hasattr(item, "callspec") else None
        if kernel is not None:
            item.add_marker(pytest.mark.xdist_group(f"linux-{kernel}"))
        elif item.path.parent.name == "deploy":
            item.add_marker(pytest.mark.xdist_group(item.path.stem))
