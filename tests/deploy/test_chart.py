"""What the Helm chart renders. test_cluster.py installs it."""

import base64
import json
import os
import re

import pytest
import yaml

from tests.cli.web import HASH, PASSWORD, basic_auth, get, serve
from tests.deploy.support.chart import CHART, helm, released_chart, render
from tests.deploy.support.dashboards import DASHBOARDS
from tests.deploy.support.rules import ALERT_NAMES, ALERTS, INCIDENT_GROUPS, RULE_GROUPS
from tests.deploy.support.tools import ROOT, CommandError, kubernetes_bin, run
from tests.lab.acts import one
from tests.lab.harness import agent_binary

DEFAULTS = yaml.safe_load((CHART / "values.yaml").read_text())
OWN_SETTINGS = {
    "state": {"dir": "/var/lib/verbscope"},
    "peak": {"file": "/var/lib/verbscope/peak.json"},
    "path": {"sysfs": "/host/sys", "pod_logs": "/host/pod-logs", "container_logs": "/host/container-logs"},
}
ARCH = "kubernetes.io/arch"
TLS = {"enabled": True, "secretName": "certificate"}


def pod_spec(**values):
    return render(**values)["DaemonSet", "verbscope"]["spec"]["template"]["spec"]


def rule_groups(**values):
    return render(prometheusRule={"enabled": True, **values})["PrometheusRule", "verbscope"]["spec"]["groups"]


def test_the_chart_passes_lint_and_has_the_agents_version():
    assert "0 chart(s) failed" in helm("lint", "--strict", CHART)
    version = yaml.safe_load((CHART / "Chart.yaml").read_text())["appVersion"]
    assert version in run(agent_binary(), "--version").split()


def test_the_plain_manifest_is_what_the_chart_gives():
    path = f"{kubernetes_bin()}:{os.environ['PATH']}"
    generated = run(ROOT / "deploy/kubernetes/generate", env={"PATH": path})
    assert (ROOT / "deploy/kubernetes/verbscope.yaml").read_text() == generated


def test_the_defaults_need_no_operator():
    assert {kind for kind, _ in render()} == {"ConfigMap", "DaemonSet", "Service", "ServiceAccount"}


@pytest.mark.parametrize("values", [{}, {"tls": TLS}], ids=["plain", "tls"])
def test_the_container_that_listens_has_no_privilege_and_no_host_mount_but_the_state(values):
    spec = pod_spec(**values)
    assert (spec["hostNetwork"], spec["automountServiceAccountToken"]) == (False, False)
    collector, server = spec["containers"]
    assert collector["args"][0] == "snapshot" and "ports" not in collector
    assert "--node.name=$(NODE_NAME)" in collector["args"]
    assert collector["env"] == [
        {"name": "NODE_NAME", "valueFrom": {"fieldRef": {"fieldPath": "spec.nodeName"}}}
    ]
    security = server["securityContext"]
    assert security["runAsNonRoot"] and not security["allowPrivilegeEscalation"]
    assert security["capabilities"] == {"drop": ["ALL"]} and "privileged" not in security
    assert all(mount["readOnly"] for mount in server["volumeMounts"])
    host_volumes = {volume["name"] for volume in spec["volumes"] if "hostPath" in volume}
    assert host_volumes & {mount["name"] for mount in server["volumeMounts"]} == {"state"}
    assert all("memory" in container["resources"]["limits"] for container in spec["containers"])


def test_the_config_reaches_the_agent_and_a_change_restarts_it(tmp_path):
    config = {
        "owners": {"max": 20, "job_patterns": ["batch.slice/job-{id}.scope", "*.slice/{id}"]},
        "collector": {"objects": False},
        "limits": [{"device": "efa_*", "mr": 16777216}],
    }
    before, after = render(), render(config=config)
    for objects, wanted in ((before, {}), (after, config)):
        (tmp_path / "config").write_text(objects["ConfigMap", "verbscope"]["data"]["verbscope.yaml"])
        assert yaml.safe_load((tmp_path / "config").read_text()) == wanted | OWN_SETTINGS
        run(agent_binary(), "--config.check", "--config.file", tmp_path / "config")
    old, new = (objects["DaemonSet", "verbscope"]["spec"]["template"] for objects in (before, after))
    assert old["metadata"]["annotations"] != new["metadata"]["annotations"]


