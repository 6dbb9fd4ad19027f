from types import SimpleNamespace

import pytest

from orchestrator.node.messages import NodeLimits
from orchestrator.node.readiness import usable_cards


@pytest.mark.parametrize(
    ("reported_gib", "name"),
    [((39.4, 39.6), "Card 40 GiB on CPU"), ((14.6, 15.8), "Card 16 GiB on CPU")],
)
def test_a_card_keeps_its_name_whatever_its_driver_holds_back(reported_gib, name):
    gpus = [["0", "Card", str(gib), int(gib * 2**30)] for gib in reported_gib]
    config = SimpleNamespace(accelerators=["cuda"], gpu_type="")
    kinds, _ = usable_cards(
        {"default": {"cards": {"cuda": gpus}}}, config, NodeLimits("node"), "CPU"
    )
    assert list(kinds) == [("cuda", name)]
