"""The chart and the image on a real kubelet, scraped by a real Prometheus.

The tests are one story, in order. The chart is installed with TLS and client certificates. The node
starts with no RDMA driver, gets adapters, is filled, and sees a pod die. Its agent is then replaced by one
without TLS.
"""

import json
import re
import shlex
import subprocess
from pathlib import Path
from typing import Any

import pytest
import yaml

from tests.cli.web import make_ca
from tests.deploy.support.chart import CHART
from tests.deploy.support.cluster import API_PORT, NODE, Cluster, eventually, start_cluster
from tests.deploy.support.images import build_image, image_of_host_files
from tests.deploy.support.prometheus_operator import define_resources, scrape_config
from tests.deploy.support.tools import ROOT, kubernetes_bin, need, run
from tests.lab.acts import AS_USER, one
from tests.lab.harness import AGENT_PORT, Metrics, Process, Prometheus, boot, is_ready
from tests.lab.harness.tmux import local_tmux
from tests.lab.oracles import verbs_limits

PROMETHEUS_PORT = 9090
# With 1 MiB of UARs, the mlx4 driver grants 126 opens.
ADAPTERS = {"mlx4_0": "connectx3,uar_mib=1", "mlx5_0": "connectx6"}
OPENS, HELD = 126, 122
MR_LIMIT = 4242
TOO_MANY_BYTES = 32 << 20
SERVER = "verbscope serve --repla[y]"
OPENS_LEFT = 'verbscope_device_headroom{device="mlx4_0", resource="context"}'
PATIENT = {"periodSeconds": 5, "timeoutSeconds": 120, "failureThreshold": 100}
VALUES = {
    "config": {
        "sample": {"interval": "2s", "timeout": "30s"},
        "peak": {"window": "10s"},
        "limits": [{"device": "mlx4_0", "mr": MR_LIMIT}],
    },
    "server": {"readinessProbe": PATIENT, "livenessProbe": PATIENT},
    # A scrape that times out ends its series, and so starts the wait of a pending alert anew.
    "monitor": {"enabled": True, "interval": "15s", "scrapeTimeout": "15s"},
    "prometheusRule": {"enabled": True},
    "dashboards": {"enabled": True},
    "events": {"enabled": True},
    "image": {"pullPolicy": "Never"},
}
PROBE_PORT = 14793
MANUAL = (ROOT / "docs/kubernetes.md").read_text()
TLS_VALUES = yaml.safe_load(re.search(r"```yaml\n(tls:.*?)```", MANUAL, flags=re.S)[1])
WITH_CERTIFICATE = "--cacert ca.crt --cert prometheus.crt --key prometheus.key"


def build_images(folder, tarball, hog):
    folder.mkdir()
    name = f"localhost/verbscope:{tarball.name.split('-')[1]}"
    build_image(name, ROOT / "deploy/image/Containerfile", tarball.parent, folder / "agent.tar")
    provider = [*Path("/usr/lib").glob("*/libibverbs/libmlx4-*.so"), Path("/etc/libibverbs.d/mlx4.driver")]
    image_of_host_files("localhost/hog:lab", hog, folder / "hog.tar", others=provider)


@pytest.fixture(scope="module")
def cluster(tarball, tmp_path_factory):
    kubernetes_bin()
    need("containerd", "runc", "/usr/lib/cni/ptp", "buildah", root=True)
    work = tmp_path_factory.mktemp("cluster")
    with boot(work, memory_mib=4096, adapters=ADAPTERS, ports=[API_PORT, PROMETHEUS_PORT]) as guest:
        guest.run("""
            rdma link delete rxe0; rdma link delete rxe1
            rmmod rdma_ucm rdma_cm iw_cm ib_cm rdma_rxe mlx4_ib mlx5_ib ib_uverbs ib_core
            test ! -e /dev/infiniband""")
        build_images(work / "images", tarball, work / "bin/hog")
        yield start_cluster(guest)


@pytest.fixture(scope="module")
def ca(cluster):
    return make_ca(cluster.guest.work)


def store_certificate(cluster, secret, identity):
    files = {"tls.crt": identity.cert, "tls.key": identity.key, "ca.crt": identity.issuer.cert}
    sources = (f"--from-file={name}={file}" for name, file in files.items())
    command = ["create", "secret", "generic", secret, "-n", "monitoring", *sources]
    cluster.apply(json.loads(cluster.kubectl(*command, "--dry-run=client", "-o", "json")))


