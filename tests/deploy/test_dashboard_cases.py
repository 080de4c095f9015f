"""What the dashboards draw of written series, for owners, devices and faults that the lab's hour lacks."""

import functools
from collections.abc import Callable, Iterable, Iterator

import pytest

from tests.deploy.support.history import prometheus_with_history
from tests.deploy.support.renderer import Renderer, View, address, renderer
from tests.lab.harness import Metrics

Draw = Callable[[str], View]
Series = tuple[str, dict[str, str], float]

# The third differs from the first only where a regular expression would not tell them apart.
FIRST, SECOND, LOOKALIKE = "4464[7].head", "4464[8].head", "44647.head"
FLUX = {"scope": "process", "pod_uid": "u", "pod_name": "flux-0", "pod_namespace": "hpc"}
# Each owner's labels, QPs and users.
OWNERS = [
    ({"scope": "process", "batch_job_id": FIRST}, 1, ["ada", "root"]),
    ({"scope": "process", "batch_job_id": SECOND}, 2, ["bo"]),
    ({"scope": "process", "batch_job_id": LOOKALIKE}, 4, ["bo"]),
    (FLUX | {"batch_job_id": "fA"}, 8, ["1000"]),
    (FLUX | {"batch_job_id": "fB"}, 16, ["1000"]),
    ({"scope": "kernel", "comm": "nvme_rdma"}, 32, []),
    ({"scope": "kernel"}, 64, []),
    ({"scope": "process", "unit": "store.service", "comm": "reader"}, 10, ["bo"]),
    ({"scope": "process", "unit": "store.service", "comm": "writer"}, 20, ["bo"]),
]
JOBS = {f"job {job}": qps for job, qps in {FIRST: 1, SECOND: 2, LOOKALIKE: 4, "fA": 8, "fB": 16}.items()}
MLX5, PORT = {"device": "mlx5_0"}, {"device": "mlx5_0", "port": "1"}
VF_PORT = {"device": "mlx5_9", "port": "1"}
NODE = address("node", instance="n1")


def scrape(*parts: Iterable[Series]) -> Metrics:
    """A later series takes the place of an earlier one with the same labels."""
    values = {
        f"verbscope_{name}{{" + ",".join(f'{label}="{text}"' for label, text in labels.items()) + "}": value
        for part in parts
        for name, labels, value in part
    }
    return Metrics("".join(f"{series} {value}\n" for series, value in values.items()))


def agent(age: float = 5) -> Iterator[Series]:
    yield "build_info", {"version": "1"}, 1
    yield "sample_age_seconds", {}, age
    yield "collector_success", {"collector": "pods"}, 1


def calm() -> Iterator[Series]:
    """An mlx5 adapter with room, and an Omni-Path one whose contexts a job has all taken."""
    yield from agent()
    for device, driver in (("mlx5_0", "mlx5"), ("hfi1_0", "hfi1")):
        yield "device_info", {"device": device, "driver": driver}, 1
    for device, resource, used in (("mlx5_0", "uar", 25), ("hfi1_0", "context", 100), ("hfi1_0", "ah", 50)):
        yield "device_used", {"device": device, "resource": resource}, used
        yield "device_limit", {"device": device, "resource": resource}, 100
    yield "device_used_peak", MLX5 | {"resource": "uar"}, 25
    yield "device_headroom", MLX5 | {"resource": "context"}, 37
    yield "device_headroom", {"device": "hfi1_0", "resource": "context"}, 0
    yield "device_bar_bytes", MLX5, 32 << 20
    yield "device_info", {"device": "mlx5_9", "driver": "mlx5", "function": "vf"}, 1
    yield "port_active", VF_PORT, 1
    yield "port_data_bytes_total", PORT | {"direction": "receive"}, 0
    yield "kernel_log_lines_total", {"module": "mlx5_core"}, 0
    yield from (
        ("port_events_total", PORT | {"counter": name}, 0) for name in ("symbol_error", "port_rcv_packets")
    )
    yield "owner_processes", {"scope": "process", "slurm_job_id": "7"}, 3


def owners() -> Iterator[Series]:
    for owner, qps, users in OWNERS:
        yield "owner_used", owner | MLX5 | {"resource": "qp"}, qps
        yield from (("owner_info", owner | {"user": user}, 1) for user in users)
        if users:
            yield "owner_processes", owner, 1
            yield "owner_pinned_bytes", owner, qps
            yield "owner_wall_ratio", owner | {"wall": "memlock"}, qps / 100


