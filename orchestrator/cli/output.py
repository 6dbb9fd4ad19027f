"""Prints text, tables and JSON. Users' text is never read as markup or as terminal codes."""

import json
import os
import re
import sys
from collections.abc import Collection, Iterable, Mapping, Sequence
from datetime import datetime
from typing import IO, Any

from rich.console import Console
from rich.table import Table
from rich.text import Text

from orchestrator.model.formatting import without_colours

_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")
_LEAST_WRAPPED = 16
_UNLIMITED_WIDTH = 100_000
_STATUS_STYLES = {"ok": "green", "finished": "green", "skipped": "yellow", "running": "cyan"}


class Terminal(Console):
    def say(self, text: str, style: str = "") -> None:
        self.print(plain(text, style))

    def on_broken_pipe(self) -> None:
        _discard_output(self.file)


def _discard_output(file: IO[str]) -> None:
    """Lets the command finish, with its true exit code, after `| head` closes the pipe."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), file.fileno())


def make_console(*, stderr: bool = False) -> Terminal:
    console = Terminal(stderr=stderr, markup=False, highlight=False, emoji=False, soft_wrap=True)
    if not console.is_terminal:
        console.width = _UNLIMITED_WIDTH  # A pipe gets whole lines, for grep.
    return console


def plain(text: str, style: str = "") -> Text:
    return Text(_CONTROL.sub("\ufffd", without_colours(text).replace("\r\n", "\n")), style)


def status_text(status: str) -> Text:
    return Text(status, _STATUS_STYLES.get(status, "red"))


def print_error(message: str) -> None:
    make_console(stderr=True).say(message, "red")


def print_table(
    console: Console,
    headers: Sequence[str],
    rows: Iterable[Sequence[str | Text]],
    *,
    right: Collection[str] = (),
    wrapping: Collection[str] = (),
) -> None:
    """Leaves out the columns that are empty in every row."""
    cells = [[plain(cell) if isinstance(cell, str) else cell for cell in row] for row in rows]
    used = [index for index in range(len(headers)) if any(row[index] for row in cells)]
    table = Table(box=None, pad_edge=False, header_style="bold")
    for index in used:
        header = headers[index]
        table.add_column(
            header,
            justify="right" if header in right else "left",
            no_wrap=header not in wrapping,
            overflow="fold",
        )
    for row in cells:
        table.add_row(*(row[index] for index in used))
    widths = {
        headers[index]: max(len(headers[index]), *(row[index].cell_len for row in cells))
        for index in used
    }
    # On a narrow terminal lines run over, where rich would drop whole columns.
    least = sum(
        2 + (min(width, _LEAST_WRAPPED) if header in wrapping else width)
        for header, width in widths.items()
    )
    for segments in console.render_lines(
        table, console.options.update_width(max(console.width, least)), pad=False
    ):
        line = Text.assemble(*((segment.text, segment.style or "") for segment in segments))
        line.rstrip()
        console.print(line)


def print_json_lines(lines: Iterable[Mapping[str, Any]]) -> None:
    print_lines(map(json.JSONEncoder(default=datetime.isoformat, allow_nan=False).encode, lines))


def print_lines(lines: Iterable[str]) -> None:
    try:
        sys.stdout.writelines(f"{line}\n" for line in lines)
        sys.stdout.flush()
    except BrokenPipeError:
        _discard_output(sys.stdout)


def print_warnings(warnings: Sequence[str]) -> None:
    for warning in warnings[:10]:
        make_console(stderr=True).say(f"Warning: {warning}", "yellow")
