"""A one-node Kubernetes cluster in a lab guest, driven by kubectl and Helm on the host."""

import json
import secrets
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

from tests.lab.harness import Guest, wait_until

from ..chart import helm
from ..images import image_of_host_files
from ..tools import CommandError, kubernetes_bin, run

T = TypeVar("T")
# The address and port of the Service "kubernetes". With no kube-proxy, the API server itself listens there.
API_ADDRESS, API_PORT = "203.0.113.129", 443
NODE = "lab"
# Only what hangs should miss this: Kubernetes under emulation on a busy host is very slow.
DEADLINE_SECONDS = 900


def eventually(probe: Callable[[], T | None], what: str) -> T:
    """A busy API server or Prometheus fails a request now and then, which counts as not yet."""
    return wait_until(probe, what, DEADLINE_SECONDS, pause=2, passing=(CommandError, TimeoutError))


def _until_it_succeeds(command: Callable[[], str], what: str) -> str:
    # In a list, because an empty output is a success too.
    (output,) = eventually(lambda: [command()], f"{what} to succeed")
    return output


@dataclass(frozen=True)
class Cluster:
    guest: Guest
    kubeconfig: Path

    def kubectl_command(self, *arguments: object) -> list[str]:
        options = [f"--kubeconfig={self.kubeconfig}", f"--cache-dir={self.guest.work}/kubectl"]
        return list(map(str, [kubernetes_bin() / "kubectl", *options, *arguments]))

    def kubectl(self, *arguments: object, stdin: str = "") -> str:
        """Tries until it succeeds, so the command must be one that can be repeated."""
        command = self.kubectl_command(*arguments)
        return _until_it_succeeds(lambda: run(*command, stdin=stdin), f"kubectl {arguments}")

    def helm(self, *arguments: object, values: object = None) -> str:
        from_stdin = ["--values=-"] if values else []
        options = [f"--kubeconfig={self.kubeconfig}", *arguments, *from_stdin]
        return _until_it_succeeds(lambda: helm(*options, stdin=json.dumps(values)), f"helm {arguments}")

    def apply(self, item: object) -> None:
        self.kubectl("apply", "--validate=false", "-f", "-", stdin=json.dumps(item))

    def items(self, kind: str, namespace: str) -> list[Any]:
        return list(json.loads(self.kubectl("get", kind, "-n", namespace, "-o", "json"))["items"])

    def wait_for(self, kind: str, namespace: str, condition: str = "Ready", name: str = "") -> Any:
        """Returns the first object of a kind that is in a condition and is not being deleted."""

        def probe() -> Any:
            for item in self.items(kind, namespace):
                met = {c["type"] for c in item["status"].get("conditions") or [] if c["status"] == "True"}
                metadata = item["metadata"]
                if (
                    condition in met
                    and metadata["name"].startswith(name)
                    and "deletionTimestamp" not in metadata
                ):
                    return item
            return None

        try:
            return eventually(probe, f"a {kind} to be {condition}")
        except AssertionError as error:
            logs = self.guest.run("tail -n 15 /var/log/*.log /var/log/containers/* || true")
            raise AssertionError(
                f"{error}\n{self.kubectl('describe', kind, '-n', namespace)}\n{logs}"
            ) from None

    def create_namespace(self, name: str) -> None:
        self.apply({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}})
        eventually(lambda: self.items("serviceaccounts", name), "its account")


def make_certificate(folder: Path, name: str) -> None:
    """Writes key.pem and a self-signed cert.pem, good for `name`, the loopback and the Service."""
    run(
        *"openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -noenc".split(),
        *("-keyout", folder / "key.pem", "-out", folder / "cert.pem", "-subj", f"/CN={name}"),
        *("-addext", f"subjectAltName=DNS:{name},IP:127.0.0.1,IP:{API_ADDRESS}"),
    )


def _write_kubeconfig(file: Path, address: str, token: str) -> Path:
    server = {"server": f"https://{address}", "certificate-authority": "cert.pem"}
    config = {
        "apiVersion": "v1",
        "kind": "Config",
        "current-context": "lab",
        "contexts": [{"name": "lab", "context": {"cluster": "lab", "user": "admin"}}],
        "clusters": [{"name": "lab", "cluster": server}],
        "users": [{"name": "admin", "user": {"token": token}}],
    }
    file.write_text(json.dumps(config))
    file.chmod(0o600)
    return file


def start_cluster(guest: Guest) -> Cluster:
    """The guest must forward API_PORT. The archives in its folder images/ are loaded."""
    work = guest.work
    pause = work / "images/pause.tar"
    image_of_host_files("localhost/pause:lab", Path("/bin/busybox"), pause, arguments=["sleep", "1000000"])
    make_certificate(work, NODE)
    token = secrets.token_hex(16)
    (work / "tokens").write_text(f"{token},admin,1,system:masters\n")
    _write_kubeconfig(work / "kubeconfig", f"127.0.0.1:{API_PORT}", token)

    start = Path(__file__).parent / "start"
    started = guest.attempt(f"{start} {kubernetes_bin()}", DEADLINE_SECONDS)
    if started.status != 0:
        raise AssertionError(f"the cluster did not start: {started}\n{guest.run('tail /var/log/*.log')}")
    cluster = Cluster(guest, _write_kubeconfig(work / "host-kubeconfig", guest.address(API_PORT), token))
    cluster.wait_for("node", "default")
    return cluster