@pytest.mark.parametrize(
    "config",
    [
        {"peak": {"keep": "2h", "file": ""}, "path": {"sysfs": "/sys"}, "state": {"dir": ""}},
        {"Peak": {"Keep": "2h"}, "path": {"pod-logs": "/logs"}},
        {"peak.keep": "2h", "path.container-logs": "/logs", "path": None, "State.Dir": "/state"},
    ],
    ids=["nested", "spelt-otherwise", "dotted"],
)
def test_the_charts_paths_replace_the_users_however_they_are_spelt(config: dict[str, object]) -> None:
    written = yaml.safe_load(render(config=config)["ConfigMap", "verbscope"]["data"]["verbscope.yaml"])
    assert written == OWN_SETTINGS | {"peak": OWN_SETTINGS["peak"] | {"keep": "2h"}}


def test_the_config_is_where_commands_look_and_its_paths_are_mounted() -> None:
    mounts = {mount["mountPath"] for mount in pod_spec()["containers"][0]["volumeMounts"]}
    assert {"/etc/verbscope", "/run/verbscope", *OWN_SETTINGS["path"].values()} <= mounts


@pytest.mark.parametrize(
    ("host_paths", "source"),
    [
        ({}, {"hostPath": {"path": "/var/lib/verbscope", "type": "DirectoryOrCreate"}}),
        ({"state": "/data/rdma"}, {"hostPath": {"path": "/data/rdma", "type": "DirectoryOrCreate"}}),
        ({"state": ""}, {"emptyDir": {}}),
    ],
    ids=["default", "moved", "off"],
)
def test_the_collector_writes_the_state_folder_and_the_server_reads_it(host_paths, source):
    spec = pod_spec(hostPaths=host_paths)
    assert one(spec["volumes"], name="state") == {"name": "state", **source}
    mount = {"name": "state", "mountPath": OWN_SETTINGS["state"]["dir"]}
    mounts = [one(container["volumeMounts"], name="state") for container in spec["containers"]]
    assert mounts == [mount, mount | {"readOnly": True}]


def test_the_collector_has_what_the_census_needs():
    spec = pod_spec()
    collector = one(spec["containers"], name="collector")
    assert spec["hostPID"] and collector["securityContext"]["privileged"]
    # Under hidepid, the collector's files and socket answer only its own group.
    assert {container["securityContext"]["runAsGroup"] for container in spec["containers"]} == {65532}
    mount = one(collector["volumeMounts"], mountPath=OWN_SETTINGS["path"]["sysfs"])
    assert one(spec["volumes"], name=mount["name"])["hostPath"]["path"] == "/sys"


@pytest.mark.parametrize(
    ("given", "selected"),
    [
        ({}, {}),  # A default would take the pods of an install on another architecture away.
        ({ARCH: "arm64", "rdma": "yes"}, {ARCH: "arm64", "rdma": "yes"}),
    ],
    ids=["default", "named"],
)
def test_an_architecture_can_be_selected(given, selected):
    assert pod_spec(nodeSelector=given)["nodeSelector"] == {"kubernetes.io/os": "linux", **selected}


@pytest.mark.parametrize(
    ("values", "addresses", "probe_port"),
    [
        ({}, [":14791"], 14791),
        ({"ipv6": True}, ["[::]:14791"], 14791),
        ({"tls": TLS | {"probePort": 2000}, "port": 3000}, [":3000", ":2000"], 2000),
        ({"basicAuthUsers": {"prometheus": HASH}, "ipv6": True}, ["[::]:14791", "[::]:14793"], 14793),
    ],
    ids=["default", "ipv6", "tls", "passwords"],
)
def test_the_probes_go_where_no_credentials_are_asked_for(values, addresses, probe_port):
    server = one(pod_spec(**values)["containers"], name="server")
    assert re.findall(r"--web.(?:listen|probe)-address=(\S+)", " ".join(server["args"])) == addresses
    assert {server[probe]["httpGet"]["port"] for probe in ("livenessProbe", "readinessProbe")} == {probe_port}


