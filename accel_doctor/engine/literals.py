"""Finds the values in a line of someone's source, command or log. Any of them may be a secret."""

from __future__ import annotations

import re
from collections.abc import Iterator

Span = tuple[int, int]

GAP = "…"
# An apostrophe opens no literal. One that a cut line leaves open runs to its end.
_LITERAL = re.compile(r"""(?<!\w)[fbruFBRU]{0,2}(\"\"\"|'''|["'])((?:\\.|(?!\1).)*)(?:\1|$)""")
_OPTION = re.compile(
    r"(?<![\w-])(?:--[\w.-]+|-[A-Za-z])[ =](?!-)(\S+)|(?<![^\s'\"])-[a-z](\w{4,}\S*)"
)
_ASSIGNED = re.compile(r"""(?<!\w)(\w+) ?=(?!=) ?([^\s"'&;,()\[\]{}][^\s"'&;,)\]}]*)""")
_HARMLESS = re.compile(
    r"(?:cuda|xpu|npu)(?::\S{1,12})?|cpu|mps|meta|(?:sm|compute)_\d+[af]?|[A-Z]+_VISIBLE_DEVICES|"
    r"-?\d{1,3}(?:[., ]+\d{1,3})*|True|False|None|.?"
)
_NUMBERED = ("pid", "error", "errno", "code", "rank")


def is_harmless(value: str) -> bool:
    return bool(_HARMLESS.fullmatch(value))


def literals(line: str, start: int = 0, end: int | None = None) -> Iterator[tuple[int, Span]]:
    """For each string literal, where it starts and what is between its quotes."""
    for match in _LITERAL.finditer(line, start, len(line) if end is None else end):
        yield match.start(), match.span(2)


def bare_values(line: str) -> Iterator[Span]:
    """What follows an option or an equals sign without quotes."""
    for match in _OPTION.finditer(line):
        yield match.span(match.lastindex or 1)
    for match in _ASSIGNED.finditer(line):
        if not (match[1] in _NUMBERED and match[2].isdigit()):
            yield match.span(2)


def without_literals(source: str) -> str:
    """A line of Python with no comment, and no string but those that name a device."""
    pieces, done = [], 0
    for opening, (start, end) in literals(source):
        if "#" in source[done:opening]:
            break
        value = source[start:end]
        pieces += [source[done:start], value if is_harmless(value) else GAP]
        done = end
    return "".join([*pieces, source[done:].partition("#")[0]]).rstrip()
