"""A running guest, and the commands in it."""

import contextlib
import functools
import json
import os
import select
import shutil
import signal
import socket
import subprocess
import tempfile
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from .network import DEADLINE_SECONDS, free_port

LAB = Path(__file__).resolve().parents[1]
KERNELS = ("5.10", "6.1", "6.12", "latest")
ARM64_KERNELS = ("arm64-6.1", "arm64-4k", "arm64-16k")
DEFAULT_KERNEL = "6.12"
FIRST_BOOT_SECONDS = 1800
SECOND_CPU = "/sys/devices/system/cpu/cpu1/online"


class GuestError(Exception):
    pass


@dataclass(frozen=True)
class Outcome:
    """`status` is None while the script runs, and negative if a signal ended it."""

    status: int | None
    stdout: str
    stderr: str

    def __repr__(self) -> str:
        return f"status {self.status}\n{self.stdout[-2000:]}{self.stderr[-4000:]}"


@dataclass(frozen=True)
class Process:
    guest: "Guest"
    pid: int

    def lines(self, count: int, timeout: float = DEADLINE_SECONDS) -> list[str]:
        """Waits for the first `count` lines of standard output."""
        lines: list[str] = self.guest.request("lines", self.pid, count, timeout, timeout=timeout)
        if len(lines) < count:
            raise GuestError(f"wanted {count} lines from process {self.pid}: {self.wait(0)}")
        return lines

    def wait(self, timeout: float = DEADLINE_SECONDS) -> Outcome:
        """With a timeout of 0, gives the output so far."""
        return Outcome(*self.guest.request("wait", self.pid, timeout, timeout=timeout))

    def signal(self, number: int) -> None:
        self.guest.request("kill", self.pid, number)

    def cpu_seconds(self) -> float:
        return float(self.guest.request("cpu_seconds", self.pid))

    def status_fields(self) -> dict[str, str]:
        """The lines of /proc/PID/status."""
        lines = self.guest.read(f"/proc/{self.pid}/status").splitlines()
        return dict(line.split(":\t", 1) for line in lines)

    def memory_bytes(self, field: str) -> int:
        """One of those fields, such as VmRSS."""
        return 1024 * int(self.status_fields()[field].split()[0])

    def stop(self) -> None:
        """Kills it with its children; what they held is free when this returns."""
        self.guest.stop(self.pid)


class Guest:
    """Scripts run as root under `bash -e`, in /mnt, which is `work` on the host."""

    def __init__(self, channel: socket.socket, work: Path, host_ports: Mapping[int, int]) -> None:
        self._channel = channel
        self._replies = channel.makefile("rb")
        self._host_ports = host_ports
        self._bpf_holders: set[int] = set()
        self.work = work

    @functools.cached_property
    def page_bytes(self) -> int:
        return int(self.run("getconf PAGESIZE"))

    @functools.cached_property
    def _is_arm64(self) -> bool:
        return self.run("uname -m").strip() == "aarch64"

    def request(self, name: str, *arguments: object, timeout: float = 0) -> Any:
        self._channel.settimeout(timeout + DEADLINE_SECONDS)
        self._channel.sendall(json.dumps([name, *arguments]).encode() + b"\n")
        line = self._replies.readline()
        if not line:
            raise GuestError(f"the guest has gone:\n{(self.work / 'console.log').read_text()}")
        reply = json.loads(line)
        if "error" in reply:
            raise GuestError(f"{name}{arguments}: {reply['error']}")
        return reply["value"]

    def attempt(self, script: str, timeout: float = DEADLINE_SECONDS) -> Outcome:
        """Runs a script that may fail."""
        return Outcome(*self.request("run", script, timeout, timeout=timeout))

    def run(self, script: str, timeout: float = DEADLINE_SECONDS) -> str:
        """Runs a script that must succeed, and returns its standard output."""
        outcome = self.attempt(script, timeout)
        if outcome.status != 0:
            raise GuestError(f"`{script}`: {outcome}")
        return outcome.stdout

    def start(self, script: str, bpf: bool = False) -> Process:
        """Starts a script in the background. End it with `exec` for the pid to be the program's.

        One that attaches BPF programs must do so within `one_cpu`. With `bpf`, it is also stopped there.
        """
        process = Process(self, self.request("start", script))
        if bpf:
            self._bpf_holders.add(process.pid)
        return process

    def stop(self, pid: int) -> None:
        with self.one_cpu() if pid in self._bpf_holders else contextlib.nullcontext():
            self.request("stop", [pid])
        self._bpf_holders.discard(pid)

    def stop_all(self, timeout: float = DEADLINE_SECONDS) -> None:
        for pid in list(self._bpf_holders):
            self.stop(pid)
        self.request("stop", None, timeout=timeout)

    @contextlib.contextmanager
    def one_cpu(self) -> Iterator[None]:
        """QEMU 7.2 can crash a kernel that patches its code while another CPU runs it.

        The kernel does that to attach or detach a BPF program, and to load or unload a module.
        """
        before = self.read(SECOND_CPU)
        self.write(SECOND_CPU, 0)
        try:
            yield
        finally:
            self.write(SECOND_CPU, before)

    def compile(self, source: Path, *flags: str, compiler: str = "gcc") -> str:
        """Compiles a C file on the host, and returns the program's path in the guest."""
        strict = ["-O2", "-Wall", "-Wextra", "-Werror", "-D_GNU_SOURCE"]
        if compiler == "gcc" and self._is_arm64:
            root = subprocess.check_output([LAB / "machine/fetch-arm64-root"], text=True).strip()
            compiler, flags = "aarch64-linux-gnu-gcc", (f"--sysroot={root}", *flags)
        subprocess.run([compiler, *strict, source, *flags, "-o", self.work / source.stem], check=True)
        self.run(f"cp /mnt/{source.stem} /var/tmp/")
        return f"/var/tmp/{source.stem}"

    def add_program(self, source: Path, *flags: str, compiler: str = "gcc") -> None:
        """The same for a program that outlasts the test. It is on the PATH, in /run/lab/bin."""
        self.run(f"mv {self.compile(source, *flags, compiler=compiler)} /run/lab/bin/")

    def install(self, package: Path) -> None:
        """Installs a .deb. Only an arm64 guest has a root that it can change."""
        shutil.copy(package, self.work / "package.deb")
        self.run("dpkg --install package.deb")

    def read(self, path: str) -> str:
        text: str = self.request("read", path)
        return text

    def write(self, path: str, text: object) -> None:
        self.request("write", path, str(text))

    def address(self, port: int) -> str:
        """Where a forwarded port of the guest is on the host."""
        return f"127.0.0.1:{self._host_ports[port]}"

    def ledger(self, adapter: str) -> dict[str, int]:
        """The ledger of an adapter, by its key in `boot`'s `adapters`."""
        lines = (self.work / f"{adapter}.ledger").read_text().splitlines()
        return {name: int(value) for name, value in map(str.split, lines)}


