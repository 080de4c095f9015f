"""What ends the program and what does not, and what it leaves behind."""

import os
import shutil
import signal
import subprocess
import tempfile
from pathlib import Path

import pytest

from tests.cli.node import SNAPSHOT, Node
from tests.lab.harness import agent_binary, free_port, is_ready, wait_until

SERVE = "serve --web.listen-address=127.0.0.1:0"
FOLLOW = "snapshot --follow followed.json"
SAMPLED = 'level=debug msg="Sampled'
# The first of some users that nothing else runs as.
LONELY_USER = 61791

needs_root = pytest.mark.skipif(os.geteuid() != 0, reason="needs root, to act as another user")


def closed_pipe() -> int:
    reader, writer = os.pipe()
    os.close(reader)
    return writer


@pytest.mark.parametrize("command", [SERVE, FOLLOW], ids=["serve", "follow"])
@pytest.mark.parametrize("stop", [signal.SIGTERM, signal.SIGINT], ids=lambda number: number.name)
def test_only_the_signals_that_ask_for_it_stop_a_daemon(node: Node, command: str, stop: int) -> None:
    agent = node.start(f"{command} --log.level=debug")
    node.wait_for_log(SAMPLED)
    for number in (signal.SIGPIPE, signal.SIGXFSZ, signal.SIGHUP, signal.SIGUSR1, signal.SIGUSR2):
        agent.send_signal(number)
    for words in ("settings are read only at the start", "SIGUSR1 is ignored", "SIGUSR2 is ignored"):
        node.wait_for_log(words)
    node.wait_for_log(SAMPLED, node.log().count(SAMPLED) + 1)

    agent.send_signal(stop)
    assert agent.wait(60) == 0
    assert "Stopping." in node.log()


def test_the_server_outlives_the_reader_of_its_log(node: Node) -> None:
    node.configure("limits: [{device: mlx5_0}]")  # So that the very first line is a warning.
    address, log = f"127.0.0.1:{free_port()}", closed_pipe()
    agent = node.start(f"serve --web.listen-address={address} --log.level=debug", stderr=log)
    os.close(log)
    wait_until(lambda: agent.poll() is not None or is_ready(address), "the first sample", pause=0.02)
    agent.terminate()
    assert agent.wait(60) == 0


def test_no_socket_takes_the_place_of_a_closed_standard_error(node: Node) -> None:
    address = f"127.0.0.1:{free_port()}"
    command = node.command(f"serve --web.listen-address={address}")
    agent = subprocess.Popen(["sh", "-c", 'exec "$@" 2>&-', "sh", *command], cwd=node.folder)
    node.started.append(agent)
    wait_until(lambda: is_ready(address), "the first sample", pause=0.02)
    assert os.readlink(f"/proc/{agent.pid}/fd/2") == os.devnull


@pytest.mark.parametrize("command", ["metrics", "status", "snapshot /dev/stdout"])
def test_a_single_command_ends_quietly_when_its_reader_has_gone(node: Node, command: str) -> None:
    output = closed_pipe()
    process = node.start(f"{command} --replay={SNAPSHOT} --log.level=error", stdout=output)
    os.close(output)
    assert (process.wait(60), node.log()) == (-signal.SIGPIPE, "")


def test_following_into_a_pipeline_ends_with_its_reader(node: Node) -> None:
    agent = node.start("snapshot --follow /dev/stdout", stdout=subprocess.PIPE)
    assert agent.stdout is not None
    with agent.stdout:
        assert b'"verbscope_snapshot"' in agent.stdout.readline()
    assert agent.wait(60) == 1
    assert "cannot write /dev/stdout: Broken pipe" in node.log()


@pytest.mark.parametrize("command", ["snapshot", "snapshot --follow"])
def test_a_limit_on_file_size_is_an_error_that_leaves_no_draft(node: Node, command: str) -> None:
    done = node.run(f"{command} copy.json --replay={SNAPSHOT}", wrapper=["prlimit", "--fsize=100"])
    assert done.returncode == 1
    assert "cannot write copy.json: File too large" in done.stderr
    assert list(node.folder.glob("copy.json*")) == []


def test_the_next_run_removes_the_drafts_of_a_killed_one(node: Node) -> None:
    drafts = [node.folder / name for name in ("followed.json.4242.tmp", "peak.json.4242.tmp")]
    for draft in drafts:
        draft.write_text('{"verbscope_snap')
    node.start(FOLLOW)
    wait_until(lambda: not any(draft.exists() for draft in drafts), "the drafts to go", pause=0.02)


@needs_root
def test_another_users_link_in_a_shared_folder_is_not_written_through(node: Node) -> None:
    shared, precious = node.folder / "shared", node.folder / "precious"
    precious.write_text("kept")
    shared.mkdir()
    shared.chmod(0o1777)
    (shared / "copy.json").symlink_to(precious)
    os.lchown(shared / "copy.json", LONELY_USER, LONELY_USER)

    done = node.run(f"snapshot shared/copy.json --replay={SNAPSHOT}")
    assert (done.returncode, precious.read_text()) == (1, "kept")
    assert "another user's link" in done.stderr


# A limit on processes counts all of a user's, and the cases run side by side, so each has its own user.
@needs_root
@pytest.mark.parametrize(
    ("command", "threads", "words", "user"),
    [
        pytest.param(FOLLOW, 1, "cannot start a thread", LONELY_USER, id="follow"),
        pytest.param(SERVE, 1, "cannot start a thread", LONELY_USER + 1, id="signal-thread"),
        pytest.param(SERVE, 2, "cannot start the web server's threads", LONELY_USER + 2, id="first-worker"),
        pytest.param(
            SERVE, 5, "cannot start the web server's threads", LONELY_USER + 3, id="accepting-thread"
        ),
    ],
)
def test_a_thread_that_cannot_start_is_a_clear_error(
    command: str, threads: int, words: str, user: int
) -> None:
    # The other user may not be able to reach the checkout, or pytest's folder.
    with tempfile.TemporaryDirectory() as folder:
        Path(folder).chmod(0o755)
        program = shutil.copy(agent_binary(), folder)
        flags = [f"--config.file={os.devnull}", "--replay=absent.json"]
        done = subprocess.run(
            ["prlimit", f"--nproc={threads}", program, *command.split(), *flags],
            cwd=folder,
            user=user,
            capture_output=True,
            text=True,
            timeout=120,
        )
    assert done.returncode == 1
    assert words in done.stderr
    assert "ulimit -u" in done.stderr