@pytest.fixture(scope="module")
def agent_pod(cluster, ca):
    define_resources(cluster)
    cluster.create_namespace("monitoring")
    store_certificate(cluster, "verbscope-tls", ca.issue("first"))
    store_certificate(cluster, "prometheus-client", ca.issue("prometheus"))
    values = VALUES | {
        "ipv6": True,
        "tls": TLS_VALUES["tls"],
        "monitor": VALUES["monitor"] | TLS_VALUES["monitor"],
    }
    cluster.helm("upgrade", "--install", "verbscope", CHART, "-n", "monitoring", values=values)
    pod = cluster.wait_for("pod", "monitoring")
    # Now, because the kubelet takes minutes to bring it to the pod.
    store_certificate(cluster, "verbscope-tls", ca.issue("renewed"))
    return pod


def job_from_the_manual():
    """The job for a Prometheus with no Operator. Only its `up` is kept, so that no figure comes twice."""
    (job,) = yaml.safe_load(re.search(r"```yaml\n(- job_name:.*?)```", MANUAL, flags=re.S)[1])
    nothing = [{"action": "drop", "source_labels": ["__name__"], "regex": ".+"}]
    patient = {"scrape_interval": "15s", "scrape_timeout": "15s"}
    return job | patient | {"job_name": "manual", "metric_relabel_configs": nothing}


@pytest.fixture(scope="module")
def server(cluster, agent_pod):
    """A Prometheus on the node, configured from the chart's PodMonitor and PrometheusRule."""
    guest = cluster.guest
    (monitor,), (rules,) = (cluster.items(kind, "monitoring") for kind in ("podmonitors", "prometheusrules"))
    of_the_chart = scrape_config(cluster, monitor)
    jobs = [
        of_the_chart,
        job_from_the_manual() | {key: of_the_chart[key] for key in ("scheme", "tls_config")},
    ]
    for job in jobs:
        job["kubernetes_sd_configs"][0]["kubeconfig_file"] = "/mnt/kubeconfig"
    config = {"global": {"evaluation_interval": "5s"}, "rule_files": ["rules.json"], "scrape_configs": jobs}
    (guest.work / "rules.json").write_text(json.dumps(rules["spec"]))
    (guest.work / "prometheus.json").write_text(json.dumps(config))
    run("promtool", "check", "rules", guest.work / "rules.json")
    program = kubernetes_bin() / "prometheus"
    guest.start(f"exec {program} --config.file=prometheus.json --storage.tsdb.path=/run/tsdb")
    server = Prometheus(guest.address(PROMETHEUS_PORT))
    eventually(lambda: is_ready(server.address), "Prometheus to start")
    eventually(lambda: server.query("verbscope_collector_success"), "the first scrape")
    return server


@pytest.fixture(scope="module")
def adapters(cluster, server):
    # The first device makes the collector attach its hooks.
    with cluster.guest.one_cpu():
        cluster.guest.run("modprobe -a mlx4_ib mlx5_ib")
        wait_for_the_hooks(cluster)
    eventually(
        lambda: len(server.query('verbscope_device_limit{resource="qp"}')) == 2, "both devices' limits"
    )


@pytest.fixture(scope="module")
def workload(cluster, server, adapters):
    """A pod that holds nearly all opens of mlx4_0, under an rdma cgroup limit."""
    assert alerts(server, "VerbscopeDeviceOpenLimitNear") == []
    cluster.create_namespace("ml")
    start_hog_pod(cluster, "train-0", f"-d mlx4_0 -c {HELD} -i -g c")
    uid = cluster.wait_for("pod", "ml")["metadata"]["uid"]
    cluster.guest.write(f"/sys/fs/cgroup/kubepods/besteffort/pod{uid}/rdma.max", "mlx4_0 hca_handle=150")
    eventually(lambda: tallies(cluster), "the workload to open the device")
    return uid


@pytest.fixture(scope="module")
def dead_pod(cluster, workload):
    """A pod that asks for more than the 8 MiB that it may lock, and exits at once."""
    start_hog_pod(cluster, "dies-0", f"-d mlx4_0 -m 1 -s {TOO_MANY_BYTES} -x")
    last_words = "grep -q ENOMEM /var/log/pods/ml_dies-0_*/main/0.log"
    eventually(lambda: cluster.guest.attempt(last_words).status == 0, "the pod to fail")
    return "ml/dies-0"


