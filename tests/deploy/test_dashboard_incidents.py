"""What the dashboards draw of an hour of incidents that the real agent reported in the lab."""

import functools
from collections.abc import Callable, Iterator

import pytest

from tests.deploy.support.dashboards import DASHBOARDS, fill_in
from tests.deploy.support.fleet import ask_now
from tests.deploy.support.history import prometheus_with_history
from tests.deploy.support.incidents import ODD_UNIT, POD_USER, Incidents
from tests.deploy.support.renderer import FIRST_SCREEN, View, address, renderer
from tests.lab.harness import Prometheus

Draw = Callable[[str], View]

FLEET = address("fleet")
FULL_NODE = address("node", instance="gpu-01")
LOST_PORT = address("node", instance="gpu-02")
DEAD_JOB = address("workload", kind="slurm_job_id", workload="4200")
POD = address("workload", kind="pod_name", namespace="research", workload="trainer-0")
UARS = "Doorbell pages (UARs)"


@pytest.fixture(scope="module")
def server(incidents: Incidents, tmp_path_factory: pytest.TempPathFactory) -> Iterator[Prometheus]:
    with prometheus_with_history(tmp_path_factory.mktemp("prometheus"), incidents.timelines) as server:
        yield server


@pytest.fixture(scope="module")
def draw(server: Prometheus) -> Iterator[Draw]:
    with renderer(server) as page:
        yield functools.cache(functools.partial(page.draw, expand=True))


@pytest.mark.parametrize("url", [FLEET, FULL_NODE, LOST_PORT, POD, DEAD_JOB])
def test_no_column_is_hidden_and_no_text_is_cut_off_on_a_laptop(draw: Draw, url: str) -> None:
    panels = draw(url).panels
    assert any(panel["rows"] for panel in panels)
    assert {panel["title"]: panel["hiddenPixels"] for panel in panels if panel["hiddenPixels"]} == {}
    assert [text for panel in panels for text in panel["cutOff"]] == []


@pytest.mark.parametrize("url", [FLEET, FULL_NODE, POD])
def test_only_panels_about_absent_trouble_are_empty_and_no_two_rows_or_lines_look_alike(
    draw: Draw, url: str
) -> None:
    empty = set()
    for panel in draw(url).panels:
        rows = [tuple(cell["text"] for cell in row.values()) for row in panel["rows"]]
        shown = rows + [line["name"] for line in panel["lines"]]
        assert len(set(shown)) == len(shown), panel["title"]
        if panel["text"] == "unknown" or (panel["type"] in ("table", "timeseries") and not shown):
            empty.add(panel["title"])
    # test_dashboard_cases.py fills the node's.
    timeline = "Ports and adapters over time"
    allowed = {
        FLEET: {timeline, "Find a peer's node"},
        FULL_NODE: {timeline, "Port errors", "Debug switches that are on"},
        POD: {timeline, "Why its calls failed", "Failures by cause"},
    }
    assert empty <= allowed[url]


def test_the_fleet_names_the_full_device_its_figures_and_its_largest_holder(
    draw: Draw, incidents: Incidents
) -> None:
    fleet, uars = draw(FLEET), incidents.ledger["uar_capacity"]
    assert fleet.stat("Fullest limit") == ("100.0%", "red")
    assert fleet.stat("Opens left") == ("0", "red")
    row = fleet.row("Devices nearest a limit", "gpu-01", UARS)
    assert (row["Full at peak"]["text"], row["Full at peak"]["color"]) == ("100.0%", "red")
    assert row["Peak, 5 min"]["text"] == f"{uars} of {uars}"
    assert row["The limit is"]["text"] == "derived from BAR"
    assert row["Largest holder now"]["text"] == "job 4300"
    assert row["It holds"]["text"] == str(incidents.culprit_contexts)
    assert fleet.row("Fewest opens left", "gpu-01")["Opens left"]["color"] == "red"
    # The other resources are far under 1%.
    assert set(fleet.rows("Devices nearest a limit", "Resource")) == {(UARS,)}


