"""YAML as plain values that remember their lines.

It is built from the parser's events, so that limits apply before anything is expanded.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import yaml

from orchestrator.spec import limits
from orchestrator.spec.problems import KeyPath, Problem, SpecError
from orchestrator.spec.scalars import lookalike_advice, read_scalar

_STANDARD_TAG = "tag:yaml.org,2002:"
_SCALAR_TAGS = {"int": int, "float": float, "bool": bool, "null": type(None)}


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
        if isinstance(self.value, dict):
            return self.value.get(str(part))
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


def read_file(path: Path) -> Document:
    try:
        with path.open("rb") as file:
            content = file.read(limits.MAX_FILE_BYTES + 1)
    except OSError as error:
        raise SpecError(
            [Problem(str(path), None, (), f"cannot read it: {error.strerror}")]
        ) from None
    if len(content) > limits.MAX_FILE_BYTES:
        message = f"larger than {limits.MAX_FILE_BYTES // 2**20} MiB; use grids, or split the spec"
        raise SpecError([Problem(str(path), None, (), message)])
    return parse(content, str(path))


def parse(content: bytes, source: str) -> Document:
    try:
        return _Builder(yaml.parse(content, Loader=yaml.CSafeLoader), source).document()
    except yaml.reader.ReaderError as error:
        line = content.count(b"\n", 0, error.position) + 1
        message = f"not plain text ({error.reason}); save the file as UTF-8"
        raise SpecError([Problem(source, line, (), message)]) from None
    except yaml.MarkedYAMLError as error:
        raise SpecError([_syntax_problem(error, content, source)]) from None


def _syntax_problem(error: yaml.MarkedYAMLError, content: bytes, source: str) -> Problem:
    marks = [mark.line for mark in (error.context_mark, error.problem_mark) if mark]
    lines = content.splitlines()
    nearby = b"\n".join(lines[index] for index in marks if index < len(lines))
    context = error.context or ""
    if "nesting" in (error.problem or ""):  # libyaml's own look-ahead can get there first.
        fix = f"it is nested more than {limits.MAX_NESTING} levels deep, so flatten it"
    elif re.search(rb"(?m)^ *\t", nearby):
        fix = "indent with spaces, not tabs"
    elif b"\xc2\xa0" in nearby:
        fix = "replace the non-breaking spaces with plain ones"
    elif "escape" in (error.problem or "") or "hexdecimal" in (error.problem or ""):
        fix = "use / in paths, or 'single quotes' around backslashes"
    elif "flow" in context or "quoted" in context:
        fix = f"close the bracket or quote opened on line {marks[0] + 1}, and check its commas"
    else:
        fix = "check the indentation, put a space after each colon, and quote text that holds one"
    line = min(marks[-1] + 1, len(lines)) if marks else None
    return Problem(source, line, (), f"invalid YAML: {error.problem}; {fix}")


class _Builder:
    def __init__(self, events: Iterator[Any], source: str) -> None:
        self._events = events
        self._source = source
        self._anchors: dict[str, Node] = {}
        self._problems: list[Problem] = []
        self._warnings: list[Problem] = []

    def document(self) -> Document:
        root = Node(self._source, None, None)
        for event in self._events:
            if not isinstance(event, yaml.NodeEvent):
                continue
            node = self._node(event, ())
            if node.value is None:
                continue  # A stray `---` starts an empty document.
            if root.value is not None:
                raise self._fatal(event, (), "a second YAML document; keep one spec to a file")
            root = node
        return Document(root, self._problems, self._warnings)

    def _node(self, event: Any, key: KeyPath) -> Node:
        if isinstance(event, yaml.AliasEvent):
            if event.anchor not in self._anchors:
                raise self._fatal(event, key, f"no finished anchor &{event.anchor} comes before")
            node = replace(self._anchors[event.anchor])
            self._check_nesting(event, key, node.height)
            return node
        self._check_nesting(event, key, 0)
        if isinstance(event, yaml.ScalarEvent):
            node = Node(self._source, _line(event), self._scalar(event, key), event.value)
            node.chars = len(event.value)
        else:
            if event.tag not in (None, "!", _STANDARD_TAG + "map", _STANDARD_TAG + "seq"):
                self._report(event, key, f"the tag {event.tag} is not supported; remove it")
            is_mapping = isinstance(event, yaml.MappingStartEvent)
            node = self._mapping(event, key) if is_mapping else self._sequence(event, key)
        if event.anchor:
            self._anchors[event.anchor] = replace(node)
        return node

    def _scalar(self, event: Any, key: KeyPath) -> Any:
        tag = (event.tag or "").removeprefix(_STANDARD_TAG)
        if tag in ("str", "!") or (event.style and not tag):
            return event.value
        try:
            value = read_scalar(event.value)
        except ValueError as error:
            self._report(event, key, str(error))
            return event.value
        if tag == "float" and type(value) is int:
            return float(value)
        if tag and type(value) is not _SCALAR_TAGS.get(tag):
            self._report(event, key, f"the tag {event.tag} does not apply here; remove it")
        elif isinstance(value, str) and (advice := lookalike_advice(value)):
            self._warnings.append(Problem(self._source, _line(event), key, advice))
        return value

    def _sequence(self, start: Any, key: KeyPath) -> Node:
        items: list[Node] = []
        node = Node(self._source, _line(start), items)
        previous = None
        while not isinstance(event := next(self._events), yaml.SequenceEndEvent):
            if _is_split_thousand(previous, event):
                self._report(event, key, "a comma splits this number in two; write 1000 or 1_000")
            items.append(self._node(event, (*key, len(items))))
            self._count(node, items[-1], event, key)
            previous = event
        return node

    def _mapping(self, start: Any, key: KeyPath) -> Node:
        entries: dict[str, Node] = {}
        merged: dict[str, Node] = {}
        node = Node(self._source, _line(start), None)
        while not isinstance(event := next(self._events), yaml.MappingEndEvent):
            if not isinstance(event, yaml.ScalarEvent):
                raise self._fatal(event, key, "a key must be plain text")
            name = event.value
            child = self._node(next(self._events), (*key, name))
            child.line = _line(event)
            child.chars += len(name)
            self._count(node, child, event, key)
            if name == "<<" and not event.style:
                merged = self._merged_entries(child, event, key) | merged
            elif name in entries:
                message = f"given twice, first on line {entries[name].line}; remove one"
                self._report(event, (*key, name), message)
            else:
                if fix := _key_mistake(event, child):
                    self._report(event, (*key, name), fix)
                entries[name] = child
        node.value = merged | entries
        return node

    def _merged_entries(self, value: Node, event: Any, key: KeyPath) -> dict[str, Node]:
        entries: dict[str, Node] = {}
        for source in reversed(value.value if isinstance(value.value, list) else [value]):
            if isinstance(source.value, dict):
                entries |= source.value
            else:
                self._report(event, key, "`<<` merges a mapping or a list of mappings")
        return entries

    def _count(self, parent: Node, child: Node, event: Any, key: KeyPath) -> None:
        parent.values += child.values
        parent.chars += child.chars
        parent.height = max(parent.height, child.height + 1)
        if parent.values > limits.MAX_VALUES or parent.chars > limits.MAX_TEXT_CHARS:
            raise self._fatal(
                event,
                key,
                f"with aliases expanded, this passes the limit of {limits.MAX_VALUES:,} values or "
                f"{limits.MAX_TEXT_CHARS // 2**20} MiB of text; use a grid instead",
            )

    def _check_nesting(self, event: Any, key: KeyPath, height: int) -> None:
        if len(key) + height > limits.MAX_NESTING:
            message = f"nested more than {limits.MAX_NESTING} levels deep; flatten it"
            raise self._fatal(event, key[:4], message)

    def _report(self, event: Any, key: KeyPath, message: str) -> None:
        self._problems.append(Problem(self._source, _line(event), key, message))

    def _fatal(self, event: Any, key: KeyPath, message: str) -> SpecError:
        self._report(event, key, message)
        return SpecError(self._problems)


def _line(event: Any) -> int:
    return int(event.start_mark.line) + 1


def _key_mistake(event: Any, value: Node) -> str | None:
    if event.style or value.text != "":
        return None
    if ":" in event.value:
        return "put a space after the colon"
    if event.value.isdigit():
        return "a comma split a number, leaving this as a key; write 1000 or 0.5"
    return None


def _is_split_thousand(previous: Any, event: Any) -> bool:
    """Whether two list items are the halves of something like `1,024`."""
    return (
        isinstance(previous, yaml.ScalarEvent)
        and isinstance(event, yaml.ScalarEvent)
        and previous.value.isdigit()
        and re.fullmatch(r"0[0-9][0-9]", event.value) is not None
        and event.start_mark.index - previous.end_mark.index == 1  # type: ignore[union-attr]
    )