def start_hog_pod(cluster, name, flags, restart="Never"):
    container = {
        "name": "main",
        "image": "localhost/hog:lab",
        "args": flags.split(),
        # Privileged in place of a device plugin; not root, so that its memlock limit binds.
        "securityContext": {"privileged": True, "runAsUser": 1000},
    }
    spec = {
        "containers": [container],
        "automountServiceAccountToken": False,
        "terminationGracePeriodSeconds": 1,
        "restartPolicy": restart,
    }
    metadata = {"name": name, "namespace": "ml"}
    cluster.apply({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec})


def curl_in_pod(cluster, arguments):
    return cluster.guest.attempt(f"nsenter --net --target $(pgrep -f '{SERVER}') curl -fsS {arguments}")


def wait_for_the_hooks(cluster, origin=f"{WITH_CERTIFICATE} https://127.0.0.1:{AGENT_PORT}"):
    """Asks the server container, which is quicker than waiting for Prometheus to scrape it."""
    eventually(
        lambda: "\nverbscope_failures_dropped_total" in curl_in_pod(cluster, f"{origin}/metrics").stdout,
        "the hooks",
    )


def command_from_the_notes(cluster, name):
    notes = cluster.helm("get", "notes", "verbscope", "-n", "monitoring")
    (command,) = (line.split()[1:] for line in notes.splitlines() if f" -- verbscope {name}" in line)
    return command


def why(cluster, container, pod):
    command = f"-n monitoring exec daemonset/verbscope -c {container} -- verbscope why --json --pod {pod}"
    return json.loads(cluster.kubectl(*command.split()))


def alerts(server, name, state=None):
    found = server.api("alerts")["alerts"]
    return [a for a in found if a["labels"]["alertname"] == name and state in (None, a["state"])]


def tallies(cluster):
    log = cluster.kubectl("logs", "-n", "ml", "train-0")
    return [json.loads(line) for line in log.splitlines() if line.startswith("{")]


def wait_for_value(server, query, wanted):
    """Waits even for a figure that is known already: on a busy host, a scrape can time out."""
    eventually(lambda: [value for _, value in server.query(query)] == [wanted], f"{query} to be {wanted}")


def restarts(cluster):
    return [c["restartCount"] for c in cluster.wait_for("pod", "monitoring")["status"]["containerStatuses"]]


def test_the_pod_is_healthy_on_a_node_with_no_rdma_device(cluster, server, agent_pod):
    assert agent_pod["status"]["podIP"] != agent_pod["status"]["hostIP"]
    assert restarts(cluster) == [0, 0]
    target = {"__name__": "up", "job": "verbscope", "instance": NODE, "node": NODE, "namespace": "monitoring"}
    assert eventually(lambda: server.query('up{job="verbscope"} == 1'), "a good scrape") == [(target, 1)]
    wait_for_value(server, "min(verbscope_collector_success)", 1)
    assert server.query("verbscope_device_info") == []


def test_the_manuals_job_finds_the_pod(server):
    found = eventually(lambda: server.query('up{job="manual"} == 1'), "a good scrape")
    assert [labels["instance"] for labels, _ in found] == [NODE]


def test_the_process_that_listens_has_no_privilege(cluster, agent_pod):
    pid = cluster.guest.run(f"pgrep -f '{SERVER}'").strip()
    status = Process(cluster.guest, int(pid)).status_fields()
    assert status["Name"] == "verbscope"
    assert set(status["Uid"].split()) == {"65532"}
    assert int(status["CapBnd"], 16) == int(status["CapEff"], 16) == 0
    assert (status["NoNewPrivs"], status["Seccomp"]) == ("1", "2")
    listeners = cluster.guest.run(f"nsenter --net --target {pid} ss -Hlntup")
    assert sorted(re.findall(r"\*:(\d+) .*pid=(\d+),", listeners)) == [
        (str(AGENT_PORT), pid),
        (str(PROBE_PORT), pid),
    ]
    assert len(listeners.splitlines()) == 2


def test_the_pod_has_two_containers(agent_pod):
    assert [container["name"] for container in agent_pod["spec"]["containers"]] == ["collector", "server"]


