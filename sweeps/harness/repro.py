"""One trial in the foreground, with no fork and no time limit, for a debugger or a profiler."""

import json
import sys
from pathlib import Path

from sweeps.harness.protocol import Message, Request
from sweeps.harness.trial import attempt, prepare_for_forks, start_measurement


def _run(request: Request) -> Message:
    measurement = start_measurement(request)
    steps = (measurement.describe, measurement.warm_up, measurement.measure, measurement.finish)
    return {name: value for step in steps for name, value in step().items()}


def main() -> None:
    request_path, result_path = map(Path, sys.argv[1:])
    del sys.argv[1:]
    prepare_for_forks()
    request = Request.from_json(json.loads(request_path.read_text()))
    result_path.write_text(json.dumps(attempt(_run, {"request": request})))
