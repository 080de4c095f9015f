"""Things that several tests do in the guest, and ways to pick the agent's answers apart."""

import shlex
from collections.abc import Mapping
from typing import Any

from tests.lab.harness import Guest

STATE_FOLDER = "/var/lib/verbscope"
MANY_FILES = "ulimit -n 8192"
AS_USER = "setpriv --reuid=1000 --regid=1000 --clear-groups"
AS_NOBODY = "setpriv --reuid=65534 --regid=65534 --clear-groups"


def without(*capabilities: str) -> str:
    """A wrapper that runs a program as root, less some capabilities."""
    return "setpriv --bounding-set=" + ",".join(f"-{name}" for name in capabilities)


def pci_address(guest: Guest, device: str) -> str:
    return guest.run(f"basename $(readlink /sys/class/infiniband/{device}/device)").strip()


def driver_scripts(guest: Guest, device: str) -> tuple[str, str]:
    """The scripts that unbind an adapter from its driver, and bind it again unless it is bound."""
    driver, address = f"/sys/bus/pci/drivers/{device[:4]}_core", pci_address(guest, device)
    bind = f"[ -e {driver}/{address} ] || echo {address} >{driver}/bind; chmod 666 /dev/infiniband/*"
    return f"echo {address} >{driver}/unbind", bind


def add_rxe(name: str) -> str:
    return f"ip link add {name}-net up type dummy; rdma link add {name} type rxe netdev {name}-net"


def remove_rxe(name: str) -> str:
    return f"rdma link delete {name} || true; ip link delete {name}-net || true"


def one(rows: list[Any], **wanted: object) -> Any:
    """The only row of a JSON list with these values."""
    matches = [row for row in rows if all(row.get(key) == value for key, value in wanted.items())]
    if len(matches) != 1:
        raise AssertionError(f"{len(matches)} rows have {wanted}, among {rows}")
    return matches[0]


def picked(row: Mapping[str, Any], *keys: str) -> tuple[Any, ...]:
    """Some values of a JSON object, with None for those that are absent."""
    return tuple(map(row.get, keys))


def job_owner(job: int) -> dict[str, str]:
    return {"scope": "process", "slurm_job_id": str(job)}


def alone_with(*devices: str) -> str:
    """A wrapper under which a program sees only these devices, and has its own /tmp and /dev/shm."""
    script = f"""nodes=$(grep -lxE '{"|".join(devices)}' /sys/class/infiniband_verbs/*/ibdev | cut -d/ -f5)
        mkdir -p /dev/shm /dev/pts; mount -t devpts none /dev/pts
        mount -t tmpfs none /dev/shm; mount -t tmpfs none /tmp
        mkdir /tmp/nodes; for node in $nodes; do cp -a /dev/infiniband/$node /tmp/nodes; done
        mount --bind /tmp/nodes /dev/infiniband
        hostname localhost; exec "$@" """
    return f"unshare --mount --uts bash -ec {shlex.quote(script)} -"
