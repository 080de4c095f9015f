"""Settings that are valid but cannot be what was meant, and those that cannot be read."""

import json
import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest

from tests.cli.node import SNAPSHOT, Node
from tests.lab.harness import agent_binary

PID = json.loads(SNAPSHOT.read_text())["processes"][0]["pid"]


def unmatched(log: str) -> list[tuple[str, str]]:
    return re.findall(r"level=warning msg=\"The pattern '(\S+)' in (\S+) matches no device", log)


@pytest.mark.parametrize(
    ("config", "wanted"),
    [
        ("limits: [{device: mlx5, uar: 100}]", [("mlx5", "limits")]),
        ("devices: {include: [mlx5_0, MLX5_1]}", [("MLX5_1", "devices.include")]),
        ("devices: {include: [mlx5]}", [("mlx5", "devices.include")]),
        ("devices: {exclude: [mlx5-1]}", [("mlx5-1", "devices.exclude")]),
        ("limits: [{device: 'mlx5_*', uar: 100}]", []),
        ("{devices: {include: [mlx5_1], exclude: [mlx5_1]}, limits: [{device: mlx5_1, uar: 100}]}", []),
    ],
)
@pytest.mark.parametrize("command", ["status --json", "metrics", "snapshot copy.json", "--config.check"])
def test_a_pattern_that_matches_no_device_gets_a_warning(
    node: Node, command: str, config: str, wanted: list[tuple[str, str]]
) -> None:
    node.configure(config)
    done = node.run(command)
    assert (done.returncode, unmatched(done.stderr)) == (0, wanted)
    assert done.stderr.count("This node has mlx5_0, mlx5_1.") == len(wanted)
    assert "matches no device" not in done.stdout


@pytest.mark.parametrize("command", ["status", "metrics", f"fit --like {PID} --processes 1"])
def test_on_a_replay_only_limits_are_checked(node: Node, command: str) -> None:
    node.configure("{devices: {exclude: [efa_0]}, limits: [{device: mlx5, uar: 100}, {device: rxe0, qp: 9}]}")
    assert unmatched(node.run(f"{command} --replay={SNAPSHOT}").stderr) == [("mlx5", "limits")]


def test_there_is_no_warning_where_the_devices_are_not_all_known(node: Node) -> None:
    node.configure("devices: {exclude: [mlx5_2]}")
    assert unmatched(node.run("metrics --path.sysfs=no-devices").stderr) == []

    # A device in another network namespace shows only by its verbs node.
    for number in range(3):
        verbs_node = node.folder / f"sys/class/infiniband_verbs/uverbs{number}"
        verbs_node.mkdir(parents=True)
        (verbs_node / "ibdev").write_text(f"mlx5_{number}\n")
    assert unmatched(node.run("metrics").stderr) == []


def test_the_server_warns_once_and_says_when_the_device_has_come(node: Node) -> None:
    node.configure("limits: [{device: mlx5_2, uar: 100}]")
    node.start("serve --web.listen-address=127.0.0.1:0 --log.level=debug")
    node.wait_for_log("Sampled", 3)
    node.add_device("mlx5_2")
    node.wait_for_log("Cleared: the pattern 'mlx5_2' in limits.")
    assert unmatched(node.log()) == [("mlx5_2", "limits")]


@pytest.mark.parametrize("command", ["--config.check", f"metrics --replay={SNAPSHOT}"])
def test_a_stray_dash_is_named_with_its_line_and_the_fix(node: Node, command: str) -> None:
    node.configure("limits:\n- device: mlx5_0\n- uar: 100\n")
    done = node.run(command)
    assert done.returncode == 0
    assert "config.yaml:2: this item of limits names 'mlx5_0' but sets no limit" in done.stderr
    assert re.search(r"config.yaml:3: .* limits every device.* remove the `-`", done.stderr)


@pytest.mark.skipif(
    Path("/etc/verbscope").exists(), reason="an installed agent's config would be read instead"
)
@pytest.mark.parametrize("closed", ["etc/verbscope/verbscope.yaml", "etc/verbscope", "etc"])
def test_a_default_config_that_may_not_be_read_stops_only_the_server(node: Node, closed: str) -> None:
    node.write("etc/verbscope/verbscope.yaml", "web: {config: {file: web.yaml}}")
    (node.folder / "bin").mkdir()
    program = shutil.copy(agent_binary(), node.folder / "bin")
    # Without its capabilities, root is held to a file's mode too.
    wrapper = ["setpriv", "--bounding-set=-all", "--inh-caps=-all"] if os.geteuid() == 0 else []

    def run(arguments: str) -> subprocess.CompletedProcess[str]:
        command = [*wrapper, program, f"--replay={SNAPSHOT}", *arguments.split()]
        return subprocess.run(command, capture_output=True, text=True, timeout=30)

    (node.folder / closed).chmod(0)
    try:
        outcomes = [run(it) for it in ("serve --web.listen-address=127.0.0.1:0", "--config.check", "metrics")]
    finally:
        (node.folder / closed).chmod(0o700)
    assert [done.returncode for done in outcomes] == [2, 2, 0]
    assert all("verbscope.yaml: Permission denied" in done.stderr for done in outcomes)
