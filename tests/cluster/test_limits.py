"""The cases of Ray's limits that are too slow or too large to reach on a real cluster."""

import contextlib
import random
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from orchestrator.cluster import exiting, ray_cluster, ray_head, ray_jobs, ray_jobs_client
from orchestrator.cluster.base import NodeSize
from orchestrator.cluster.ray_cluster import RayCluster
from orchestrator.cluster.ray_demand import _cpus_for
from orchestrator.model.errors import SweepError, UsageError


class OnlyItsVersion(BaseHTTPRequestHandler):
    def do_GET(self):
        if self.path != "/api/version":
            self.rfile.read()
            return
        self.send_response(200)
        self.end_headers()
        self.wfile.write(b'{"ray_version": "2.61.0"}')


@pytest.fixture
def silent_jobs(monkeypatch):
    monkeypatch.setenv("RAY_API_SERVER_ADDRESS", "")  # so that it is put back
    monkeypatch.setenv("RAY_AUTH_TOKEN", "any")
    server = ThreadingHTTPServer(("127.0.0.1", 0), OnlyItsVersion)
    threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
    with server, contextlib.ExitStack() as stack:
        stack.callback(server.shutdown)
        yield ray_jobs.RayJobs(f"http://127.0.0.1:{server.server_port}")


def test_a_jobs_api_that_stays_silent_is_given_up_on(silent_jobs, monkeypatch):
    monkeypatch.setattr(ray_jobs_client, "_ANSWER_S", 0.1)
    monkeypatch.setattr(ray_jobs_client, "_RETRY_EVERY_S", 0)
    silent_jobs._client._patience_s = 0.2
    with pytest.raises(SweepError, match=r"Cannot use the Jobs API.*timed out"):
        list(silent_jobs.follow("job"))


def test_a_job_that_stays_too_large_is_refused_before_it_is_sent(silent_jobs, monkeypatch):
    monkeypatch.setattr(ray_jobs, "_MOST_UPLOADED_BYTES", 2**20)
    with pytest.raises(UsageError, match=r"come to 2.* MiB compressed.*Put large data"):
        silent_jobs.submit("job", "run", random.Random(0).randbytes(2 * 2**20))


def test_a_slow_call_is_waited_for_while_the_head_answers_others(monkeypatch):
    monkeypatch.setenv(ray_head.RECONNECT_SETTING, "2")
    monkeypatch.setattr(ray_head, "_LOOK_EVERY_S", 0.05)
    assert ray_head.Head("head:6379", ping=list).call(lambda: time.sleep(1.3) or "done") == "done"


@pytest.mark.parametrize(
    ("met", "cpus"),
    [
        ([], 8),
        ([(4, 2)], 8),
        ([(8, 4)], 9),
        ([(8, 4), (12, 6)], 13),
        ([(8, 4), (16, 8)], 9),
        ([(64, 4), (8, 8)], 8),  # A quota hides most of the first.
    ],
)
def test_eight_cores_are_asked_for_as_more_cpus_than_any_node_that_lacked_them(met, cpus):
    assert _cpus_for(8, {NodeSize(*size) for size in met}) == cpus


def test_nodes_whose_ids_start_alike_keep_names_of_their_own():
    cluster = RayCluster("head:6379", "")
    nodes = [{"NodeManagerHostname": "host", "NodeID": f"{'f' * 55}{n}"} for n in range(3)]
    names = [cluster._name_of(node) for node in nodes]
    assert len(set(names)) == 3
    assert [cluster._name_of(node) for node in reversed(nodes)] == names[::-1]


def test_a_driver_whose_own_node_is_dead_stops_and_does_not_wait_for_agents(monkeypatch):
    monkeypatch.setattr(exiting, "_HAS_BUSY_THREADS", threading.Event())
    monkeypatch.setattr(ray_cluster, "_list_nodes", lambda: [{"NodeID": "own", "Alive": False}])
    cluster = RayCluster("head:6379", "")
    cluster._own_node_id = "own"
    with pytest.raises(SweepError, match="own Ray node as dead"):
        cluster.nodes({})
