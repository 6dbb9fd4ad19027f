"""A Ray cluster. Ray is imported only on connecting, since it reads its settings when imported."""

import contextlib
import logging
import signal
import socket
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import sweeps
from orchestrator.cluster.base import AgentHandle
from orchestrator.errors import SweepError
from orchestrator.node.messages import Allowance, Job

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

    def nodes(self) -> list[Allowance]:
        import ray

        try:
            nodes = ray.nodes()  # type: ignore[no-untyped-call]
        except (ray.exceptions.RayError, ConnectionError) as error:
            raise SweepError(f"Lost the Ray head at {self._address}: {error}") from None
        allowances = []
        for node in nodes:
            cpus, gpus = (int(node["Resources"].get(name, 0)) for name in ("CPU", "GPU"))
            if node["Alive"] and cpus:
                name = f"{node['NodeManagerHostname']}/{node['NodeID'][:8]}"
                self._node_ids[name] = node["NodeID"]
                allowances.append(Allowance(name, cpus, gpus))
        return allowances

    def start_agent(self, job: Job, allowance: Allowance) -> AgentHandle:
        from orchestrator.cluster.ray_agent import RayAgent

        return RayAgent(job, allowance, self._node_ids[allowance.node], self._agent_environment)

    @contextlib.contextmanager
    def _session(self, **options: Any) -> Iterator[None]:
        import ray

        packages = [str(Path(__file__).parents[1]), str(Path(sweeps.__file__).parent)]
        on_sigterm = signal.getsignal(signal.SIGTERM)
        try:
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
            signal.signal(signal.SIGTERM, on_sigterm)  # ray.init replaces it.
            yield
        finally:
            ray.shutdown()
