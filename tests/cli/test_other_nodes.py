"""`why` and `job` with --nodes, and the route that they ask."""

import contextlib
import json
import re
import socket
import time
from pathlib import Path

import pytest

from tests.cli.other_nodes import MEMLOCK, ask, ask_json, failed, lost, stand_in, start_agent
from tests.cli.test_golden import assert_golden
from tests.cli.web import HASH, PASSWORD, get, make_ca, tls_config
from tests.lab.harness.network import free_port

GOLDEN = Path(__file__).parent / "golden-of-all-nodes"
NOON = 1798632000


def start_job_4200(node, web_config=None):
    """It began on node2, although node1 has the older time."""
    return ",".join(
        start_agent(node, f"node{lid}", lid, [failed(failure, age, slurm_job_id="4200")], web_config)
        for lid, failure, age in ((1, lost("LID 2"), 70), (2, MEMLOCK, 60), (3, lost("LID 1"), 50))
    )


def first_fault(answer):
    return [answer["first_fault"][key] for key in ("nodes", "cause", "echoes")]


def test_the_first_fault_leads_and_its_echoes_follow(node):
    nodes = start_job_4200(node)
    status, answer = ask_json(node.folder, "why", "--job=4200", "--nodes", nodes)
    assert (status, first_fault(answer)) == (0, [["node2"], "memlock", ["node1", "node3"]])
    assert [failure["node"] for failure in answer["failures"]] == ["node2", "node1", "node3"]
    assert [(it["node"], it["answered"], it["recording"]) for it in answer["nodes"]] == [
        (f"node{number}", True, False) for number in (1, 2, 3)
    ]
    assert first_fault(ask_json(node.folder, "job", "4199,4200", "--nodes", nodes)[1]) == first_fault(answer)

    # No hooks have watched there.
    status, answer = ask_json(node.folder, "why", "--job=4201", "--nodes", nodes)
    assert (status, answer["failures"]) == (3, [])
    assert ask_json(node.folder, "why", "--job=4200", "--since=10s", "--nodes", nodes)[1]["failures"] == []


@pytest.mark.parametrize("page", ["README.md", "docs/failures.md"])
def test_the_manuals_fix_is_that_for_a_low_hard_limit(node, page):
    limits = {"limit": 64 << 20, "facts": [{"name": "hard_limit", "number": 64 << 20}]}
    nodes = start_agent(node, "node2", 1, [failed(MEMLOCK | limits, 60, slurm_job_id="1")])
    text = ask(node.folder, "job", "1", "-N", nodes, "--hide-others").stdout
    fix = re.search(r"^  Fix:.*?^  Admin:.*?\n", text, flags=re.S | re.M)[0]
    assert fix in (Path(__file__).parents[2] / page).read_text()


def test_a_user_gets_their_part_of_a_fix_from_another_node(node):
    nodes = start_agent(node, "node1", 1, [failed(MEMLOCK, 60, slurm_job_id="1")])
    fault = ask_json(node.folder, "why", "1", "-N", nodes)[1]["first_fault"]
    assert "slurm.conf" in fault["fix"]

    def words(*flags):
        return " ".join(ask(node.folder, "job", "1", "-N", nodes, "--hide-others", *flags).stdout.split())

    assert f"Fix: {fault['user_fix']} Admin: {fault['admin_request']}" in words()
    assert fault["admin_request"].startswith(f"On {fault['nodes'][0]}, ")
    assert "slurm.conf" not in words()
    assert fault["fix"] in words("--full-fix")


def test_the_route_names_processes_only_with_details(node):
    failures = [failed(MEMLOCK, 60, slurm_job_id=job) for job in ("1", "2")]
    plain = start_agent(node, "plain", 1, failures)
    detailed = start_agent(
        node, "detailed", 1, failures, flags="--web.listen-address=127.0.0.1:0 --web.details"
    )

    def private_keys(address, query):
        (failure,) = json.loads(get(address, f"/api/v1/failures?{query}").body)["failures"]
        assert failure["owner"]["slurm_job_id"] == "2"
        return {"pid", "comm", "uid"} & set(failure)

    assert private_keys(plain, "job=2") == set()
    assert private_keys(detailed, "job=2") == {"pid", "comm", "uid"}
    assert private_keys(detailed, "job=2&hide_others=1") == set()
    assert "7311" in re.findall(r"pid\s+(\d+)", ask(node.folder, "job", "2", "--nodes", detailed).stdout)
    assert "pid" not in ask(node.folder, "job", "2", "--hide-others", "--nodes", detailed).stdout
    assert get(detailed, "/api/v1/failures").status == 400


def test_mutual_tls_and_a_password(node):
    ca = make_ca(node.folder)
    nodes = start_job_4200(node, tls_config(ca.issue("server"), ca) | {"basic_auth_users": {"user": HASH}})
    client = ca.issue("client")
    identity = {"cert_file": client.cert.name, "key_file": client.key.name}

    def replies(tls, password):
        login = {"basic_auth": {"username": "user", "password": password}}
        node.write("http.yaml", json.dumps({"tls_config": tls} | login))
        status, answer = ask_json(
            node.folder, "why", "--job=4200", "--nodes", nodes, "--http.config.file=http.yaml"
        )
        return status, {it.get("reply", "answer") for it in answer["nodes"]}

    assert replies({"ca_file": "ca.crt"} | identity, PASSWORD) == (0, {"answer"})
    assert replies({"ca_file": "ca.crt"} | identity, "wrong") == (3, {"refusal"})
    assert replies(identity, PASSWORD) == (3, {"refusal"})
    assert "answer" not in replies({"ca_file": "ca.crt"}, PASSWORD)[1]


