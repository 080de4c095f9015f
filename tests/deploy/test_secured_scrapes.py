"""A real Prometheus scrapes the agent with TLS, with a password and over IPv6."""

import pytest

from tests.cli.web import HASH, PASSWORD, make_ca, need_ipv6, serve, tls_config
from tests.deploy.support.tools import need, run
from tests.lab.harness import prometheus, wait_until

USERS = {"basic_auth_users": {"prometheus": HASH}}
LOGIN = {"basic_auth": {"username": "prometheus", "password": PASSWORD}}


@pytest.fixture
def scrape(tmp_path):
    """Runs Prometheus with these jobs. Returns each job's error, and how many devices each has stored."""
    need("prometheus")

    def run_jobs(address, jobs):
        target = {"static_configs": [{"targets": [address]}], "scrape_interval": "2s"}
        config = {"scrape_configs": [{"job_name": name} | target | job for name, job in jobs.items()]}
        with prometheus(tmp_path, config) as server:
            wait_until(lambda: len(server.query("count_over_time(up[1m]) > 1")) == len(jobs), "two scrapes")
            errors = {it["labels"]["job"]: it["lastError"] for it in server.api("targets")["activeTargets"]}
            stored = server.query("count by (job) (last_over_time(verbscope_device_info[1m]))")
        return errors, {labels["job"]: devices for labels, devices in stored}

    return run_jobs


def https(ca, client=None):
    identity = {"cert_file": str(client.cert), "key_file": str(client.key)} if client else {}
    return {"scheme": "https", "tls_config": {"ca_file": str(ca.cert)} | identity}


def test_mutual_tls(node, scrape):
    ca = make_ca(node.folder)
    (address,) = serve(node, tls_config(ca.issue("server"), ca, min_version="TLS13"))
    stranger = make_ca(node.folder, "other-ca").issue("stranger")
    jobs = {
        "member": https(ca, ca.issue("member")),
        "stranger": https(ca, stranger),
        "nobody": https(ca),
        "plain": {},
    }
    errors, devices = scrape(address, jobs)
    assert devices == {"member": 2}
    assert all(errors[job] for job in ("stranger", "nobody", "plain"))


def test_basic_auth(node, scrape):
    (address,) = serve(node, USERS)
    wrong = {"basic_auth": {"username": "prometheus", "password": "stale"}}
    errors, devices = scrape(address, {"right": LOGIN, "wrong": wrong, "none": {}})
    assert devices == {"right": 2}
    assert "401" in errors["wrong"] and "401" in errors["none"]


def test_ipv6_without_tls(node, scrape):
    need_ipv6()
    (address,) = serve(node, {}, "--web.listen-address=[::1]:0")
    assert scrape(address, {"ipv6": {}})[1] == {"ipv6": 2}


def test_all_at_once_with_a_file_that_prometheus_takes_for_its_own(node, scrape):
    need_ipv6()
    ca = make_ca(node.folder)
    (address,) = serve(node, tls_config(ca.issue("server"), ca) | USERS, "--web.listen-address=[::1]:0")
    assert "SUCCESS" in run("sh", "-c", 'promtool check web-config "$0" 2>&1', node.folder / "web.yaml")
    member = https(ca, ca.issue("member"))
    jobs = {"both": member | LOGIN, "certificate": member, "password": https(ca) | LOGIN}
    assert scrape(address, jobs)[1] == {"both": 2}
