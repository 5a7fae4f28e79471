"""The report for a ticket. Text from the machine stays text: no link or mention comes alive."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence

from accel_doctor.engine.model import Json
from accel_doctor.report.text import RISK_NOTES, checked_nothing, printable, tally


def render(report: Json) -> str:
    is_reply = "ticket" in report["captures"]
    status = "undetermined" if checked_nothing(report) else report["status"]
    blocks = [f"## accel-doctor: {'triage' if is_reply else status}", tally(report)]
    for section in report["sections"]:
        blocks += [
            _fenced(line.strip()) if line.startswith("  ") else _plain(line)
            for line in section["lines"]
        ]
        blocks += [_table(section["columns"], section["rows"])] if section["rows"] else []
    for finding in report["findings"]:
        blocks += _finding(finding)
    if is_reply:
        return "\n\n".join(blocks) + "\n"
    checks = [[check["id"], check["outcome"], check["reason"]] for check in report["checks"]]
    table = _table(["Check", "Outcome", "Reason"], checks)
    blocks.append(f"<details><summary>All checks</summary>\n\n{table}\n\n</details>")
    return "\n\n".join(blocks) + "\n"


def _finding(finding: Json) -> Iterator[str]:
    note = " (ignored)" if finding["ignored"] else ""
    yield f"### {finding['severity']}: `{finding['id']}`{note}"
    yield _plain(finding["summary"])
    if finding["evidence"]:
        yield _fenced("\n".join(finding["evidence"]))
    for position, fix in enumerate(finding["fixes"]):
        label = "Or" if position else "Fix"
        yield f"**{label}:** {_plain(fix['description'])}{RISK_NOTES.get(fix['risk'], '')}"
        if fix["command"]:
            yield _fenced(fix["command"], fix.get("shell", "sh"))


def _plain(text: str) -> str:
    # A backslash does not stop a mention, an issue number or a bare link. A code span does.
    pieces = re.split(r"(?<![^\s`])([^\s`]*(?:[@#<]|://|www\.)[^\s`]*)", printable(text))
    return "".join(
        f"`{piece.replace('|', '¦')}`" if odd % 2 else re.sub(r"([\\`*_\[\]|~&$])", r"\\\1", piece)
        for odd, piece in enumerate(pieces)
    )


def _fenced(text: str, language: str = "") -> str:
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
    body = "\n".join(map(printable, text.split("\n")))
    return f"{fence}{language}\n{body}\n{fence}"


def _table(columns: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    from tabulate import tabulate

    cells = [[_plain(cell) for cell in row] for row in rows]
    # Cells are not padded: one long reason would multiply the size of a ticket.
    return tabulate(cells, [*map(_plain, columns)], "github", disable_numparse=True, stralign=None)
