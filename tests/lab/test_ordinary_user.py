"""A user who is not root gets the running agent's figures, and one sentence if there are none."""

import json
import signal

import pytest

from tests.lab.acts import AS_NOBODY, job_owner, one, picked
from tests.lab.harness import Agent

pytestmark = pytest.mark.one_kernel


@pytest.fixture
def user(guest):
    return Agent(guest, f"{AS_NOBODY} verbscope")


def test_a_user_gets_what_the_agent_sees(scene, guest, agent, user):
    scene.lasting_job(1, "-d mlx4_1 -c 124 -i + -d mlx5_0 -q 5")
    scene.lasting_job(2, "-d mlx4_1 -q 3")
    server = agent.serve()
    server.next_sample(2)

    status = user.status()
    assert picked(status, "problems", "owners") == picked(server.report(), "problems", "owners")
    assert [owner["labels"] for owner in user.status("--job 2")["owners"]] == [job_owner(2)]
    text = " ".join(user.run("status --job 2").split())
    assert "the running agent's figures" in text and "as root" not in text.lower()
    assert "The largest holder is Slurm job 1 (user root), with 124." in text
    assert guest.attempt(f"{user.command} check").status == 2
    assert user.fit("--job 2 --processes 2")[1]["max_processes"] == 1
    saved = json.loads(user.run("snapshot -"))
    assert len(saved["processes"]) == 2 and "next_in_seconds" not in saved

    # A flag that says what to read is obeyed, which the agent's figures could not do.
    assert one(user.status("--devices.include mlx5_0")["devices"])["name"] == "mlx5_0"

    server.process.signal(signal.SIGTERM)
    server.process.wait()
    assert user.status()["problems"]


def test_without_fresh_figures_one_sentence_stands_for_the_denials(scene, guest, agent, user):
    scene.lasting_job(1, "-d mlx5_0 -q 5")
    stale = json.loads(agent.run("snapshot -"))
    stale |= {"taken_at": stale["taken_at"] - 60, "next_in_seconds": 15}
    guest.run("mkdir /run/verbscope")
    guest.write("/run/verbscope/peak.json.latest", json.dumps(stale))

    text = " ".join(user.run("status").split())
    assert "because you are not root" in text
    assert "warning" not in text and "Permission denied" not in text
    assert "denied" in {problem["cause"] for problem in user.status()["problems"]}
