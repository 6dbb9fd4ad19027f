"""Reading YAML into a tree.

It is built from the parser's events, so that limits apply before anything is expanded.
"""

import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import yaml

from orchestrator.spec import limits
from orchestrator.spec.problems import MOST_SHOWN, KeyPath, Problem, SpecError
from orchestrator.spec.scalars import hidden_character, lookalike_advice, read_scalar
from orchestrator.spec.syntax import encoding_problem, syntax_problem
from orchestrator.spec.tree import Document, Node

_STANDARD_TAG = "tag:yaml.org,2002:"
_SCALAR_TAGS = {"int": int, "float": float, "bool": bool, "null": type(None)}
_TOO_MUCH = (
    f"with aliases expanded, this passes the limit of {limits.MAX_VALUES:,} values or "
    f"{limits.MAX_TEXT_CHARS // 2**20} MiB of text; use a grid instead"
)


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
        if len(content) > 2 * limits.MAX_VALUES:  # A value and its comma take two bytes.
            _check_written_values(yaml.parse(content, Loader=yaml.CSafeLoader), source)
        return _Builder(yaml.parse(content, Loader=yaml.CSafeLoader), source).document()
    except yaml.reader.ReaderError as error:
        raise SpecError([encoding_problem(error, content, source)]) from None
    except yaml.MarkedYAMLError as error:
        raise SpecError([syntax_problem(error, content, source)]) from None


def _check_written_values(events: Iterator[Any], source: str) -> None:
    """Counting is several times quicker than building, so a huge file is counted first."""
    count, shares = 0.0, [1.0]  # In a mapping, a key and its value count as one.
    for event in events:
        if isinstance(event, yaml.CollectionEndEvent):
            shares.pop()
        elif isinstance(event, yaml.NodeEvent):
            count += shares[-1]
            if count > limits.MAX_VALUES:
                raise SpecError([Problem(source, _line(event), (), _TOO_MUCH)])
            if isinstance(event, yaml.CollectionStartEvent):
                shares.append(0.5 if isinstance(event, yaml.MappingStartEvent) else 1.0)
                if len(shares) > limits.MAX_NESTING + 2:
                    return  # The builder refuses that, and names the key.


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
                raise self._fatal(event, (), "a second YAML document; keep one to a file")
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
            self._warn(event, key, advice)
        elif " - " in event.value and event.end_mark.line > event.start_mark.line:
            self._warn(event, key, "the next line is read as part of this value; align its dash")
        elif not event.value and key[:1] == ("cases",):
            self._warn(event, key, "has no value, so it is null; write null if you mean that")
        return value

    def _sequence(self, start: Any, key: KeyPath) -> Node:
        items: list[Node] = []
        node = Node(self._source, _line(start), items)
        previous, spaced, doubtful = None, False, None
        while not isinstance(event := next(self._events), yaml.SequenceEndEvent):
            if not (joined := _joined_by_comma(previous, event)):
                spaced = previous is not None
            elif re.fullmatch(r"[-+]?[0-9]+,0[0-9]{2}(\.[0-9]*)?", joined):
                self._report(event, key, "a comma splits this number in two; write 1000 or 1_000")
            elif re.fullmatch(r"[-+]?[0-9]{1,3},[0-9]+", joined):
                doubtful = joined
            items.append(self._node(event, (*key, len(items))))
            self._count(node, items[-1], event, key)
            previous = event
        if spaced and doubtful:  # Alone, [1,500] is as plainly two numbers as [128,256] is.
            message = f"`{doubtful}` is read as two numbers; add a space, or write 1500 or 1.5"
            self._warn(start, key, message)
        return node

    def _mapping(self, start: Any, key: KeyPath) -> Node:
        entries: dict[str, Node] = {}
        merged: dict[str, Node] = {}
        node = Node(self._source, _line(start), None)
        while not isinstance(event := next(self._events), yaml.MappingEndEvent):
            if not isinstance(event, yaml.ScalarEvent):
                raise self._fatal(
                    event, key, "a key must be plain text; a spec has no {{ templates }}"
                )
            name = event.value
            child = self._node(next(self._events), (*key, name))
            child.line = _line(event)
            child.chars += len(name)
            self._count(node, child, event, key)
            if name == "<<" and not event.style:
                for each, value in self._merged_entries(child, event, key).items():
                    merged.setdefault(each, value)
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
            raise self._fatal(event, key, _TOO_MUCH)

    def _check_nesting(self, event: Any, key: KeyPath, height: int) -> None:
        if len(key) + height > limits.MAX_NESTING:
            message = f"nested more than {limits.MAX_NESTING} levels deep; flatten it"
            raise self._fatal(event, key[:4], message)

    def _report(self, event: Any, key: KeyPath, message: str) -> None:
        self._problems.append(Problem(self._source, _line(event), key, message))

    def _warn(self, event: Any, key: KeyPath, message: str) -> None:
        if len(self._warnings) < MOST_SHOWN:
            self._warnings.append(Problem(self._source, _line(event), key, message))

    def _fatal(self, event: Any, key: KeyPath, message: str) -> SpecError:
        self._report(event, key, message)
        return SpecError(self._problems)


def _line(event: Any) -> int:
    return int(event.start_mark.line) + 1


def _key_mistake(event: Any, value: Node) -> str | None:
    if event.style:
        return None
    if (fix := hidden_character(event.value)) or value.text != "":
        return fix
    if ":" in event.value:
        return "put a space after the colon"
    if "=" in event.value:
        return "write `key: value`, not `key=value`"
    if event.value.isdigit():
        return "a comma split a number, or this is a set; write 1000, 0.5 or [1, 2]"
    return None


def _joined_by_comma(previous: Any, event: Any) -> str | None:
    """Two unquoted list items as they were typed, if no space parts them, as in `1,024`."""
    for each in (previous, event):
        if not isinstance(each, yaml.ScalarEvent) or each.style:
            return None
    if event.start_mark.index - previous.end_mark.index != 1:
        return None
    return f"{previous.value},{event.value}"
