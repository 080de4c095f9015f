"""These tests take the files that scripts/release has built, from the folder in VERBSCOPE_DIST."""

import pytest

from tests.lab.harness import boot
from tests.release.artefacts import dist_folder


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_makereport():
    report = (yield).get_result()
    if report.skipped and not hasattr(report, "wasxfail"):
        report.outcome = "failed"
        report.longrepr = f"A release must pass every test, and this one did not run. {report.longrepr[-1]}"


@pytest.fixture(scope="session")
def dist():
    return dist_folder()


@pytest.fixture(scope="module")
def guest_with_adapters(tmp_path_factory):
    adapters = {"mlx4_0": "connectx3", "mlx5_0": "connectx6"}
    with boot(tmp_path_factory.mktemp("guest"), adapters=adapters) as guest:
        yield guest
