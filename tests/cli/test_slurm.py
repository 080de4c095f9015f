"""The shipped prolog and epilog, with stand-ins for Slurm's commands. The lab has a real Slurm."""

import contextlib
import json
import os
import shlex
import subprocess
import time
from pathlib import Path

import pytest

from tests.cli.stand_in_agents import address_of, answer_after_memlock, healthy_answer, stand_in_agents

SCRIPTS = Path(__file__).parents[2] / "deploy/slurm"
RESULT = '{"ok": 1}'
SLUID = "s5K1KKYAYG5D00"
MEMLOCK = {"call": "ibv_reg_mr", "resource": "mr", "errno": "ENOMEM", "wall": "memlock"}
BAD_ARGUMENT = {"call": "ibv_create_ah", "resource": "ah", "errno": "EINVAL"}
HIDDEN_ADAPTER = {"call": "ibv_open_device", "resource": "context", "errno": "EPERM"}
NO_ACCESS = HIDDEN_ADAPTER | {"errno": "EACCES"}


class Cluster:
    """Job 7 has ended. Its only node has a record, unless `agents` stand in for those of several."""

    def __init__(self, node):
        self.node = node
        self.folder = node.folder
        for name, text in (("out", RESULT), ("err", ""), ("requests", "")):
            (self.folder / name).write_text(text)
        self.describe_job(f"JobId=7 JobName=a\n   StdErr={self.folder}/err\n   StdOut={self.folder}/out")
        node.configure("")
        self.stand_in("sleep", "")
        self.stand_in("setpriv", 'echo "$1 $2" >user; shift 3; exec "$@"')
        self.stand_in("verbscope", f'exec {shlex.join(node.command("--state.dir=state"))} "$@"')
        self.stand_in(
            "scontrol",
            """[ "$2" != hostnames ] || exec seq -f node%g "$(echo "$3" | tr -d ] | cut -d - -f 2)"
            echo "$*" >>requests; cat job""",
        )
        for command in ("sacct", "squeue", "sinfo"):
            self.stand_in(command, f"echo {command} >>requests; cat {command}.rows")

    @contextlib.contextmanager
    def agents(self, nodes, answer_of):
        rows = (f"node{node + 1}|node{node + 1}|{address_of(node)}|" for node in range(nodes))
        self.node.write("sinfo.rows", "\n".join(rows))
        with stand_in_agents(nodes, answer_of) as agents:
            self.node.configure(f"{{web: {{listen_address: ':{agents.port}'}}, http: {{timeout: 100s}}}}")
            self.node.write("slurm.env", "EPILOG_SECONDS=100")
            yield agents

    def stand_in(self, command, script):
        self.node.write(f"bin/{command}", f"#!/bin/sh\n{script}")
        (self.folder / "bin" / command).chmod(0o755)

    def describe_job(self, text):
        self.node.write("job", text)

    def record(self, failure, job="7"):
        common = {"time": 1.7e9, "last_time": 1.7e9, "count": 1, "source": "call", "device": "mlx5_0"}
        failures = [common | {"owner": {"scope": "process", "slurm_job_id": job}} | failure]
        self.node.write("state/failures.jsonl", json.dumps({"verbscope_record": 1, "failures": failures}))

    def keep_peak(self, uars):
        peaks = [{"device": "mlx5_0", "figure": "uar", "most": uars, "limit": 100}]
        job = {"verbscope_job_peaks": 1, "slurm_job_id": "7", "batch_job_id": "", "peaks": peaks}
        self.node.write("peak.json.jobs", json.dumps(job))

    def read(self, name):
        return (self.folder / name).read_text()

    def run(self, name, place=1, nodes=1, **variables):
        """Returns the script's exit status."""
        script = (SCRIPTS / name).read_text().replace("export PATH=", f"export PATH={self.folder}/bin:")
        for path, own in (("/etc/verbscope/", "./"), ("/sys/", "sys/")):
            script = script.replace(path, own)
        self.node.write(name, script)
        environment = {
            "SLURMD_NODENAME": f"node{place}",
            "SLURM_JOB_NODELIST": f"node[1-{nodes}]",
            "SLURM_SCRIPT_CONTEXT": f"{name}_slurmd",
            "SLURM_JOB_ID": "7",
            "SLURM_JOB_UID": "1000",
            "SLURM_JOB_GID": "100",
        }
        # With pipes it also waits, as Slurm does, for every process that keeps the script's output open.
        return subprocess.run(
            ["/bin/sh", name], cwd=self.folder, env=environment | variables, capture_output=True, timeout=120
        ).returncode

    def report(self, **how):
        """What the epilog adds to StdErr."""
        (self.folder / "err").write_text("")
        assert self.run("epilog", **how) == 0
        assert self.read("out") == RESULT
        return self.read("err")


