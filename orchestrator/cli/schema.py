"""`sweep schema`."""

import json


def schema() -> None:
    """Print the JSON Schema of a spec, for editors.

    Example: `sweep schema > spec.schema.json`
    """
    from orchestrator.spec.model import json_schema

    print(json.dumps(json_schema(), indent=2))
