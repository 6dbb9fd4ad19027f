"""Which cases may be skipped without failing a night."""

from collections.abc import Sequence

from orchestrator.case import Case
from orchestrator.spec.conditions import Condition


class _AnyName(frozenset[str]):
    """Params differ from sweep to sweep, so a name is only looked up once there is a case."""

    def __contains__(self, name: object) -> bool:
        return name not in ("true", "false", "null")


def parse_condition(text: str) -> Condition:
    return Condition(text, _AnyName())


class OptionalCases:
    def __init__(self, conditions: Sequence[str]) -> None:
        self._everything = "true" in conditions
        self._conditions = {text: parse_condition(text) for text in conditions}
        self.doubts: dict[str, str] = {}  # why a condition could not be put to a required case

    def include_all(self, cases: Sequence[Case]) -> bool:
        """A plan has no cases if its benchmark brings its own."""
        return all(map(self.include, cases)) if cases else self._everything

    def include(self, case: Case, hardware: str | None = None) -> bool:
        place = {"device": case.device, "threads": case.threads, "hardware": hardware or ""}
        values = case.params | place | {"tags": list(case.tags)}
        doubts = {}
        for text, condition in self._conditions.items():
            try:
                if condition(values):
                    return True
            except ValueError as error:
                doubts[text] = str(error)
        self.doubts |= doubts
        return False
