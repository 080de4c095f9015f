"""Things that several tests do in the guest, and ways to pick the agent's answers apart."""

from typing import Any

from tests.lab.harness import Guest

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