def test_an_address_in_extra_args_takes_the_place_of_the_charts():
    flag = "--web.listen-address=192.0.2.7:14791"
    server = one(pod_spec(server={"extraArgs": [flag]})["containers"], name="server")
    assert [word for word in server["args"] if "listen-address" in word] == [flag]


def test_the_least_version_of_tls_reaches_the_web_config():
    secret = render(tls=TLS | {"minVersion": "TLS13"})["Secret", "verbscope-web-config"]
    web_config = yaml.safe_load(base64.b64decode(secret["data"]["web.yaml"]))
    assert web_config["tls_server_config"]["min_version"] == "TLS13"


def test_the_users_reach_the_agent_and_the_monitor_gets_a_password(node):
    login = {part: {"name": "login", "key": part} for part in ("username", "password")}
    objects = render(basicAuthUsers={"prometheus": HASH}, monitor={"enabled": True, "basicAuth": login})
    assert objects["PodMonitor", "verbscope"]["spec"]["podMetricsEndpoints"][0]["basicAuth"] == login
    web_config = base64.b64decode(objects["Secret", "verbscope-web-config"]["data"]["web.yaml"])
    (address,) = serve(node, yaml.safe_load(web_config))
    assert (get(address, headers=basic_auth("prometheus", PASSWORD)).status, get(address).status) == (
        200,
        401,
    )


def test_dropping_client_certificates_restarts_the_agent_which_would_else_keep_asking():
    daemon_sets = (
        render(tls=TLS | {"requireClientCertificate": it})["DaemonSet", "verbscope"] for it in (True, False)
    )
    before, after = (daemon_set["spec"]["template"]["metadata"]["annotations"] for daemon_set in daemon_sets)
    assert before != after


def test_every_value_of_the_last_release_is_accepted_and_its_objects_remain(tmp_path):
    released = released_chart(tmp_path)
    values = yaml.safe_load((released / "values.yaml").read_text())
    values["tls"] |= TLS | {"requireClientCertificate": True}
    for part in ("monitor", "prometheusRule", "dashboards"):
        values[part]["enabled"] = True
    before, after = render(released, **values), render(**values)
    assert before.keys() <= after.keys()
    assert before["PodMonitor", "verbscope"]["spec"] == after["PodMonitor", "verbscope"]["spec"]


@pytest.mark.parametrize("account", [{}, {"create": False, "name": "site"}], ids=["own", "the-sites"])
def test_on_openshift_the_pods_account_may_use_the_privileged_constraint_and_nothing_else(account):
    objects = render(openshift={"enabled": True}, serviceAccount=account)
    binding = objects["RoleBinding", "verbscope"]
    name = objects["DaemonSet", "verbscope"]["spec"]["template"]["spec"]["serviceAccountName"]
    assert binding["subjects"] == [{"kind": "ServiceAccount", "name": name, "namespace": "monitoring"}]
    role = objects[binding["roleRef"]["kind"], binding["roleRef"]["name"]]
    assert role["metadata"]["namespace"] == binding["metadata"]["namespace"] == "monitoring"
    assert role["rules"] == [
        {
            "apiGroups": ["security.openshift.io"],
            "resources": ["securitycontextconstraints"],
            "resourceNames": ["privileged"],
            "verbs": ["use"],
        }
    ]


@pytest.mark.parametrize("users", [{}, None], ids=["empty", "null"])
def test_values_that_ask_for_no_credentials_give_no_web_config_which_the_agent_would_refuse(users):
    objects = render(basicAuthUsers=users, tls={"minVersion": "TLS13"})
    assert ("Secret", "verbscope-web-config") not in objects
    assert "--web.config.file" not in json.dumps(objects["DaemonSet", "verbscope"])
    secret = render(basicAuthUsers=users, tls=TLS)["Secret", "verbscope-web-config"]
    assert yaml.safe_load(base64.b64decode(secret["data"]["web.yaml"])).keys() == {"tls_server_config"}


