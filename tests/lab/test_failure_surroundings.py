"""What a job lacks on its own node: a device, a way to register a GPU's memory, or descriptors."""

import shlex

import pytest

from tests.lab.acts import one
from tests.lab.harness import wait_until
from tests.lab.harness.guest import LAB
from tests.lab.oracles import MIB

NO_DEVICE = {"cause": "no_device", "call": "ibv_get_device_list"}


@pytest.fixture(scope="module")
def mistake(watched_node):
    return watched_node.guest.compile(LAB / "programs/mistake.c", "-libverbs")


def hiding(folder):
    """A wrapper for a container in which this folder is empty."""
    script = f'mount -t tmpfs none {folder}; exec "$@"'
    return f"unshare --mount bash -ec {shlex.quote(script)} -"


@pytest.mark.core
def test_a_job_dies_in_a_container_without_device_files(watched):
    job = watched.new_job()
    process = watched.scene.start_job(job, f"{hiding('/dev/infiniband')} ib_write_bw -d rxe0")
    assert process.wait().status == 1
    failure = watched.assert_failure(job, **NO_DEVICE, pid=process.pid, missing="device_files")
    assert "/dev/infiniband" in failure["text"]


def test_ucx_goes_on_over_tcp(watched):
    job = watched.new_job()
    command = f"env UCX_TLS=rc,tcp {hiding('/dev/infiniband')} ucx_info -p -u t"
    outcome = watched.scene.start_job(job, command).wait()
    assert (outcome.status, "tcp/" in outcome.stdout, "rxe0" in outcome.stdout) == (0, True, False)
    watched.assert_failure(job, **NO_DEVICE, missing="device_files")
    assert "/dev/infiniband" in watched.text(f"job {job}")
    assert watched.guest.attempt("verbscope check").status == 0


def test_a_job_lives_on_without_device_files(watched):
    job = watched.new_job()
    script = "import ctypes, signal; ctypes.CDLL('libibverbs.so.1').ibv_get_device_list(None); signal.pause()"
    process = watched.scene.start_job(job, f"{hiding('/dev')} /usr/bin/python3 -ISc {shlex.quote(script)}")
    watched.assert_failure(job, **NO_DEVICE, pid=process.pid, missing="device_files")
    assert process.wait(0).status is None


def test_the_provider_does_not_load(watched):
    job = watched.new_job()
    process = watched.scene.start_job(job, f"{hiding('/usr/lib/*/libibverbs')} connect rxe0")
    assert "rxe0: No such device" in process.wait().stderr
    failure = watched.assert_failure(job, **NO_DEVICE, pid=process.pid, missing="provider")
    assert "provider" in failure["fix"]


def test_programs_that_only_look_at_the_devices_get_no_note(watched):
    jobs = {watched.new_job(): command for command in ("ibv_devices", "ibv_devinfo -d rxe0", "rdma link")}
    for job, command in jobs.items():
        assert "rxe0" in watched.scene.start_job(job, command).wait().stdout
    watched.assert_no_failure(*jobs)


def test_addresses_without_pages_are_no_lack_of_host_memory(watched, mistake):
    job = watched.new_job()
    command = f"prlimit --memlock=unlimited {mistake} mlx5_0 unbacked"
    assert watched.scene.start_job(job, command).wait().stdout == "0\n"
    failure = watched.assert_failure(job, call="ibv_reg_mr", errno="EFAULT", requested_bytes=MIB, wall=None)
    advice = f"{failure['text']} {failure['fix']}"
    assert ("GPU" in advice, "dma-buf" in advice, "ibv_devinfo" in advice) == (True, True, False)


def test_a_process_with_a_gpu_open_lacks_the_peer_memory_module(watched, mistake):
    job = watched.new_job()
    # The stand-in has the numbers of /dev/null.
    watched.guest.run("mknod /dev/nvidia0 c 1 3")
    try:
        process = watched.scene.start_job(job, f"{mistake} mlx5_0 unbacked 9<>/dev/nvidia0")
        assert process.wait().stdout == "0\n"
        failure = watched.assert_failure(
            job, cause="gpu_memory", suspect="peer_memory", call="ibv_reg_mr", errno="EFAULT", wall=None
        )
    finally:
        watched.guest.run("rm /dev/nvidia0")
    assert "nvidia-peermem" in failure["fix"].replace("_", "-")


def test_a_driver_does_not_support_dma_bufs(watched, mistake):
    job = watched.new_job()
    assert watched.scene.start_job(job, f"{mistake} rxe0 dma-buf").wait().stderr == "Operation not supported"
    watched.assert_failure(
        job, cause="gpu_memory", suspect="dmabuf", call="ibv_reg_dmabuf_mr", errno="EOPNOTSUPP", device="rxe0"
    )


def test_an_adapter_refuses_a_dma_buf(watched):
    refused, accepted = watched.new_job(), watched.new_job()
    # Without UMR, mlx5_1 cannot register one.
    got = watched.scene.lasting_job(refused, f"-d mlx5_1 -m 1 -s {MIB} -b", may_fail=True).got
    assert got.failed == "ibv_reg_dmabuf_mr"
    watched.assert_failure(
        refused, cause="gpu_memory", suspect="dmabuf", call=got.failed, errno=got.errno, device="mlx5_1"
    )
    watched.scene.lasting_job(accepted, f"-d mlx5_0 -m 1 -s {MIB} -b")
    watched.assert_no_failure(accepted)


def test_descriptors_run_out_in_a_call_that_is_not_rdmas(watched, mistake):
    unit = "ceph-osd@3.service"
    command = f"prlimit --nofile=256 --memlock=unlimited {mistake} rxe0 eventfds"
    outcome = watched.scene.run_in(f"system.slice/{unit}", command)
    assert (outcome.status, int(outcome.stdout) > 240) == (1, True)

    def of_the_unit():
        return [row for row in watched.user.failures() if unit in row["owner"].values()]

    failure = one(wait_until(of_the_unit, "the unit's failure", timeout=60), cause="open_files")
    assert (failure["wall"], failure["limit"]) == ("open_files", 256)
    assert "LimitNOFILE" in failure["fix"]
