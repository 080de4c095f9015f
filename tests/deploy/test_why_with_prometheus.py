"""`why --prometheus.url` against a real Prometheus, after the job's series have ended."""

import pytest

from tests.cli.other_nodes import MEMLOCK, ask, ask_json, failed, lost, start_agent
from tests.deploy.support.tools import need
from tests.lab.harness import prometheus, wait_until
from tests.lab.harness.network import free_port


def pod(number):
    return {"pod_namespace": "team", "pod_name": f"trainer.{number}", "pod_uid": f"uid-{number}"}


def stop(process):
    process.terminate()
    process.wait()


@pytest.mark.parametrize("instances", ["addresses", "node names"])
def test_it_finds_the_nodes_and_stands_in_for_one_that_is_down(node, instances):
    """The chart calls each instance by its node's name, at which no agent listens."""
    need("prometheus")
    addresses = {lid: f"127.0.0.1:{free_port()}" for lid in (1, 2, 3)}

    def start_agents(age):
        for lid, failure in ((1, lost("LID 2")), (2, MEMLOCK), (3, None)):
            owners = ({"slurm_job_id": "4200"}, pod(lid)) if failure else ({"slurm_job_id": "42000"},)
            failures = [failed(failure or MEMLOCK, age, **owner) for owner in owners]
            start_agent(node, f"node{lid}", lid, failures, flags=f"--web.listen-address={addresses[lid]}")

    targets = [
        {"targets": [address], "labels": {"instance": f"node{lid}"} if instances == "node names" else {}}
        for lid, address in addresses.items()
    ]
    config = {
        "scrape_configs": [{"job_name": "verbscope", "scrape_interval": "1s", "static_configs": targets}]
    }
    start_agents(age=5)
    with prometheus(node.folder, config) as server:
        failing = "verbscope_owner_recent_failures"
        wait_until(lambda: len(server.query(failing)) == 5, "the failures to be scraped")
        for agent in node.started:
            stop(agent)
        start_agents(age=3600)
        wait_until(lambda: not server.query(failing), "their series to end")

        def why(*subject):
            status, answer = ask_json(
                node.folder, "why", *subject, f"--prometheus.url=http://{server.address}/"
            )
            return status, answer["first_fault"], answer["nodes"]

        for subject in ("--job=4200", "--namespace=team", "--pod=team/trainer.1,team/trainer.2"):
            status, fault, nodes = why(subject)
            assert (status, fault["nodes"], fault["cause"], fault["echoes"]) == (
                0,
                ["node2"],
                "memlock",
                ["node1"],
            )
            assert [it["node"] for it in nodes if it["answered"]] in (["node1", "node2"], ["node2", "node1"])
        assert [it["node"] for it in why("--pod=team/trainer.2")[2]] == ["node2"]
        for unknown in ("--job=420", "--pod=other/trainer.2", '--pod=team/a"}.*'):
            outcome = ask(node.folder, "why", unknown, f"--prometheus.url={server.address}")
            assert (outcome.returncode, "has no series" in outcome.stderr) == (3, True), outcome

        # The echo is again as old as what Prometheus has scraped.
        for agent in node.started:
            stop(agent)
        start_agents(age=0)
        stop(node.started[-2])
        status, fault, nodes = why("--job=4200")
        (down,) = (it for it in nodes if not it["answered"])
        assert (down["reply"], down["stand_in"]) == ("silence", "prometheus")
        assert (status, fault["nodes"], fault["cause"], fault["echoes"]) == (
            0,
            [down["node"]],
            "memlock",
            ["node1"],
        )

    outcome = ask(node.folder, "why", "--job=4200", f"--prometheus.url={server.address}")
    assert (outcome.returncode, "connection refused" in outcome.stderr) == (3, True)
