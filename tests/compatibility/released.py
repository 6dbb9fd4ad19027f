"""The names in released.yaml, and how output is held against them."""

from pathlib import Path

import yaml

RELEASED = yaml.safe_load(Path(__file__).with_name("released.yaml").read_text())
KEYS = RELEASED["json"] | {
    "show": [name for names in RELEASED["by_case"].values() for name in names]
}


def assert_keys(lines, kind):
    """Further keys are welcome."""
    assert lines
    for line in lines:
        assert set(KEYS[kind]) - set(line) == set()
