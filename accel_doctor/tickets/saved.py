"""Opens a report that this or an earlier release saved."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from accel_doctor.engine.model import Json, UsageError
from accel_doctor.report.build import SCHEMA_VERSION

LIMIT_MIB = 64
_LIMIT_DEPTH = 100
_OUR_KEYS = r'"captures"\s*:\s*\{|"tool_version"\s*:[^{}]{1,99}"created"'
_BARE_REPORT = r'[\ufeff\s]*\{\s*"schema_version"[^,]*(?:\}|,\s*"(?:findings|devices|captures)")'
_PARTS = {"captures": dict, "findings": list, "devices": list}


def looks_like_report(text: str, name: str) -> bool:
    """A log of JSON lines is text, whatever its name."""
    begins_as_json = text.lstrip("\ufeff \t\r\n")[:1] in ("{", "[")
    in_lines = re.match(r"\s*\{[^\n]*\}[ \t]*\r?\n\s*\S", text)
    if '"schema_version"' in text:  # which other programs have too
        bare = re.match(_BARE_REPORT, text)
        is_json = begins_as_json and (bare or name.lower().endswith(".json'"))
        return bool(re.search(_OUR_KEYS, text) or (is_json and not in_lines))
    if re.match(r'\s*\{\s*"captures"|\s*(?:\[\s*|\{\s*"\w*"\s*:\s*){100}', text):
        return True
    return name.lower().endswith(".json'") and begins_as_json and not in_lines


def split_report(text: str, name: str) -> tuple[str, Json]:
    """The report in a text, and the words around it."""
    if not text.lstrip().startswith(("{", "[")) or "\xa0" in text:
        from accel_doctor.tickets.cleaning import unquoted

        text = unquoted(text)
    opening = re.search(r'\{\s*"(?:schema_version|captures)"', text) or re.search(r"[{\[]", text)
    start = opening.start() if opening else 0
    if text.lstrip().startswith("{"):
        start = text.index("{")
    too_deep = UsageError(f"{name} is nested beyond the limit of {_LIMIT_DEPTH} levels.")
    try:
        report, end = json.JSONDecoder(parse_constant=lambda _: None).raw_decode(text, start)
    except RecursionError:
        raise too_deep from None
    except ValueError as error:
        cut = getattr(error, "pos", 0) >= len(text.rstrip("`\r\n ")) or "Unterm" in str(error)
        advice = " It was cut short: ask for the whole file." if cut else ""
        raise UsageError(f"{name} is broken JSON: {error}.{advice}") from None
    if _is_too_deep(report):
        raise too_deep
    return text[:start] + "\n" + text[end:], _checked(report, name)


@contextmanager
def refusing_damage(name: str) -> Iterator[None]:
    """For an edited value that passes through its parser, and fails only when it is shown."""
    try:
        yield
    except (TypeError, AttributeError) as error:
        raise UsageError(f"{name} is damaged: a capture has a wrong type ({error}).") from None


def _is_too_deep(value: Any) -> bool:
    level = [value] if isinstance(value, (dict, list)) else []
    for _ in range(_LIMIT_DEPTH):
        level = [
            item
            for parent in level
            for item in (parent.values() if type(parent) is dict else parent)
            if type(item) is dict or type(item) is list
        ]
        if not level:
            return False
    return True


def _checked(report: Any, name: str) -> Json:
    version = report.get("schema_version") if isinstance(report, dict) else None
    if version is None:
        raise UsageError(f"{name} is JSON, but not a report: it has no schema_version.")
    if type(version) is not int or version < 1:
        raise UsageError(
            f"{name} is JSON, but not a report as accel-doctor saves it: its schema_version is "
            f"{json.dumps(version)[:40]}, and not a whole number such as {SCHEMA_VERSION}."
        )
    if version > SCHEMA_VERSION:
        raise UsageError(
            f"{name} has the newer schema version {version}, and this release reads up to "
            f"{SCHEMA_VERSION}. Upgrade accel-doctor."
        )
    for key, kind in _PARTS.items():
        part = report.get(key)
        items = part.values() if isinstance(part, dict) else part or ()
        if not isinstance(part, kind) or not all(isinstance(item, dict) for item in items):
            raise UsageError(f"{name} is a damaged report: its {key} are absent or malformed.")
    return dict(report)
