"""TLS and client certificates, as --web.config.file sets them, and their renewal."""

import json
import shutil
import socket
import ssl
import subprocess

import pytest

from tests.cli.web import HASH, PASSWORD, basic_auth, get, is_served, make_ca, serve, tls_client, tls_config
from tests.lab.harness import wait_until


@pytest.fixture
def ca(node):
    return make_ca(node.folder)


def certificate_at(address, ca):
    host, port = address.split(":")
    with tls_client(ca).wrap_socket(socket.create_connection((host, port)), server_hostname=host) as tls:
        return tls.getpeercert(binary_form=True)


def replace(identity, successor):
    shutil.copy(successor.cert, identity.cert)
    shutil.copy(successor.key, identity.key)


def test_a_chain_is_sent_whole_and_plain_http_gets_nothing(node, ca):
    (address,) = serve(node, tls_config(ca.issue("intermediate", is_ca=True).issue("server")))
    assert is_served(address, tls_client(ca))
    assert not is_served(address, None)
    assert f"listening on {address}, with TLS." in node.log()


def test_a_certificate_and_key_may_be_in_the_config_itself_or_share_a_file_saved_on_windows(node, ca):
    server = ca.issue("server")
    (address,) = serve(
        node, {"tls_server_config": {"cert": server.cert.read_text(), "key": server.key.read_text()}}
    )
    assert certificate_at(address, ca) == server.der()

    both = ca.issue("both")
    text = "\ufeff" + both.key.read_text() + "A remark\n" + both.cert.read_text()
    (node.folder / "both.pem").write_text(text, newline="\r\n")
    node.write("web.yaml", "tls_server_config: {cert_file: both.pem, key_file: both.pem}")
    wait_until(lambda: certificate_at(address, ca) == both.der(), "the other certificate")


@pytest.mark.parametrize("version", ["TLS12", "TLS13"])
@pytest.mark.parametrize(
    ("mode", "admitted"),
    [
        ("NoClientCert", {"none", "stranger", "expired", "member"}),
        ("RequestClientCert", {"none", "stranger", "expired", "member"}),
        ("RequireAnyClientCert", {"stranger", "expired", "member"}),
        ("VerifyClientCertIfGiven", {"none", "member"}),
        ("RequireAndVerifyClientCert", {"member"}),
    ],
)
def test_each_client_auth_type_admits_whom_it_does_in_exporter_toolkit(node, ca, version, mode, admitted):
    client_ca = make_ca(node.folder, "client-root").issue("client-ca", is_ca=True)
    clients = {
        "none": None,
        "stranger": ca.issue("stranger"),
        "expired": client_ca.issue("expired", days=0),
        "member": client_ca.issue("member"),
    }
    verified_by = client_ca if "Verify" in mode else None
    (address,) = serve(
        node, tls_config(ca.issue("server"), verified_by, client_auth_type=mode, max_version=version)
    )
    assert {
        name for name, client in clients.items() if is_served(address, tls_client(ca, client))
    } == admitted


def test_the_versions_of_tls_are_kept_to_also_after_a_change(node, ca):
    server = ca.issue("server")
    (address,) = serve(node, tls_config(server, min_version="TLS13"))
    old, new = tls_client(ca), tls_client(ca)
    old.maximum_version = ssl.TLSVersion.TLSv1_2
    new.minimum_version = ssl.TLSVersion.TLSv1_3
    assert (is_served(address, old), is_served(address, new)) == (False, True)
    node.write("web.yaml", json.dumps(tls_config(server, max_version="TLS12")))
    wait_until(lambda: is_served(address, old), "TLS 1.2")
    assert not is_served(address, new)


def test_a_renewed_certificate_is_taken_up_whatever_its_type_of_key(node, ca):
    server = ca.issue("server")
    (address,) = serve(node, tls_config(server))
    for renewed in (ca.issue("rsa", key="rsa:2048"), ca.issue("ec")):
        replace(server, renewed)
        wait_until(lambda: certificate_at(address, ca) == server.der(), "the new certificate")


def test_a_client_of_a_replaced_ca_is_shut_out_also_if_any_was_admitted_at_the_start(node, ca):
    server, next_ca = ca.issue("server"), make_ca(node.folder, "next-ca")
    old, new = tls_client(ca, ca.issue("old")), tls_client(ca, next_ca.issue("new"))
    (address,) = serve(node, tls_config(server, client_auth_type="RequestClientCert"))
    for client_ca, admitted, refused in ((ca, old, new), (next_ca, new, old)):
        node.write("web.yaml", json.dumps(tls_config(server, client_ca)))
        wait_until(
            lambda client=refused: not is_served(address, client), "the other CA's client to be refused"
        )
        assert (is_served(address, admitted), is_served(address, tls_client(ca))) == (True, False)


