"""Finds the files of the release under test, and looks into them."""

import os
import re
from pathlib import Path

import pytest

from tests.deploy.support.tools import ROOT

VERSION = re.findall(r"project\(verbscope VERSION (\S+)", (ROOT / "CMakeLists.txt").read_text())[0]
# Debian's and OCI's name of each architecture, and the kernel's.
MACHINES = {"amd64": "x86_64", "arm64": "aarch64"}
_ELF_MACHINES = {62: "amd64", 183: "arm64"}


def dist_folder() -> Path:
    if not (folder := os.environ.get("VERBSCOPE_DIST")):
        pytest.fail(
            "Run scripts/release, or set VERBSCOPE_DIST to a folder that it has built.", pytrace=False
        )
    return Path(folder).resolve()


def deb(architecture: str) -> Path:
    return dist_folder() / f"verbscope_{VERSION}_{architecture}.deb"


def rpm(architecture: str) -> Path:
    return dist_folder() / f"verbscope-{VERSION}-1.{MACHINES[architecture]}.rpm"


def tarball(architecture: str) -> Path:
    return dist_folder() / f"verbscope-{VERSION}-linux-{MACHINES[architecture]}.tar.gz"


def image_archive() -> Path:
    return dist_folder() / f"verbscope-{VERSION}-image.oci.tar"


def elf_architectures(folder: Path) -> set[str]:
    """Of all the programs and libraries below a folder."""
    headers = (file.read_bytes()[:20] for file in folder.rglob("*") if file.is_file())
    machines = (int.from_bytes(header[18:], "little") for header in headers if header.startswith(b"\x7fELF"))
    return {_ELF_MACHINES.get(machine, str(machine)) for machine in machines}
