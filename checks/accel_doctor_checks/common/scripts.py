"""What a script does with devices, as far as reading it tells."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from accel_doctor.api import Finding, Fix, Json, Outcome, Rule, Severity, parser

_MOST_SHOWN = 20


class Trace(NamedTuple):
    """What the reader of a script noted. It is not `complete` if the reader had to give up."""

    path: str
    notes: list[Json]
    complete: bool
    devices: int | None  # how many a job here can use

    def of(self, kind: str) -> list[Json]:
        return [note for note in self.notes if note["kind"] == kind][:_MOST_SHOWN]

    def gaps(self) -> Iterator[Outcome]:
        if not self.complete:
            yield Outcome.undetermined("the script is too long or too deeply nested to follow")

    def finding(
        self,
        rule: Rule,
        severity: Severity,
        note: Json,
        summary: str,
        evidence: str,
        fallback_fix: str,
    ) -> Finding:
        """A finding at a note's line. Its fix is the corrected line, where the note has one."""
        where = f"{self.path}, {line_of(note)}" if note["cell"] else f"{self.path}:{note['line']}"
        change = (
            f"change {line_of(note)} to: {note['corrected']}" if note["corrected"] else fallback_fix
        )
        lines = [f"{line_of(note)}: {note['source']}", evidence]
        return rule.found(severity, f"{where}: {summary}", lines, Fix(change))


@parser("script")
def trace(capture: Json) -> Trace:
    return Trace(
        capture["path"],
        list(map(_in_full, capture["notes"])),
        capture["complete"],
        capture["count"],
    )


def _in_full(note: Json) -> Json:
    """The note with its string literals, unless this is a shared report, which has lost them."""
    nested = {key: _in_full(note[key]) for key in ("after", "set_at") if note.get(key)}
    return {**note, **note.get("private", {}), **nested}


def line_of(place: Json) -> str:
    if place["cell"]:
        return f"cell {place['cell']}, line {place['line']}"
    return f"line {place['line']}"
