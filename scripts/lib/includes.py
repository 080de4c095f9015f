"""Checks that includes go one way, between the top folders and within them.

Takes source files by their paths from the repository's root, and prints each include that goes the wrong way.
"""

import re
import sys
from collections.abc import Iterator
from pathlib import Path

# What a top folder may include of the others: whole folders, or single headers.
MAY_INCLUDE: dict[str, set[str]] = {
    "base": set(),
    "model": {"base"},
    "store": {"base", "model"},
    "collectors": {"base", "model"},
    "analysis": {"base", "model"},
    "config": {"base", "model", "collectors/sampling/options.h"},
    "agent": {"base", "model", "store", "collectors", "analysis", "config"},
}

# The parts of a top folder, the lowest first. A part is a subfolder, or a file without its ending. It may
# include itself and the parts of earlier lines. Those of one line may not include each other.
PARTS: dict[str, list[str]] = {
    "collectors": [
        "sampling peaks",
        "sources",
        "bpf",
        "procfs",
        "netlink",
        "drivers",
        "host",
        "discovery objects ports verbs failures",
        "sampler bpf_programs",
    ],
    "analysis": [
        "drivers",
        "usage",
        "selection",
        "wording",
        "causes",
        "history",
        "findings",
        "fit job",
        "analyze",
        "measure judge",
    ],
    "agent": [
        "version invocation log",
        "render metrics node client",
        "answer",
        "http top daemon calibration fleet",
        "events",
        "commands",
        "main",
    ],
}

# These turn a report into text, and so must work on a snapshot from anywhere.
OUTPUTS = ("agent/render/", "agent/metrics/")
OUTPUTS_MAY_INCLUDE = {"base", "model", "analysis"}

INCLUDE = re.compile(r'\s*#\s*include\s*(?P<opening>["<])(?P<header>[^">]+)')


def folder_of(path: str) -> str:
    return path.partition("/")[0]


def part_of(path: str) -> str:
    return path.split("/")[1].partition(".")[0]


def rank_of(path: str) -> int | None:
    """None for a file of a part that is not listed. A folder that has no parts is one."""
    lines = PARTS.get(folder_of(path))
    if lines is None:
        return 0 if folder_of(path) in MAY_INCLUDE else None
    return next((rank for rank, line in enumerate(lines) if part_of(path) in line.split()), None)


def may_include(path: str, header: str) -> bool:
    rank, header_rank = rank_of(path), rank_of(header)
    if rank is None or header_rank is None or ".." in header.split("/"):
        return False
    if folder_of(header) != folder_of(path):
        allowed = OUTPUTS_MAY_INCLUDE if path.startswith(OUTPUTS) else MAY_INCLUDE[folder_of(path)]
        return folder_of(header) in allowed or header in allowed
    return folder_of(path) not in PARTS or part_of(header) == part_of(path) or header_rank < rank


def faults_in(path: str) -> Iterator[str]:
    if rank_of(path) is None:
        yield f"{path}: its folder is in no layer; add it to the tables in scripts/lib/includes.py"
        return
    for number, line in enumerate(Path(path).read_text().splitlines(), start=1):
        if not (match := INCLUDE.match(line)):
            continue
        header = match["header"]
        is_library = match["opening"] == "<" and folder_of(header) not in MAY_INCLUDE
        if not (is_library or may_include(path, header)):
            yield f"{path}:{number}: it may not include {header}, by the order in scripts/lib/includes.py"


def main(paths: list[str]) -> int:
    faults = [fault for path in paths for fault in faults_in(path)]
    for fault in faults:
        print(fault, file=sys.stderr)
    return 1 if faults else 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
