"""Runs the program on a made-up /sys and /proc, so that nothing of the machine's own is read."""

import os
import subprocess
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from tests.lab.harness import agent_binary, wait_until

SNAPSHOT = Path(__file__).parent / "golden/lab/snapshot.json"
SLURM_COMMANDS = ("sacct", "sinfo", "squeue")
COLLECTORS_OF_THE_REAL_HOST = ("netlink", "verbs", "kernel_log", "pods")


@dataclass(frozen=True)
class Node:
    folder: Path
    started: list[subprocess.Popen[bytes]]

    def add_device(self, name: str) -> None:
        (self.folder / "sys/class/infiniband" / name).mkdir(parents=True)

    def write(self, path: str, text: object) -> None:
        (self.folder / path).parent.mkdir(parents=True, exist_ok=True)
        (self.folder / path).write_text(f"{text}\n")

    def link(self, path: str, target: str | Path) -> None:
        (self.folder / path).parent.mkdir(parents=True, exist_ok=True)
        (self.folder / path).unlink(missing_ok=True)
        (self.folder / path).symlink_to(target)

    def add_adapter(self, name: str, module: str, address: str, ids: str, bar_mib: int) -> None:
        """One PCI function with an active InfiniBand port. `ids` is as lspci gives it, such as 15b3:101b."""
        function = f"sys/devices/{address}"
        vendor, part = ids.split(":")
        self.write(f"{function}/vendor", f"0x{vendor}")
        self.write(f"{function}/device", f"0x{part}")
        self.write(f"{function}/resource", f"{1 << 40:#x} {(1 << 40) + (bar_mib << 20) - 1:#x} 0x14220c")
        self.link(f"{function}/driver", f"../../bus/pci/drivers/{module}")
        self.link(f"sys/class/infiniband/{name}/device", self.folder / function)
        self.write(f"sys/class/infiniband/{name}/ports/1/link_layer", "InfiniBand")
        self.write(f"sys/class/infiniband/{name}/ports/1/rate", "200 Gb/sec (4X HDR)")
        self.set_port(name, "4: ACTIVE", "5: LinkUp")
        number = len(list(self.folder.glob("sys/class/infiniband_verbs/*")))
        self.write(f"sys/class/infiniband_verbs/uverbs{number}/ibdev", name)
        self.write(f"sys/class/infiniband_verbs/uverbs{number}/dev", f"231:{192 + number}")

    def set_port(self, device: str, state: str, physical_state: str) -> None:
        self.write(f"sys/class/infiniband/{device}/ports/1/state", state)
        self.write(f"sys/class/infiniband/{device}/ports/1/phys_state", physical_state)

    def configure(self, text: str) -> None:
        (self.folder / "config.yaml").write_text(text)

    def command(self, arguments: str) -> list[str]:
        config = self.folder / "config.yaml"
        flags = [f"--config.file={config if config.exists() else os.devnull}"]
        flags += [
            "--path.sysfs=sys",
            "--path.procfs=proc",
            "--peak.file=peak.json",
            "--sample.interval=100ms",
        ]
        flags += [f"--no-collector.{name}" for name in COLLECTORS_OF_THE_REAL_HOST]
        return [str(agent_binary().resolve()), *flags, *arguments.split()]

    def environment(self) -> dict[str, str]:
        """Slurm's commands on this machine would go looking for a cluster."""
        for command in SLURM_COMMANDS:
            self.link(f"no-slurm/{command}", "/bin/false")
        return os.environ | {"PATH": f"{self.folder}/no-slurm:{os.environ['PATH']}"}

    def run(self, arguments: str, wrapper: Sequence[str] = ()) -> subprocess.CompletedProcess[str]:
        command = [*wrapper, *self.command(arguments)]
        return subprocess.run(
            command, cwd=self.folder, env=self.environment(), capture_output=True, text=True, timeout=120
        )

    def start(
        self, arguments: str, stdout: int | None = None, stderr: int | None = None
    ) -> subprocess.Popen[bytes]:
        """Without `stderr`, its log goes to `log`."""
        with (self.folder / "log").open("ab") as log:
            process = subprocess.Popen(
                self.command(arguments),
                cwd=self.folder,
                env=self.environment(),
                stdout=stdout,
                stderr=stderr or log,
            )
        self.started.append(process)
        return process

    def log(self) -> str:
        return (self.folder / "log").read_text()

    def wait_for_log(self, words: str, count: int = 1) -> None:
        wait_until(lambda: self.log().count(words) >= count, f"the log to say {words!r}", pause=0.02)
