from types import SimpleNamespace

import pytest

from orchestrator.node.messages import Allowance
from orchestrator.node.readiness import usable_gpus


@pytest.mark.parametrize(
    ("reported_gib", "name"),
    [((39.4, 39.6), "Card 40 GiB on CPU"), ((14.6, 15.8), "Card 16 GiB on CPU")],
)
def test_a_card_keeps_its_name_whatever_its_driver_holds_back(reported_gib, name):
    gpus = [
        {"selector": "0", "name": "Card", "uuid": str(gib), "memory_bytes": int(gib * 2**30)}
        for gib in reported_gib
    ]
    kit = SimpleNamespace(wants_gpus=True, gpu_type="")
    kinds, _ = usable_gpus({"default": {"gpus": gpus}}, kit, Allowance("node"), "CPU")
    assert list(kinds) == [name]
