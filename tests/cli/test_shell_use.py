"""What scripts and terminals rely on: exit codes, redirection and colour."""

import json
import os
import pty
import subprocess

import pytest

from tests.deploy.support.tools import ROOT
from tests.lab.harness import agent_binary

SNAPSHOT = ROOT / "tests/unit/data/snapshot-format-1.json"
FIT = f"fit --replay=saved.json --like {json.loads(SNAPSHOT.read_text())['processes'][0]['pid']}"


@pytest.mark.parametrize(
    ("arguments", "status", "words"),
    [
        (f"{FIT} --processes 1", 0, "Yes"),
        (f"{FIT} --processes 1000000", 1, "No"),
        ("snapshot --replay=saved.json nowhere/copy.json", 1, "nowhere/copy.json"),
        ("serve --config.file typo.yaml", 2, "typo.yaml:1"),
        ("serve --replay=cut.json --web.listen-address=127.0.0.1:0", 2, "cut short"),
        ("status --replay=cut.json", 2, "cut short"),
        ("fit --replay=saved.json --like 1 --processes 1", 2, "no process with pid 1"),
        ("fit --replay=bare.json --like-from saved.json --like 232 --processes 1", 3, "has no device"),
    ],
)
def test_exit_codes(tmp_path, arguments, status, words):
    (tmp_path / "saved.json").write_text(SNAPSHOT.read_text())
    (tmp_path / "cut.json").write_text(SNAPSHOT.read_text()[:500])
    (tmp_path / "bare.json").write_text('{"verbscope_snapshot": 1}')
    (tmp_path / "typo.yaml").write_text("smaple: {}\n")
    command = [agent_binary(), *arguments.split()]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=60, check=False)
    assert done.returncode == status
    assert words in done.stdout + done.stderr


def test_a_snapshot_can_be_appended_to_a_file(tmp_path):
    history = tmp_path / "history.jsonl"
    history.write_text("earlier\n")
    with history.open("a") as output:
        command = [agent_binary(), "snapshot", f"--replay={SNAPSHOT}", "/dev/stdout"]
        subprocess.run(command, stdout=output, timeout=60, check=True)
    earlier, added = history.read_text().splitlines()
    assert (earlier, json.loads(added)["verbscope_snapshot"]) == ("earlier", 1)


@pytest.mark.parametrize(
    ("variables", "coloured"), [({}, True), ({"NO_COLOR": "1"}, False), ({"TERM": "dumb"}, False)]
)
def test_colour_on_a_terminal(variables, coloured):
    screen, terminal = pty.openpty()
    command = [agent_binary(), *f"{FIT} --processes 1".replace("saved.json", SNAPSHOT.name).split()]
    environment = {"TERM": "xterm", **variables}
    subprocess.run(command, cwd=SNAPSHOT.parent, stdout=terminal, env=environment, timeout=60, check=True)
    with os.fdopen(screen, "rb") as shown, os.fdopen(terminal):
        first_line = shown.readline()
    assert b"Yes" in first_line
    assert (b"\x1b[" in first_line) == coloured
