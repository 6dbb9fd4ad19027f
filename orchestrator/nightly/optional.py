"""Which cases may be skipped without failing a night."""

from collections.abc import Iterable, Sequence
from typing import Any

from orchestrator.model.case import Case
from orchestrator.spec.conditions import Condition


class _AnyName(frozenset[str]):
    """Params differ from sweep to sweep, so a name is only looked up once there is a case."""

    def __contains__(self, name: object) -> bool:
        return name not in ("true", "false", "null")


def parse_condition(text: str) -> Condition:
    return Condition(text, _AnyName())


def why_never_applies(text: str, cases: Iterable[Case]) -> str | None:
    """If the condition fails for every one of the cases, as with a misspelt name."""
    condition, why = parse_condition(text), None
    for case in cases:
        try:
            condition(_values(case, None))
        except ValueError as error:
            why = str(error)
        else:
            return None
    return why


def _values(case: Case, hardware: str | None) -> dict[str, Any]:
    place = {"device": case.device, "threads": case.threads, "hardware": hardware or ""}
    return case.params | place | {"tags": list(case.tags)}


class OptionalCases:
    def __init__(self, conditions: Sequence[str]) -> None:
        self._everything = "true" in conditions
        self._conditions = {text: parse_condition(text) for text in conditions}
        self.doubts: dict[str, str] = {}  # why a condition could not be put to a required case

    def include_all(self, cases: Sequence[Case]) -> bool:
        """A plan has no cases if its benchmark brings its own."""
        return all(map(self.include, cases)) if cases else self._everything

    def include(self, case: Case, hardware: str | None = None) -> bool:
        values = _values(case, hardware)
        doubts = {}
        for text, condition in self._conditions.items():
            try:
                if condition(values):
                    return True
            except ValueError as error:
                doubts[text] = str(error)
        self.doubts |= doubts
        return False