def answer_of(number, **more):
    """That of an agent which watched throughout."""

    def reply():
        now = time.time()
        answer = {"hostname": f"node{number:03}", "recording": True, "complete": True, "until": now}
        answer |= {"asked_at": now, "answered_at": now, "addresses": [f"LID {number}"], "failures": []}
        return 200, json.dumps(answer | more).encode()

    return reply


@pytest.fixture
def stand_ins():
    with contextlib.ExitStack() as servers:
        yield lambda *replies: ",".join(servers.enter_context(stand_in(reply)) for reply in replies)


def test_each_kind_of_missing_answer_is_named_and_forbids_an_all_clear(node, stand_ins):
    healthy = stand_ins(answer_of(1), answer_of(2))
    assert ask(node.folder, "why", "--job=1", "--nodes", healthy).returncode == 1

    others = {
        stand_ins(lambda: (404, b"Not found. Try / or /metrics.\n")): "older_agent",
        stand_ins(lambda: (403, b"")): "refusal",
        stand_ins(lambda: (200, b"<html>")): "bad_answer",
        stand_ins(answer_of(3, padding="x" * (1 << 20))): "bad_answer",
        f"127.0.0.1:{free_port()}": "silence",
    }
    for address, reply in others.items():
        status, answer = ask_json(node.folder, "why", "--job=1", "--nodes", f"{healthy},{address}")
        missing = [(it["node"], it["reply"]) for it in answer["nodes"] if not it["answered"]]
        assert (status, missing) == (3, [(address, reply)])

    with socket.create_server(("127.0.0.1", 0)) as mute:
        address = f"127.0.0.1:{mute.getsockname()[1]}"
        status, answer = ask_json(node.folder, "why", "--job=1", "--http.timeout=200ms", "--nodes", address)
    assert (status, answer["nodes"][0]["reply"]) == (3, "silence")


def told(seconds, cause, peer=None):
    failure = {"time": NOON + seconds, "last_time": NOON + seconds, "cause": cause}
    failure |= {"text": f"(The node's words on {cause}.)", "fix": "(The node's fix.)"}
    return failure | ({"source": "completion", "peers": [{"peer": f"LID {peer}"}]} if peer else {})


def losing(peer, *numbers):
    return [answer_of(number, failures=[told(3.5 + number, "retries_exceeded", peer)]) for number in numbers]


KILLED = {"time": NOON, "last_time": NOON, "count": 1, "signal": 9}
STOPPED = {"time": NOON + 2, "last_time": NOON + 2, "count": 1, "signal": 15, "told_to_stop": True}
PEAK = {"figure": "qp", "device": "mlx5_0", "peak": 48, "limit": 256}
STORIES = {
    "limit": (
        "why --job=4200",
        [answer_of(3, failures=[told(0, "memlock")]), *losing(3, 1, 2, 4), *losing(4, 5)],
    ),
    "killed": ("job 4200", [answer_of(2, ends=[KILLED], peaks=[PEAK]), *losing(2, 1)]),
    "cancelled": ("why --job=4200", [answer_of(1, ends=[KILLED]), answer_of(2, ends=[STOPPED])]),
    "fabric": ("why --job=4200", [answer_of(2), *losing(2, 1)]),
    "unknown": ("why --job=4200", [answer_of(2, complete=False, recording=False), *losing(2, 1)]),
    "clear": ("why --job=4200", [answer_of(1), answer_of(2)]),
}


@pytest.mark.parametrize("name", STORIES)
def test_the_words(node, stand_ins, name):
    command, replies = STORIES[name]
    text = ask(node.folder, *command.split(), "--full-fix", "--nodes", stand_ins(*replies)).stdout
    assert_golden(GOLDEN / f"{name}.txt", text)


def test_without_slurm_it_cannot_tell_a_kill_from_a_cancellation(node, stand_ins):
    command, replies = STORIES["cancelled"]
    outcome = ask(node.folder, *command.split(), "--json", "--nodes", stand_ins(*replies))
    assert (outcome.returncode, "first_fault" in json.loads(outcome.stdout)) == (3, False)


@pytest.mark.parametrize(
    ("arguments", "advice"),
    [
        ("why --nodes n1", "give one of --job, --pod and --namespace"),
        ("why --nodes n1 --job 1 --user root", "leave out --user"),
        ("why --nodes n1 --all-nodes --job 1", "either"),
        ("why --nodes n[1-99999999999] --job 1", "16384"),
        ("why --nodes n1/path --job 1", "HOST:PORT"),
        ("why --all-nodes --pod a/b", "--nodes or --prometheus.url"),
        ("why --namespace team", "--prometheus.url"),
        ("why --nodes n1 --job 1 --http.config.file=missing.yaml", "missing.yaml"),
        ("--config.check --http.config.file=missing.yaml", "missing.yaml"),
        ("why --job sweep", "JobIDRaw"),
        ("job 1,101_1", "JobIDRaw"),
    ],
)
def test_bad_usage_is_refused_with_advice(node, arguments, advice):
    outcome = ask(node.folder, *arguments.split())
    assert (outcome.returncode, outcome.stdout) == (2, "")
    assert advice in outcome.stderr


def test_without_slurm_or_an_agent_it_cannot_tell_and_says_how_to_name_the_nodes(node):
    for flags in ([], ["--all-nodes"]):
        outcome = ask(node.folder, "why", "--job=4200", *flags)
        assert outcome.returncode == 3
        assert "--nodes" in outcome.stdout + outcome.stderr
