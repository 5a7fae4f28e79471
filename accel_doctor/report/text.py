"""Wording that the terminal and Markdown share."""

from __future__ import annotations

from collections import Counter

from accel_doctor.engine.model import Json

RISK_NOTES = {"loses-work": " (ends running jobs)"}


def printable(text: str) -> str:
    """Escape codes and line breaks from the machine must not act on the reader's screen."""
    if text.isprintable():
        return text
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)


def checked_nothing(report: Json) -> bool:
    return not any(check["outcome"] in ("passed", "failed") for check in report["checks"])


def tally(report: Json) -> str:
    findings = Counter("ignored" if f["ignored"] else f["severity"] for f in report["findings"])
    checks = Counter(check["outcome"] for check in report["checks"])
    parts = [_counted(findings[level], level) for level in ("error", "warning") if findings[level]]
    if "ticket" in report["captures"]:  # most checks have nothing to look at
        return ", ".join(parts or ["No cause found"]) + "."
    if checked_nothing(report):
        parts = ["Nothing could be checked"]
    else:
        parts = [*(parts or ["No problems found"]), f"{_counted(checks['passed'], 'check')} passed"]
    parts += [
        f"{n} {kind}" for kind in ("undetermined", "ignored") if (n := (checks + findings)[kind])
    ]
    return ", ".join(parts) + "."


def one_line(report: Json) -> str:
    """The first of the worst findings, or how far the checks could look."""
    heeded = [finding for finding in report["findings"] if not finding["ignored"]]
    worst = next((f for f in heeded if f["severity"] == report["status"]), None)
    if not worst:
        return tally(report)
    cause = next((f for f in heeded if f["id"] == worst["caused_by"]), worst)
    return printable(f"{cause['id']}: {cause['summary']}")


def _counted(number: int, noun: str) -> str:
    return f"{number} {noun}{'' if number == 1 else 's'}"