def test_the_fleet_lists_failed_calls_alerts_and_nodes_with_a_problem(draw: Draw) -> None:
    fleet = draw(FLEET)
    assert fleet.stat("Failed calls") == ("2", "red")
    assert fleet.rows("Calls that failed in the last 15 minutes", "Workload", "Cause") == [
        ("job 4301", UARS),
        ("job 9100", "Locked memory"),
    ]
    assert fleet.stat("Firing alerts")[1] == "red"
    severity = fleet.row("Alerts", "DeviceOpenLimitNear", "gpu-01")["Severity"]
    assert (severity["text"], severity["color"]) == ("critical", "red")
    alerts = set(fleet.rows("Alerts", "Alert", "Node", "Workload"))
    assert {("CallsFailed", "gpu-01", "job 9100"), ("FirmwareRefusals", "gpu-01", "-")} <= alerts
    assert fleet.rows("Nodes with a problem", "Node", "Problem", "Where") == [
        ("gpu-02", "Port lost", "rxe0 port 1"),
        ("gpu-03", "Silent: no fresh figures", "-"),
    ]


def test_the_fleets_graph_names_a_device_that_was_full_earlier(draw: Draw) -> None:
    values = draw(FLEET).lines("Fullest devices over time")["hpc-01 mlx4_0"]["values"]
    assert len(values) > 60 and max(values) == 1 and values[-1] < 0.1


def test_a_port_that_never_had_a_link_is_no_fault(draw: Draw) -> None:
    assert draw(address("fleet", minutes=(0, 7))).stat("Ports lost") == ("0", "green")
    assert draw(FLEET).stat("Ports lost") == ("1", "red")
    node = draw(LOST_PORT)
    states = {row["Device"]["text"]: row["State"] for row in node.panel("Ports")["rows"]}
    assert {device: (cell["text"], cell["color"]) for device, cell in states.items()} == {
        "mlx5_0": ("active", "green"),
        "rxe0": ("lost", "red"),
        "rxe1": ("not active", "plain"),
    }


def test_a_port_that_was_lost_before_the_time_range_counts_by_its_alert(draw: Draw) -> None:
    assert draw(address("fleet", minutes=(55, 60))).stat("Ports lost") == ("1", "red")


def test_a_figure_that_is_unknown_is_not_green(draw: Draw) -> None:
    # This node's agent runs without BPF.
    assert draw(LOST_PORT).stat("Failed calls") == ("unknown", "plain")


def test_the_node_shows_what_the_adapter_and_the_workloads_hold(draw: Draw, incidents: Incidents) -> None:
    node, uars, culprit = draw(FULL_NODE), incidents.ledger["uars"], incidents.culprit_contexts
    assert (node.stat("Agent"), node.stat("Refusals")) == (("up", "green"), ("1", "red"))
    assert node.rows("Who holds the devices", "Workload", "Contexts", "MRs") == [
        ("job 4300", str(culprit), "0"),
        ("kernel", "0", "0"),
        ("pod research/trainer-0", "4", "8"),
        ("pod staging/trainer-0", "1", "1"),
    ]
    assert node.last(UARS)["mlx5_0"] == sum(node.last(f"{UARS} by workload").values()) == uars
    assert node.last("Idle contexts by workload") == {"job 4300": culprit}
    assert node.last("Firmware refusals") == {"mlx5_0 uar": 1}
    assert set(node.lines("Failed calls by device")) == {"mlx5_0 mr", "mlx5_0 uar"}
    own = node.row("Workloads' own limits", "pod research/trainer-0", "Cgroup's opens")["Full"]
    assert (own["text"], own["color"]) == ("100.0%", "red")


def test_a_limit_is_drawn_only_where_it_does_not_flatten_the_use(draw: Draw) -> None:
    node = draw(FULL_NODE)
    styles = [(name, line["style"]) for name, line in node.lines(UARS).items()]
    assert styles == [("mlx5_0 peak", "dot"), ("mlx5_0", "solid"), ("mlx5_0 limit", "dash")]
    assert list(node.lines("Queue pairs")) == ["mlx5_0 peak", "mlx5_0"]


def test_each_workload_has_a_colour_of_its_own_in_every_graph(draw: Draw) -> None:
    graphs = [panel for panel in draw(FULL_NODE).panels if panel["title"].endswith(" by workload")]
    pairs = {(line["name"], line["color"]) for panel in graphs for line in panel["lines"]}
    assert len(pairs) == len({name for name, _ in pairs}) == len({color for _, color in pairs}) >= 4


