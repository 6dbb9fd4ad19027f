"""`run.json`: what a run is, and where it came from."""

from dataclasses import asdict
from datetime import datetime
from typing import Any

from pydantic import BaseModel

from orchestrator.model.events import RayJob, Tally
from orchestrator.model.task import Offer
from orchestrator.store.schema import FORMAT_VERSION


class RunRecord(BaseModel):
    format_version: int = FORMAT_VERSION
    run_id: str
    name: str
    benchmark: str
    created_at: datetime
    finished_at: datetime | None = None  # Set last, once the dataset is whole.
    sha256: str | None = None  # of that dataset
    stop_reason: str | None = None
    spec_path: str
    spec: dict[str, Any]  # with overrides applied and defaults filled in
    tags: list[str]
    labels: dict[str, str] = {}
    revision: str | None
    file_digests: dict[str, str]
    sweep_version: str
    cluster: str
    job: RayJob | None = None  # the latest, if its driver ran as one
    nodes: dict[str, list[Offer]]
    software: dict[str, list[str]]  # by arm: each build and environment that a node had
    tally: Tally

    def overview(self, state: str) -> dict[str, Any]:
        """What `runs --json` and `status --json` print."""
        shown = {
            "run_id",
            "name",
            "created_at",
            "finished_at",
            "stop_reason",
            "sha256",
            "labels",
            "revision",
            "cluster",
        }
        return {
            **self.model_dump(mode="json", include=shown),
            "nodes": {
                node: [
                    {"device": o.device, "hardware": o.hardware, "capacity": o.capacity}
                    for o in offers
                ]
                for node, offers in self.nodes.items()
            },
            "state": state,
            **asdict(self.tally),
        }
