"""What a person is told of incidents that the real agent reported in the lab."""

import re

import pytest

from tests.deploy.support.history import Timeline
from tests.deploy.support.incidents import Incidents
from tests.deploy.support.paging import Cluster, Told, notifications

# Long enough for the last alert of each incident to start, and for the incidents that pass to end.
MINUTES = 45
Results = dict[str, Told]


def retimed(timeline: Timeline, *minutes: int) -> Timeline:
    return dict(zip(minutes, timeline.values(), strict=True))


def later(timeline: Timeline, by: int) -> Timeline:
    return {minute and minute + by: scrape for minute, scrape in timeline.items()}


def on_64_nodes(timeline: Timeline) -> Cluster:
    """Half of them are a minute behind."""
    return {f"node{number:02}": later(timeline, number % 2) for number in range(1, 65)}


@pytest.fixture(scope="module")
def told(incidents: Incidents, tmp_path_factory: pytest.TempPathFactory) -> Results:
    filled = retimed(incidents.timelines["hpc-01"], 0, 3, 5, 7, 9, 14, 19, 24)
    memlock, link, peer = incidents.memlock, incidents.lost_link, incidents.lost_peer
    clusters: dict[str, Cluster] = {
        "healthy": {"node01": {0: filled[0]}, "node02": {0: link[0]}},
        "full": {"node01": filled},
        "link": {"node01": link, "node02": peer},
        "memlock": {"node01": memlock, "node02": peer},
        "peer": {"node02": peer},
        "full-64": on_64_nodes(filled),
        "link-64": on_64_nodes(link),
        "memlock-64": on_64_nodes(memlock),
        "crowded": {"node01": retimed(incidents.timelines["gpu-01"], 0, 3, 9, 12, 15, 18, 20, 23)},
        "two-links": {"node01": link, "node02": later(link, 20)},
        "full-and-link": {"node01": filled, "node02": link},
    }
    return notifications(tmp_path_factory.mktemp("servers"), clusters, MINUTES)


FULL = ("mlx4_0 on node01", "out of doorbell pages", "holder that was seen is Slurm job 4200", "Fix: Send no")
LINK = ("Port 1 of rxe_a on node01 is down", "in use by Slurm job 5000", "check the cable")
MEMLOCK = ("On node01, Slurm job 5000", "limit on locked memory", "LimitMEMLOCK=infinity in slurmd.service")


def assert_told(told: Told, *wanted: tuple[str, ...]) -> None:
    """There is one notification for each of `wanted`, with all of its words."""
    assert len(told.messages) == len(told.texts) == len(wanted), told.texts
    for words in wanted:
        assert any(all(word in text for word in words) for text in told.texts), (words, told.texts)


@pytest.mark.parametrize(("cluster", "words"), [("full", FULL), ("link", LINK), ("memlock", MEMLOCK)])
def test_an_incident_is_told_once_with_the_node_the_culprit_and_the_fix(
    told: Results, cluster: str, words: tuple[str, ...]
) -> None:
    assert_told(told[cluster], words)
    (alert,) = told[cluster].messages[0]["alerts"]
    assert all(word in alert["annotations"]["description"] for word in words)


@pytest.mark.parametrize(
    ("cluster", "words"),
    [
        ("full-64", ("Slurm job 4200", "It affects 64 nodes: node01, node02", "Fix: Send no")),
        ("link-64", ("Slurm job 5000", "There are 64 in all", "node64", "check the cable")),
        ("memlock-64", (*MEMLOCK, "It affects 64 nodes")),
    ],
)
def test_a_fault_on_64_nodes_of_a_job_is_told_once(
    told: Results, cluster: str, words: tuple[str, ...]
) -> None:
    assert_told(told[cluster], words)


@pytest.mark.parametrize("cluster", ["full", "link", "memlock", "full-64", "link-64", "memlock-64"])
def test_without_the_routing_the_same_incident_is_told_several_times(told: Results, cluster: str) -> None:
    assert len(told[cluster].plain_messages) > 1


def test_only_the_full_device_is_critical(told: Results) -> None:
    severities = [told[it].messages[0]["commonLabels"]["severity"] for it in ("full", "link", "memlock")]
    assert severities == ["critical", "warning", "warning"]


def test_a_lost_peer_is_told_when_no_other_node_explains_it(told: Results) -> None:
    assert_told(told["peer"], ("On node02, Slurm job 5000", "Check the peer's node"))


def test_unrelated_incidents_on_two_nodes_are_both_told(told: Results) -> None:
    assert_told(told["full-and-link"], FULL, ("rxe_a on node02 is down",))


def test_a_second_dead_link_is_told_while_the_first_is_still_down(told: Results) -> None:
    assert_told(told["two-links"], LINK, ("rxe_a on node02",))


def test_unrelated_incidents_on_one_device_are_each_told_and_its_victim_is_not_blamed(told: Results) -> None:
    assert_told(
        told["crowded"],
        ("pod research/trainer-0", "Raise hca_handle"),
        ("Slurm job 9100", "locked memory"),
        ("mlx5_0 on node01", "holder that was seen is Slurm job 4300"),
    )


def test_idle_and_busy_healthy_nodes_tell_nothing(told: Results) -> None:
    assert told["healthy"] == Told(messages=[], texts=[], plain_messages=[], nodes_scraped=2)


def test_no_text_shows_a_labels_value_or_a_templates_error(told: Results) -> None:
    texts = "\n".join(text for it in told.values() for text in it.texts)
    assert "Runbook: /usr/share/doc/verbscope/alerts.md#rdmaincident" in texts
    assert re.findall(r"cgroup_\w+|link_down|retries_exceeded|\buar\b|error expanding|no value", texts) == []
