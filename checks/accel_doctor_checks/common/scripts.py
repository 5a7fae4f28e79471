"""What a script does with devices, as far as reading it tells."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from accel_doctor.api import Finding, Fix, Json, Outcome, Rule, Severity, parser

_SHOWN = 20


class Trace(NamedTuple):
    path: str
    notes: list[Json]
    complete: bool
    devices: int | None

    def of(self, kind: str) -> list[Json]:
        return [note for note in self.notes if note["kind"] == kind][:_SHOWN]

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
        otherwise: str,
    ) -> Finding:
        where = f"{self.path}, {line_of(note)}" if note["cell"] else f"{self.path}:{note['line']}"
        change = (
            f"change {line_of(note)} to: {note['corrected']}" if note["corrected"] else otherwise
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
    """A shared report has its lines without their string literals."""
    nested = {key: _in_full(note[key]) for key in ("after", "set_at") if note.get(key)}
    return {**note, **note.get("private", {}), **nested}


def line_of(place: Json) -> str:
    return f"cell {place['cell']}, " * bool(place["cell"]) + f"line {place['line']}"