def test_for_events_the_server_alone_gets_a_token_which_may_only_create_them():
    assert not any("projected" in volume for volume in pod_spec()["volumes"])
    objects = render(events={"enabled": True})
    spec = objects["DaemonSet", "verbscope"]["spec"]["template"]["spec"]
    (token,) = (volume["name"] for volume in spec["volumes"] if "projected" in volume)
    collector, server = spec["containers"]
    assert not spec["automountServiceAccountToken"] and "--events.enabled" in server["args"]
    assert token not in {mount["name"] for mount in collector["volumeMounts"]}
    settings = yaml.safe_load((ROOT / "config/verbscope.yaml").read_text())
    assert one(server["volumeMounts"], name=token)["mountPath"] == settings["events"]["account_dir"]

    binding = objects["ClusterRoleBinding", "monitoring-verbscope-events"]
    assert binding["subjects"] == [{"kind": "ServiceAccount", "name": "verbscope", "namespace": "monitoring"}]
    rules = objects["ClusterRole", binding["roleRef"]["name"]]["rules"]
    assert rules == [{"apiGroups": ["events.k8s.io"], "resources": ["events"], "verbs": ["create"]}]


def test_the_service_has_every_agents_address_and_is_found_from_the_hosts_network():
    service = render()["Service", "verbscope"]["spec"]
    assert (service["clusterIP"], service["publishNotReadyAddresses"]) == ("None", True)
    assert pod_spec(hostNetwork=True)["dnsPolicy"] == "ClusterFirstWithHostNet"


def test_a_digest_wins_over_a_tag():
    digest = "sha256:" + "0" * 64
    spec = pod_spec(image={"repository": "localhost/agent", "tag": "1", "digest": digest})
    assert {container["image"] for container in spec["containers"]} == {f"localhost/agent@{digest}"}


def test_a_service_monitor_selects_a_service_that_selects_the_pods():
    objects = render(
        monitor={"enabled": True, "kind": "ServiceMonitor", "additionalLabels": {"release": "k"}}
    )
    monitor, service = objects["ServiceMonitor", "verbscope"], objects["Service", "verbscope"]
    pod_labels = objects["DaemonSet", "verbscope"]["spec"]["template"]["metadata"]["labels"]
    assert monitor["metadata"]["labels"]["release"] == "k"
    assert monitor["spec"]["selector"]["matchLabels"].items() <= service["metadata"]["labels"].items()
    assert service["spec"]["selector"].items() <= pod_labels.items()
    assert monitor["spec"]["endpoints"][0]["port"] == service["spec"]["ports"][0]["name"]


def test_the_default_rules_are_those_of_the_package():
    assert rule_groups() == RULE_GROUPS


def test_incidents_can_be_added_and_only_their_alert_is_labelled_and_linked():
    assert rule_groups(incidents=True) == RULE_GROUPS + INCIDENT_GROUPS
    *records, alert = rule_groups(incidents=True, alertLabels={"team": "hpc"}, runbookBaseUrl="/docs")[-1][
        "rules"
    ]
    assert records == INCIDENT_GROUPS[0]["rules"][:-1]
    assert alert["labels"] == {"team": "hpc"}
    assert alert["annotations"]["runbook_url"] == "/docs/alerts.md#rdmaincident"


def test_every_threshold_is_a_value(tmp_path):
    names = DEFAULTS["prometheusRule"]["thresholds"]
    assert set(re.findall(r"[0-9] # (\w+)$", ALERTS.read_text(), flags=re.M)) == set(names)
    changed = {name: (index + 1) / 64 for index, name in enumerate(names)}
    groups = rule_groups(thresholds=changed)
    expressions = "".join(rule["expr"] for group in groups for rule in group["rules"])
    found = {(name, float(value)) for value, name in re.findall(r"(\S+) # (\w+)$", expressions, flags=re.M)}
    assert found == set(changed.items())
    (tmp_path / "rules").write_text(json.dumps({"groups": groups}))
    run("promtool", "check", "rules", tmp_path / "rules")


