"""A Ray cluster. Ray is imported only on connecting, since it reads its settings when imported."""

import atexit
import contextlib
import logging
import os
import socket
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import sweeps
from orchestrator.cluster.base import AgentHandle, Demand, NodeSize
from orchestrator.cluster.interrupts import handlers_kept
from orchestrator.cluster.ray_head import RECONNECT_SETTING, Head, HeadLost
from orchestrator.model.errors import SweepError
from orchestrator.model.task import Task
from orchestrator.node.messages import AgentConfig, Batch, NodeLimits, Ready
from sweeps.devices import DEVICES

if TYPE_CHECKING:
    from orchestrator.cluster.ray_demand import RayDemand

JOBS_PORT = 8265
_CONNECT_TIMEOUT_S = 5
_DRIVER_SETTINGS = {
    # Otherwise a thread that calls Ray after the shutdown starts a new one, with its defaults.
    "RAY_ENABLE_AUTO_CONNECT": "0",
    # Under `uv run`, Ray would upload this folder, and start the agents in uv's environment.
    "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0",
    # The driver has no task to report, but would still call the head every second.
    "RAY_task_events_report_interval_ms": "0",
    RECONNECT_SETTING: "1000000",  # Ray never ends the process, since `Head` ends the run.
}
T = TypeVar("T")


def usual_jobs_address(head: str) -> str:
    return f"http://{head.rpartition(':')[0]}:{JOBS_PORT}"


def is_listening(address: str) -> bool:
    host, _, port = address.rpartition(":")
    try:
        socket.create_connection((host.strip("[]"), int(port)), _CONNECT_TIMEOUT_S).close()
    except (OSError, ValueError, OverflowError):
        return False
    return True


class RayCluster:
    def __init__(self, address: str, origin: str) -> None:
        self._address = address
        self.description = f"the Ray cluster at {address} ({origin})"
        self._head = Head(address, _list_nodes)
        self._node_ids: dict[str, str] = {}
        self._own_node_id = ""
        self._sizes: set[NodeSize] = set()
        self._demand: RayDemand | None = None
        self._daemons: tuple[int, ...] = ()
        self._agent_environment: dict[str, str] = {}

    @contextlib.contextmanager
    def connected(self) -> Iterator[None]:
        # Ray itself would go on trying for minutes.
        if not is_listening(self._address):
            raise SweepError(
                f"Nothing answers at {self._address}. Is `ray start --head` running there?"
            )
        # A head that listens but is silent costs 40 s a try, and Ray would make 20.
        os.environ.setdefault("RAY_NUM_REDIS_GET_RETRIES", "2")
        with self._session():
            yield

    def nodes(self, labels: Mapping[str, str]) -> list[NodeLimits]:
        found = []
        for node in self._call(_list_nodes):
            if node["NodeID"] == self._own_node_id and not node["Alive"]:
                # Ray ends the agents of such a driver, and never starts it another.
                raise self._head.lost("it counts this driver's own Ray node as dead.")
            declared = node["Resources"]
            cpus = int(declared.get("CPU", 0))
            if node["Alive"] and cpus and labels.items() <= node["Labels"].items():
                cards = {
                    name: int(declared.get(device.ray_resource, 0))
                    for name, device in DEVICES.items()
                    if device.ray_resource
                }
                found.append(NodeLimits(self._name_of(node), cpus, cards, self._daemons))
        return found

    def ask_for(self, demand: Demand, labels: Mapping[str, str]) -> None:
        from orchestrator.cluster.ray_demand import RayDemand

        self._demand = shown = self._demand or RayDemand()
        self._call(lambda: shown.update(demand, labels, self._sizes.copy()))

    def start_agent(self, config: AgentConfig, limits: NodeLimits) -> AgentHandle:
        from orchestrator.cluster.ray_agent import RayAgent

        node_id = self._node_ids[limits.node]
        agent = self._call(lambda: RayAgent(config, limits, node_id, self._agent_environment))
        return _WatchedAgent(
            agent, self._head, lambda cores: self._sizes.add(NodeSize(limits.cpus or cores, cores))
        )

    def _name_of(self, node: Mapping[str, Any]) -> str:
        host, node_id = node["NodeManagerHostname"], node["NodeID"]
        name = f"{host}/{node_id[:8]}"
        if self._node_ids.setdefault(name, node_id) != node_id:
            # Ids are not always random: those of Ray's local autoscaler differ only at the end.
            self._node_ids[name := f"{name}{node_id[-8:]}"] = node_id
        return name

    def _call(self, function: Callable[[], T]) -> T:
        import ray

        try:
            return self._head.call(function)
        except (ray.exceptions.RayError, ConnectionError) as error:
            raise self._head.lost(str(error)) from None

    @contextlib.contextmanager
    def _session(self, **options: Any) -> Iterator[None]:
        os.environ.update(_DRIVER_SETTINGS)
        import ray

        try:
            self._connect(options)
            self._own_node_id = ray.get_runtime_context().get_node_id()
            yield
        finally:
            atexit.unregister(ray.shutdown)
            with contextlib.suppress(HeadLost):
                self._head.finish_calls()
                self._head.call(ray.shutdown)

    def _connect(self, options: Mapping[str, Any]) -> None:
        import ray

        packages = [str(Path(__file__).parents[1]), str(Path(sweeps.__file__).parent)]
        # ray.init replaces the SIGTERM handler, and leaves daemons behind if it is interrupted.
        with handlers_kept(defer=self._address == "local"):
            try:
                ray.init(
                    self._address,
                    runtime_env={"py_modules": packages},
                    log_to_driver=False,
                    logging_level=logging.ERROR,
                    **options,
                )
            except Exception as error:
                reason = str(error.__cause__ or error)  # Ray's own is only "Failed to connect".
                if "Traceback" in reason:
                    reason = reason.strip().splitlines()[-1]
                if "No node info found" in reason:
                    reason = (
                        "this machine or container is not one of its nodes. Use its Jobs API: "
                        f"--address {usual_jobs_address(self._address)}"
                    )
                raise SweepError(f"Cannot use {self.description}: {reason}") from None


class _WatchedAgent:
    """Reports how many cores its node turned out to have, and closes even if the head is lost."""

    def __init__(self, agent: AgentHandle, head: Head, on_cores: Callable[[int], None]) -> None:
        self._agent = agent
        self._head = head
        self._on_cores = on_cores
        self._is_ready = False

    def assign(self, shard: list[Task]) -> None:
        self._agent.assign(shard)

    def collect(self, shard: Sequence[Task] = ()) -> Batch:
        events = self._agent.collect(shard)
        for event in () if self._is_ready else events:
            if isinstance(event, Ready):
                self._is_ready = True
                for offer in event.offers:
                    if not DEVICES[offer.device].ray_resource:
                        self._on_cores(offer.capacity)
        return events

    def close(self) -> None:
        with contextlib.suppress(HeadLost):
            self._head.call(self._agent.close)


def _list_nodes() -> list[dict[str, Any]]:
    import ray

    return list(ray.nodes())  # type: ignore[no-untyped-call]