@pytest.fixture
def cluster(node):
    return Cluster(node)


@pytest.mark.parametrize("probe", [BAD_ARGUMENT, HIDDEN_ADAPTER, NO_ACCESS], ids=lambda probe: probe["errno"])
def test_a_call_that_may_be_a_probe_is_reported_only_if_the_job_failed(cluster, probe):
    cluster.record(probe)
    cluster.keep_peak(79)
    assert cluster.report(SLURM_JOB_EXIT_CODE="0", SLURM_JOB_DERIVED_EC="0") == ""
    assert cluster.read("requests") == ""
    assert probe["errno"] in cluster.report(SLURM_JOB_EXIT_CODE="256", SLURM_JOB_DERIVED_EC="0")
    assert probe["errno"] in cluster.report(SLURM_JOB_EXIT_CODE="0", SLURM_JOB_DERIVED_EC="256")


@pytest.mark.parametrize("probe", [BAD_ARGUMENT, HIDDEN_ADAPTER], ids=lambda probe: probe["errno"])
def test_a_probe_is_not_reported_where_slurm_gives_no_exit_code(cluster, probe):
    cluster.record(probe)
    assert cluster.report() == ""


def test_a_link_that_was_lost_under_a_job_is_reported_only_if_the_job_failed(cluster):
    users = [{"owner": {"scope": "process", "slurm_job_id": job}} for job in ("7", "8")]
    times = {"since": 1.7e9, "until": 1.7e9 + 8, "last_time": 1.7e9 + 8}
    loss = {"change": "link_down", "device": "mlx5_0", "port": "1", "count": 1, "users": users} | times
    cluster.node.write("state/failures.jsonl", json.dumps({"verbscope_record": 1, "device_events": [loss]}))
    assert cluster.report(SLURM_JOB_EXIT_CODE="0", SLURM_JOB_DERIVED_EC="0") == ""
    report = cluster.report(SLURM_JOB_EXIT_CODE="256")
    assert "Port 1 of mlx5_0 lost its link" in report and "job 8" not in report


def test_a_job_that_failed_of_something_else_gets_no_report(cluster):
    cluster.record(MEMLOCK, job="8")
    cluster.keep_peak(1)
    assert cluster.report(SLURM_JOB_EXIT_CODE="256") == ""


@pytest.mark.parametrize("failure", [MEMLOCK, NO_ACCESS], ids=["memlock", "no-access"])
def test_a_node_that_is_not_told_how_the_job_ended_reports_its_failure_as_the_user(cluster, failure):
    cluster.record(failure)
    assert failure["errno"] in cluster.report()
    assert cluster.read("user") == "--reuid=1000 --regid=100\n"


def test_a_job_that_came_near_a_limit_gets_its_peaks(cluster):
    cluster.keep_peak(80)
    assert "80%" in cluster.report()


def test_a_site_can_name_the_folder_of_its_slurm_commands(cluster):
    cluster.record(NO_ACCESS)
    site = cluster.folder / "opt/slurm/bin"
    site.mkdir(parents=True)
    (cluster.folder / "bin/scontrol").rename(site / "scontrol")
    cluster.stand_in("scontrol", "exit 1")
    assert cluster.report(SLURM_JOB_EXIT_CODE="256") == ""
    cluster.node.write("slurm.env", f"PATH={site}:$PATH")
    assert NO_ACCESS["errno"] in cluster.report(SLURM_JOB_EXIT_CODE="256")


