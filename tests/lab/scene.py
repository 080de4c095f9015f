"""What a test changes in a guest, and how that is undone."""

import contextlib
import json
import shlex
from collections.abc import Iterator, Mapping
from pathlib import PurePosixPath

from tests.lab.acts import AS_USER, STATE_FOLDER
from tests.lab.harness import Guest, Hog, Process, Tally, hog, wait_until
from tests.lab.harness.guest import Outcome

CGROUPS = PurePosixPath("/sys/fs/cgroup")


def job_cgroup(job: int) -> str:
    return f"system.slice/slurmstepd.scope/job_{job}"


class Scene:
    def __init__(self, guest: Guest) -> None:
        self.guest = guest
        self._undo = [f"rm -rf /run/verbscope {STATE_FOLDER} /var/tmp/* /var/log/*"]
        self._cgroups: set[str] = set()

    def afterwards(self, script: str) -> None:
        """Takes scripts to run, last first, once the test's processes are gone."""
        self._undo.append(script)

    def undo(self) -> None:
        self.guest.stop_all()
        self.guest.run("\n".join(reversed(self._undo)))

    def setting(self, path: str, value: object) -> None:
        """Changes a kernel setting for the length of the test."""
        self.afterwards(f"echo {self.guest.read(path).strip()} >{path}")
        self.guest.write(path, value)

    def cgroup(self, path: str, settings: Mapping[str, str] | None = None) -> str:
        """Makes a cgroup with some of its files set, and returns the shell line that joins it."""
        if not self._cgroups:
            self.afterwards(f"echo -rdma >{CGROUPS}/cgroup.subtree_control")
            self.afterwards(f"find {CGROUPS} -mindepth 1 -type d ! -name lab -delete")
        self._cgroups.add(path)
        lines = [f"mkdir -p {CGROUPS / path}"]
        for parent in reversed(PurePosixPath(path).parents):
            lines.append(f"echo +rdma +memory >{CGROUPS / parent}/cgroup.subtree_control")
        lines += [f"echo '{value}' >{CGROUPS / path / name}" for name, value in (settings or {}).items()]
        self.guest.run("\n".join(lines))
        return f"echo $$ >{CGROUPS / path}/cgroup.procs"

    def lasting_job(self, job: int, flags: str, may_fail: bool = False) -> Hog:
        """hog in a Slurm job's cgroup. It keeps what it got."""
        return hog(self.guest, flags, setup=self.cgroup(job_cgroup(job)), may_fail=may_fail)

    def start_job(self, job: int, command: str) -> Process:
        """Starts a command in a Slurm job's cgroup."""
        return self.guest.start(f"{self.cgroup(job_cgroup(job))}; exec {command}")

    def has_job(self, job: int) -> bool:
        return job_cgroup(job) in self._cgroups

    def kill_job(self, job: int) -> None:
        """Kills all that is in its cgroup, also in process groups of its own, as MPI's ranks are."""
        cgroup = CGROUPS / job_cgroup(job)

        def is_gone() -> bool:
            if pids := self.guest.read(f"{cgroup}/cgroup.procs").split():
                self.guest.attempt(f"kill -KILL {' '.join(pids)}")
            return "populated 0" in self.guest.read(f"{cgroup}/cgroup.events")

        wait_until(is_gone, f"job {job} to end", pause=0.05)

    def run_in(self, cgroup: str, command: str) -> Outcome:
        """Runs a command to its end, and leaves its cgroup in place, as a job with further steps does."""
        return self.guest.attempt(f"{self.cgroup(cgroup)}; exec {command}")

    def doomed_job(
        self, job: int, flags: str, ulimit: str = "", rdma_max: str = "", wrapper: str = ""
    ) -> Tally:
        """hog as an ordinary user's Slurm job. It exits at its first refusal, and its cgroup is removed."""
        join = self.cgroup(job_cgroup(job), {"rdma.max": rdma_max} if rdma_max else None)
        # The default limit of locked memory differs from kernel to kernel.
        script = f"{join}; ulimit {ulimit or '-l unlimited'}; exec {AS_USER} {wrapper} hog -x {flags}"
        output = self.guest.run(f"bash -ec {shlex.quote(script)} || true; rmdir {CGROUPS / job_cgroup(job)}")
        got = Tally(**json.loads(output))
        if not got.failed:
            raise AssertionError(f"hog {flags} was not refused: {got}")
        return got


@contextlib.contextmanager
def scene_in(guest: Guest) -> Iterator[Scene]:
    scene = Scene(guest)
    try:
        yield scene
    finally:
        scene.undo()
