"""YAML as plain values that remember their lines."""

from dataclasses import dataclass, field
from typing import Any

from orchestrator.spec.problems import KeyPath, Problem


@dataclass(slots=True)
class Node:
    source: str
    line: int | None
    value: "dict[str, Node] | list[Node] | str | float | bool | None"
    text: str | None = None  # a scalar as it was typed
    # With aliases expanded:
    values: int = 1
    chars: int = 0
    height: int = 0

    def plain(self) -> Any:
        if isinstance(self.value, dict):
            return {key: child.plain() for key, child in self.value.items()}
        if isinstance(self.value, list):
            return [child.plain() for child in self.value]
        return self.value

    def child(self, part: str | int) -> "Node | None":
        if isinstance(self.value, dict) and isinstance(part, str):
            return self.value.get(part)
        if isinstance(self.value, list) and isinstance(part, int) and part < len(self.value):
            return self.value[part]
        return None

    def problem(self, key: KeyPath, message: str) -> Problem:
        """A problem at the line of the deepest part of `key` that is written down."""
        node = self
        for part in key:
            node = node.child(part) or node
        return Problem(node.source, node.line, key, message)


@dataclass
class Document:
    root: Node
    problems: list[Problem] = field(default_factory=list)
    warnings: list[Problem] = field(default_factory=list)
