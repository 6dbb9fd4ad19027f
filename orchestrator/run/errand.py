"""What `submit` or `resume` asks of a driver, in a form that can travel to a cluster's head."""

import json
import os
from dataclasses import dataclass
from pathlib import Path

from pydantic import ConfigDict, TypeAdapter

from orchestrator.model.errors import UsageError
from orchestrator.run.order import Order, Resumption
from orchestrator.spec.shipped import sweep_version


@dataclass(frozen=True)
class Errand:
    __pydantic_config__ = ConfigDict(ser_json_bytes="base64", val_json_bytes="base64")

    work: Order | Resumption
    store: str
    strict: bool
    fail_fast: bool
    time_budget: float | None
    fail_on_regression: bool

    def encode(self) -> bytes:
        return f"{json.dumps(sweep_version())}\n".encode() + TypeAdapter(Errand).dump_json(self)

    @classmethod
    def decode(cls, data: bytes) -> "Errand":
        sender, _, body = data.partition(b"\n")
        if json.loads(sender) != sweep_version():
            raise UsageError(
                f"The head has sweep {sweep_version()}, but this was sent by {json.loads(sender)}. "
                "Install the same version on both."
            )
        return TypeAdapter(cls).validate_json(body)


def require_lasting(store: str) -> None:
    """What the sender can tell of a store that a job will write to."""
    if not store.startswith(("s3://", "/", "~")):
        raise UsageError(
            f"A job cannot keep its results in `{store}`. "
            + ("That can only be read. " if "://" in store else "It would vanish with the job. ")
            + "Give --store an s3:// URI, or the absolute path of a lasting folder on the head."
        )


def require_outside_of_ray(store: str, job_folder: Path) -> None:
    """What only the head can tell. A job's folder is in Ray's, which Ray cleans up."""
    session = next((up for up in job_folder.parents if up.name.startswith("session_")), None)
    temporary = session.parent if session else job_folder
    if "://" not in store and Path(os.path.expanduser(store)).resolve().is_relative_to(temporary):  # noqa: PTH111
        raise UsageError(
            f"The store {store} is inside Ray's temporary folder, {temporary}, so it would vanish. "
            "Name a lasting folder on the head, or an s3:// URI."
        )
