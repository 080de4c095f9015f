"""`job` on the files that an agent has left."""

import json

import pytest

from tests.cli.test_why import RECORD

PEAKS = {
    "verbscope_job_peaks": 1,
    "slurm_job_id": "7",
    "batch_job_id": "",
    "peaks": [
        {"device": "mlx4_0\x1b", "figure": "uar", "most": 112, "limit": 128},
        {"device": "", "figure": "memlock", "most": 1 << 20, "limit": 8 << 20},
        {"device": "mlx4_0", "figure": "qp", "most": 30, "limit": 163768},
        {"device": "mlx4_0", "figure": "of_a_later_release", "most": 1},
    ],
}


@pytest.fixture
def job(node):
    (node.folder / "state").mkdir()
    (node.folder / "state/failures.jsonl").write_bytes(RECORD.read_bytes())
    (node.folder / "peak.json.jobs").write_text(json.dumps(PEAKS) + "\n")

    def run(arguments):
        outcome = node.run(f"--state.dir=state job {arguments}")
        return outcome.returncode, " ".join((outcome.stdout + outcome.stderr).split())

    return run


def test_peaks_are_shown_against_their_limits(job):
    status, text = job("7.batch")
    assert status == 0
    assert r"doorbell pages (UARs) mlx4_0\x1b 112 128 87%" in text
    assert "locked memory per process (ulimit -l) 1 MiB 8 MiB 12%" in text
    assert "later" not in text
    assert "30 QPs on mlx4_0" in text and " 0%" not in text


def test_the_id_may_follow_a_flag_as_for_sacct(job):
    assert json.loads(job("-j 7 -o json")[1])["peaks"] == json.loads(job("7 --json")[1])["peaks"] != []


def test_failures_are_shown_also_if_the_peaks_are_damaged(node, job):
    (node.folder / "peak.json.jobs").write_text('{"peaks": 3')
    status, text = job("42")
    assert status == 0
    assert "ibv_reg_mr of 38.1 MiB failed" in text and "are left out: 1." in text


def test_without_an_agent_it_cannot_tell_of_an_unknown_job(job):
    status, text = job("8")
    assert status == 3
    assert "No agent is recording" in text


@pytest.mark.parametrize(
    ("arguments", "advice"), [("", "ID is required"), ("7_1", "JobIDRaw"), ("7 --replay", "leave out")]
)
def test_bad_usage_is_refused_with_advice(job, arguments, advice):
    status, text = job(arguments)
    assert status == 2
    assert advice in text