def test_a_site_can_have_a_report_for_every_job_that_used_rdma(cluster):
    cluster.node.write("slurm.env", "EPILOG_REPORT=always")
    assert cluster.report() == ""
    cluster.keep_peak(12)
    assert "12%" in cluster.report()


def test_a_job_of_fifty_nodes_gets_one_report_that_begins_with_its_first_fault(cluster):
    with cluster.agents(
        50, lambda node: answer_after_memlock(node, "7", time.time() - 60, origin=40)
    ) as agents:
        assert [cluster.report(place=place, nodes=50) for place in (2, 10, 41)] == ["", "", ""]
        assert (agents.questions, cluster.read("requests")) == ([], "")
        report = " ".join(cluster.report(nodes=50).split())
    assert "It began on node41 " in report and report.count("ibv_reg_mr") == 1
    assert "49 other nodes (node[1-40,42-50])" in report
    assert agents.questions == ["/api/v1/failures?job=7&hide_others=1"] * 100
    assert cluster.read("requests") == "sinfo\nsinfo\nshow job 7\n"


@pytest.mark.parametrize("signal", [None, 9], ids=["healthy", "killed"])
def test_the_nodes_of_a_job_with_no_rdma_failure_are_asked_once_and_nothing_is_reported(cluster, signal):
    now = time.time()
    ends = {"ends": [{"signal": signal, "time": now, "last_time": now, "count": 1}]} if signal else {}
    with cluster.agents(
        3, lambda node: healthy_answer(node, "7", now) | (ends if node == 1 else {})
    ) as agents:
        assert cluster.report(nodes=3, SLURM_JOB_EXIT_CODE=str(signal or 0), SLURM_JOB_SLUID=SLUID) == ""
    assert agents.questions == [f"/api/v1/failures?job=7%2C{SLUID}&hide_others=1"] * 3
    assert cluster.read("requests") == "sinfo\n"


def test_a_job_that_came_near_a_limit_on_a_later_node_gets_its_peaks(cluster):
    near = {"near_limit": True, "peaks": [{"device": "mlx5_0", "figure": "uar", "peak": 91, "limit": 100}]}
    with cluster.agents(3, lambda node: healthy_answer(node, "7", time.time()) | (near if node == 2 else {})):
        assert "91%" in cluster.report(nodes=3)


@pytest.mark.parametrize("name_of_cgroup", [SLUID, "7"])
def test_a_job_with_a_sluid_is_found_by_either_id(cluster, name_of_cgroup):
    cluster.record(MEMLOCK, job=name_of_cgroup)
    assert cluster.report(SLURM_JOB_SLUID=SLUID).count("ENOMEM") == 1


def test_the_report_names_no_other_job_or_program(cluster):
    owners = [{"slurm_job_id": "7"}, {"comm": "secret"}, {"slurm_job_id": "4100"}]
    holders = [
        {"owner": {"scope": "process"} | owner, "used": 333 - index} for index, owner in enumerate(owners)
    ]
    cluster.record(
        NO_ACCESS | {"errno": "ENOMEM", "wall": "uar", "holders": holders, "log_line": "(pid 9876)"}
    )
    of_others = {"secret", "4100", "9876"}
    whole, report = cluster.node.run("--state.dir=state job 7").stdout, cluster.report()
    assert {word for word in of_others if word in whole} == of_others
    assert {word for word in of_others if word in report.split("\n", 2)[2]} == set()
    assert "333" in report


def test_a_job_whose_errors_go_to_its_output_gets_the_report_there(cluster):
    cluster.record(MEMLOCK)
    name = f"a 'b' $(c) {os.uname().nodename.partition('.')[0]}"
    cluster.node.write(name, "")
    cluster.describe_job(f"JobId=7\n   StdErr=\n   StdOut={cluster.folder}/a 'b' $(c) %N")
    assert cluster.report() == ""
    assert "ENOMEM" in cluster.read(name)


