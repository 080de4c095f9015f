"""The commands of docs/physical-adapter.md, as they are written, on modelled adapters."""

import re
from pathlib import Path

import pytest

from tests.lab.acts import alone_with

pytestmark = pytest.mark.one_kernel

PAGE = (Path(__file__).parents[2] / "docs/physical-adapter.md").read_text()
START, LOOK, CALIBRATE, COUNT, KILL, MEMLOCK, UCX, SEND = re.findall(r"```sh\n(.*?)```", PAGE, flags=re.S)
# A model completes a write to its own port even if the peer has gone. The second one fails every write.
ADAPTERS = {
    "mlx5_0": "connectx6,bar=1M,reserved_uars=24,log_max_qp=9,umr=off",
    "mlx5_1": "connectx6,umr=off,loopback=off",
}


@pytest.fixture(scope="module")
def booted_guest(boot_guest):
    with boot_guest(ADAPTERS) as guest:
        yield guest


def follow(guest, device, *steps):
    """Returns a reader of the files that the steps leave."""
    script = "".join([START.replace("mlx5_0", device), *steps])
    guest.run(f"mkdir {device}")
    (guest.work / device / "steps").write_text(script)
    guest.run(f"cd {device}; {alone_with(device)} bash steps >output.txt 2>&1", timeout=600)
    return lambda name: " ".join(guest.read(f"/mnt/{device}/verbscope-trial/{name}").split())


def test_each_step_gives_what_the_page_says(guest, agent):
    agent.serve_with_defaults().wait_for_hooks()
    # The client would write for five minutes.
    stop_both = "kill $server $!; wait\n"
    read = follow(guest, "mlx5_0", LOOK, CALIBRATE, COUNT, stop_both, MEMLOCK, UCX, SEND)
    assert "mlx5_0" in read("status.txt")
    assert "WRONG" not in read("calibrate.txt") and "uar: 232" in read("calibrate.txt")
    assert re.search(r"ib_write_bw\D* mlx5_0 2 \d+ 16 ", read("busy.txt"))
    assert "ibv_reg_mr of 16 MiB" in read("memlock.txt") and "may lock 4 MiB" in read("memlock.txt")

    by_perftest, by_ucx = map(int, re.findall(r"^\d+$", guest.read("/mnt/mlx5_0/output.txt"), flags=re.M))
    assert by_perftest == 16
    assert int(re.search(r"ucx_perftest\D* mlx5_0 \d+ \d+ (\d+) \d+ [\d.]+ .iB", read("ucx.txt"))[1]) > by_ucx
    assert "./ucx.json.gz" in guest.run("tar -tf mlx5_0/verbscope-trial.tar.gz")

    read = follow(guest, "mlx5_1", COUNT, KILL)
    assert "IBV_WC_RETRY_EXC_ERR" in read("lost.txt") and "status 12" in read("client.txt")
