"""Parses a script or a notebook, and maps nodes back to the user's own lines."""

from __future__ import annotations

import ast
import json
import os
import re
import sys
from functools import cache
from typing import NamedTuple

from accel_doctor.engine.inputs import read_file
from accel_doctor.engine.model import UsageError
from accel_doctor.scripts.magics import Line, as_python, has_prompts, parse_quietly

_MAX_NOTEBOOK_MIB, _MAX_CODE_CHARACTERS = 200, 2_000_000
_CELL_TYPES = ("code", "markdown", "raw", "heading")


class Script(NamedTuple):
    tree: ast.Module
    lines: list[str]
    places: list[tuple[int | None, int]]  # for each line: its notebook cell, and its number there

    def edited(self, node: ast.expr, text: str) -> str:
        """The node's line or lines, with this text in its place."""
        before = self.lines[node.lineno - 1].encode()[: node.col_offset]
        after = self.lines[(node.end_lineno or node.lineno) - 1].encode()[node.end_col_offset :]
        return (before.decode(errors="replace") + text + after.decode(errors="replace")).strip()

    def text_of(self, node: ast.expr) -> str:
        if node.lineno != node.end_lineno:
            return ast.unparse(node)
        line = self.lines[node.lineno - 1].encode()
        return line[node.col_offset : node.end_col_offset].decode(errors="replace")


@cache
def load_script(path: str) -> Script:
    text = read_file(os.path.expanduser(path), _MAX_NOTEBOOK_MIB)
    is_notebook = path.lower().endswith(".ipynb") or bool(
        re.match(r'\s*\{\s*"(cells|metadata)"', text)
    )
    cells: dict[int | None, str] = _cells(path, text) if is_notebook else {None: text}
    if sum(map(len, cells.values())) > _MAX_CODE_CHARACTERS:
        raise UsageError(
            f"{path!r} is beyond the limit of {_MAX_CODE_CHARACTERS:,} characters of code."
        )
    script = Script(ast.Module([], []), [], [])
    for cell, code in cells.items():
        lines = re.split(r"\r\n?|\n", code.encode(errors="replace").decode())
        tree, lines = _parsed(path, cell, lines)
        script.tree.body.extend(ast.increment_lineno(tree, len(script.lines)).body)
        script.lines.extend(lines)
        script.places.extend((cell, number + 1) for number in range(len(lines)))
    return script


def _cells(path: str, text: str) -> dict[int | None, str]:
    try:
        cells = list(enumerate(json.loads(text)["cells"], 1))
        for number, cell in cells:
            if cell["cell_type"] not in _CELL_TYPES:  # skipping it could pass code unread
                raise UsageError(f"{path}, cell {number}: unknown cell_type {cell['cell_type']!r}.")
        return {n: "".join(cell["source"]) for n, cell in cells if cell["cell_type"] == "code"}
    except ValueError as error:
        raise UsageError(f"{path!r} is a notebook with broken JSON: {error}.") from None
    except (LookupError, TypeError, RecursionError):
        raise UsageError(f"{path!r} is not a notebook of format 4.") from None


def _parsed(path: str, cell: int | None, lines: list[str]) -> tuple[ast.Module, list[str]]:
    """The tree, and the lines to which its positions refer."""
    where = path if cell is None else f"{path}, cell {cell}"
    if number := next((n for n, line in enumerate(lines, 1) if "\0" in line), 0):
        raise UsageError(f"{where}, line {number}: Python does not allow a NUL character.")
    for with_magics in [False] if cell is None else [has_prompts(lines), True]:
        attempt = as_python(lines) if with_magics else [Line(line, line) for line in lines]
        try:
            tree = parse_quietly("\n".join(line.python for line in attempt))
            return tree, [line.shown for line in attempt]
        except SyntaxError as error:
            python = "{}.{}".format(*sys.version_info)
            problem = f"line {error.lineno}: syntax error for Python {python}: {error.msg}"
        except (RecursionError, MemoryError, ValueError):
            problem = "its nesting or one of its numbers is beyond the limit of Python's parser"
    raise UsageError(f"{where}, {problem}.")
