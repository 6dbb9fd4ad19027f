"""A real Ray cluster on loopback. It has a process of its own, as Ray reads settings on import."""

import contextlib
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from orchestrator.cluster.private_ray import loopback_environment

_SMALL = {"object_store_memory": 80 * 2**20}


def _as_plain_ray(folder):
    """Hides a package of `ray[default]`, whose further daemons are slow to start on each node."""
    (folder / "plain").mkdir()
    (folder / "plain/aiohttp_cors.py").write_text("raise ModuleNotFoundError")
    paths = [str(folder / "plain"), *filter(None, [os.environ.get("PYTHONPATH")])]
    return {"PYTHONPATH": os.pathsep.join(paths)}


class RayNodes:
    """A head that declares no CPU, and the workers that a test adds."""

    def __init__(self, folder):
        self.env = loopback_environment(folder)
        self._process = subprocess.Popen(
            [sys.executable, "-P", __file__],
            env=os.environ | self.env | _as_plain_ray(folder),
            cwd=folder,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        )
        self.address = self._answer()

    def add(self, **resources):
        """Returns the start of the node's id, which the `node` column ends with."""
        return self._ask({"add": resources})

    def kill(self, node):
        self._ask({"kill": node})

    def demand(self):
        """The resources of each pending placement group, as the autoscaler is told of them."""
        return json.loads(self._ask({"demand": True}))

    def close(self):
        self._process.communicate(timeout=60)

    def _ask(self, request):
        print(json.dumps(request), file=self._process.stdin, flush=True)
        return self._answer()

    def _answer(self):
        return next(line.split()[1] for line in self._process.stdout if line.startswith("ANSWER"))


@contextlib.contextmanager
def ray_nodes():
    with (
        tempfile.TemporaryDirectory(
            prefix="ray-", dir="/tmp", ignore_cleanup_errors=True
        ) as folder,
        contextlib.closing(RayNodes(Path(folder))) as nodes,
    ):
        yield nodes


def _serve():
    from ray.autoscaler.v2.sdk import get_cluster_status
    from ray.cluster_utils import Cluster

    settings = {"enable_worker_prestart": False, "health_check_period_ms": 500}
    head = {"num_cpus": 0, "include_dashboard": False, "_system_config": settings, **_SMALL}
    cluster = Cluster(initialize_head=True, head_node_args=head)
    print("ANSWER", cluster.address, flush=True)
    nodes = {}
    for request in map(json.loads, sys.stdin):
        if "add" in request:
            node = cluster.add_node(**request["add"], **_SMALL)
            nodes[node.node_id[:8]] = node
            print("ANSWER", node.node_id[:8], flush=True)
        elif "demand" in request:
            waiting = get_cluster_status(cluster.address).resource_demands.placement_group_demand
            shapes = [each.bundle for group in waiting for each in group.bundles_by_count]
            print("ANSWER", json.dumps(shapes, separators=(",", ":")), flush=True)
        else:
            cluster.remove_node(nodes.pop(request["kill"]), allow_graceful=False)
            print("ANSWER done", flush=True)
    cluster.shutdown()


if __name__ == "__main__":
    _serve()