def _fill_work_folder(work: Path, programs: Mapping[str, Path], architecture: str) -> None:
    hog = subprocess.check_output([LAB / "hog/build", architecture], text=True).strip()
    (work / "bin").mkdir(parents=True, exist_ok=True)
    work.chmod(0o755)
    for name, path in {"hog": Path(hog), **programs}.items():
        shutil.copy(path, work / "bin" / name)
    shutil.copy(LAB / "harness/executor.py", work)
    (work / "serve-host").write_text("exec /usr/bin/python3 -IS executor.py\n")


def _accept(listener: socket.socket, machine: "subprocess.Popen[bytes]", console: Path) -> socket.socket:
    ended = os.pidfd_open(machine.pid)
    ready, _, _ = select.select([listener, ended], [], [], FIRST_BOOT_SECONDS)
    os.close(ended)
    if listener not in ready:
        raise GuestError(f"the guest did not start:\n{console.read_text()}")
    return listener.accept()[0]


def _switch_off(machine: "subprocess.Popen[bytes]") -> None:
    os.killpg(machine.pid, signal.SIGKILL)
    machine.wait()


@contextlib.contextmanager
def boot(
    work: Path,
    *,
    kernel: str = DEFAULT_KERNEL,
    module_types: bool | Literal["core"] = True,
    memory_mib: int = 3072,
    adapters: Mapping[str, str] | None = None,
    ports: Iterable[int] = (),
    programs: Mapping[str, Path] | None = None,
) -> Iterator[Guest]:
    """Boots a guest that has `hog` and `programs` on its PATH, and `ports` forwarded.

    `adapters` maps a name for the ledger to a model, as in {"mlx5_0": "connectx6,bar=1M"}.
    Without `module_types` no RDMA module has BTF. With "core", only mlx4_ib, mlx5_ib and rdma_rxe lack it.
    The guest powers off by itself if this process dies.
    """
    _fill_work_folder(work, programs or {}, "arm64" if kernel in ARM64_KERNELS else "amd64")
    host_ports = {port: free_port() for port in ports}
    command = [f"{LAB}/guest", f"-k{kernel}", f"-m{memory_mib}", f"-w{work}"]
    if module_types is not True:
        command.append("-sdrivers" if module_types == "core" else "-srdma")
    command += [f"-a{model},ledger={work}/{name}.ledger" for name, model in (adapters or {}).items()]
    command += [f"-p{outer}:{inner}" for inner, outer in host_ports.items()]
    console = work / "console.log"

    with contextlib.ExitStack() as stack:
        # Not in `work`, whose path may be too long for a socket.
        socket_path = stack.enter_context(tempfile.TemporaryDirectory()) + "/channel"
        listener = stack.enter_context(socket.socket(socket.AF_UNIX))
        listener.bind(socket_path)
        listener.listen()
        machine = subprocess.Popen(
            [*command, f"-c{socket_path}", work / "serve-host"],
            env={**os.environ, "GUEST_TIMEOUT": "0"},
            stdout=stack.enter_context(console.open("wb")),
            stderr=subprocess.STDOUT,
            start_new_session=True,
        )
        stack.callback(_switch_off, machine)
        guest = Guest(stack.enter_context(_accept(listener, machine, console)), work, host_ports)
        guest.run("true", timeout=FIRST_BOOT_SECONDS)
        yield guest
