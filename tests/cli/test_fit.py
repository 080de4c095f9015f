"""How `fit` picks the processes to go by, from one snapshot or two, and what it refuses."""

import json
from pathlib import Path

import pytest

GOLDEN = Path(__file__).parent / "golden"
POD_UID = "0f6c1a52-7d3e-4b8a-9c41-5e2f8a7b6d10"
POD = f"/kubepods/pod{POD_UID}/main"
QP_BYTES = 65536


def slurm(job):
    return f"/system.slice/slurmstepd.scope/job_{job}/step_0"


def snapshot_of(jobs, refused_uars=0):
    """A VF with 508 UARs. A job is a cgroup and a number of ranks, with a DEVX QP from each to each other."""
    snapshot = json.loads((GOLDEN / "devx-rank/snapshot.json").read_text())
    [device], [process] = snapshot["devices"], snapshot["processes"]
    [holding] = device["inventory"]["holdings"]
    holdings, processes, qps = [], [], 0
    for cgroup, ranks in jobs.items():
        queues = {"source": "census", "devx_qps": ranks - 1, "qp_bytes": (ranks - 1) * QP_BYTES}
        queues |= {"cq_bytes": 4096, "srq_bytes": 0}
        held = holding["held"] | {"uar": 2}
        place = {"cgroups": [cgroup], "memory_cgroup": cgroup, "rdma_cgroup": cgroup}
        for pid in range(100 + len(processes), 100 + len(processes) + ranks):
            holdings.append(holding | {"context": pid, "pid": pid, "held": held, "queues": queues})
            processes.append(process | place | {"pid": pid})
        qps += ranks * (ranks - 1)
    count = len(processes)
    device["inventory"]["holdings"] = holdings
    device["firmware"]["listed"]["cq"] = count
    device["firmware"]["refusals"]["uar"] = refused_uars
    device["now"] = device["peak"] = {
        "doorbell_pages": 2 * count,
        "firmware": {"cq": count, "qp": qps, "uar": 2 + 2 * count},
        "tracked": device["now"]["tracked"] | {"context": count, "cq": count, "pd": count},
    }
    pods = [{"uid": POD_UID, "namespace": "ml", "name": "trainer"}]
    return snapshot | {"processes": processes, "pods": pods}


@pytest.fixture
def fit(node):
    for name, snapshot in {
        "idle": snapshot_of({}),
        "refused": snapshot_of({}, refused_uars=1),
        "two": snapshot_of({slurm(1): 2}),
        "four": snapshot_of({slurm(2): 4}),
        "busy": snapshot_of({slurm(3): 3, "/torque/9[1].head": 5, POD: 7}),
    }.items():
        (node.folder / name).write_text(json.dumps(snapshot))
    return lambda arguments: node.run(f"fit {arguments}")


def words(done):
    return " ".join((done.stdout + done.stderr).split())


@pytest.mark.parametrize(
    ("selector", "ranks", "owner"),
    [
        ("--job 3", 3, "Slurm job 3"),
        ("--job 3.batch", 3, "Slurm job 3"),
        ("3", 3, "Slurm job 3"),
        ("pod/trainer", 7, "pod ml/trainer"),
        ("--job 9", 5, "batch job 9[1].head"),
        ("--job 9[1].head", 5, "batch job 9[1].head"),
        ("--pod ml/trainer", 7, "pod ml/trainer"),
        (f"--pod {POD_UID}", 7, "pod ml/trainer"),
        ("--like 103", 5, "pid 103"),
    ],
)
@pytest.mark.parametrize("source", ["--replay busy", "--replay idle --like-from busy"])
def test_it_goes_by_the_job_that_is_named(fit, source, selector, ranks, owner):
    question = f"{source} {selector} --processes 10"
    assert json.loads(fit(f"{question} --json").stdout)["need"]["qps"] == 10 * (ranks - 1)
    assert f"Yes: 10 more processes like rank ({owner}) would fit." in words(fit(question))
    assert "This checks only this node (n1)" in words(fit(question))


def test_a_site_pattern_names_a_job(fit, node):
    node.configure("owners: {job_patterns: ['slurmstepd.scope/nothing-{id}', 'kubepods/*/{id}']}")
    assert json.loads(fit("--replay busy --job main --processes 1 --json").stdout)["need"]["qps"] == 6


@pytest.mark.parametrize(
    "sources",
    [
        "--like-from two --like-from four",
        "--like-from four --like-from two",
        "--like-from two --like-from four --job 2",
        "--like-from two --like-from four --job 1 --job 2",
        "--like-from two --like-from four --like 100",
    ],
)
def test_two_snapshots_show_how_a_job_grows(fit, sources):
    answer = json.loads(fit(f"--replay idle {sources} --processes 8 --json").stdout)
    assert answer["extrapolated_from"] == [2, 4]
    assert answer["need"] == {"qps": 56, "mrs": 0, "uars": 16, "queue_bytes": 56 * QP_BYTES + 8 * 4096}
    assert "extrapolation from 2 and 4 processes" in words(fit(f"--replay idle {sources} --processes 8"))


