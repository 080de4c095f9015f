"""`why` on a stored record: its filters, exit codes and messages."""

import json
import shutil
from pathlib import Path

import pytest

from tests.lab.harness import wait_until

RECORD = Path(__file__).parents[1] / "unit/data/record-format-1.jsonl"


@pytest.fixture
def record(node):
    (node.folder / "state").mkdir()
    return Path(shutil.copy(RECORD, node.folder / "state/failures.jsonl"))


def why(node, flags=""):
    outcome = node.run(f"why --state.dir=state --json {flags}")
    return outcome.returncode, json.loads(outcome.stdout)


def test_the_newest_comes_first_with_the_documented_keys(node, record):
    status, answer = why(node)
    times = [failure["time"] for failure in answer["failures"]]
    assert (status, len(times), times) == (0, 9, sorted(times, reverse=True))

    (failure,) = why(node, "--job 42.0")[1]["failures"]
    assert failure["owner"] == {"scope": "process", "slurm_job_id": "42"}
    assert [failure[key] for key in ("call", "errno", "wall", "evidence", "requested_bytes", "limit")] == [
        "ibv_reg_mr",
        "ENOMEM",
        "memlock",
        "proven",
        40_000_000,
        32 << 20,
    ]
    assert why(node, "--job 21")[1]["failures"][0]["holders"][0] == {
        "owner": {"scope": "process", "slurm_job_id": "21"},
        "used": 126,
    }


@pytest.mark.parametrize(
    ("flags", "count"),
    [
        ("--user root", 7),
        ("--user 1000", 2),
        ("--user 1000 --job 21", 0),
        ("--pod team/trainer-0", 0),
        ("42", 1),
        ("-j 42 -u 1000 -o json", 1),
        ("-n team", 0),
        ("--device mlx5_1", 1),
        ("--since 2001-01-01", 9),
        ("--since 2099-01-01T10:00", 0),
    ],
)
def test_filters(node, record, flags, count):
    assert len(why(node, flags)[1]["failures"]) == count


@pytest.mark.parametrize(
    ("flags", "advice"),
    [
        ("--job=", "such as 42"),
        ("--job 42_7", "JobIDRaw"),
        ("--pod a/b/c", "NAMESPACE/NAME"),
        ("--user no-such-user", "a uid"),
        ("--pid -1", "plain digits"),
        ("--since lately", "such as 10m"),
    ],
)
def test_a_bad_filter_is_refused_with_what_to_write(node, flags, advice):
    outcome = node.run(f"why {flags}")
    assert outcome.returncode == 2
    assert advice in outcome.stderr


def test_a_device_that_has_gone_is_a_filter_and_a_mistyped_one_is_refused(node, record):
    everything = why(node)[1]["failures"]
    assert {it["device"] for it in everything} > {"rxe0"}
    assert why(node, "-d rxe0")[1]["failures"] == [it for it in everything if it["device"] == "rxe0"]
    for command in ("why", "status"):
        outcome = node.run(f"{command} --state.dir=state --device mlx5_9")
        assert (outcome.returncode, outcome.stdout) == (2, "")
        assert "mlx5_0 and mlx5_1" in outcome.stderr


def test_a_device_that_the_agent_leaves_out_is_refused(node):
    node.configure("devices: {exclude: mlx5_1}")
    node.start("snapshot --follow out.json --state.dir=state --no-collector.failures")
    wait_until((node.folder / "out.json").exists, "the first sample", pause=0.02)
    assert [node.run(f"why --state.dir=state -d mlx5_{number}").returncode for number in (0, 1)] == [3, 2]


def test_the_text_fits_a_terminal(node, record):
    text = node.run("why --state.dir=state").stdout
    assert "(ulimit -l): it may lock 32 MiB" in " ".join(text.split())
    assert max(map(len, text.splitlines())) <= 80


def test_with_nothing_recording_it_cannot_tell(node, record):
    status, answer = why(node, "--job 99")
    assert (status, answer["recording"]) == (3, False)
    assert "No agent is recording" in answer["notes"][1]

    record.unlink()
    status, answer = why(node)
    assert status == 3
    assert "No agent has kept a record" in answer["notes"][0]


def test_an_agent_without_hooks_is_named_as_the_reason(node):
    node.add_device("efa_0")
    node.start("snapshot --follow out.json --state.dir=state --no-collector.failures")
    wait_until((node.folder / "out.json").exists, "the first sample", pause=0.02)
    status, answer = why(node)
    assert status == 3
    assert "its failures collector is switched off" in answer["notes"][1]


def test_a_cut_file_gives_what_is_left_and_says_so(node, record):
    record.write_bytes(record.read_bytes()[:-20])
    status, answer = why(node)
    assert (status, len(answer["failures"])) == (0, 8)
    assert "are left out: 1." in answer["notes"][-1]


def test_an_endless_file_is_refused(node, record):
    record.unlink()
    record.symlink_to("/dev/zero")
    status, answer = why(node)
    assert status == 3
    assert "the limit is 16 MiB" in answer["notes"][0]
