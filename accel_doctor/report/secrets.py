"""The shapes by which a secret is recognised. They are the second line of defence: the first is
that a user's text is not kept."""

from __future__ import annotations

import re
from collections.abc import Callable

from accel_doctor.engine.literals import without_literals

_SHAPES = "|".join(
    (
        r"(?<=://)(?:[^/\s@:]{1,200}:[^\s'\"]{0,200}|[^/\s@]{1,200})(?=@[\w<])",  # in a URL
        r"(?<![A-Za-z0-9])(?:hf_|gh[pousr]_|github_pat_|glpat-|sk-|xox[a-z]-|pypi-|nvapi-)[\w-]{12,}",
        r"(?:AKIA|ASIA)[0-9A-Z]{16}",
        r"(?<![\w-])eyJ[\w-]{8,}\.[\w.-]+",
        r"(?<=[Bb]earer )[\w.~+/=-]{8,}",
        r"(?<![\w])[0-9a-f]{32,}(?![\w])",
        # Long and random-looking, but not a C++ symbol, which starts with an underscore.
        r"(?<![\w])(?=[a-z0-9]*[A-Z])(?=[A-Z0-9]*[a-z])(?=[A-Za-z]*\d)[A-Za-z0-9]{32,}(?![\w])",
    )
)
_NAME = r"(?:token|secret|passw(?:or)?d|passphrase|(?:api|access|private)[_ -]?key|credentials?)"
_QUOTE = r"""\\?['"]"""
# Each has two groups: what stays, and the secret after it.
_LABELLED = (
    rf"""(authorization(?:{_QUOTE})? ?[:=] ?(?:{_QUOTE})?(?:[a-z]{{3,10}} )?)([^\s'"\\]+)""",
    rf"""((?:{_NAME}(?:{_QUOTE})?\]? *[=:]?|(?:key|auth|pwd|pass) *=) *[bf]?{_QUOTE})"""
    r"""(?![,:)\]}\s=])([^'"\\\n]{1,500})(?=\\?['"]|$)""",
    rf"""({_NAME}['"]? ?[=:] ?|--[\w-]{{0,40}}(?:token|secret|password|key) )([^\s'"\\&:;,=]+)""",
    r"""(\b(?:login|sshpass)\b[^\n|&;]{0,200}? -p ?['"]?)([^\s'"]+)""",
)
_SOURCE_LINE = r"""(File "[^\n]{1,500}", line \d+[^\n]*\n +|:\d+: \w*Warning: [^\n]*\n  )([^\n]+)"""


def without_secrets(text: str, alias: Callable[[str], str]) -> str:
    def replaced(secret: str) -> str:
        return secret if secret.startswith(("<", "…")) else alias(secret)

    def source(match: re.Match[str]) -> str:
        return match[0] if match[2].startswith("File ") else match[1] + without_literals(match[2])

    text = re.sub(_SOURCE_LINE, source, text) if "\n " in text else text
    text = re.sub(_SHAPES, lambda match: replaced(match[0]), text)
    for pattern in _LABELLED:
        text = re.sub(pattern, lambda match: match[1] + replaced(match[2]), text, flags=re.I)
    return text
