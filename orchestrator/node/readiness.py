"""What a node can offer a run, from a probe of the benchmark in each arm."""

import contextlib
import math
from dataclasses import asdict

from orchestrator.node.leases import Gpu
from orchestrator.node.messages import Allowance, Kit
from orchestrator.node.template import CannotLoad, Template
from orchestrator.node.trial import Trial
from sweeps.harness.protocol import Message, Target

_LEAST_PROBE_TIMEOUT_S = 120


def probe(template: Template, target: Target, kit: Kit, allowance: Allowance) -> Message:
    timeout = max(kit.timeout, _LEAST_PROBE_TIMEOUT_S)
    with contextlib.closing(Trial(template, [], timeout)) as trial:
        trial.step("probe", target=asdict(target), gpus=kit.wants_gpus and allowance.gpus != 0)
    if trial.failed:
        message, log = trial.row["message"], trial.log.text().strip()
        earlier, _, last_line = log.rpartition("\n")
        # A traceback ends with the message, less any advice that was added to it.
        details = f"{earlier if message.startswith(last_line) else log}\n{message}".strip()
        raise CannotLoad(template.arm.prefix + details)
    return trial.row | template.software


def usable_gpus(
    probes: dict[str, Message], kit: Kit, allowance: Allowance, cpu_model: str
) -> tuple[dict[str, list[Gpu]], list[str]]:
    """The GPUs by kind of hardware, and notes on those that were expected but cannot be used."""
    seen = min((probe["gpus"] for probe in probes.values()), key=len)  # by every arm
    gpus: dict[str, list[Gpu]] = {}
    notes = set()
    if kit.wants_gpus and len(seen) < (allowance.gpus or 0):
        notes.add(f"it declares {allowance.gpus} GPU(s), but torch sees {len(seen)}")
    for gpu in (Gpu(**fields) for fields in seen[: allowance.gpus]):
        if kit.gpu_type.lower() in gpu.name.lower():
            hardware = f"{gpu.name} {_nominal_gib(gpu.memory_bytes)} GiB on {cpu_model}"
            gpus.setdefault(hardware, []).append(gpu)
        else:
            notes.add(f"its {gpu.name} does not match `nodes.gpu`")
    return gpus, sorted(notes)


def _nominal_gib(memory_bytes: int) -> int:
    """Rounded up coarsely. Drivers keep back varying amounts, which must not rename a card."""
    step = 8 if memory_bytes > 16 * 2**30 else 2
    return step * math.ceil(memory_bytes / 2**30 / step)
