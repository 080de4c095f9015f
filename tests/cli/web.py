"""Certificates, passwords and clients for the tests of the web server."""

import base64
import http.client
import json
import re
import socket
import ssl
import subprocess
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import pytest

from tests.cli.node import Node
from tests.lab.harness.network import DEADLINE_SECONDS, Response

# Made by Apache's htpasswd, with the cost that the manual suggests and with the least.
PASSWORD = "pass:wörd"
HASH = "$2y$10$uhaszU/ynAGkU5Awz4f7f.FrjgDJUjYM5THzjvhzo8OUZoIfZE7HO"
OTHER_PASSWORD = "other"
OTHER_HASH = "$2y$04$YdKX3R5tWJ9AwIFizZq6eOkoLy48eLQ3rj78mAaxUKRg54NuIe2p2"
EC_KEY = "ec -pkeyopt ec_paramgen_curve:prime256v1"


@dataclass(frozen=True)
class Identity:
    """A key, and a certificate followed by those of its issuers, but the root's."""

    cert: Path
    key: Path
    issuer: "Identity | None"

    def issue(self, name: str, *, is_ca: bool = False, key: str = EC_KEY, days: int = 2) -> "Identity":
        """With no days, it has expired already. OpenSSL 3.5 refuses fewer."""
        return _make_identity(self.cert.with_name(name), self, is_ca, key, days)

    def der(self) -> bytes:
        return ssl.PEM_cert_to_DER_cert(re.split("(?<=END CERTIFICATE-----)", self.cert.read_text())[0])


def _make_identity(stem: Path, issuer: Identity | None, is_ca: bool, key: str, days: int) -> Identity:
    made = Identity(stem.with_suffix(".crt"), stem.with_suffix(".key"), issuer)
    usage = "keyCertSign" if is_ca else "digitalSignature"
    request = f"openssl req -new -newkey {key} -noenc -keyout {made.key} -subj /CN={stem.name}"
    request += f" -addext basicConstraints=critical,CA:{str(is_ca).upper()} -addext keyUsage={usage}"
    request += " -addext subjectAltName=DNS:verbscope,IP:127.0.0.1,IP:::1"
    signer = f"-CA {issuer.cert} -CAkey {issuer.key}" if issuer else f"-key {made.key}"
    signing = f"openssl x509 -req -copy_extensions copy -days {days} {signer}"
    unsigned = subprocess.run(request.split(), capture_output=True, check=True).stdout
    signed = subprocess.run(signing.split(), input=unsigned, capture_output=True, check=True).stdout
    made.cert.write_bytes(signed + (issuer.cert.read_bytes() if issuer and issuer.issuer else b""))
    return made


def make_ca(folder: Path, name: str = "ca") -> Identity:
    return _make_identity(folder / name, None, True, EC_KEY, 2)


def tls_config(server: Identity, client_ca: Identity | None = None, **more: str) -> dict[str, object]:
    keys = {"cert_file": str(server.cert), "key_file": str(server.key)}
    if client_ca:
        keys |= {"client_ca_file": str(client_ca.cert), "client_auth_type": "RequireAndVerifyClientCert"}
    return {"tls_server_config": keys | more}


def tls_client(ca: Identity, identity: Identity | None = None) -> ssl.SSLContext:
    context = ssl.create_default_context(cafile=ca.cert)
    if identity:
        context.load_cert_chain(identity.cert, identity.key)
    return context


def basic_auth(user: str, password: str) -> dict[str, str]:
    return {"Authorization": "Basic " + base64.b64encode(f"{user}:{password}".encode()).decode()}


def need_ipv6() -> None:
    try:
        socket.create_server(("::1", 0), family=socket.AF_INET6).close()
    except OSError:
        pytest.skip("needs IPv6 on the loopback")


def serve(
    node: Node, web_config: Mapping[str, object], flags: str = "--web.listen-address=127.0.0.1:0"
) -> list[str]:
    """Starts the agent, with web.yaml unless that is empty, and gives its addresses once it has a sample."""
    if web_config:
        node.write("web.yaml", json.dumps(web_config))
        flags += " --web.config.file=web.yaml"
    node.start(f"serve --log.level=debug {flags}")
    node.wait_for_log("Sampled", 2)  # Each is logged just before it is served.
    (notice,) = re.findall("is listening on .*", node.log())
    return re.findall(r"\S+:\d+", notice)


def get(
    address: str,
    path: str = "/metrics",
    *,
    tls: ssl.SSLContext | None = None,
    headers: Mapping[str, str] | None = None,
    source: str = "",
    timeout: float = DEADLINE_SECONDS,
) -> Response:
    origin = (source, 0) if source else None
    connection = (
        http.client.HTTPSConnection(address, timeout=timeout, source_address=origin, context=tls)
        if tls
        else http.client.HTTPConnection(address, timeout=timeout, source_address=origin)
    )
    try:
        connection.request("GET", path, headers=dict(headers or {}))
        response = connection.getresponse()
        return Response(response.status, response.headers, response.read())
    finally:
        connection.close()


def is_served(address: str, tls: ssl.SSLContext | None, headers: Mapping[str, str] | None = None) -> bool:
    try:
        return b"verbscope_device_info" in get(address, tls=tls, headers=headers).body
    except (ssl.SSLError, ConnectionError, http.client.HTTPException):
        return False
