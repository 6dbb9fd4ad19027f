"""Measures one case of a stored run again, here and in the foreground."""

import json
import os
import subprocess
import tempfile
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

from orchestrator.model.arm import Arm
from orchestrator.model.case import Case
from orchestrator.model.errors import UsageError
from orchestrator.model.formatting import plural
from orchestrator.model.row import Row
from orchestrator.node.environment import trial_environment
from orchestrator.node.leases import LeasePool
from orchestrator.node.messages import AgentConfig
from orchestrator.node.rows import finish_row
from orchestrator.node.tasks import make_request
from orchestrator.node.topology import detect_topology
from orchestrator.node.workspace import harness_command, link_harness
from sweeps.harness.processes import describe_exit


def reproduce(
    config: AgentConfig, case: Case, arm: Arm, wrapper: Sequence[str], note: Callable[[str], None]
) -> Row:
    """Uses the benchmark's files where they are, so that a debugger shows the real ones."""
    topology = detect_topology()
    capacity = topology.capacity(None)
    cores = config.cores_for(case)
    if cores > capacity:
        raise UsageError(f"The case needs {plural(cores, 'core')}, and there are {capacity} here.")
    pool = LeasePool(topology.cores, capacity, lambda text: note(text.capitalize()))
    with pool.holding(cores) as lease, tempfile.TemporaryDirectory(prefix="sweep-") as name:
        scratch = Path(name)
        target = replace(config.target, location=arm.binary or config.target.location)
        request = make_request(config, target, case, arm, lease, topology)
        request_path, result_path = scratch / "request.json", scratch / "result.json"
        request_path.write_text(json.dumps(request.to_json()))
        command = [*wrapper, *harness_command(arm, link_harness(scratch), "repro")]
        environment = trial_environment(arm) | {"TERM": os.environ.get("TERM", "dumb")}
        try:
            code = subprocess.call(
                [*command, request_path, result_path], env=environment, cwd=config.folder
            )
        except OSError as error:
            raise UsageError(f"Cannot run {command[0]}: {error.strerror}") from None
        if result_path.exists():
            return finish_row(json.loads(result_path.read_text()))
    return {"status": "crashed", "message": describe_exit(code)}
