"""Keeps the tests that share a guest in one process, when pytest-xdist spreads them over several."""

import pytest


# Before pytest-xdist's own hook, which reads the marks.
@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items: list[pytest.Item]) -> None:
    for item in items:
        kernel = item.callspec.params.get("kernel") if hasattr(item, "callspec") else None
        if kernel is not None:
            item.add_marker(pytest.mark.xdist_group(f"linux-{kernel}"))
        elif item.path.parent.name == "deploy":
            item.add_marker(pytest.mark.xdist_group(item.path.stem))