def test_only_a_client_with_a_certificate_gets_figures(cluster, agent_pod):
    url = f"https://[::1]:{AGENT_PORT}/metrics"
    assert Metrics(
        eventually(lambda: curl_in_pod(cluster, f"{WITH_CERTIFICATE} {url}").stdout, "a scrape")
    ).get("build_info")
    for arguments, words in {
        # Without --verbose curl prints only its first error, which after a quick refusal is getpeername's.
        f"--verbose --cacert ca.crt {url}": "certificate required|reset by peer|Broken pipe",
        url.replace("https", "http"): "Empty reply|reset by peer|HTTP/0.9",
        f"http://127.0.0.1:{PROBE_PORT}/metrics": "403",
    }.items():
        refused = curl_in_pod(cluster, arguments)
        assert refused.stdout == "" and re.search(words, refused.stderr), refused


def test_devices_that_come_after_the_pod_get_their_limits(cluster, server, adapters):
    for device in ADAPTERS:
        limit = f'verbscope_device_limit{{device="{device}", resource="qp"}}'
        wait_for_value(server, limit, verbs_limits(cluster.guest, device)["qp"])
    wait_for_value(server, OPENS_LEFT, OPENS)
    # The kernel's UARs on mlx5 are known only from the host's debugfs.
    uars = 'verbscope_device_used{device="mlx5_0", resource="uar"}'
    wait_for_value(server, uars, cluster.guest.ledger("mlx5_0")["uars"])
    assert restarts(cluster) == [0, 0]


def test_a_workload_is_named_with_its_walls(cluster, server, workload):
    pod = f'pod_namespace="ml", pod_name="train-0", pod_uid="{workload}", container_name="main"'
    contexts = f'verbscope_owner_used{{{pod}, device="mlx4_0", resource="context"}}'
    wait_for_value(server, contexts, HELD)
    wall = f'verbscope_owner_wall_ratio{{{pod}, device="mlx4_0", wall="cgroup_handles"}}'
    wait_for_value(server, wall, pytest.approx(HELD / 150))
    memlock = cluster.guest.run("prlimit --pid $(pgrep -x hog) --memlock --noheadings --output SOFT")
    wait_for_value(server, f"verbscope_owner_memlock_limit_bytes{{{pod}}}", int(memlock))

    (alert,) = eventually(lambda: alerts(server, "VerbscopeOwnerNearWall"), "the owner's alert")
    assert alert["labels"]["namespace"] == "ml"
    assert re.fullmatch(r"pod ml/train-0 \(user \w+\)", alert["annotations"]["owner"])


def test_status_can_be_had_with_the_command_in_the_charts_notes(cluster, workload):
    command = command_from_the_notes(cluster, "status")
    assert eventually(lambda: "train-0" in cluster.kubectl(*command), "status to name the pod")


@pytest.mark.parametrize("flags", ["", "--replay", "--replay=/run/verbscope/snapshot.json"])
def test_a_command_in_the_pod_has_the_charts_config_and_paths(
    cluster: Cluster, workload: str, flags: str
) -> None:
    command = f"-n monitoring exec daemonset/verbscope -c collector -- verbscope status --json {flags}"

    def status_that_names_the_pod() -> Any:
        status = json.loads(cluster.kubectl(*command.split()))
        return any(owner["labels"].get("pod_name") == "train-0" for owner in status["owners"]) and status

    devices = eventually(status_that_names_the_pod, "status to name the pod")["devices"]
    assert one(devices, name="mlx4_0")["resources"]["mr"]["limit"] == MR_LIMIT
    # The kernel's UARs show only in the host's debugfs.
    assert one(devices, name="mlx5_0")["resources"]["uar"]["used"] == cluster.guest.ledger("mlx5_0")["uars"]


def test_the_device_open_alert_fires_before_the_first_refusal_and_clears(cluster, server, workload):
    def critical():
        firing = alerts(server, "VerbscopeDeviceOpenLimitNear", "firing")
        return [
            a for a in firing if a["labels"]["severity"] == "critical" and "pod" in a["annotations"]["owner"]
        ]

    (alert,) = eventually(critical, "the alert to fire")
    assert alert["annotations"]["description"].startswith(f"mlx4_0 on {NODE} has reached 9")
    assert ": pod ml/train-0 (user " in alert["annotations"]["owner"]
    assert [(tally["contexts"], tally["failed"]) for tally in tallies(cluster)] == [(HELD, "")]

    cluster.guest.run("kill -USR1 $(pgrep -x hog)")
    (grown,) = eventually(lambda: tallies(cluster)[1:], "the first refusal")
    assert (grown["contexts"], grown["failed"]) == (OPENS, "ibv_open_device")

    cluster.kubectl("delete", "pod", "-n", "ml", "train-0", "--wait=false", "--ignore-not-found")
    eventually(lambda: not alerts(server, "VerbscopeDeviceOpenLimitNear"), "the alert to clear")
    # It has cleared because the device is free, not because the figures have gone.
    wait_for_value(server, OPENS_LEFT, OPENS)
    rules = [rule for group in server.api("rules")["groups"] for rule in group["rules"]]
    assert [rule for rule in rules if rule["health"] == "err"] == []


