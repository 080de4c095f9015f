"""The Containerfile, built for arm64 by buildah in an amd64 guest.

The guest has no network and compiles slowly. So the base is the chroot in which scripts/release has just
built, with its packages installed and its objects compiled. Every instruction runs, but apt and the compiler
find little to do.
"""

from tests.deploy.support.tools import ROOT, need, run
from tests.lab.harness import boot
from tests.release.artefacts import elf_architectures, image_archive
from tests.release.cache import CACHE
from tests.release.oci import unpack_images

BUILD_ROOT = CACHE / "roots/bookworm-arm64"


def writable_volume(guest, folder, target):
    """Mounted, because to copy gigabytes into an image takes an emulated guest too long."""
    layers = f"/var/tmp/volumes/{target.replace('/', '_')}"
    guest.run(f"""
        mkdir -p {layers}/{{changes,work,merged}}; cd {layers}
        mount -t overlay -o lowerdir={folder},upperdir=changes,workdir=work none merged""")
    return f"--volume {layers}/merged:{target}"


def files_in(root):
    return {path.relative_to(root): path.is_file() and path.read_bytes() for path in root.rglob("*")}


def test_the_containerfile_gives_the_image_of_the_release(dist, tmp_path):
    need("buildah")
    with boot(tmp_path / "guest") as guest:
        links = [path.name for path in BUILD_ROOT.iterdir() if path.is_symlink()]
        run(
            "tar",
            "-C",
            BUILD_ROOT,
            "-cf",
            guest.work / "base.tar",
            "--exclude=sources.list*",
            "etc",
            "tmp",
            *links,
        )
        (guest.work / "Base").write_text(
            "FROM scratch\nADD base.tar /\nENV PATH=/usr/sbin:/usr/bin HOME=/root\n"
        )
        folders = {
            "/usr": BUILD_ROOT / "usr",
            "/var": BUILD_ROOT / "var",
            "/root/.cache/ccache": BUILD_ROOT / "root/.cache/ccache",
            "/root/.cache/verbscope/sources": run(ROOT / "scripts/fetch-source", "civetweb").rpartition("/")[
                0
            ],
            "/build": dist.parent / "arm64",
        }
        volumes = " ".join(writable_volume(guest, folder, target) for target, folder in folders.items())
        buildah = "buildah --root=/var/tmp/store --storage-driver=vfs"
        build = f"{buildah} build --isolation=chroot --pull-never"
        # Debian 12's buildah does not set BUILDPLATFORM by itself.
        options = (
            "--platform=linux/arm64 --build-arg=BUILDPLATFORM=linux/amd64 --build-arg=BASE=localhost/base"
        )
        guest.run(
            f"""
            exec > >(tee build.log) 2>&1
            {build} -f Base -t base .
            {build} {volumes} {options} -t localhost/built {ROOT}
            {buildah} push localhost/built oci-archive:built.tar""",
            timeout=3600,
        )

    built = unpack_images(guest.work / "built.tar", tmp_path / "built")["linux/arm64"]
    released = unpack_images(image_archive(), tmp_path / "released")["linux/arm64"]
    assert elf_architectures(built.root) == {"arm64"}
    assert built.config["config"] == released.config["config"]
    ours, theirs = files_in(built.root), files_in(released.root)
    assert [path for path in ours.keys() | theirs.keys() if ours.get(path) != theirs.get(path)] == []