def faults() -> Iterator[Series]:
    yield "device_bar_bytes", MLX5, 1 << 20
    yield "debug_enabled", {"module": "mlx5_core", "parameter": "debug_mask"}, 1
    yield "kernel_log_lines_total", {"module": "mlx5_core"}, 900
    yield "port_data_bytes_total", PORT | {"direction": "receive"}, 1e9
    yield from (
        ("port_events_total", PORT | {"counter": name}, 3) for name in ("symbol_error", "port_rcv_packets")
    )
    yield "collector_success", {"collector": "pods"}, 0
    yield "collector_problems", {"collector": "pods", "cause": "denied"}, 1
    probe = {"scope": "process", "slurm_job_id": "7", "resource": "qp", "errno": "EINVAL"}
    yield "owner_recent_failures", probe | MLX5, 2
    yield "failures_dropped_total", {}, 0


def lost_connection() -> Iterator[Series]:
    """Job 81 has died of a link that was lost. The adapter beside that one has stopped."""
    job = {"scope": "process", "slurm_job_id": "81", "cause": "link_down"} | MLX5
    yield "owner_recent_failures", job | {"resource": "qp", "status": "IBV_WC_RETRY_EXC_ERR"}, 4
    yield "owner_fatal_connection_failures", job, 4
    yield "device_recent_events", PORT | {"change": "link_down"}, 1
    yield "device_fault", {"device": "hfi1_0", "cause": "firmware_fault"}, 1
    yield "port_address_info", PORT | {"address": "203.0.113.2"}, 1


@pytest.fixture(scope="module")
def page(tmp_path_factory: pytest.TempPathFactory) -> Iterator[Renderer]:
    healthy = scrape(calm())
    burst = scrape(calm(), [("device_used_peak", MLX5 | {"resource": "uar"}, 100)])
    timelines = {
        "n1": {0: healthy, 43: burst, 48: healthy, 55: scrape(calm(), owners(), faults())},
        "n2": {0: healthy, 52: scrape(calm(), lost_connection())},
        "down": {0: healthy, 35: None},
        "stale": {0: healthy, 35: scrape(calm(), agent(age=600))},
        # A pod hands its VF back. No alert on that could have fired by minute 30.
        "peer": {0: healthy, 29: scrape(calm(), [("port_active", VF_PORT, 0)]), 31: healthy},
    }
    # A job's name need not say "verbscope".
    with prometheus_with_history(tmp_path_factory.mktemp("prometheus"), timelines, job="rdma") as server:
        with renderer(server) as page:
            yield page


@pytest.fixture(scope="module")
def draw(page: Renderer) -> Draw:
    return functools.cache(functools.partial(page.draw, expand=True))


def alarming(view: View) -> list[str]:
    """The titles of the panels that have anything in orange or red."""
    return [
        panel["title"]
        for panel in view.panels
        if {"orange", "red"}
        & {panel["color"], *(cell["color"] for row in panel["rows"] for cell in row.values())}
    ]


def test_a_healthy_fleet_with_a_full_omni_path_job_and_an_idle_vf_has_nothing_red(draw: Draw) -> None:
    fleet = draw(address("fleet", minutes=(0, 30)))
    assert alarming(fleet) == []
    assert fleet.stat("Ports lost") == ("0", "green")
    assert "No alert is firing" in fleet.panel("Alerts")["text"]
    assert (fleet.stat("Fullest limit"), fleet.stat("Opens left")) == (("50.0%", "green"), ("37", "green"))
    assert draw(NODE).row("Use against limit", "Contexts (opens)")["Peak, 5 min"]["text"] == "100 of 100"


def test_nodes_that_go_silent_turn_the_fleet_red(draw: Draw) -> None:
    fleet = draw(address("fleet", minutes=(0, 40)))
    assert alarming(fleet)
    assert (fleet.stat("Silent nodes"), fleet.stat("Nodes up")[0]) == (("2", "red"), "3")
    assert fleet.rows("Nodes with a problem", "Node") == [("down",), ("stale",)]
    assert draw(fleet.row("Nodes with a problem", "down")["Node"]["link"]).stat("Agent") == ("silent", "red")


def test_a_burst_that_is_over_shows_as_a_peak_beside_the_present_use(draw: Draw) -> None:
    fleet = draw(address("fleet", minutes=(0, 45)))
    row = fleet.row("Devices nearest a limit", "n1", "mlx5_0")
    assert (row["Peak, 5 min"]["text"], row["Now"]["text"]) == ("100 of 100", "25")


def test_a_burst_shows_in_graphs_whose_step_is_longer_than_it(draw: Draw) -> None:
    month = (-30 * 24 * 60, 120)
    node, fleet = (
        draw(address("node", minutes=month, instance="n1")),
        draw(address("fleet", minutes=(month[0], 60))),
    )
    assert max(node.lines("Fullest resource")["mlx5_0"]["values"]) == 1
    assert max(node.lines("Doorbell pages (UARs)")["mlx5_0 peak"]["values"]) == 100
    assert max(fleet.lines("Fullest devices over time")["n1 mlx5_0"]["values"]) == 1