def test_alerts_can_be_left_out_labelled_and_linked():
    groups = rule_groups(disabledAlerts=ALERT_NAMES[1:], alertLabels={"team": "hpc"}, runbookBaseUrl="/docs/")
    ((rule,),) = (group["rules"] for group in groups)
    assert (rule["alert"], rule["labels"]["team"]) == (ALERT_NAMES[0], "hpc")
    assert rule["annotations"]["runbook_url"] == f"/docs/alerts.md#{ALERT_NAMES[0].lower()}"


def test_grafanas_address_makes_a_url_of_each_dashboards_path():
    groups = rule_groups(grafanaBaseUrl="https://example.com/grafana/")
    for annotations in (rule["annotations"] for group in groups for rule in group["rules"]):
        assert annotations["dashboard_url"] == f"https://example.com/grafana{annotations['dashboard']}"


def test_the_packaged_chart_holds_the_dashboards_and_rules(tmp_path):
    helm("package", CHART, "--destination", tmp_path)
    (archive,) = tmp_path.glob("*.tgz")
    objects = render(archive, dashboards={"enabled": True}, prometheusRule={"enabled": True})
    assert objects["PrometheusRule", "verbscope"]["spec"]["groups"] == RULE_GROUPS
    for name, board in DASHBOARDS.items():
        config_map = objects["ConfigMap", f"verbscope-dashboard-{name}"]
        assert config_map["metadata"]["labels"]["grafana_dashboard"] == "1"
        assert json.loads(config_map["data"][f"verbscope-{name}.json"]) == board


@pytest.mark.parametrize(
    ("values", "named"),
    [
        ({"monitr": {"enabled": True}}, "monitr"),
        ({"monitor": {"kind": "Probe"}}, "kind"),
        ({"port": 80}, "port"),
        ({"openshift": True}, "openshift"),
        ({"events": True}, "events"),
        ({"events": {"enabled": True}, "serviceAccount": {"create": False}}, "create Events anywhere"),
        ({"config": {"events": {"enabled": True}}}, "events.enabled at the top level"),
        ({"openshift": {"enabled": True}, "serviceAccount": {"create": False}}, "serviceAccount.name"),
        ({"hostPaths": {"state": "verbscope"}}, "state"),
        ({"config": {"path": "/sys"}}, "config.path"),
        ({"prometheusRule": {"thresholds": {"deviceWarningRatio": 80}}}, "deviceWarningRatio"),
        ({"prometheusRule": {"enabled": True, "disabledAlerts": ["VerbscopePort"]}}, "VerbscopePort"),
        ({"prometheusRule": {"grafanaBaseUrl": "grafana.example.com"}}, "grafanaBaseUrl"),
        ({"hostPaths": {"state": None}}, "state"),
        ({"tls": {"ipv6": True}}, "set ipv6 at the top level"),
        ({"tls": {"image": {"tag": "2"}, "resources": {}}}, "tls.image, tls.resources. Remove"),
        ({"tls": {"upstreamPort": 2000}}, "tls.upstreamPort. Remove"),
        ({"tls": {"enabled": True}}, "tls.secretName"),
        ({"basicAuthUsers": {"prometheus": "not a hash"}}, "basicAuthUsers"),
        ({"tls": {"requireClientCertificate": True}}, "tls.enabled"),
        ({"tls": TLS | {"minVersion": "1.3"}}, "minVersion"),
        ({"config": {"web": {"config": {"file": "/web.yaml"}}}}, "config.web.config.file"),
        ({"config": {"web.config.file": "/web.yaml"}}, "chart writes that file"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_mistake_in_the_values_is_refused_by_name(values, named):
    with pytest.raises(CommandError, match=f"(?s)Error: .*{named}"):
        render(**values)
