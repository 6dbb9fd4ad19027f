import pytest

from orchestrator.run.errand import Errand
from orchestrator.run.order import Resumption, new_order
from orchestrator.spec.loading import load_plan

FUNCTION = """
benchmark: bench.py:bench
files: [binary]
prepare: echo ready
cases:
  - fuzz: {samples: 2, params: {n: {loguniform: [2, 4096]}, x: {uniform: [1.0, 4.0]}}}
    grid: {odd: [123456789012345678901234567890, 1.0, "007", null]}
arms: {old: {params: {scale: 1.0}}, new: {python: ../venv, env: {A: "1"}}}
measure: {memory_limit: 1.5 GiB, rounds: 50}
"""
EXISTING = """
benchmark: {google_benchmark: binary, only: "add*"}
arms: {old: {}, new: {binary: binary}}
"""


@pytest.mark.parametrize("spec", [FUNCTION, EXISTING], ids=["function", "existing"])
def test_the_head_gets_exactly_what_was_sent(tmp_path, spec):
    (tmp_path / "spec.yaml").write_text(spec)
    (tmp_path / "bench.py").touch()
    (tmp_path / "binary").write_bytes(bytes(range(256)))
    (tmp_path / "binary").chmod(0o700)
    order = new_order(load_plan(tmp_path / "spec.yaml", tags=[], case_ids=[]), {"a": "b"})
    for work in (order, Resumption(order.run_id, True, order.config)):
        errand = Errand(work, "/store", True, False, 90.0, False)
        arrived = Errand.decode(errand.encode())
        assert arrived == errand
        assert repr(arrived.work.config.arms) == repr(order.config.arms)  # as 1.0 == 1
