"""`cmake --install`, from a clone of what is committed."""

import re
import shlex
import shutil

from tests.deploy.support.tools import BUILD, ROOT, need, run
from tests.lab.harness import Metrics


def options_of_the_main_build():
    """With the same compiler flags, ccache has every object already."""
    cache = (BUILD / "CMakeCache.txt").read_text()
    return [f"-D{line}" for line in re.findall(r"^(?:CMAKE_BUILD_TYPE|VERBSCOPE_\w+):.*", cache, flags=re.M)]


def test_a_clone_installs_and_runs_without_the_checkout(tmp_path):
    need("git", "ccache", "ninja")
    clone, prefix = tmp_path / "clone", tmp_path / "prefix"
    run("git", "clone", ROOT.as_uri(), clone)
    options = [*options_of_the_main_build(), "-DBUILD_TESTING=OFF", "-DCMAKE_CXX_COMPILER_LAUNCHER=ccache"]
    run("cmake", "-S", clone, "-B", clone / "build", "-G", "Ninja", *options)
    ccache = {"CCACHE_BASEDIR": str(clone), "CCACHE_NOHASHDIR": "1"}
    run("cmake", "--build", clone / "build", "--target", "verbscope", env=ccache)
    run("cmake", "--install", clone / "build", "--prefix", prefix)

    config = prefix / "etc/verbscope/verbscope.yaml"
    config.write_text(edited := config.read_text() + "# edited\n")
    run("cmake", "--install", clone / "build", "--prefix", prefix)
    assert config.read_text() == edited
    shutil.rmtree(clone)

    unit = (prefix / "lib/systemd/system/verbscope.service").read_text()
    command = shlex.split(re.search(r"^ExecStart=(.*)", unit, flags=re.M)[1])
    assert command == [f"{prefix}/bin/verbscope", "serve", f"--config.file={config}"]
    assert "\nu _verbscope " in (prefix / "lib/sysusers.d/verbscope.conf").read_text()
    assert Metrics(run(command[0], "metrics", command[2])).get("build_info") == 1
