"""`serve`, and the snapshots that let its reading and its serving run apart."""

import gzip
import signal

from tests.lab.acts import AS_NOBODY, one
from tests.lab.harness import AGENT_PORT, Agent, Metrics, hog
from tests.lab.oracles import assert_clean_exposition


def test_routes_gzip_a_busy_port_and_a_clean_stop(guest, agent):
    hog(guest, "-q 3")
    server = agent.serve(details=False)

    routes = ("/", "/-/healthy", "/-/ready", "/api/v1/report", "/etc/passwd")
    assert [server.get(route).status for route in routes] == [200, 200, 200, 404, 404]

    packed = server.get("/metrics", {"Accept-Encoding": "gzip"})
    assert packed.headers["Content-Encoding"] == "gzip"
    assert packed.headers["Content-Type"].startswith("text/plain; version=0.0.4")
    assert Metrics(gzip.decompress(packed.body).decode()).get("owner_used", comm="hog", resource="qp") == 3

    second = guest.attempt("verbscope serve --no-collector.failures")
    assert second.status == 1
    assert str(AGENT_PORT) in second.stderr
    assert "--web.listen-address" in second.stderr

    server.process.signal(signal.SIGTERM)
    assert server.process.wait().status == 0
    assert "Stopping." in server.log()


def test_pids_are_served_only_with_details(guest, agent):
    guest.write("/proc/sys/kernel/ns_last_pid", 27182)  # Far from any figure on the page.
    pid = str(hog(guest, "-c 28 -q 1", setup="ulimit -n 64").pid).encode()

    plain = agent.serve(details=False)
    assert b"hog" in plain.get("/").body
    assert pid not in plain.get("/").body
    plain.process.stop()
    assert pid in agent.serve(details=True).get("/").body


def test_a_snapshot_replays_what_was_there(guest, agent):
    workload = hog(guest, "-d mlx4_1 -c 26 -q 1 + -d mlx5_0 -q 7 -m 2")
    agent.run("snapshot /var/tmp/saved.json")
    workload.stop()

    metrics = agent.metrics("--replay /var/tmp/saved.json")
    assert metrics.by("device", "owner_used", comm="hog", resource="qp") == {"mlx4_1": 26, "mlx5_0": 7}
    assert metrics.get("device_headroom", device="mlx4_1", resource="context") == 100
    assert_clean_exposition(metrics.text)
    assert one(agent.status("--replay /var/tmp/saved.json")["processes"], pid=workload.pid)["comm"] == "hog"


def test_an_unprivileged_server_follows_a_privileged_reader(guest, agent):
    agent.follow("/var/tmp/live.json")
    server = Agent(guest, f"{AS_NOBODY} verbscope").serve("--replay /var/tmp/live.json")

    workload = hog(guest, "-d mlx5_0 -c 2 -q 6")
    server.wait_for("owner_used", 12, comm="hog", resource="qp")
    server.wait_for("device_used", guest.ledger("mlx5_0")["uars"], device="mlx5_0", resource="uar")
    workload.stop()
    server.wait_for("owner_used", None, comm="hog", resource="qp")
