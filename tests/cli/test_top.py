"""`top` in a real terminal: its layout at two widths, its keys, and how it ends."""

import re
import shlex
import shutil
import threading
import time

import pytest

from tests.cli.node import SNAPSHOT
from tests.lab.harness.tmux import local_tmux

KEYS_LINE = r"^q quit .* \? help$"


@pytest.fixture
def top(node):
    """Starts `top` with some flags, and returns its terminal."""
    if not shutil.which("tmux"):
        pytest.skip("tmux is not installed")
    with local_tmux(node.folder) as tmux:

        def start(flags="", columns=80, before=""):
            tmux.start(before + shlex.join(node.command(f"top {flags}")), columns)
            return tmux

        yield start


def owners_on(screen):
    return re.findall(r"^[+-] (\w+)", screen, flags=re.M)


def test_a_narrow_screen_has_the_main_columns_and_a_wide_one_all(top):
    tmux = top(f"--replay {SNAPSHOT}")
    narrow = tmux.wait_for(KEYS_LINE)
    assert re.search(r"^Device +Fullest .*Opens left .*Receive +Send$", narrow, flags=re.M)
    assert re.search(r"^mlx4_0 +1% UARs .* 887 ", narrow, flags=re.M)
    assert re.search(r"^\+ Slurm job 42 +6 +6 +0 .*75% cgroup rdma.max$", narrow, flags=re.M)
    assert "Processes" not in narrow

    tmux.resize(200, 50)
    wide = tmux.wait_for(r"^Owner +User +Processes +Devices .*Registered +Own limit$")
    assert re.search(r"^mlx4_0 +mlx4 +\[\.{20}\] +1% UARs +9 of 896 ", wide, flags=re.M)
    assert wide.splitlines()[49].startswith("q quit")

    tmux.resize(10, 3)
    tmux.wait_for(r"\Averbscope~\n.*\nq quit   ~\n\Z")
    tmux.resize(80, 24)
    tmux.wait_for(re.escape(narrow.partition("\n")[2]))


def test_owners_are_sorted_and_opened_down_to_processes(top):
    tmux = top(f"--replay {SNAPSHOT}", columns=200)
    assert owners_on(tmux.wait_for(KEYS_LINE)) == ["Slurm", "pod", "storaged"]
    tmux.press("s", "s", "s")
    assert owners_on(tmux.wait_for("QPs v")) == ["pod", "storaged", "Slurm"]
    tmux.press("r")
    assert owners_on(tmux.wait_for(r"QPs \^")) == ["Slurm", "storaged", "pod"]

    tmux.press("Down", "Enter")
    tmux.wait_for(r"^- storaged in storage.service .*\n +232 storaged .* rxe0 +2 +- +4 ")
    tmux.press("Down", "Left")
    assert "232" not in tmux.wait_for(r"^\+ storaged")
    tmux.press("?")
    tmux.wait_for("A UAR is a doorbell page")


def test_a_filter_leaves_one_job_and_its_device(top):
    screen = top(f"--replay {SNAPSHOT} --job 42").wait_for(KEYS_LINE)
    assert owners_on(screen) == ["Slurm"]
    assert "mlx4_0" in screen and "rxe0" not in screen


def test_with_no_device_it_says_so_and_shows_one_that_comes(node, top):
    shutil.rmtree(node.folder / "sys/class/infiniband")
    tmux = top()
    tmux.wait_for("^No RDMA device was found.$")
    tmux.press("Down", "Enter", "s", "d")
    node.add_device("mlx5_7")
    tmux.wait_for("^mlx5_7 ")


def test_throughput_is_in_bits_a_second(node, top):
    port = node.folder / "sys/class/infiniband/mlx5_0/ports/1"
    (port / "counters").mkdir(parents=True)
    for name, text in {
        "state": "4: ACTIVE",
        "phys_state": "5: LinkUp",
        "rate": "200 Gb/sec (4X HDR)",
    }.items():
        (port / name).write_text(text)
    (port / "counters/port_xmit_data").write_text("7")
    done = threading.Event()

    def receive():
        words_a_second = 150e9 / 8 / 4
        while not done.wait(0.005):
            (port / "draft").write_text(str(int(time.monotonic() * words_a_second)))
            (port / "draft").replace(port / "counters/port_rcv_data")

    threading.Thread(target=receive).start()
    try:
        screen = top("--sample.interval=1s").wait_for(r"^mlx5_0 .* 1(49|50|51) Gb/s +0 b/s$")
    finally:
        done.set()
    assert re.search(r"^mlx5_1 .* \? +\?$", screen, flags=re.M)


@pytest.mark.parametrize(("key", "status"), [("q", 0), ("C-c", 1)])
def test_it_leaves_the_terminal_as_it_was(top, key, status):
    tmux = top()
    tmux.wait_for(KEYS_LINE)
    tmux.press(key)
    screen = tmux.wait_for(f"^exit status {status}\nspeed ")
    assert "Device" not in screen and "-echo" not in screen and "-icanon" not in screen


def test_an_unknown_terminal_type_is_refused_with_the_fix(top):
    assert "TERM=xterm verbscope top" in top(columns=200, before="TERM=none ").wait_for("^exit status 2")


def test_without_a_terminal_it_points_to_status(node):
    outcome = node.run("top")
    assert (outcome.returncode, outcome.stdout) == (2, "")
    assert "verbscope status" in outcome.stderr
