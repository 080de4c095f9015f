"""Runs in the guest. `start COMMAND...` becomes the agent, and `tell PID` prints its memory as JSON.

VmHWM has the peak of the resident memory, but not what the maps took at that time. The agent reads the
kernel's types before it makes the maps, and fills those only later, so adding the two peaks would count
what never was. Its life is therefore cut into three: until the maps are made, until the programs are
attached, and the rest. Each part counts with its own VmHWM and the most that the maps took in it.
"""

import contextlib
import json
import os
import re
import sys
import time
from pathlib import Path

EARLIER_PEAK = Path("/var/tmp/earlier-peak")
FIRST_MAPS_BYTES = 256 << 10  # More than the census takes, which is loaded first.


def status_bytes(process: Path, field: str) -> int:
    (kib,) = re.findall(rf"{field}:\s+(\d+) kB", (process / "status").read_text())
    return int(kib) << 10


def descriptors_text(process: Path) -> str:
    texts = []
    for file in (process / "fdinfo").iterdir():
        with contextlib.suppress(FileNotFoundError):
            texts.append(file.read_text())
    return "".join(texts)


def bpf_bytes(descriptors: str) -> int:
    return sum(map(int, re.findall(r"^memlock:\s+(\d+)", descriptors, re.MULTILINE)))


def take_peak(process: Path) -> int:
    peak = status_bytes(process, "VmHWM")
    (process / "clear_refs").write_text("5")
    return peak


def watch_the_start(process: Path) -> None:
    while bpf_bytes(descriptors := descriptors_text(process)) < FIRST_MAPS_BYTES:
        time.sleep(0.01)
    if "link_type" in descriptors:
        raise RuntimeError("the programs were loaded between two looks")
    before_maps = take_peak(process) + FIRST_MAPS_BYTES
    while "link_type" not in (descriptors := descriptors_text(process)):
        time.sleep(0.01)
    EARLIER_PEAK.write_text(str(max(before_maps, take_peak(process) + bpf_bytes(descriptors))))


def tell(process: Path) -> None:
    in_kernel = bpf_bytes(descriptors_text(process))
    # The agent maps its ring of events, twice, and that is among the maps already.
    mapped = re.findall(r"bpf-map\n(?:.*\n)*?Rss:\s+(\d+) kB", (process / "smaps").read_text())
    beyond_resident = in_kernel - (sum(map(int, mapped)) << 10)
    peak = max(int(EARLIER_PEAK.read_text()), status_bytes(process, "VmHWM") + beyond_resident)
    resident = status_bytes(process, "VmRSS") + beyond_resident
    print(json.dumps({"resident_bytes": resident, "peak_bytes": peak, "bpf_bytes": in_kernel}))


if sys.argv[1] == "tell":
    tell(Path("/proc", sys.argv[2]))
elif os.fork() == 0:
    watch_the_start(Path("/proc", str(os.getppid())))
else:
    EARLIER_PEAK.unlink(missing_ok=True)
    os.execvp(sys.argv[2], sys.argv[2:])