FAULTS = {
    "no file": (lambda ca, server: server.cert.unlink(), "server.crt: No such file"),
    "empty": (lambda ca, server: server.cert.write_text(""), "holds no certificate"),
    "chain cut short": (
        lambda ca, server: server.cert.write_text(server.cert.read_text() + ca.cert.read_text()[:200]),
        "one that is damaged",
    ),
    "der": (lambda ca, server: server.cert.write_bytes(server.der()), "must be in PEM form"),
    "other key": (lambda ca, server: shutil.copy(ca.key, server.key), "is not the key of"),
    "passphrase": (
        lambda ca, server: server.key.write_bytes(
            subprocess.check_output(
                ["openssl", "pkey", "-in", server.key, "-aes128", "-passout", "pass:secret"]
            )
        ),
        "have no passphrase",
    ),
    "expired": (lambda ca, server: replace(server, ca.issue("expired", days=0)), "has expired"),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_a_broken_certificate_keeps_the_old_in_use_and_is_logged_once(node, ca, fault):
    spoil, words = FAULTS[fault]
    server = ca.issue("server")
    good = server.der()
    (address,) = serve(node, tls_config(server))
    spoil(ca, server)
    wait_until(lambda: is_served(address, tls_client(ca)) and words in node.log(), "a warning")
    assert certificate_at(address, ca) == good

    replace(server, ca.issue("mended"))
    wait_until(lambda: certificate_at(address, ca) == server.der(), "the mended certificate")
    assert (node.log().count("stay in use"), node.log().count("Cleared: the web config")) == (1, 1)


@pytest.mark.parametrize("command", ["serve --web.listen-address=127.0.0.1:0", "--config.check"])
@pytest.mark.parametrize("fault", sorted(FAULTS.keys() - {"expired"}))
def test_a_broken_certificate_is_refused_at_the_start(node, ca, fault, command):
    spoil, words = FAULTS[fault]
    server = ca.issue("server")
    spoil(ca, server)
    node.write("web.yaml", json.dumps(tls_config(server)))
    done = node.run(f"{command} --web.config.file=web.yaml")
    assert done.returncode == 2
    assert words in done.stderr and str(server.cert.with_suffix("")) in done.stderr


def test_the_check_warns_of_an_expired_certificate(node, ca):
    node.write("web.yaml", json.dumps(tls_config(ca.issue("server", days=0))))
    done = node.run("--config.check --web.config.file=web.yaml")
    assert done.returncode == 0 and "has expired" in done.stderr


def test_the_log_says_that_switching_tls_on_takes_a_restart(node, ca):
    users, login = {"basic_auth_users": {"prometheus": HASH}}, basic_auth("prometheus", PASSWORD)
    (address,) = serve(node, users)
    node.write("web.yaml", json.dumps(tls_config(ca.issue("server")) | users))
    wait_until(lambda: is_served(address, None, login) and "takes a restart" in node.log(), "a warning")
    assert "switches TLS on" in node.log()


@pytest.mark.parametrize("lost", ["everything", "TLS", "passwords", "client certificates"])
def test_a_config_that_loses_a_safeguard_opens_nothing(node, ca, lost):
    server, member = ca.issue("server"), tls_client(ca, ca.issue("member"))
    users, login = {"basic_auth_users": {"prometheus": HASH}}, basic_auth("prometheus", PASSWORD)
    (address,) = serve(node, tls_config(server, ca) | users)
    rest = {
        "everything": {},
        "TLS": users,
        "passwords": tls_config(server, ca),
        "client certificates": tls_config(server) | users,
    }
    node.write("web.yaml", json.dumps(rest[lost]))
    words = "cut short" if lost == "everything" else "takes a restart"
    wait_until(lambda: is_served(address, member, login) and words in node.log(), "a warning")
    assert get(address, tls=member).status == 401
    assert not is_served(address, tls_client(ca), login)


def test_paths_start_at_the_web_configs_folder_and_other_commands_do_not_read_it(node, ca):
    ca.issue("server")
    node.write("etc/web.yaml", "tls_server_config: {cert_file: ../server.crt, key_file: ../server.key}")
    node.configure("web: {config: {file: etc/web.yaml}}")
    assert node.run("--config.check").returncode == 0
    (node.folder / "server.key").unlink()
    assert (node.run("--config.check").returncode, node.run("metrics").returncode) == (2, 0)
