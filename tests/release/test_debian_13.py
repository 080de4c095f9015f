"""The README's two commands, in a Debian 13 that has nothing but apt."""

import os
import shutil
import subprocess

import pytest

from tests.deploy.support.tools import ROOT, need, run
from tests.lab.harness import free_port, is_ready, scrape, wait_until
from tests.release.artefacts import VERSION
from tests.release.cache import CACHE
from tests.release.hosts import apt_source

BUILD_SECONDS = 3600


@pytest.fixture(scope="module")
def in_root(tmp_path_factory):
    """The words that run a command in that root, in a copy of the files that git knows."""
    need("mmdebstrap", "git", root=True)
    root = tmp_path_factory.mktemp("debian") / "root"
    run("mmdebstrap", "--variant=apt", "trixie", root, apt_source("trixie"))
    shutil.copy("/etc/hosts", root / "etc")
    (root / "src").mkdir()
    run("sh", "-ec", 'cd "$1"; git ls-files -z | xargs -0 cp -P --parents -t "$2"', "-", ROOT, root / "src")
    # Only the compiler's cache is kept between runs, which cannot hide a missing package.
    (ccache := CACHE / "ccache-trixie").mkdir(parents=True, exist_ok=True)
    mounts = f"for d in proc sys dev; do mount --rbind /$d {root}/$d; done; mount --bind {ccache} {root}/mnt"
    proxies = [f"{name}={value}" for name, value in os.environ.items() if name.lower().endswith("_proxy")]
    settings = ["HOME=/root", "PATH=/usr/sbin:/usr/bin", "CCACHE_DIR=/mnt", *proxies]
    enter = ["unshare", "--mount", "sh", "-ec", f'{mounts}; exec chroot {root} "$@"', "-"]
    yield [*enter, "env", "--ignore-environment", "--chdir=/src", *settings]
    shutil.rmtree(root)


def test_one_command_runs_the_agent(in_root, tmp_path):
    address, log = f"127.0.0.1:{free_port()}", tmp_path / "run.log"
    flags = [f"--web.listen-address={address}", "--no-collector.failures", "--no-collector.objects"]
    with log.open("w") as output:
        agent = subprocess.Popen([*in_root, "scripts/run", *flags], stdout=output, stderr=output)
    try:
        wait_until(lambda: agent.poll() is not None or is_ready(address), "the agent", BUILD_SECONDS, 2)
        assert agent.poll() is None, log.read_text()[-6000:]
        assert scrape(address).get("build_info", version=VERSION) == 1
    finally:
        agent.terminate()
        agent.wait()


def test_one_command_passes_the_quick_tests(in_root):
    # With CI=true, a warning or a skipped test fails it.
    output = run(*in_root, "CI=true", "scripts/test", "unit", timeout=BUILD_SECONDS)
    assert "100% tests passed" in output and " passed" in output.splitlines()[-1]
