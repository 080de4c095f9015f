"""`top` on real drivers: real traffic, failures as they happen, and what it asks of the firmware."""

import re

import pytest

from tests.lab.acts import AS_NOBODY
from tests.lab.harness import NO_BPF, wait_until
from tests.lab.harness.tmux import Tmux

pytestmark = pytest.mark.one_kernel


@pytest.fixture
def tmux(scene, guest):
    scene.afterwards("umount -l /dev/pts")
    guest.run("mkdir -p /dev/pts; mount -t devpts none /dev/pts")
    tmux = Tmux(guest.run, "/var/tmp/tmux")
    guest.start(f"LC_ALL=C.UTF-8 exec tmux -f /dev/null -S {tmux.socket} -D")
    wait_until(lambda: guest.attempt(f"test -S {tmux.socket}").status == 0, "tmux")
    return tmux


def firmware_commands(guest):
    return sum(count for name, count in guest.ledger("mlx5_0").items() if name.startswith("command."))


def test_it_shows_perftests_traffic_and_reads_counters_only_while_it_runs(guest, agent, tmux):
    tmux.start(f"verbscope top {NO_BPF}", columns=200, lines=40)
    tmux.wait_for(r"^mlx5_0 .* b/s +\S+ b/s$")
    perftest = "exec ib_write_bw -F -d rxe0 -x 1 -s 4096 --run_infinitely"
    ends = [guest.start(perftest)]
    wait_until(lambda: guest.run("ss -Hltn 'sport = 18515'"), "perftest to listen")
    ends.append(guest.start(f"{perftest} 127.0.0.1"))
    tmux.wait_for(r"^rxe0 .* [1-9][\d.]* k?pkt/s +[1-9][\d.]* k?pkt/s$")
    tmux.wait_for(r"^\+ ib_write_bw +root +2 +rxe0 +2 +- +2 ")
    for end in ends:
        end.stop()

    before = firmware_commands(guest)
    wait_until(lambda: firmware_commands(guest) > before, "top to read the counters again")
    tmux.press("q")
    tmux.wait_for("^exit status 0")
    server = agent.serve("--no-collector.ports")
    server.next_sample(2)
    steady = firmware_commands(guest)
    server.next_sample(3)
    assert firmware_commands(guest) == steady


def test_a_user_sees_a_failure_as_it_happens(scene, agent, tmux):
    agent.serve_with_defaults()
    tmux.start(f"{AS_NOBODY} verbscope top")
    assert "the agent's figures" in tmux.wait_for("^No call was seen to fail")
    scene.lasting_job(1, "-d mlx4_1 -c 126 -i")
    scene.doomed_job(2, "-d mlx4_1")
    screen = tmux.wait_for(
        r"^\d\d:\d\d:\d\d Slurm job 2: ibv_open_device failed on mlx4_1 \(device UARs, ENOMEM\)$"
    )
    assert re.search(r"^mlx4_1 +100% UARs ", screen, flags=re.M)
    assert re.search(r"^\+ Slurm job 1 +root +mlx4_1 +126 +126 ", screen, flags=re.M)


def test_root_sees_failures_without_an_agent_and_leaves_no_file(scene, guest, tmux):
    with guest.one_cpu():
        tmux.start("verbscope top --no-collector.objects")
        tmux.wait_for("^No call was seen to fail")
        scene.doomed_job(3, "-d mlx5_0 -m 1", ulimit="-l 0")
        tmux.wait_for(r"Slurm job 3: ibv_\w+ failed on mlx5_0 \(ulimit -l")
        tmux.press("q")
        tmux.wait_for("^exit status 0")
    assert guest.attempt("ls -d /run/verbscope /var/lib/verbscope/*").stdout == ""