@pytest.mark.parametrize(
    ("pattern", "name"),
    [
        ("%J.%s.%n.%t", "7.batch.0.0"),
        ("%4J-%2t-%20n", "0007-00-0000000000"),
        ("%A_%3a_%b_%r", "5_012_2_1"),
        ("%u-%x", "alice-a & b"),
        ("100%%-%q-%j", "100%-%q-7"),
        ("kept-%J", "kept-%J"),
    ],
)
def test_the_patterns_that_scontrol_leaves_in_a_name_are_filled_in(cluster, pattern, name):
    cluster.record(MEMLOCK)
    cluster.node.write(name, "")
    cluster.describe_job(
        "JobId=7 ArrayJobId=5 ArrayTaskId=12 JobName=a & b\n   UserId=alice(1000) GroupId=users(100)\n"
        f"   Requeue=1 Restarts=1 BatchFlag=1\n   StdErr={cluster.folder}/{pattern}"
    )
    assert cluster.report() == ""
    assert "ENOMEM" in cluster.read(name)


def test_a_job_that_discards_its_errors_gets_no_report_in_its_output(cluster):
    cluster.record(MEMLOCK)
    cluster.describe_job(f"JobId=7\n   StdErr=/dev/null\n   StdOut={cluster.folder}/out")
    assert cluster.report() == ""


def test_the_epilog_gives_up_on_a_command_that_hangs(cluster):
    cluster.node.write("slurm.env", "EPILOG_SECONDS=0.2")
    cluster.stand_in("scontrol", "exec tail -f /dev/null")
    assert cluster.run("epilog") == 0


@pytest.mark.parametrize("script", ["prolog", "epilog"])
def test_a_mistake_in_the_settings_drains_no_node(cluster, script):
    cluster.node.write("slurm.env", "echo hello; EPILOG_REPORT='always")
    assert cluster.run(script) == 0


@pytest.mark.parametrize(
    ("first", "second", "status"),
    [
        ("OK: a", "CRITICAL: b", 0),
        ("WARNING: a", "CRITICAL: b", 0),
        ("UNKNOWN: a", "CRITICAL: b", 0),
        ("", "CRITICAL: b", 0),
        ("CRITICAL: a", "OK: b", 0),
        ("CRITICAL: a", "CRITICAL: b", 1),
    ],
)
def test_the_prolog_drains_only_if_two_looks_are_critical(cluster, first, second, status):
    cluster.stand_in("verbscope", f"[ -e looked ] && echo '{second}' || echo '{first}'; touch looked")
    cluster.stand_in("squeue", "")
    assert cluster.run("prolog") == status
    drain = "update NodeName=node1 State=DRAIN Reason=verbscope CRITICAL: b\n"
    assert cluster.read("requests") == (drain if status else "")


@pytest.mark.parametrize(
    ("place", "jobs", "flags"),
    [(1, "7 node1", ["--no-jobs"]), (1, "", ["--no-jobs"]), (2, "7 node1", []), (1, "6 node2\n7 node1", [])],
)
def test_the_prolog_spares_what_a_job_may_have_started_outside_its_cgroup(cluster, place, jobs, flags):
    cluster.stand_in("verbscope", 'echo "$*" >arguments; echo CRITICAL: a')
    cluster.stand_in("squeue", f"echo '{jobs}'")
    assert cluster.run("prolog", place=place) == 1
    arguments = cluster.read("arguments")
    assert arguments.split() == ["check", "--leftovers", *flags]
    assert cluster.node.run(arguments).stdout == cluster.node.run("check").stdout


def test_the_prolog_drains_no_node_whose_jobs_it_cannot_list(cluster):
    cluster.stand_in("verbscope", "echo CRITICAL: a")
    cluster.stand_in("squeue", "exit 1")
    assert cluster.run("prolog") == 0
    assert cluster.read("requests") == ""
