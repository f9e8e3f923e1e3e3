"""Printing for people. Text from users and clusters never becomes markup or an escape sequence."""

import os
import sys
from collections.abc import Iterable, Sequence
from functools import cache
from typing import TYPE_CHECKING

from rules.text import printable

# Rich is a tenth of a command's start, and only a terminal needs it.
if TYPE_CHECKING:
    from rich.console import Console

# Rich takes a millisecond or two to lay out a row.
_MOST_FOLDED_ROWS = 100


@cache
def console(*, stderr: bool = False) -> "Console":
    from rich.console import Console

    return Console(stderr=stderr, markup=False, emoji=False, highlight=False)


def is_terminal(*, stderr: bool = False) -> bool:
    is_forced = any(map(os.getenv, ("FORCE_COLOR", "TTY_COMPATIBLE")))
    return (is_forced or (sys.stderr if stderr else sys.stdout).isatty()) and console(
        stderr=stderr
    ).is_terminal


def say(text: str = "", style: str = "", *, stderr: bool = False) -> None:
    """Prints `text`, keeping its line breaks and nothing else that a terminal would act on."""
    safe = "\n".join(printable(line) for line in text.split("\n"))
    if style and is_terminal(stderr=stderr):
        console(stderr=stderr).print(safe, style=style, soft_wrap=True)
    else:
        print(safe, file=sys.stderr if stderr else sys.stdout, flush=True)


def print_table(headings: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """A short table is folded to fit a terminal. In a pipe, a folded cell would defeat grep."""
    lines = [list(map(printable, row)) for row in rows]
    if sys.stdout.isatty() and len(lines) <= _MOST_FOLDED_ROWS:
        from rich.table import Column, Table

        table = Table(*(Column(each, overflow="fold") for each in headings), box=None, pad_edge=False)
        for line in lines:
            table.add_row(*line)
        console().print(table)
        return
    lines.insert(0, list(headings))
    widths = [max(map(_width, column)) for column in zip(*lines, strict=True)]
    print("\n".join("  ".join(map(_padded, line, widths)).rstrip() for line in lines), flush=True)


def _padded(cell: str, width: int) -> str:
    return cell + " " * (width - _width(cell))


def _width(text: str) -> int:
    if text.isascii():
        return len(text)
    from rich.cells import cell_len

    return cell_len(text)
