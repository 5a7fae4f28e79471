"""The findings that accel-doctor's own pasted output shows, as checks of a ticket."""

from __future__ import annotations

from accel_doctor.engine.model import Fix, Json, Outcome, Rule, Verdicts
from accel_doctor.engine.parts import Check
from accel_doctor.engine.registry import Registry


def shown_checks(captures: dict[str, Json], registry: Registry) -> list[Check]:
    return [_check(found, registry) for found in captures.get("shown", {}).get("findings", ())]


def _check(found: Json, registry: Registry) -> Check:
    """Anyone can edit a paste, so its commands are not repeated as ours."""
    id_ = str(found.get("id"))
    rule = registry.rules.get(id_) or Rule(id_, "A finding that this release lacks", "", "", "")

    def as_shown() -> Verdicts:
        severity = found["severity"]
        yield rule.found(
            severity if severity in ("error", "warning") else "info",
            f"{rule.title}.",
            ["The output of accel-doctor in this ticket shows it, with its evidence."],
            Fix(
                "follow the fix in that output; this explains it",
                [["accel-doctor", "explain", id_]],
            ),
        )

    return Check(rule, as_shown, (), ("triage",), Outcome.not_applicable(""))
