"""Fits a table to the width of a terminal. Import it only to print one: tabulate loads slowly."""

from __future__ import annotations

import textwrap
from collections.abc import Collection, Iterable, Sequence
from itertools import zip_longest
from typing import Any

from tabulate import tabulate
from wcwidth import wcswidth, wcwidth

from accel_doctor.report.text import printable

_GAP = 2
_LONGEST_NAME = 32  # A word up to this length, such as a finding id, is not taken for a path.

Row = list[str]


def table_lines(
    columns: Sequence[str],
    rows: Iterable[Sequence[str]],
    width: int | None,
    beneath: Collection[str] = (),
) -> tuple[list[str], list[str]]:
    """The lines of the heading and of the body. With no width, each row is one line.

    In a table that is too wide, the columns named in `beneath` go beneath each row, and the others
    wrap between words. A cell with a word that is too long for that, such as a path, goes beneath
    its row as well.
    """
    heading, *body = _rectangular([columns, *rows])
    if width is None or _total(_widths([heading, *body])) <= width:
        lines = _aligned([heading, *body])
        return lines[:1] if columns else [], lines[1:]

    kept = [index for index, name in enumerate(heading) if name not in beneath] or [0]
    limits = _word_limits([[row[index] for index in kept] for row in (heading, *body)], width)
    in_columns, details = [[heading[index] for index in kept]], [list[str]()]
    for row in body:
        fitting = [i for i, limit in zip(kept, limits) if _longest_word(row[i]) <= limit]
        in_columns.append([row[index] if index in fitting else "" for index in kept])
        moved = [(heading[i], cell) for i, cell in enumerate(row) if i not in fitting]
        details.append([line for name, cell in moved for line in _detail(name, cell, width)])

    widths = _column_widths(in_columns, limits, width)
    wrapped = [_wrapped(row, widths) for row in in_columns]
    aligned = iter(_aligned([line for row in wrapped for line in row]))
    blocks = [[next(aligned) for _ in row] + below for row, below in zip(wrapped, details)]
    return blocks[0] if columns else [], [line for block in blocks[1:] for line in block if line]


def _rectangular(rows: list[Sequence[str]]) -> list[Row]:
    count = max(map(len, rows))
    return [[*map(printable, row), *[""] * (count - len(row))] for row in rows]


def _aligned(rows: list[Row]) -> list[str]:
    # The heading is passed as a row, since tabulate makes a column wider than its heading.
    return tabulate(rows, tablefmt="plain", disable_numparse=True).split("\n")


def _widths(rows: list[Row]) -> list[int]:
    return [max(map(wcswidth, column)) for column in zip(*rows)]


def _total(widths: Sequence[int]) -> int:
    return sum(widths) + _GAP * (len(widths) - 1)


def _longest_word(cell: str) -> int:
    return max(map(wcswidth, cell.split()), default=0)


def _narrowed(wanted: Sequence[int], least: Sequence[int], width: int) -> list[int]:
    """Takes from the widest columns until the table fits, or each is as narrow as it may be."""
    for most in range(width, 0, -1):
        widths = [max(low, min(high, most)) for high, low in zip(wanted, least)]
        if _total(widths) <= width:
            return widths
    return list(least)


def _word_limits(rows: list[Row], width: int) -> list[int]:
    """For each column, the longest word that it has room for."""
    longest = [max(map(_longest_word, column)) for column in zip(*rows)]
    least = [min(length, _LONGEST_NAME) for length in longest[:-1]]
    return _narrowed(longest, [*least, min(_longest_word(rows[0][-1]), _LONGEST_NAME)], width)


def _column_widths(rows: list[Row], limits: list[int], width: int) -> list[int]:
    longest = [max(map(_longest_word, column)) for column in zip(*rows)]
    return _narrowed(_widths(rows), [min(pair) for pair in zip(longest, limits)], width)


def _wrap(text: str, width: int, **options: Any) -> list[str]:
    """textwrap counts characters, so a wide one is followed by a filler while it is wrapped."""
    if not text.isascii():
        text = "".join(char + "\0" if wcwidth(char) == 2 else char for char in text)
    lines = textwrap.wrap(text, max(width, 1), break_on_hyphens=False, **options)
    return [line.replace("\0", "") for line in lines] or [""]


def _wrapped(row: Row, widths: list[int]) -> list[Row]:
    cells = [[c] if wcswidth(c) <= width else _wrap(c, width) for c, width in zip(row, widths)]
    return [list(line) for line in zip_longest(*cells, fillvalue="")]


def _detail(name: str, cell: str, width: int) -> list[str]:
    """A cell beneath its row. A path is never broken, so that it can be copied."""
    if cell in ("", "-"):
        return []
    lines = _wrap(
        f"{name}: {cell}" if name else cell,
        width,
        initial_indent="  ",
        subsequent_indent="    ",
        break_long_words=False,
    )
    # A long path gives up its indent before it lets the terminal wrap it.
    return [line if wcswidth(line) <= width else line.lstrip() for line in lines]
