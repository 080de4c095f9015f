"""Keeps what is slow to make between runs."""

import os
import shutil
from collections.abc import Callable
from pathlib import Path

CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "verbscope"


def cached(name: str, fill: Callable[[Path], None]) -> Path:
    folder = CACHE / name
    if not folder.exists():
        part = CACHE / f"{name}.part"
        shutil.rmtree(part, ignore_errors=True)
        part.mkdir(parents=True)
        fill(part)
        part.rename(folder)
    return folder