def test_why_explains_a_pod_that_died_at_once_in_either_container(cluster, dead_pod):
    answer = why(cluster, "collector", dead_pod)
    (failure,) = answer["failures"]
    wanted = {"call": "ibv_reg_mr", "device": "mlx4_0", "errno": "ENOMEM", "wall": "memlock", "uid": 1000}
    assert answer["recording"] and failure.items() >= wanted.items()
    assert (failure["owner"]["container_name"], failure["requested_bytes"]) == ("main", TOO_MANY_BYTES)
    assert (
        failure["node"] == cluster.kubectl("get", "nodes", "-o", "jsonpath={.items[0].metadata.name}").strip()
    )

    text = cluster.kubectl(*command_from_the_notes(cluster, "why"), "--pod", dead_pod)
    assert "ibv_reg_mr" in text and dead_pod in text


def test_top_draws_in_the_image_which_has_no_terminal_database_of_a_distribution(cluster, dead_pod):
    top = "-n monitoring exec -it daemonset/verbscope -c collector -- verbscope top --no-collector.objects"
    with local_tmux() as tmux:
        tmux.start(shlex.join(cluster.kubectl_command(*top.split())), columns=200)
        tmux.wait_for(f"pod {dead_pod} .*ibv_reg_mr failed on mlx4_0")
        tmux.press("q")
        tmux.wait_for("^exit status 0")


def test_the_alert_for_a_pod_that_died_at_once_goes_to_its_namespace(server, dead_pod):
    labels = 'pod_namespace="ml", pod_name="dies-0", resource="mr", errno="ENOMEM", wall="memlock"'
    wait_for_value(server, f"verbscope_owner_recent_failures{{{labels}}}", 1)
    wait_for_value(server, 'verbscope_device_failures_total{device="mlx4_0", resource="mr"}', 1)

    def firing():
        found = alerts(server, "VerbscopeCallsFailed", "firing")
        return [alert for alert in found if alert["labels"].get("pod_name") == "dies-0"]

    (alert,) = eventually(firing, "the alert to fire")
    assert alert["labels"]["namespace"] == "ml"
    assert alert["annotations"]["owner"].startswith(f"pod {dead_pod}")
    assert f"register memory failed with ENOMEM on mlx4_0 on {NODE}" in alert["annotations"]["description"]


def test_the_server_container_answers_for_one_pod(cluster, dead_pod):
    url = f"https://127.0.0.1:{AGENT_PORT}/api/v1/failures?pod={dead_pod}"
    answer = eventually(lambda: curl_in_pod(cluster, f"{WITH_CERTIFICATE} '{url}'").stdout, "an answer")
    assert '"memlock"' in answer and "dies-0" in answer
    assert "train-0" not in answer and '"hog"' not in answer


def test_an_administrator_asks_all_agents_by_the_services_name(cluster, agent_pod, dead_pod):
    (endpoint,) = eventually(
        lambda: cluster.items("endpointslices", "monitoring")[0]["endpoints"], "an endpoint"
    )
    # In place of the cluster's DNS.
    hosts = f"/var/lib/kubelet/pods/{agent_pod['metadata']['uid']}/etc-hosts"
    cluster.guest.run(f"echo {endpoint['addresses'][0]} verbscope >>{hosts}")

    command, config = re.search(
        r"^kubectl (-n \S+ exec -i .*?) <<EOF\n(.*?)EOF", MANUAL, flags=re.S | re.M
    ).groups()
    command = (
        command.replace("\\", "").replace("-n verbscope", "-n monitoring").replace("ml/train-0", dead_pod)
    )
    answer = json.loads(cluster.kubectl(*command.split(), "--json", "--http.timeout=2m", stdin=config))
    (node,) = answer["nodes"]
    assert node["answered"] and node["recording"]
    assert [(failure["node"], failure["wall"]) for failure in answer["failures"]] == [
        (node["node"], "memlock")
    ]


