"""Kubernetes Events, from `serve --replay` as the chart runs it, to a stand-in for the API server."""

import http.server
import json
import re
import ssl
import threading
import uuid
from pathlib import Path

import pytest

from tests.cli.web import get, make_ca
from tests.lab.harness import wait_until

SNAPSHOT = json.loads((Path(__file__).parent / "golden/failures/snapshot.json").read_text())
MEMLOCK, _, UNEXPLAINED, UAR = SNAPSHOT["record"]["failures"]
NOW = 1798781700
SERVE = "serve --replay=state.json --web.listen-address=127.0.0.1:0 --log.level=debug"
EVENTS = "--events.enabled --events.account-dir=account"


class Handler(http.server.BaseHTTPRequestHandler):
    def do_POST(self):
        api = self.server
        event = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        api.requests.append(event)
        api.is_awake.wait()
        name, namespace = event["metadata"]["name"], event["metadata"]["namespace"]
        if self.headers["Authorization"] != f"Bearer {api.token}":
            status = 401
        elif self.path != f"/apis/events.k8s.io/v1/namespaces/{namespace}/events":
            status = 404
        else:
            status = api.faults.get(namespace, 409 if name in api.events else 201)
        if status == 201:
            api.events[name] = event
        api.statuses.append(status)
        body = json.dumps({"message": "the server's\nwords"}).encode()
        self.send_response(status)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *arguments):
        pass


class ApiServer(http.server.ThreadingHTTPServer):
    def __init__(self, identity):
        super().__init__(("127.0.0.1", 0), Handler)
        tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        tls.load_cert_chain(identity.cert, identity.key)
        self.socket = tls.wrap_socket(self.socket, server_side=True)
        self.token = "first"
        self.faults = {}
        self.requests, self.statuses, self.events = [], [], {}
        self.is_awake = threading.Event()
        self.is_awake.set()

    def pods_asked_about(self):
        return [event["regarding"]["name"] for event in self.requests]

    def event_of(self, name):
        def find():
            return [event for event in list(self.events.values()) if event["regarding"]["name"] == name]

        (event,) = wait_until(find, f"the Event of {name}", pause=0.02)
        return event


@pytest.fixture
def api(node, monkeypatch):
    ca = make_ca(node.folder)
    with ApiServer(ca.issue("api")) as server:
        node.write("account/ca.crt", ca.cert.read_text())
        node.write("account/token", server.token)
        monkeypatch.setenv("KUBERNETES_SERVICE_HOST", "127.0.0.1")
        monkeypatch.setenv("KUBERNETES_SERVICE_PORT", str(server.server_address[1]))
        threading.Thread(target=server.serve_forever, args=[0.02]).start()
        yield server
        server.is_awake.set()
        server.shutdown()


def pod(name, namespace="ml"):
    uid = str(uuid.uuid5(uuid.NAMESPACE_DNS, f"{name}.{namespace}"))
    names = {"pod_namespace": namespace, "pod_name": name, "container_name": "main"}
    return {"scope": "process", "pod_uid": uid} | names


def failure(owner, age=60.0, like=MEMLOCK, **changes):
    return (
        like | {"owner": owner, "launcher": "kubernetes", "time": NOW - age, "last_time": NOW - age} | changes
    )


def publish(node, *failures, later=0, **changes):
    record = SNAPSHOT["record"] | {"failures": sorted(failures, key=lambda failure: failure["time"])}
    node.write("draft", json.dumps(SNAPSHOT | {"taken_at": NOW + later, "record": record} | changes))
    (node.folder / "draft").replace(node.folder / "state.json")


def last_in_line():
    """The newest are sent first, so once this one has come, all before it have."""
    return failure(pod("last", "elsewhere"), age=800)


def test_a_failed_pod_gets_a_warning_that_names_no_other_tenant_and_no_process(node, api):
    mine = pod("train-0")
    holders = [{"owner": pod("secret-0", "rivals"), "used": 120, "pid": 765432}, {"owner": mine, "used": 6}]
    publish(node, failure(mine, 59.75, UAR, holders=holders, pid=987654, log_line="failed (pid 987654)"))
    node.start(f"{SERVE} {EVENTS}")
    event = api.event_of("train-0")
    regarding = {"apiVersion": "v1", "kind": "Pod", "namespace": "ml", "name": "train-0"}
    assert event["regarding"] == regarding | {"uid": mine["pod_uid"]}
    assert (event["type"], event["reason"]) == ("Warning", "RDMAFailure")
    assert (event["eventTime"], event["reportingInstance"]) == (
        "2027-01-01T05:34:00.250000Z",
        SNAPSHOT["host"]["name"],
    )
    assert re.search(
        "ibv_open_device failed .* container main.*another workload.* Fix: ", event["note"], flags=re.I
    )
    assert not re.search("secret|rivals|765432|987654|hog|61234", json.dumps(event))


def test_a_long_note_is_cut_between_characters_and_keeps_its_fix(node, api):
    name = "a" * 210 + "-" + "b" * 42
    devices = {name: "\n" + "€" * 400, "odd": "x" + "€" * 400, "even": "xx" + "€" * 400, "short": "rxe0"}
    publish(node, *(failure(pod(name), device=device) for name, device in devices.items()))
    node.start(f"{SERVE} {EVENTS}")
    fix = api.event_of("short")["note"].partition(" Fix: ")[2]
    assert "IPC_LOCK" in fix
    for note in (api.event_of(cut)["note"] for cut in (name, "odd", "even")):
        assert note.endswith(f"€... Fix: {fix}") and "\n" not in note and 1021 < len(note.encode()) <= 1024
    assert api.event_of(name)["metadata"]["name"] == f"{'a' * 210}.rdma-{pod(name)['pod_uid']}"