def test_each_batch_job_and_kernel_module_shows_by_name_and_the_parts_add_up(draw: Draw) -> None:
    others = {"nvme_rdma": 32, "kernel": 64, "store.service": 30}
    assert draw(NODE).last("Queue pairs by workload") == JOBS | others


@pytest.mark.parametrize(
    ("url", "title"),
    [(address("fleet"), "Workloads nearest a limit of their own"), (NODE, "Workloads' own limits")],
)
def test_a_workload_has_one_row_for_a_limit_with_its_tightest_program(
    draw: Draw, url: str, title: str
) -> None:
    wanted = sorted((name, f"{percent}.0%") for name, percent in (JOBS | {"store.service": 20}).items())
    assert draw(url).rows(title, "Workload", "Full") == wanted


def test_a_batch_job_and_a_kernel_module_can_be_opened_from_the_node(draw: Draw) -> None:
    def follow(name: str) -> View:
        return draw(draw(NODE).row("Who holds the devices", name)["Workload"]["link"])

    job = follow(f"job {FIRST}")
    assert (job.stat("Most queue pairs")[0], job.rows("Users", "User")) == ("1", [("ada",), ("root",)])
    assert follow("nvme_rdma").stat("Most queue pairs")[0] == "32"


def test_a_pod_is_the_sum_of_its_jobs(draw: Draw) -> None:
    pod = draw(address("workload", kind="pod_name", workload="flux-0"))
    assert (pod.stat("Most queue pairs")[0], pod.rows("Users", "User", "Nodes")) == ("24", [("1000", "1")])


def test_a_cluster_without_pods_opens_on_a_slurm_job(draw: Draw) -> None:
    view = draw(address("workload", minutes=(0, 30)))
    assert [view.menu(name)["chosen"] for name in ("kind", "workload")] == [["slurm_job_id"], ["7"]]
    assert (view.stat("Nodes")[0], view.stat("Processes now")[0]) == ("5", "15")


def test_an_alerts_link_may_have_an_empty_namespace(draw: Draw) -> None:
    view = draw(address("workload", kind="batch_job_id", namespace="", workload=SECOND))
    assert view.stat("Most queue pairs")[0] == "2"


def test_a_bad_argument_is_listed_on_the_node_but_is_no_fault(draw: Draw) -> None:
    node = draw(NODE)
    assert node.stat("Failed calls") == ("0", "green")
    failures = node.rows("Calls that failed in the last 15 minutes", "Error", "Cause")
    assert failures == [("EINVAL", "Not known")]


def test_a_lost_connection_shows_by_its_cause_beside_the_ports(draw: Draw) -> None:
    job = draw(address("workload", kind="slurm_job_id", workload="81"))
    assert job.stat("Failed calls") == ("4", "red")
    assert job.rows("Why its calls failed", "Node", "Cause") == [("n2", "Own link was down")]
    assert job.last("Failures by cause") == {"Own link was down": 4}
    assert job.last("Ports and adapters over time") == {"n2 mlx5_0/1 lost link": 1}


def test_the_fleet_names_an_adapter_that_has_stopped_and_finds_the_node_of_a_peer(draw: Draw) -> None:
    fleet = draw(address("fleet", peer="203.0.113.2"))
    assert ("n2", "Adapter out of order", "hfi1_0") in fleet.rows(
        "Nodes with a problem", "Node", "Problem", "Where"
    )
    assert fleet.rows("Find a peer's node", "Node", "Device", "Port") == [("n2", "mlx5_0", "1")]


def test_the_node_shows_its_faults_and_its_traffic(draw: Draw) -> None:
    node = draw(NODE)
    assert node.stat("Read errors") == ("1", "red")
    assert node.row("Collectors", "pods", "failing", "Permission was denied")["State"]["color"] == "red"
    assert node.rows("Devices", "Device", "PCI BAR", "Largest of its model") == [
        ("hfi1_0", "-", "-"),
        ("mlx5_0", "1 MiB", "32 MiB"),
        ("mlx5_9", "-", "-"),
    ]
    assert node.rows("Debug switches that are on", "Parameter") == [("debug_mask",)]
    assert max(node.lines("Kernel log lines a second")["mlx5_core"]["values"]) > 10
    assert node.last("Port errors") == {"mlx5_0/1 symbol_error": 3}
    assert max(node.lines("Traffic")["mlx5_0/1 receive"]["values"]) > 1e7


def test_collapsed_sections_show_only_their_titles_until_they_are_opened(page: Renderer, draw: Draw) -> None:
    closed, opened = page.draw(NODE), draw(NODE)
    assert "Ports and traffic" in closed.report["sections"]
    assert "Traffic" in {panel["title"] for panel in opened.panels} - {
        panel["title"] for panel in closed.panels
    }


def test_the_renderer_reports_a_query_that_prometheus_rejects(page: Renderer) -> None:
    with pytest.raises(AssertionError, match="parse error"):
        page.draw(address("workload", kind="not a label", workload="7"))
