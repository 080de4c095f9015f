"""Roots that stand for hosts with another release of Debian."""

from pathlib import Path

from tests.deploy.support.tools import need, run

from .cache import cached

LIBRARIES = "/usr/lib/x86_64-linux-gnu"


def apt_source(suite: str) -> str:
    mirror = run("apt-get", "indextargets", "--format=$(REPO_URI)", "Label: Debian").split()[0]
    return f"deb {mirror} {suite} main"


def host_with_verbs(suite: str) -> Path:
    """One Debian release's libibverbs, providers and C library, and empty folders to mount on."""

    def extract(root: Path) -> None:
        need("mmdebstrap", root=True)
        run("mmdebstrap", "--variant=extract", "--include=ibverbs-providers", suite, root, apt_source(suite))
        for folder in ("proc", "sys", "dev", "opt", "etc/verbscope"):
            (root / folder).mkdir(exist_ok=True)

    return cached(f"hosts/{suite}", extract)