def test_only_a_failure_that_stands_and_has_a_named_pod_is_sent(node, api):
    unnamed = {"scope": "process", "pod_uid": pod("late")["pod_uid"]}
    others = [
        failure(unnamed),
        failure(pod("pending"), outcome="pending"),
        failure(pod("tcp"), wall="no_device"),
        failure(MEMLOCK["owner"]),
        failure(pod("young"), age=1),
        last_in_line(),
    ]
    publish(node, *others, failure(pod("recovers"), age=1), failure(pod("dead"), age=1, end={"exit_code": 1}))
    node.start(f"{SERVE} {EVENTS}")
    api.event_of("last")
    assert api.pods_asked_about() == ["dead", "last"]

    publish(node, *others, later=15, pods=[{"uid": unnamed["pod_uid"], "namespace": "ml", "name": "late"}])
    api.event_of("late")
    assert api.pods_asked_about() == ["dead", "last", "young", "late"]


def test_a_pod_that_fails_in_a_loop_has_one_event_even_across_a_restart(node, api):
    repeats = [failure(pod("loop"), age=age, pid=age) for age in range(100, 600, 10)]
    repeats.append(failure(pod("loop"), 700, UNEXPLAINED))
    publish(node, *repeats)
    agent = node.start(f"{SERVE} {EVENTS}")
    assert "locked memory" in api.event_of("loop")["note"]
    publish(node, *repeats, failure(pod("loop")), last_in_line(), later=15)
    node.wait_for_log("has its Event", 2)
    assert api.statuses == [201, 201]

    agent.terminate()
    assert agent.wait() == 0
    node.start(f"{SERVE} {EVENTS}")
    node.wait_for_log("has its Event", 4)
    assert api.statuses == [201, 201, 409, 409]

    api.events.clear()
    publish(node, failure(pod("loop"), age=-3600), later=3700)
    api.event_of("loop")


def test_new_pods_that_fail_in_a_loop_make_few_and_leave_room_for_others(node, api):
    of_a_job = [failure(pod(f"job-{index % 7}-x{index}"), age=20 + index) for index in range(100)]
    of_a_namespace = [failure(pod(f"bare{index}"), age=200 + index) for index in range(100)]
    publish(node, *of_a_job, *of_a_namespace, last_in_line())
    node.start(f"{SERVE} {EVENTS}")
    api.event_of("last")
    kinds = [re.match("[a-z]+", name)[0] for name in api.pods_asked_about()]
    assert kinds == ["job"] * 10 + ["bare"] * 20 + ["last"]


def test_an_event_is_tried_again_with_the_new_token(node, api):
    api.token = "second"
    publish(node, failure(pod("train-0")))
    node.start(f"{SERVE} {EVENTS}")
    node.wait_for_log("status 401")
    node.write("account/token", api.token)
    api.event_of("train-0")
    node.wait_for_log("Cleared: sending Events")
    assert node.log().count("Cannot send Events") == 1 and "Bearer" not in node.log()


def test_a_refusal_is_final_and_one_namespaces_fault_holds_up_no_other(node, api):
    api.faults = {"closing": 403, "broken": 500}
    publish(
        node, failure(pod("refused", "closing"), 20), failure(pod("retried", "broken"), 30), last_in_line()
    )
    node.start(f"{SERVE} {EVENTS}")
    api.event_of("last")
    api.faults = {}
    api.event_of("retried")
    assert api.pods_asked_about().count("refused") == 1
    assert re.search("pod closing/refused was refused .* 403 .the server's.+words", node.log())


def test_a_server_that_is_not_the_clusters_gets_no_token(node, api):
    node.write("account/ca.crt", make_ca(node.folder, "other").cert.read_text())
    publish(node, failure(pod("train-0")))
    node.start(f"{SERVE} {EVENTS}")
    node.wait_for_log("not from a trusted CA")
    assert api.requests == []


def test_a_silent_api_server_holds_up_no_sample_and_no_stop(node, api):
    api.is_awake.clear()
    publish(node, failure(pod("train-0")))
    agent = node.start(f"{SERVE} {EVENTS}")
    wait_until(lambda: api.requests, "the request", pause=0.02)
    (address,) = re.findall(r"listening on (\S+:\d+)", node.log())
    publish(node, failure(pod("train-1")))
    wait_until(lambda: b'pod_name="train-1"' in get(address).body, "the next sample", pause=0.02)
    agent.terminate()
    assert agent.wait() == 0 and "Cannot send" not in node.log()


@pytest.mark.parametrize("flags", ["", EVENTS], ids=["off", "on"])
def test_an_agent_that_has_sent_nothing_has_not_loaded_libcurl(node, api, flags):
    owner = MEMLOCK["owner"] if flags else pod("train-0")
    publish(node, failure(owner))
    agent = node.start(f"{SERVE} {flags}")
    (address,) = wait_until(lambda: re.findall(r"listening on (\S+:\d+)", node.log()), "it", pause=0.02)
    wait_until(lambda: b"owner_recent_failures{" in get(address).body, "a sample", pause=0.02)
    assert "libcurl" not in Path(f"/proc/{agent.pid}/maps").read_text() and api.requests == []


def test_what_a_pod_would_have_is_asked_for_by_name(node, api, monkeypatch):
    (node.folder / "account/token").unlink()
    done = node.run(f"{SERVE} {EVENTS}")
    assert done.returncode == 2 and re.search("account/token.*Helm chart", done.stderr)
    monkeypatch.delenv("KUBERNETES_SERVICE_HOST")
    done = node.run(f"{SERVE} {EVENTS}")
    assert done.returncode == 2 and "KUBERNETES_SERVICE_HOST" in done.stderr