def test_a_tenant_who_may_only_view_sees_the_cause_and_the_fix_on_the_pod(cluster, dead_pod):
    binding = "create rolebinding tenant -n ml --clusterrole=view --user=tenant --dry-run=client -o json"
    cluster.apply(json.loads(cluster.kubectl(*binding.split())))

    def warnings():
        described = cluster.kubectl("--as=tenant", "describe", "pod", "-n", "ml", "dies-0")
        return re.findall(r"Warning +RDMAFailure .*", described)

    (line,) = eventually(warnings, "the Event")
    assert re.search(f"On {NODE}: ibv_reg_mr of 32 MiB .* locked memory .* Fix: .*IPC_LOCK", line)
    way_to_the_agent = "--as=tenant auth can-i create pods --subresource=exec -n monitoring"
    asked = subprocess.run(cluster.kubectl_command(*way_to_the_agent.split()), capture_output=True, text=True)
    assert asked.stdout == "no\n"


def test_a_pod_that_fails_in_a_loop_has_one_event(cluster, dead_pod):
    start_hog_pod(cluster, "loops-0", f"-d mlx4_0 -m 1 -s {TOO_MANY_BYTES} -x", restart="Always")

    def events():
        selector = "--field-selector=reason=RDMAFailure,involvedObject.name=loops-0"
        return cluster.kubectl("get", "events", "-n", "ml", "-o", "name", selector).split()

    first = eventually(events, "the Event")
    eventually(
        lambda: cluster.guest.attempt("grep -q ENOMEM /var/log/pods/ml_loops-0_*/main/2.log").status == 0,
        "its third failure",
    )
    cluster.kubectl("delete", "pod", "-n", "ml", "loops-0", "--wait=false", "--ignore-not-found")
    assert events() == first and len(first) == 1


def test_the_api_server_accepts_the_plain_manifest(cluster):
    cluster.create_namespace("verbscope")
    accepted = cluster.kubectl("apply", "--dry-run=server", "-f", ROOT / "deploy/kubernetes/verbscope.yaml")
    assert "daemonset.apps/verbscope created" in accepted


def test_a_renewed_secret_is_served_without_a_restart(cluster, agent_pod):
    verbose = f"--verbose {WITH_CERTIFICATE} https://127.0.0.1:{AGENT_PORT}/-/healthy"
    eventually(lambda: "subject: CN=renewed" in curl_in_pod(cluster, verbose).stderr, "the new certificate")
    assert restarts(cluster) == [0, 0]


@pytest.fixture(scope="module")
def pod_without_tls(cluster, agent_pod, adapters):
    """Upgrades the release, which replaces the agent's pod."""
    # The old collector detaches its hooks, and the new one attaches its own.
    with cluster.guest.one_cpu():
        cluster.helm("upgrade", "verbscope", CHART, "-n", "monitoring", values=VALUES | {"ipv6": True})
        wait_for_the_hooks(cluster, f"http://127.0.0.1:{AGENT_PORT}")
    return cluster.wait_for("pod", "monitoring")


def test_the_record_outlives_the_agents_pod_and_can_be_kept_from_the_nodes_users(
    cluster, dead_pod, pod_without_tls
):
    cluster.guest.run(re.search(r"^install -d .*", MANUAL, flags=re.M)[0])
    assert "denied" in cluster.guest.attempt(f"{AS_USER} cat /var/lib/verbscope/failures.jsonl").stderr

    answer = why(cluster, "server", dead_pod)
    assert (answer["recording"], [failure["wall"] for failure in answer["failures"]]) == (True, ["memlock"])


def test_ipv6_needs_no_tls(cluster, pod_without_tls):
    answer = eventually(lambda: curl_in_pod(cluster, f"http://[::1]:{AGENT_PORT}/metrics").stdout, "a scrape")
    assert Metrics(answer).get("build_info") == 1


def test_a_node_of_the_other_architecture_is_given_the_same_pod(cluster, pod_without_tls):
    """That node has no kubelet. The release's tests run the image's half for arm64."""
    labels = {"kubernetes.io/os": "linux", "kubernetes.io/arch": "arm64"}
    cluster.apply({"apiVersion": "v1", "kind": "Node", "metadata": {"name": "arm", "labels": labels}})

    def pods_for_it():
        return [
            pod
            for pod in cluster.items("pods", "monitoring")
            if '"arm"' in json.dumps(pod["spec"]["affinity"])
        ]

    (pod,) = eventually(pods_for_it, "a pod for that node")
    assert pod["spec"]["containers"] == pod_without_tls["spec"]["containers"]
