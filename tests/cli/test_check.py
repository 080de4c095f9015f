"""`check` as health checkers run it: one line, and the exit codes of a Nagios plugin."""

import json
import re
from pathlib import Path

import pytest

from tests.cli.node import SNAPSHOT

ROOT = Path(__file__).parents[2]
MANUAL = (ROOT / "docs/status.md").read_text()


@pytest.mark.parametrize(
    ("uars", "word", "status", "pass_or_fail"),
    [(100, "OK", 0, 0), (11, "WARNING", 1, 0), (9, "CRITICAL", 2, 1)],
)
def test_the_word_and_the_exit_code_agree(node, uars, word, status, pass_or_fail):
    node.configure(f"limits: [{{device: mlx4_0, uar: {uars}}}]")
    outcome = node.run(f"check --replay {SNAPSHOT}")
    (line,) = outcome.stdout.splitlines()
    assert (outcome.returncode, line.partition(":")[0], outcome.stderr) == (status, word, "")
    assert f"mlx4_0 has 9 of its {uars} doorbell pages" in line

    simple = node.run(f"check --pass-fail --replay {SNAPSHOT}")
    assert (simple.returncode, simple.stdout) == (pass_or_fail, outcome.stdout)


@pytest.mark.parametrize(
    "flags",
    ["--job 42", "--walls.near 7", "--replay none.json", "--log.level", f"--leftovers --replay {SNAPSHOT}"],
)
def test_bad_usage_is_unknown_and_never_critical(node, flags):
    outcome = node.run(f"check {flags}")
    (line,) = outcome.stdout.splitlines()
    assert (outcome.returncode, line.partition(":")[0]) == (3, "UNKNOWN")


def test_a_bad_config_file_is_unknown_too(node):
    node.configure("walls: [")
    outcome = node.run("check")
    assert outcome.returncode == 3
    assert "config.yaml" in outcome.stdout
    assert node.run("check --pass-fail").returncode == 0


def test_devices_whose_limits_cannot_be_read_are_unknown_and_still_pass(node):
    assert (node.run("check").returncode, node.run("check --pass-fail").returncode) == (3, 0)


def test_stopped_firmware_is_critical_with_no_agent_until_the_driver_starts_it_again(node):
    def log(*lines):
        records = (f"3,{n},{n}000000,-;mlx5_core 0000:41:00.0: {line}" for n, line in enumerate(lines, 1))
        node.write("kmsg", "\n".join(records))

    node.add_adapter("mlx5_0", "mlx5_core", "0000:41:00.0", "15b3:101b", 32)
    flags = "--collector.kernel_log --path.kernel-log=kmsg"
    silent = "device's health compromised - reached miss count"
    stopped = (
        f"poll_health:825:(pid 0): {silent}",
        "wait_func:1050:(pid 4242): CREATE_CQ(0x400) timeout. Will cause a leak of a command resource",
    )
    log(*stopped)
    outcome = node.run(f"check --leftovers {flags}")
    assert (outcome.returncode, outcome.stdout.partition(".")[0]) == (
        2,
        "CRITICAL: The firmware of mlx5_0 stopped",
    )
    finding = json.loads(node.run(f"status --json {flags}").stdout)["findings"][0]
    assert (finding["id"], finding["severity"], finding["device"]) == ("firmware_fault", "critical", "mlx5_0")
    assert silent in finding["text"]

    log(*stopped, "firmware version: 20.39.1002")
    assert node.run(f"check --pass-fail {flags}").returncode == 0


def test_the_line_names_a_holder_however_few_owners_the_metrics_may_have(node):
    node.configure("limits: [{device: rxe0, mr: 2}]")
    assert "storaged" in node.run(f"check --owners.max 1 --replay {SNAPSHOT}").stdout


def test_the_manual_has_the_shipped_line_for_nhc_and_its_flags_exist(node):
    line = (ROOT / "deploy/slurm/nhc.conf").read_text().splitlines()[-1]
    assert f"\n{line}\n" in MANUAL
    (arguments,) = re.findall(r"-e 'verbscope (.*)'$", line)
    assert node.run(arguments).stdout == node.run("check").stdout


def test_the_manuals_file_for_node_problem_detector_obeys_its_rules(node):
    """It exits if `Validate` in its pkg/custompluginmonitor/types/config.go finds one broken."""

    def seconds(duration):
        return int(re.fullmatch(r"(\d+)s", duration)[1])

    (text,) = re.findall(r"```json\n(.*?)```", MANUAL, flags=re.S)
    config = json.loads(text)
    (rule,) = config["rules"]
    defaults = {"timeout": "5s", "invoke_interval": "30s", "max_output_length": 80}
    common = defaults | config["pluginConfig"]
    assert (config["plugin"], rule["type"]) == ("custom", "permanent")
    assert seconds(rule["timeout"]) <= seconds(common["timeout"]) < seconds(common["invoke_interval"])
    assert rule["condition"] in [condition["type"] for condition in config["conditions"]]

    # It takes 0 for a healthy node and 1 for a problem, and cuts the message at that length.
    for uars, status in ((11, 0), (9, 1)):
        node.configure(f"limits: [{{device: mlx4_0, uar: {uars}}}]")
        outcome = node.run(f"{' '.join(rule['args'])} --replay {SNAPSHOT}")
        assert outcome.returncode == status
        assert len(outcome.stdout) <= common["max_output_length"]
