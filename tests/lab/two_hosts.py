"""Two RoCE hosts and a switch, in one guest.

    rxe_a on host_a, 203.0.113.1 -- to_a [ a bridge in the namespace "switch" ] to_b -- rxe_b on host_b, .2

Soft-RoCE sends and receives only in the first network namespace. So both hosts stay there, one agent sees
both, and routing rules send their packets through the switch although both addresses are local. Programs
exchange their QP numbers over 127.0.0.1, which stands for the management network.
"""

import itertools
from dataclasses import dataclass

from tests.lab.harness import Guest, Process, wait_until
from tests.lab.harness.guest import LAB, GuestError
from tests.lab.scene import Scene

SUBNET = "203.0.113.0/24"
NOBODY = "203.0.113.9"  # On the hosts' subnet.
UNROUTED = "192.0.2.200"
# Each device's table of GIDs.
LINK_LOCAL_GID, IPV4_GID, EMPTY_GID = 0, 1, 9
# Soft-RoCE takes a retry count of 7 to mean "for ever", which adapters do not. This makes it 6.
FINITE_RETRIES = "env LD_PRELOAD=/run/lab/bin/finite_retries"

_tcp_ports = itertools.count(18600)


@dataclass(frozen=True)
class Host:
    device: str
    interface: str
    switch_port: str
    address: str
    routing_table: int


A = Host("rxe_a", "host_a", "to_a", "203.0.113.1", 101)
B = Host("rxe_b", "host_b", "to_b", "203.0.113.2", 102)


def _cable(host: Host) -> str:
    return f"""ip link add {host.interface} type veth peer name {host.switch_port} netns switch
        ip -n switch link set {host.switch_port} master fabric
        echo 1 >/proc/sys/net/ipv4/conf/{host.interface}/accept_local
        echo 0 >/proc/sys/net/ipv6/conf/{host.interface}/accept_dad
        ip -batch - <<<'rule add pref 10 iif {host.interface} lookup local
            rule add pref 15 from {host.address} to {host.address} lookup local
            rule add pref 20 from {host.address} lookup {host.routing_table}
            rule add pref 20 oif {host.interface} lookup {host.routing_table}
            address add {host.address}/24 dev {host.interface} noprefixroute'"""


@dataclass(frozen=True)
class Pair:
    server: Process
    client: Process


@dataclass(frozen=True)
class TwoHosts:
    guest: Guest

    @classmethod
    def build(cls, guest: Guest) -> "TwoHosts":
        """This is not undone, so it is for a module that boots a guest of its own."""
        hosts = cls(guest)
        guest.add_program(LAB / "programs/finite_retries.c", "-shared", "-fPIC")
        with guest.one_cpu():
            guest.run(
                f"""modprobe bridge
                ip netns add switch
                ip -n switch link add fabric up type bridge mcast_snooping 0
                echo 1 >/proc/sys/net/ipv4/conf/all/arp_ignore
                ip rule add pref 100 lookup local; ip rule del pref 0
                {_cable(A)}
                {_cable(B)}"""
            )
            hosts.repair()
            for host in (A, B):
                guest.run(f"rdma link add {host.device} type rxe netdev {host.interface}")
        # QP numbers go round. After this, the two ends of a connection do not get the same one.
        guest.run(f"chmod 666 /dev/infiniband/*; hog -d {B.device} -q 500 -x")
        return hosts

    def repair(self, mtu: int = 1500) -> None:
        """Plugs both cables in, and gives the hosts and the switch this MTU."""
        for host in (A, B):
            self.guest.run(
                f"""ip -n switch link set {host.switch_port} up mtu {mtu}
                ip -batch - <<<'link set {host.interface} up mtu {mtu}
                    route replace {SUBNET} dev {host.interface} src {host.address} table {host.routing_table}
                    neighbour flush dev {host.interface}'"""
            )
        wait_until(lambda: self._forwards(A) and self._forwards(B), "both links to be up")

    def pull_cable(self, host: Host) -> None:
        """The host loses its carrier."""
        self.guest.run(f"ip -n switch link set {host.switch_port} down")

    def set_switch_mtu(self, host: Host, mtu: int) -> None:
        """Larger frames to and from the host vanish."""
        self.guest.run(f"ip -n switch link set {host.switch_port} mtu {mtu}")

    def counter(self, host: Host, name: str) -> int:
        return int(self.guest.read(f"/sys/class/infiniband/{host.device}/ports/1/hw_counters/{name}"))

    def wait_for_traffic(self, host: Host) -> None:
        enough = self.counter(host, "sent_pkts") + 100
        wait_until(lambda: self.counter(host, "sent_pkts") > enough, f"{host.device} to send")

    def _forwards(self, host: Host) -> bool:
        is_up = self.guest.read(f"/sys/class/net/{host.interface}/operstate") == "up\n"
        return is_up and "forwarding" in self.guest.run(f"bridge -n switch link show dev {host.switch_port}")


def start_pair(scene: Scene, jobs: tuple[int, int], server: str, client: str) -> Pair:
    """Starts a server, and then its client, as Slurm jobs. Both must take `-p TCP_PORT`, as perftest does."""
    port = next(_tcp_ports)
    listener = scene.start_job(jobs[0], f"{FINITE_RETRIES} {server} -p {port}")

    def listens() -> bool:
        if (outcome := listener.wait(0)).status is not None:
            raise GuestError(f"`{server}` has ended: {outcome}")
        return any(f":{port:04X} " in scene.guest.read(f"/proc/net/{table}") for table in ("tcp", "tcp6"))

    wait_until(listens, f"`{server}` to listen", pause=0.1)
    return Pair(listener, scene.start_job(jobs[1], f"{FINITE_RETRIES} {client} -p {port} 127.0.0.1"))


def start_perftest(
    scene: Scene, jobs: tuple[int, int], flags: str = "-n 100000000", gid_index: int = IPV4_GID
) -> Pair:
    """The second job, on A with this GID, writes to the first, on B. It gives up after about 2 seconds."""
    # perftest does not flush what it prints.
    command = f"stdbuf -oL ib_write_bw -F -s 4096 -t 8 -u 16 {flags}"
    return start_pair(
        scene, jobs, f"{command} -d {B.device} -x {IPV4_GID}", f"{command} -d {A.device} -x {gid_index}"
    )
