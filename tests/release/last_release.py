"""The packages of the last release, built from its commit."""

import shutil
import tempfile
from pathlib import Path

from tests.deploy.support.tools import ROOT, need, run

from .cache import cached

COMMIT = "30c6253"


def _build(folder: Path) -> None:
    need("git", "ninja", "dpkg-shlibdeps", "rpmbuild")
    with tempfile.TemporaryDirectory() as source:
        build = Path(source, "build")
        run("git", "-C", ROOT, "archive", f"--output={source}/source.tar", COMMIT)
        run("tar", "-C", source, "-xf", f"{source}/source.tar")
        # The optimizer has no part in an upgrade, and takes most of a build's time.
        options = ["-DBUILD_TESTING=OFF", "-DCMAKE_BUILD_TYPE=None"]
        run("cmake", "-S", source, "-B", build, "-G", "Ninja", *options)
        run("cmake", "--build", build, "--target", "verbscope")
        run("cpack", "--config", build / "CPackConfig.cmake")
        for package in (build / "packages").glob("verbscope*"):
            shutil.copy(package, folder)


def last_release(pattern: str) -> Path:
    (package,) = cached(f"release-{COMMIT}", _build).glob(pattern)
    return package
