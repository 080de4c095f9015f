"""Holders that are easy to miss or to merge."""

import pytest

from tests.lab.acts import AS_NOBODY, AS_USER, one
from tests.lab.harness import hog
from tests.lab.oracles import assert_attributed, rdma_rows


@pytest.mark.core
def test_a_process_whose_first_thread_has_exited_too(scene, either_agent):
    scene.lasting_job(2, "-d mlx4_0 -q 3 -t -L")
    metrics = either_agent.metrics()
    used = metrics.by("resource", "owner_used", slurm_job_id="2")
    assert (used["context"], used["qp"]) == (1, 3)
    assert_attributed(metrics)


def test_contexts_that_outlive_their_descriptors_are_a_leak(scene, either_agent):
    scene.lasting_job(825, "-d rxe1 -c 0 -z 130")
    scene.lasting_job(826, "-d rxe1 -c 9")
    findings = either_agent.status()["findings"]
    assert one(findings, id="leaked_contexts")["text"].startswith(
        "130 contexts of Slurm job 825 (user root) on rxe1"
    )
    assert "job 826" in one(findings, id="many_contexts")["text"]


@pytest.mark.one_kernel
def test_jobs_of_other_schedulers_and_their_users(guest, agent, cgroup):
    hog(guest, "-n wrf.exe -q 3", setup=cgroup("pbs_jobs.service/jobid/4001.head"), wrapper=AS_NOBODY)
    hog(guest, "-n wrf.exe -q 50", setup=cgroup("pbs_jobs.service/jobid/4002.head"))
    hog(
        guest,
        "-n wrf.exe -q 7",
        setup=cgroup("site.slice/run-77.scope"),
        wrapper=AS_USER.replace("1000", "54321"),
    )

    metrics = agent.metrics("--owners.job-patterns 'site.slice/run-{id}.scope'")
    qps = metrics.by("batch_job_id", "owner_used", scope="process", resource="qp")
    assert qps == {"4001.head": 3, "4002.head": 50, "77": 7}
    users = {labels["batch_job_id"]: labels["user"] for labels, _ in metrics.select("owner_info")}
    assert users == {"4001.head": "nobody", "4002.head": "root", "77": "54321"}
    assert agent.fit("--job 4002 --processes 2")[1]["need"]["qps"] == 100


@pytest.mark.one_kernel
def test_a_kernel_module_is_named(guest, either_agent, afterwards):
    target = "/sys/kernel/config/nvmet"
    with guest.one_cpu():
        guest.run("modprobe -a nvmet-rdma nvme-rdma")
    afterwards(
        f"""for controller in /sys/class/nvme/nvme*; do echo 1 >$controller/delete_controller; done
        rm {target}/ports/1/subsystems/lab; rmdir {target}/ports/1 {target}/subsystems/lab
        umount /sys/kernel/config
        until ! rdma resource show pd | grep -q nvme; do sleep 0.2; done"""
    )
    guest.run(
        f"""mount -t configfs none /sys/kernel/config; cd {target}
        mkdir subsystems/lab ports/1; echo 1 >subsystems/lab/attr_allow_any_host
        for pair in trtype=rdma adrfam=ipv4 traddr=192.0.2.1 trsvcid=4420; do
            echo "${{pair#*=}}" >"ports/1/addr_${{pair%=*}}"
        done
        ln -s $PWD/subsystems/lab ports/1/subsystems/lab
        echo transport=rdma,traddr=192.0.2.1,trsvcid=4420,nqn=lab,nr_io_queues=1 >/dev/nvme-fabrics"""
    )
    mrs = sum(row["comm"] == "nvme_rdma" for row in rdma_rows(guest, "mr", "rxe0"))
    assert mrs >= 128

    for has_user in (False, True):
        if has_user:
            hog(guest, "-m 2")
        metrics = either_agent.metrics()
        held = metrics.by("resource", "owner_used", scope="kernel", comm="nvme_rdma")
        assert (held["mr"], held["qp"]) == (mrs, 2)  # One queue for administration, and one for data.
        assert_attributed(metrics)
    assert "kernel module nvme_rdma" in either_agent.run("status").split("Largest holders")[1]
    refused = guest.attempt("verbscope calibrate rxe0")
    assert (refused.status, "nvme" in refused.stderr) == (1, True)
