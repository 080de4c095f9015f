"""What scripts and terminals rely on: exit codes, redirection and colour."""

import gzip
import json
import os
import pty
import socket
import subprocess
from pathlib import Path

import pytest

from tests.cli.node import Node
from tests.lab.harness import agent_binary

SNAPSHOT = Path(__file__).parents[1] / "unit/data/snapshot-format-1.json"
PROGRAM = [agent_binary(), f"--config.file={os.devnull}"]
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
        ("fit --replay=saved.json --like-from cut.json --like 232 --processes 1", 2, "cut short"),
        ("metrics --replay=absent.json", 2, "absent.json"),
        ("snapshot --replay=cut.json copy.json", 2, "cut short"),
        ("snapshot --follow --replay=saved.json nowhere/copy.json", 1, "nowhere/copy.json"),
        ("--config.check", 0, "is valid"),
        ("--config.check --config.file typo.yaml", 2, "typo.yaml:1"),
        ("--version", 0, "verbscope "),
        ("--help", 0, "Usage"),
        ("stats", 2, "stats"),
    ],
)
def test_exit_codes(tmp_path, arguments, status, words):
    (tmp_path / "saved.json").write_text(SNAPSHOT.read_text())
    (tmp_path / "cut.json").write_text(SNAPSHOT.read_text()[:500])
    (tmp_path / "bare.json").write_text('{"verbscope_snapshot": 1}')
    (tmp_path / "typo.yaml").write_text("smaple: {}\n")
    command = [*([agent_binary()] if "--config.file" in arguments else PROGRAM), *arguments.split()]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=60, check=False)
    assert done.returncode == status
    assert words in done.stdout + done.stderr


def test_a_busy_port_is_a_failure(node: Node) -> None:
    with socket.create_server(("127.0.0.1", 0)) as taken:
        address = f"127.0.0.1:{taken.getsockname()[1]}"
        done = node.run(f"serve --web.listen-address={address}")
    assert done.returncode == 1
    assert f"cannot listen on {address}: address already in use" in done.stderr


@pytest.mark.parametrize("command", ["metrics", "status"])
def test_output_that_cannot_be_written_is_a_failure(node: Node, command: str) -> None:
    with open("/dev/full", "wb") as full:
        assert node.start(command, stdout=full.fileno()).wait(60) == 1
    assert "cannot write the output: No space left on device" in node.log()


def test_a_snapshot_can_be_appended_to_a_file(tmp_path):
    history = tmp_path / "history.jsonl"
    history.write_text("earlier\n")
    with history.open("a") as output:
        command = [*PROGRAM, "snapshot", f"--replay={SNAPSHOT}", "/dev/stdout"]
        subprocess.run(command, stdout=output, timeout=60, check=True)
    earlier, added = history.read_text().splitlines()
    assert (earlier, json.loads(added)["verbscope_snapshot"]) == ("earlier", 1)


@pytest.mark.parametrize(
    ("variables", "coloured"), [({}, True), ({"NO_COLOR": "1"}, False), ({"TERM": "dumb"}, False)]
)
def test_colour_on_a_terminal(variables, coloured):
    screen, terminal = pty.openpty()
    command = [*PROGRAM, *f"{FIT} --processes 1".replace("saved.json", SNAPSHOT.name).split()]
    environment = {"TERM": "xterm", **variables}
    subprocess.run(command, cwd=SNAPSHOT.parent, stdout=terminal, env=environment, timeout=60, check=True)
    with os.fdopen(screen, "rb") as shown, os.fdopen(terminal):
        first_line = shown.readline()
    assert b"Yes" in first_line
    assert (b"\x1b[" in first_line) == coloured


def test_a_snapshot_named_dash_goes_to_the_standard_output(node):
    assert [device["name"] for device in json.loads(node.run("snapshot -").stdout)["devices"]] == [
        "mlx5_0",
        "mlx5_1",
    ]
    assert not (node.folder / "-").exists()


def test_what_follows_two_dashes_is_a_file_even_if_it_looks_like_an_empty_flag(tmp_path):
    command = [*PROGRAM, "snapshot", f"--replay={SNAPSHOT}", "--", "--peak.file="]
    subprocess.run(command, cwd=tmp_path, timeout=60, check=True)
    assert [file.name for file in tmp_path.iterdir()] == ["--peak.file="]


def test_a_compressed_snapshot_goes_to_any_standard_output_and_is_read_again(node):
    ours, theirs = socket.socketpair()
    with ours, theirs:
        writer = node.start(f"snapshot --gzip --replay={SNAPSHOT} -", stdout=theirs.fileno())
        theirs.close()
        packed = ours.makefile("rb").read()
    assert writer.wait() == 0
    (node.folder / "packed").write_bytes(packed)
    plain = node.run(f"snapshot --replay={SNAPSHOT} -").stdout
    assert gzip.decompress(packed).decode() == node.run("snapshot --replay=packed -").stdout == plain
