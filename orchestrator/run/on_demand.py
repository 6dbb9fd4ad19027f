"""Profiles one case of a stored run now, on whichever node can run it. It stores nothing."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

from orchestrator.cluster.base import Cluster
from orchestrator.model.errors import UsageError
from orchestrator.model.events import LogLine, OnEvent
from orchestrator.model.formatting import format_place
from orchestrator.model.profiles import CaseProfile
from orchestrator.model.task import Offer, Task
from orchestrator.node.messages import AgentConfig, Ready
from orchestrator.run.agent_pool import open_pool
from orchestrator.run.profiling import profile_one
from orchestrator.run.provenance import describe_software
from orchestrator.run.request import ProfileCase


def profile_case(
    work: ProfileCase, config: AgentConfig, cluster: Cluster, on_event: OnEvent
) -> CaseProfile:
    # `prepare` could install another build, and the later rounds' templates would go unused.
    config = replace(config, prepare=None, most_rounds=1)
    task = Task(work.case, "", 0, config.cores, is_profile=True)
    with open_pool(cluster, config, work.nodes, on_event) as pool:
        pool.demand = lambda: Counter([(work.case.device, task.cores)] if work.nodes.wait else [])
        node, offer = _choose(pool.start(), task, work.hardware)
        for warning in _differences(work, node, offer):
            on_event(LogLine(warning, is_warning=True))
        return profile_one(pool, node.node, task._replace(hardware=offer.hardware), on_event)


def _choose(nodes: Sequence[Ready], task: Task, hardware: Sequence[str]) -> tuple[Ready, Offer]:
    places = [(node, offer) for node in nodes for offer in node.offers if task.fits(offer)]
    if not places:
        raise UsageError(
            f"No node here can run the case ({format_place(task.case.device, task.cores)}). "
            "Give the --address of a cluster that can."
        )
    return min(places, key=lambda place: [*hardware, place[1].hardware].index(place[1].hardware))


def _differences(work: ProfileCase, node: Ready, offer: Offer) -> list[str]:
    warnings = [
        f"The run had {work.software[arm][0]}, but {node.node} now has {software}."
        for arm, software in describe_software(node).items()
        if software not in work.software[arm]
    ]
    if work.hardware and offer.hardware not in work.hardware:
        warnings.append(f"The run measured the case on {work.hardware[0]}, not {offer.hardware}.")
    return list(dict.fromkeys(warnings))
