"""Writes a fix's steps as one line that can be pasted into sh, cmd or PowerShell."""

from __future__ import annotations

import os
import re
import shlex
from collections.abc import Sequence

from accel_doctor.engine.model import SetEnv, Step

SHELL_TITLES = {"sh": "sh", "cmd": "cmd", "powershell": "PowerShell"}
_NOT_ON_WINDOWS = (
    "sudo",
    "sh",
    "systemctl",
    "ulimit",
    "lspci",
    "dmesg",
    "ps",
    "find",
    "srun",
    "/sbin/ldconfig",
)


def command_line(steps: Sequence[Step], shell: str = "sh") -> str | None:
    """None without steps, or when this shell's system lacks their programs."""
    if shell == "sh":
        return " && ".join(map(_posix_step, steps)) or None
    if not steps or any(step[0] in _NOT_ON_WINDOWS for step in steps):
        return None
    if shell == "cmd":
        return " && ".join(_cmd_step(step, alone=len(steps) == 1) for step in steps)
    # Windows PowerShell 5.1, which every Windows has, lacks &&.
    *earlier, line = map(_powershell_step, steps)
    for step in reversed(earlier):
        line = f"{step}; {line}" if step.startswith("$env:") else f"{step}; if ($?) {{ {line} }}"
    return line


def command_lines(steps: Sequence[Step], shells: Sequence[str]) -> dict[str, str]:
    """Shell -> line. Where all of them take the same line, only the first is given."""
    lines = {shell: line for shell in shells if (line := command_line(steps, shell))}
    return dict(list(lines.items())[:1]) if len(set(lines.values())) == 1 else lines


def shown_commands(steps: Sequence[Step], shells: Sequence[str]) -> list[str]:
    """The lines of a `Section`, which are headed by their shells where those differ."""
    lines = command_lines(steps, shells)
    shown = []
    for shell, line in lines.items():
        if len(lines) > 1:
            shown.append(f"In {SHELL_TITLES[shell]}:")
        shown.append(f"  {line}")
    return shown


def _posix_step(step: Step) -> str:
    if not isinstance(step, SetEnv):
        first, *rest = map(_posix_word, step)
        # Left bare, a program such as envs/lr=3/bin/python would be read as an assignment.
        return " ".join([f"'{first}'" if re.match(r"\w+=", first) else first, *rest])
    if step.value is None:
        return f"unset {step.name}"
    # An empty item would stand for the current folder.
    before = f'"${{{step.name}:+:${step.name}}}"' if step.prepend else ""
    return f"export {step.name}={_posix_word(step.value)}{before}"


def _posix_word(word: str) -> str:
    if word.isprintable():
        return shlex.quote(word)
    # Control characters must reach the command, but never the terminal.
    return "$'" + "".join(_escaped(byte) for byte in os.fsencode(word)) + "'"


def _escaped(byte: int) -> str:
    return chr(byte) if 32 <= byte < 127 and chr(byte) not in "'\\" else f"\\x{byte:02x}"


def _cmd_step(step: Step, alone: bool) -> str:
    if not isinstance(step, SetEnv):
        return " ".join(map(_cmd_word, step))
    value = step.value or ""
    # Before &&, a bare value would keep the blank.
    if alone and not step.prepend and re.fullmatch(r"[\w,.:\\/-]*", value, re.A):
        return f"set {step.name}={value}"
    before = f";%{step.name}%" if step.prepend else ""
    if re.search('[%"]', value):
        return "set " + re.sub(r'([%"^&|<>()])', r"^\1", f"{step.name}={value}") + before
    return f'set "{step.name}={value}{before}"'


def _cmd_word(word: str) -> str:
    if re.fullmatch(r"[\w.:\\/+=@-]+", word, re.A):
        return word
    # cmd expands %NAME% inside quotes too. A backslash before a quote has to be doubled.
    pieces = (re.sub(r'(\\*)("|\Z)', r"\1\1\2\2", piece) for piece in word.split("%"))
    return "^%".join(f'"{piece}"' for piece in pieces)


def _powershell_step(step: Step) -> str:
    if isinstance(step, SetEnv):
        if step.prepend:
            return f"$env:{step.name}={_powershell_text(f'{step.value};')}+$env:{step.name}"
        return f"$env:{step.name}={_powershell_text(step.value) if step.value else '$null'}"
    # A bare -a.b or -a:b is split in two, and a bare 1.10 is a number.
    bare = r"-[\w-]*|\d+|[A-Za-z.\\/][\w.:\\/+=-]*"
    words = [word if re.fullmatch(bare, word, re.A) else _powershell_text(word) for word in step]
    return " ".join(["&", *words] if words[0].startswith("'") else words)


def _powershell_text(text: str) -> str:
    return "'" + re.sub("(['‘’‚‛])", r"\1\1", text) + "'"
