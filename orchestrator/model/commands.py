"""Writes `sweep` commands for users to paste."""

import os
import shlex

from orchestrator.model.arm import DEFAULT_ARM

DEFAULT_STORE = "sweep-results"


def default_store() -> str:
    return os.environ.get("SWEEP_STORE") or DEFAULT_STORE


def command_line(store: str, *words: str) -> str:
    """Adds `--store` where it would be needed."""
    return shlex.join(["sweep", *words, *([] if store == default_store() else ["--store", store])])


def repro_words(run_id: str, case_id: str, arm: str) -> list[str]:
    return ["repro", run_id, case_id, *([] if arm == DEFAULT_ARM else ["--arm", arm])]
