"""Turns a notebook cell into plain Python, line for line, as IPython would run it."""

from __future__ import annotations

import ast
import re
import warnings
from collections.abc import Iterator
from itertools import takewhile
from typing import NamedTuple

_PYTHON_CELL_MAGICS = {"time", "timeit", "capture", "prun"}
_PROMPT = r"^(>>>|\.\.\.|In \[\d+\]:|\s*\.{3,}:)( |$)"
# IPython runs these without their %, on a line that is no Python.
_AUTOMAGICS = (
    "autoreload|cat|cd|clear|conda|config|copy|cp|debug|echo|env|history|less|ll|load|load_ext|ls|"
    "mamba|man|matplotlib|micromamba|mkdir|more|mv|pdb|pip|prun|pwd|reload_ext|ren|reset|rm|rmdir|"
    "run|set_env|store|tensorboard|time|timeit|uv|who|whos"
)
_ESCAPED = r"(?P<target>[\w.,:\[\]'\"() ]+=\s*(?=[!%]))?(?P<line>[!%?,;/].*|[\w.*]+\?+)"
_RUNS_CODE = r"%(time|timeit|prun)\s+(?:-[nrplsTD]\s*\S+\s+|--?[a-z][\w-]*\s+)*(.+)"
_TOKEN = re.compile(r"""\\.|'''|\"\"\"|['"#()\[\]{}]""")
_UNKNOWN_CALL = "__import__('subprocess').run()"


class Line(NamedTuple):
    python: str
    shown: str  # for a finding; it is `python` wherever a corrected line may be made from it


def has_prompts(lines: list[str]) -> bool:
    """Whether the cell was pasted from a console. `In [1]: x = 1` parses as Python all the same."""
    return bool(re.match(_PROMPT, next(filter(str.strip, lines), "").lstrip()))


def as_python(lines: list[str]) -> list[Line]:
    """Empty for a cell in another language."""
    heads = takewhile(lambda line: line.lstrip().startswith("%%"), filter(str.strip, lines))
    cell_magics = {line.split()[0].removeprefix("%%") for line in heads}
    if not cell_magics <= _PYTHON_CELL_MAGICS:
        return []
    first = next(filter(str.strip, lines), "")
    margin = first[: len(first) - len(first.lstrip())]
    code = [line.removeprefix(margin) for line in lines]
    if has_prompts(lines):
        code = [re.sub(_PROMPT, "", line) for line in code]
    result = list(_without_magics(iter(code)))
    if "timeit" in cell_magics:  # what it assigns does not outlive it
        start = lines.index(first)
        body = [Line(f" {line.python}", f" {line.shown}") for line in result[start + 1 :]]
        return [*result[:start], Line("if unknown:", first), *body, Line(" pass", "")]
    return result


def _without_magics(lines: Iterator[str]) -> Iterator[Line]:
    state = _State()
    for line in lines:
        if not (state.at_start and _magic(line)):
            state.follow(line)
            yield Line(line, line)
            continue
        parts = [line]
        while parts[-1].endswith("\\") and (following := next(lines, None)) is not None:
            parts.append(following)
        whole = " ".join(part.removesuffix("\\") for part in parts)
        yield _magic(whole) or Line(whole, whole)
        yield from (Line("", part) for part in parts[1:])


def _magic(line: str) -> Line | None:
    text = line.strip()
    indent = line[: len(line) - len(line.lstrip())]
    if re.match(rf"({_AUTOMAGICS})\s+(?![-+*/|&:]?=|\()", text) and not _is_python(text):
        text = f"%{text}"
    if not (escaped := re.fullmatch(_ESCAPED, text)):
        return None
    target, magic = escaped["target"] or "", escaped["line"]
    if target and not _is_python(f"{target}0"):  # as in f(a, b=
        return None
    if setting := re.match(r"%(?:set_)?env\s+(\w+)\s*[= ]\s*(.*)", magic):
        value = "unknown" if re.search(r"[${]", setting[2]) else repr(setting[2])
        return Line(f"{indent}__import__('os').environ[{setting[1]!r}] = {value}", line)
    if timed := re.match(_RUNS_CODE, magic):
        # Only %time gives a value, and %timeit keeps what it assigns to itself.
        code = f"if unknown: {timed[2]}" if timed[1] == "timeit" else timed[2]
        if (timed[1] == "time" or not target) and _is_python(target + code):
            return Line(indent + target + code, indent + target + code)
    return Line(f"{indent}{target}{_UNKNOWN_CALL}", line)


def parse_quietly(code: str) -> ast.Module:
    """The user's invalid escapes are not ours to warn about."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return ast.parse(code)


def _is_python(code: str) -> bool:
    try:
        parse_quietly(code)
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return False
    return True


class _State:
    """Whether the next line starts a statement: only there can % or ! start a magic."""

    def __init__(self) -> None:
        self._depth, self._quote, self._continued = 0, "", False

    @property
    def at_start(self) -> bool:
        return not (self._depth or self._quote or self._continued)

    def follow(self, line: str) -> None:
        self._continued = line.endswith("\\")
        for token in _TOKEN.findall(line):
            if self._quote:
                self._quote = "" if token.startswith(self._quote) else self._quote
            elif token == "#":
                self._continued = False
                break
            elif token[0] in "'\"":
                self._quote = token
            elif token in "([{":
                self._depth += 1
            elif token in ")]}":
                self._depth = max(self._depth - 1, 0)
        if len(self._quote) == 1 and not self._continued:
            self._quote = ""
