from pathlib import Path

import pytest

from tests.deploy.support.incidents import Incidents, play
from tests.deploy.support.tools import BUILD, need, run


def _pack(generator: str, pattern: str, folders: pytest.TempPathFactory) -> Path:
    folder = folders.mktemp(generator)
    run("cpack", "--config", BUILD / "CPackConfig.cmake", "-G", generator, "-B", folder)
    (package,) = folder.glob(pattern)
    return package


@pytest.fixture(scope="session")
def deb(tmp_path_factory):
    need("dpkg-shlibdeps", "file")
    return _pack("DEB", "*.deb", tmp_path_factory)


@pytest.fixture(scope="session")
def tarball(tmp_path_factory):
    return _pack("TGZ", "*.tar.gz", tmp_path_factory)


@pytest.fixture(scope="session")
def rpm(tmp_path_factory):
    need("rpmbuild")
    return _pack("RPM", "*.rpm", tmp_path_factory)


@pytest.fixture(scope="session")
def incidents(tmp_path_factory: pytest.TempPathFactory) -> Incidents:
    return play(tmp_path_factory.mktemp("guest"))
