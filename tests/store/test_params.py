import json

import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from orchestrator.model.case import canonical_json
from orchestrator.store.params import ParamColumns


def column(values):
    params = [{"x": value} for value in values]
    batch = pa.record_batch({"params": [canonical_json(each) for each in params]})
    return ParamColumns(params).add_to(batch).column("param_x")


@pytest.mark.parametrize(
    ("values", "kind", "stored"),
    [
        ([1, None], pa.int64(), [1, None]),
        ([1, 1.5], pa.float64(), [1.0, 1.5]),
        ([7, "007", "7"], pa.string(), ["7", "007", '"7"']),
        ([True, 5], pa.string(), ["true", "5"]),
        ([2**60 + 1, 0.5], pa.string(), [str(2**60 + 1), "0.5"]),
        ([[], [1, 2]], pa.list_(pa.int64()), [[], [1, 2]]),
        ([0, [0, 1], "all"], pa.string(), ["0", "[0,1]", "all"]),
        ([{"shape": [2]}], pa.struct({"shape": pa.list_(pa.int64())}), [{"shape": [2]}]),
    ],
)
def test_a_column_is_typed_only_where_every_value_fits(values, kind, stored):
    assert (column(values).type, column(values).to_pylist()) == (kind, stored)


SCALARS = (
    st.none() | st.booleans() | st.integers() | st.floats(-1e9, 1e9) | st.text("07ae", max_size=3)
)
VALUES = st.recursive(
    SCALARS,
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from("ab"), inner),
    max_leaves=4,
)


@given(st.lists(VALUES, min_size=1, max_size=4))
def test_no_value_is_lost_and_the_order_of_runs_does_not_matter(values):
    assert column(values).type == column(values[::-1]).type
    for value, stored in zip(values, column(values).to_pylist(), strict=True):
        assert stored == value or json.loads(stored) == value
