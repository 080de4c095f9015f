"""What a user who is not root is told to do. The lab has such a user beside a running agent."""

import os
import re
import subprocess
from pathlib import Path

import pytest

from tests.cli.test_golden import assert_golden
from tests.lab.harness import agent_binary

FOLDER = Path(__file__).parent / "golden/failures"
NOBODY = 65534


def run_as_user(arguments):
    """Both files are passed as descriptors, since that user may not be let into the checkout."""
    with agent_binary().open("rb") as program, (FOLDER / "snapshot.json").open("rb") as snapshot:
        command = [f"/dev/fd/{program.fileno()}", *arguments.split(), "--config.file", os.devnull]
        return subprocess.run(
            [*command, "--replay", f"/dev/fd/{snapshot.fileno()}"],
            pass_fds=(program.fileno(), snapshot.fileno()),
            user=NOBODY if os.geteuid() == 0 else None,
            env={"TZ": "UTC"},
            capture_output=True,
            text=True,
        ).stdout


@pytest.mark.parametrize("arguments", ["status", "why", "fit 4100 --processes 2"])
def test_only_a_user_who_asks_is_shown_the_steps_of_an_administrator(arguments):
    text = run_as_user(arguments)
    assert "mlxconfig" not in text and "slurm.conf" not in text
    steady = re.sub(r"(?s)This is from a saved moment.*|This is a saved moment[^\n]*\n", "", text)
    assert_golden(FOLDER / f"{arguments.split()[0]}-for-a-user.txt", steady)
    assert "mlxconfig" in run_as_user(f"{arguments} --full-fix")
