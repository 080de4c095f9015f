"""What `calibrate` refuses before it opens anything. The lab tests the rest."""

import pytest


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        ("", "DEVICE"),
        ("absent_0", "there is no RDMA device absent_0"),
        ("mlx5_*", "there is no RDMA device mlx5_*"),
        ("absent_0 absent_1", "absent_1"),
        ("absent_0 --replay saved.json", "leave out --replay"),
        ("absent_0 --max-memory lots", "--max-memory"),
        ("absent_0 --max-memory=", "--max-memory"),
    ],
)
def test_bad_usage(node, arguments, complaint):
    done = node.run(f"calibrate {arguments}")
    assert (done.returncode, done.stdout) == (2, "")
    assert complaint in done.stderr


def test_a_device_whose_users_cannot_be_seen_is_left_alone(node):
    node.add_device("made_up_0")
    done = node.run("calibrate made_up_0")
    assert (done.returncode, done.stdout) == (3, "")
    assert "cannot tell whether made_up_0 is in use" in done.stderr


def test_a_device_in_use_is_left_alone(node):
    node.add_device("made_up_0")
    # The verbs node has the number of /dev/null, to which anybody can link.
    for name, text in {
        "sys/class/infiniband_verbs/uverbs0/ibdev": "made_up_0",
        "sys/class/infiniband_verbs/uverbs0/dev": "1:3",
        "proc/5000000/stat": "5000000 (wrf) S 1 1 1 0 -1 0 0 0 0 0 0 0 0 0 20 0 1 0 100 0 0",
        "proc/5000000/status": "Name:\twrf\nTgid:\t5000000\nVmSize:\t 9000 kB",
        "proc/5000000/cgroup": "0::/pbs_jobs.service/jobid/4001.head",
    }.items():
        (node.folder / name).parent.mkdir(parents=True, exist_ok=True)
        (node.folder / name).write_text(text + "\n")
    (node.folder / "proc/5000000/fd").mkdir()
    (node.folder / "proc/5000000/fd/3").symlink_to("/dev/null")
    done = node.run("calibrate made_up_0 --json")
    assert (done.returncode, done.stdout) == (1, "")
    assert "made_up_0 is in use by batch job 4001.head" in done.stderr
