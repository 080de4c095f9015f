"""rdma-core's own tests, which make many calls fail on purpose, end the same beside the agent."""

import re

import pytest

pytestmark = pytest.mark.one_kernel

# Debian ships them partly compressed. Those of rdma_cm look for the device's interface in a folder that
# Soft-RoCE lacks, so they get a copy of its part of sysfs that has one.
PREPARE = """cp -r /usr/share/doc/rdma-core/tests /var/tmp/; gunzip /var/tmp/tests/*.gz
    mkdir -p /var/tmp/devices/rxe0/device/net/eth0
    ln -st /var/tmp/devices/rxe0 $(readlink -f /sys/class/infiniband/rxe0)/*"""
RUN = """unshare --mount bash -ec 'mkdir -p /dev/shm; mount -t tmpfs none /dev/shm
    mount --bind /var/tmp/devices /sys/class/infiniband
    cd /var/tmp/tests; exec /usr/bin/python3 run_tests.py --dev rxe0 --gid 1 -v'"""
# It fails now and then with no agent: it does not wait for Soft-RoCE to fill the CQ that it then shrinks.
RACY = "tests.test_cq.CQTest.test_resize_cq"


def results(guest):
    # On a busy host, two emulated CPUs take five times as long, since each waits for the other.
    with guest.one_cpu():
        output = guest.attempt(RUN, timeout=600).stderr
    found = re.findall(r"^\w+ \((tests\.\S+)\).*?\.\.\. .*?(ok|FAIL|ERROR|skipped)\b", output, re.M | re.S)
    assert f"Ran {len(found)} tests" in output, output
    return {name: result for name, result in found if name != RACY}


def test_its_results_are_the_same_with_the_agent_as_without(guest, agent):
    guest.run(PREPARE)
    alone = results(guest)
    passed = {name.split(".")[1] for name, result in alone.items() if result == "ok"}
    assert passed >= {"test_addr", "test_atomic", "test_cq", "test_mr", "test_qp", "test_rdmacm"}

    server = agent.serve(bpf=True)
    server.wait_for_hooks()
    assert results(guest) == alone
    assert agent.wait_for_failures(), "the hooks saw those calls"
    assert server.process.wait(0).status is None