def test_the_json_says_where_room_is_an_upper_bound(fit, node):
    question = "--replay idle --like-from four --processes 8 --json"
    answer = json.loads(fit(question).stdout)
    assert (answer["fits"], answer["max_processes"], answer["wall"]) == (True, 253, "uar")
    assert answer["room_is_upper_bound"] is answer["walls"][0]["room_is_upper_bound"] is True

    node.configure("limits: [{uar: 402}]")
    answer = json.loads(fit(question).stdout)
    assert (answer["max_processes"], answer["room_is_upper_bound"]) == (200, False)


def test_a_need_near_an_upper_bound_is_no_yes_until_the_limit_is_measured(fit, node):
    def exit_codes():
        return [
            fit(f"--replay idle --like-from four --processes {n}").returncode for n in (126, 127, 253, 254)
        ]

    assert exit_codes() == [0, 3, 3, 1]
    node.configure("limits: [{uar: 508}]")
    assert exit_codes() == [0, 0, 0, 1]


def test_after_a_refusal_the_answer_is_never_yes(fit):
    question = "--replay refused --like-from four --processes"
    done = fit(f"{question} 1")
    assert done.returncode == 3
    assert "the device has refused" in words(done)
    assert "verbscope calibrate" in words(done)
    answer = json.loads(fit(f"{question} 1 --json").stdout)
    assert (answer["fits"], answer["walls"][0]["has_refused"]) == (None, True)
    assert fit(f"{question} 254").returncode == 1


@pytest.mark.parametrize(
    ("folder", "question", "room"),
    [
        # 1,024 QPs take 256 doorbell pages, and the open one more. 489 are free.
        ("devx-rank", "--processes 8 --qps-per-process 1024", 1),
        # A context's 33rd QP takes its third page of 64 KiB. 504 are free.
        ("large-pages", "--processes 220 --qps-per-process 220", 168),
    ],
)
def test_uars_grow_with_the_qps(node, folder, question, room):
    (node.folder / "saved").write_text((GOLDEN / folder / "snapshot.json").read_text())
    done = node.run(f"fit --replay saved --like 100 {question} --json")
    answer = json.loads(done.stdout)
    assert (done.returncode, answer["max_processes"], answer["wall"]) == (1, room, "uar")


def test_a_job_that_has_ended_is_judged_by_its_peaks(node):
    node.add_adapter("mlx5_0", "mlx5_core", "0000:01:00.0", "15b3:101b", 32)
    peaks = [{"device": "", "figure": "processes", "most": 4}]
    peaks += [{"device": "mlx5_0", "figure": name, "most": most} for name, most in (("uar", 8), ("qp", 12))]
    job = {"verbscope_job_peaks": 1, "slurm_job_id": "7", "batch_job_id": "", "peaks": peaks}
    node.write("peak.json.jobs", json.dumps(job))
    node.write("state/failures.jsonl", json.dumps({"verbscope_record": 1, "failures": []}))

    question = "fit --state.dir=state --processes 16"
    answer = json.loads(node.run(f"{question} --job 7 -o json").stdout)
    assert (answer["from_peaks"], answer["need"]["qps"], answer["need"]["uars"]) == (True, 48, 32)
    assert node.run(f"{question} --job 8").returncode == 2
    done = node.run(f"{question} --job 7 --qps-per-process 9")
    assert done.returncode == 2 and "--like-from" in done.stderr


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        ("", "--job, --pod or --like is required"),
        ("--job 3 --pod ml/trainer", "only one of"),
        ("--job 3 --job 9", "only one of"),
        ("--like-from two --like-from four --job 1 --job 2 --job 3", "only one of"),
        ("--like-from two --like-from four --like-from busy", "more than twice"),
        ("--like-from two --like-from four --qps-per-process 3", "--qps-per-process is not needed"),
        ("--like-from two --like-from two", "as many processes in one snapshot as in the other (2)"),
        ("--like-from two --like-from absent", "absent"),
        ("--like-from busy", "busy has 3 owners"),
        ("--like-from idle", "no process is seen to use an RDMA device in idle"),
        (
            "--like-from two --like-from busy --job 1",
            "no process of job 1 is seen to use an RDMA device in busy",
        ),
        ("--job 33", "no process of job 33"),
        ("--job 9[2]", "no process of job 9[2]"),
        ("--pod other/trainer", "no process of pod other/trainer"),
        ("--job 3_1", "JobIDRaw"),
        ("--job=", "such as 42"),
        ("--job .batch", "such as 42"),
        ("--pod=", "--pod"),
        ("--like 0", "--like"),
        ("--like 4294967396", "--like"),
    ],
)
def test_bad_usage(fit, arguments, complaint):
    done = fit(f"--replay busy --processes 2 {arguments}")
    assert (done.returncode, done.stdout) == (2, "")
    assert complaint in words(done)


@pytest.mark.parametrize(("workload", "place"), [("33", "compute nodes"), ("ml/absent", "pod's node")])
def test_a_node_that_lacks_the_workload_says_where_to_ask(node, workload, place):
    done = node.run(f"fit {workload} --processes 2")
    assert done.returncode == 2
    assert place in words(done)
