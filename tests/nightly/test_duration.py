import pytest

from orchestrator.model.formatting import parse_duration


@pytest.mark.parametrize(("text", "seconds"), [("90", 90), ("1h30m", 5400), ("1.5m 2s", 92)])
def test_a_duration_has_units_or_is_seconds(text, seconds):
    assert parse_duration(text) == seconds


@pytest.mark.parametrize("text", ["1h30", "", "soon"])
def test_a_doubtful_duration_is_refused(text):
    with pytest.raises(ValueError, match="such as 90s"):
        parse_duration(text)
