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
