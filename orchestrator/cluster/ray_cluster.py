"""A Ray cluster. Ray is imported only on connecting, since it reads its settings when imported."""

import contextlib
import logging
import os
import socket
from collections import Counter
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

import sweeps
from orchestrator.cluster.base import AgentHandle, Demand
from orchestrator.cluster.interrupts import handlers_kept
from orchestrator.model.errors import SweepError
from orchestrator.node.messages import AgentConfig, NodeLimits
from sweeps.devices import DEVICES

if TYPE_CHECKING:
    from orchestrator.cluster.ray_demand import RayDemand

_CONNECT_TIMEOUT_S = 5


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
        self._node_ids: dict[str, str] = {}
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
        with self._session():
            yield

    def nodes(self, labels: Mapping[str, str]) -> list[NodeLimits]:
        import ray

        try:
            nodes = ray.nodes()  # type: ignore[no-untyped-call]
        except (ray.exceptions.RayError, ConnectionError) as error:
            raise SweepError(f"Lost the Ray head at {self._address}: {error}") from None
        found = []
        for node in nodes:
            declared = Counter({name: int(count) for name, count in node["Resources"].items()})
            cpus = declared["CPU"]
            cards = {
                name: declared[d.ray_resource] for name, d in DEVICES.items() if d.ray_resource
            }
            if node["Alive"] and cpus and labels.items() <= node["Labels"].items():
                name = f"{node['NodeManagerHostname']}/{node['NodeID'][:8]}"
                self._node_ids[name] = node["NodeID"]
                found.append(NodeLimits(name, cpus, cards, self._daemons))
        return found

    def ask_for(self, demand: Demand, labels: Mapping[str, str]) -> None:
        from orchestrator.cluster.ray_demand import RayDemand

        self._demand = self._demand or RayDemand()
        self._demand.update(demand, labels)

    def start_agent(self, config: AgentConfig, limits: NodeLimits) -> AgentHandle:
        from orchestrator.cluster.ray_agent import RayAgent

        return RayAgent(config, limits, self._node_ids[limits.node], self._agent_environment)

    @contextlib.contextmanager
    def _session(self, **options: Any) -> Iterator[None]:
        # Otherwise a thread that calls Ray after the shutdown starts a new one, with its defaults.
        os.environ["RAY_ENABLE_AUTO_CONNECT"] = "0"
        import ray

        packages = [str(Path(__file__).parents[1]), str(Path(sweeps.__file__).parent)]
        try:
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
                    raise SweepError(f"Cannot use {self.description}: {error}") from None
            yield
        finally:
            ray.shutdown()
