"""Builds container images with buildah. None has a RUN step, so no container runs on the host."""

import json
import re
import shutil
import tempfile
from collections.abc import Iterable
from pathlib import Path

from .tools import need, run


def build_image(name: str, containerfile: Path, context: Path, archive: Path) -> Path:
    need("buildah", root=True)
    with tempfile.TemporaryDirectory() as store:
        buildah = ["buildah", f"--root={store}/root", f"--runroot={store}/run", "--storage-driver=vfs"]
        run(*buildah, "build", "--isolation=chroot", "--pull-never", "-f", containerfile, "-t", name, context)
        run(*buildah, "push", name, f"docker-archive:{archive}:{name}")
    return archive


def image_of_host_files(
    name: str, program: Path, archive: Path, *, arguments: Iterable[str] = (), others: Iterable[Path] = ()
) -> Path:
    """An image with one of the host's programs in /bin, its libraries, and `others` in their places."""
    with tempfile.TemporaryDirectory() as folder:
        root = Path(folder, "root")
        (root / "bin").mkdir(parents=True)
        shutil.copy(program, root / "bin")
        is_dynamic = "INTERP" in run("readelf", "--program-headers", program)
        libraries = re.findall(r"(/\S+) \(0x", run("ldd", program)) if is_dynamic else []
        for file in [*map(Path, libraries), *others]:
            copy = root / file.relative_to("/")
            copy.parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(file, copy)

        entrypoint = [f"/bin/{program.name}", *arguments]
        containerfile = Path(folder, "Containerfile")
        containerfile.write_text(f"FROM scratch\nCOPY root /\nENTRYPOINT {json.dumps(entrypoint)}\n")
        return build_image(name, containerfile, Path(folder), archive)
