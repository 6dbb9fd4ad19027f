"""Reading a record that says which format it is in. A migration from an older one goes here."""

import json
from typing import TypeVar

from pydantic import BaseModel

from orchestrator.model.errors import DamagedRecord
from orchestrator.store.backends.base import Storage
from orchestrator.store.schema import FORMAT_VERSION

Record = TypeVar("Record", bound=BaseModel)


def read_versioned(storage: Storage, name: str, model: type[Record], of: str) -> Record:
    try:
        fields = json.loads(storage.read(name))
        if fields["format_version"] > FORMAT_VERSION:
            raise DamagedRecord(
                f"{storage.describe(name)} has format version {fields['format_version']}, and "
                f"this sweep reads up to {FORMAT_VERSION}. Upgrade sweep."
            )
        return model.model_validate(fields)
    except (ValueError, KeyError, TypeError):
        raise DamagedRecord(
            f"{storage.describe(name)} is damaged: it is not a {of}'s record."
        ) from None
