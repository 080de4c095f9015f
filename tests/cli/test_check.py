"""`check` as health checkers run it: one line, and the exit codes of a Nagios plugin."""

import pytest

from tests.cli.node import SNAPSHOT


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


@pytest.mark.parametrize("flags", ["--job 42", "--walls.near 7", "--replay none.json", "--log.level"])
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
