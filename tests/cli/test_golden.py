"""What `metrics`, `status`, `why` and `fit --json` print for stored snapshots, byte for byte.

Each folder of golden/ has a snapshot in format 1, which is never saved anew, and the outputs that it gives.
After a deliberate change, run these tests with UPDATE_GOLDEN=1 and read the diff.
"""

import json
import os
import re
import subprocess
from pathlib import Path

import pytest

from tests.lab.harness import agent_binary

FOLDERS = sorted((Path(__file__).parent / "golden").iterdir())
FIT_QUESTIONS = ("--processes 2", "--processes 300", "--processes 64 --qps-per-process 64")
FIT_EXIT_CODES = {True: 0, False: 1, None: 3}

pytestmark = pytest.mark.parametrize("folder", FOLDERS, ids=lambda folder: folder.name)


def replay(folder, arguments):
    command = [agent_binary(), *arguments.split(), "--config.file", os.devnull]
    command += ["--replay", folder / "snapshot.json"]
    return subprocess.run(command, capture_output=True, text=True, env=os.environ | {"TZ": "UTC"})


def assert_golden(file, output):
    if os.environ.get("UPDATE_GOLDEN"):
        file.write_text(output)
    assert output == file.read_text()


def test_metrics(folder):
    result = replay(folder, "metrics")
    assert result.returncode == 0, result.stderr
    # These two depend on the time and on the release.
    steady = re.sub(r"(?m)^(verbscope_(sample_age_seconds|build_info)).*", r"\1", result.stdout)
    assert_golden(folder / "metrics.txt", steady)


def test_status(folder):
    result = replay(folder, "status --json")
    assert result.returncode == 0, result.stderr
    assert_golden(folder / "status.json", result.stdout)


def test_status_text(folder):
    result = replay(folder, "status --full-fix")
    assert result.returncode == 0, result.stderr
    # The text always has 80 columns, and only this line depends on the time.
    steady = re.sub(r"(?m)^(This is a saved moment), .*", r"\1.", result.stdout)
    assert_golden(folder / "status.txt", steady)


def test_a_brief_sample_tells_how_old_its_holders_are(folder, tmp_path):
    snapshot = json.loads((folder / "snapshot.json").read_text())
    snapshot["holders_read_at"] = snapshot["taken_at"] - 45
    (tmp_path / "snapshot.json").write_text(json.dumps(snapshot))

    report = json.loads(replay(tmp_path, "status --json").stdout)
    assert report["holders_read_at"] == snapshot["holders_read_at"]
    assert "45 seconds earlier" in " ".join(replay(tmp_path, "status").stdout.split())


def test_why_text(folder):
    text = ""
    for flags in ("", " --job 4102", " --job 4102 --since 2001-01-01", " --pid 1"):
        result = replay(folder, f"why --full-fix{flags}")
        # The last note has the age of the snapshot.
        text += (
            f"$ why{flags}\n{result.stdout.partition('This is from a saved')[0]}exit {result.returncode}\n"
        )
    assert_golden(folder / "why.txt", text)


def test_fit(folder):
    lines = []
    for process in json.loads((folder / "snapshot.json").read_text())["processes"]:
        for question in FIT_QUESTIONS:
            arguments = f"fit --json --like {process['pid']} {question}"
            result = replay(folder, arguments)
            answer = json.loads(result.stdout)
            assert result.returncode == FIT_EXIT_CODES[answer["fits"]]
            lines += [arguments, json.dumps(answer)]
    assert_golden(folder / "fit.txt", "\n".join(lines) + "\n")