def test_the_node_can_mark_its_alerts(server: Prometheus) -> None:
    board = DASHBOARDS["node"]
    (marks,) = board["annotations"]["list"]
    found = ask_now(server, fill_in(board, marks["expr"], {"instance": "gpu-03"}))["result"]
    assert [row["metric"]["alertname"] for row in found] == ["VerbscopeAgentDown"]


def test_a_dead_jobs_first_screen_says_why_it_died(draw: Draw) -> None:
    job = draw(DEAD_JOB)
    first_screen = " ".join(panel["text"] for panel in job.panels if panel["bottom"] <= FIRST_SCREEN)
    for fact in ("ENOMEM", UARS, "hpc-01", "mlx4_0", "22:24:00", "verbscope why"):
        assert fact in first_screen
    assert job.stat("Processes now") == ("none", "plain")
    assert (job.stat("Failed calls"), job.stat("Fullest device")) == (("1", "red"), ("100.0%", "red"))
    assert job.panel("Its devices over time")["bottom"] <= FIRST_SCREEN
    assert max(job.lines("Its devices over time")["hpc-01"]["values"]) == 1


def test_a_job_that_died_of_anothers_use_names_that_one(draw: Draw) -> None:
    job = draw(address("workload", kind="slurm_job_id", workload="4301"))
    assert job.rows("Why its calls failed", "Cause", "What to do") == [(UARS, "Slurm job 4300 held the most")]


def test_a_job_that_no_sample_saw_can_be_opened_from_the_fleet(draw: Draw) -> None:
    job = draw(draw(FLEET).row("Calls that failed in the last 15 minutes", "job 9100")["Workload"]["link"])
    assert job.menu("workload")["options"] == ["4200", "4300", "4301", "9100"]
    assert job.rows("Why its calls failed", "Node", "Asked for", "Cause", "What to do") == [
        ("gpu-01", "Memory regions", "Locked memory", "Raise ulimit -l (LimitMEMLOCK)")
    ]
    # The device filled up after it had died, of something else.
    assert job.stat("Fullest device") == ("unknown", "plain")


def test_a_live_workload_shows_a_full_device_that_another_fills(draw: Draw) -> None:
    pod = draw(POD)
    assert (pod.stat("Fullest device"), pod.stat("Failed calls")) == (("100.0%", "red"), ("0", "green"))
    assert pod.rows("The devices that it shares", "Node", "Largest holder now") == [("gpu-01", "job 4300")]
    assert (pod.stat("Most queue pairs")[0], pod.rows("Users", "User")) == ("32", [(POD_USER,)])


@pytest.mark.parametrize(
    "variables", [{"kind": "batch_job_id"}, {"kind": "slurm_job_id", "namespace": "research"}]
)
def test_with_no_workload_to_choose_no_figure_is_shown(draw: Draw, variables: dict[str, str]) -> None:
    view = draw(address("workload", **variables))
    assert view.menu("workload")["options"] == []
    assert [p["title"] for p in view.panels if p["rows"] or p["lines"] or p["text"][:1].isdigit()] == []


def test_pods_of_one_name_in_two_namespaces_lead_to_their_own_figures(draw: Draw) -> None:
    cells = [cell for panel in draw(FLEET).panels for row in panel["rows"] for cell in row.values()]
    links = sorted({cell["link"] for cell in cells if "var-workload=trainer-0" in cell["link"]})
    assert len(links) == 2
    assert [draw(link).stat("Processes now")[0] for link in links] == ["4", "1"]


def test_links_carry_odd_names_the_data_source_and_the_time(draw: Draw) -> None:
    fleet = draw(address("fleet", minutes=(5, 40), datasource="another"))
    row = fleet.row("Most pinned memory", ODD_UNIT, "gpu-02")
    unit, node = draw(row["Workload"]["link"]), draw(row["Node"]["link"])
    assert (unit.menu("workload")["chosen"], unit.stat("Most queue pairs")[0]) == ([ODD_UNIT], "6")
    assert node.menu("instance")["chosen"] == ["gpu-02"]
    # The port is lost only after this time range.
    assert node.stat("Ports lost") == ("0", "green")
    assert unit.menu("datasource")["chosen"] == node.menu("datasource")["chosen"] == ["another"]
    assert draw(FLEET).menu("datasource")["chosen"] == ["default"]
