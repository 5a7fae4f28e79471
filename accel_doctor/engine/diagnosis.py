"""Runs checks on facts, and ranks what they find with the root cause first."""

from __future__ import annotations

from collections.abc import Collection, Iterable
from itertools import groupby
from typing import Any, NamedTuple

from accel_doctor.engine.model import Finding, Outcome, Section, SetEnv, describe_exception
from accel_doctor.engine.parts import Check, Topic, View
from accel_doctor.engine.resolver import Resolver

_SEVERITIES = ("error", "warning", "info")
_STATES = ("failed", "undetermined", "passed", "not-applicable")


class Diagnosis(NamedTuple):
    findings: list[Finding]
    outcomes: dict[str, Outcome]

    def health_of(self, vendor: str, index: int) -> str:
        """The word of the first finding that holds this device to be faulty, or "ok"."""
        about_it = (f.rule.health for f in self.findings if (vendor, index) in f.devices)
        return next(about_it, "ok")


class Ignored(NamedTuple):
    """The ids of the findings that the user accepts."""

    ids: Collection[str]


def judge(checks: Iterable[Check], resolver: Resolver) -> Diagnosis:
    findings: list[Finding] = []
    outcomes: dict[str, list[Outcome]] = {}
    for check in checks:
        verdicts = _call(check, resolver, (Finding, Outcome)) or [check.silence]
        findings += [verdict for verdict in verdicts if isinstance(verdict, Finding)]
        outcomes.setdefault(check.rule.id, []).extend(map(_as_outcome, verdicts))
    findings = _ordered(_joined(findings))
    firm = next((f for f in findings if f.severity != "info" and not f.tentative), None)
    for finding in [f for f in findings if f.rule.last_resort or f.tentative]:
        if cause := firm if finding.tentative else cause_of(finding, findings):
            findings.remove(finding)
            outcomes[finding.rule.id] = [Outcome.not_applicable(f"{cause.rule.id} is the cause")]
    worst = {
        id_: min(found, key=lambda outcome: _STATES.index(outcome.state))
        for id_, found in outcomes.items()
    }
    return Diagnosis(_causes_first(findings), worst)


def sections(part: View | Topic, resolver: Resolver, *leading: str) -> list[Section | Outcome]:
    """What a view or topic yields, then the reason if it lacked its facts or failed."""
    return _call(part, resolver, (Section,), *leading)


def cause_of(symptom: Finding, findings: Iterable[Finding]) -> Finding | None:
    for finding in findings:
        rule = finding.rule
        causes = (*symptom.rule.symptom_of, symptom.caused_by)
        explains = symptom.rule.is_among(rule.explains) or rule.is_among(causes)
        # A mere warning about the machine is no reason to drop the line that a job died with.
        is_too_weak = finding.severity == "info" or (
            finding.severity == "warning"
            and not finding.reported
            and _is_an_unexplained_error(symptom)
        )
        if explains and not is_too_weak and rule.id != symptom.rule.id:
            return finding
    return None


def _is_an_unexplained_error(finding: Finding) -> bool:
    return finding.rule.last_resort and finding.reported and finding.severity == "error"


def _call(
    part: Check | View | Topic, resolver: Resolver, kinds: tuple[type, ...], *leading: str
) -> list[Any]:
    arguments = resolver.arguments(part.needs)
    if isinstance(arguments, Outcome):
        return [arguments]
    results = []
    try:
        for result in part.function(*leading, *arguments) or ():
            if not isinstance(result, kinds):
                raise TypeError(f"it yielded a {type(result).__name__}")
            if isinstance(result, Finding):
                _refuse_unprintable(result)
            results.append(result)
    except (Exception, SystemExit) as error:
        results.append(
            Outcome.undetermined(f"{part.function.__name__} failed: {describe_exception(error)}")
        )
    return results


def _refuse_unprintable(finding: Finding) -> None:
    """Refused here, a bad finding costs one check. Later it would cost the whole report."""
    steps = (
        step[:2] if isinstance(step, SetEnv) else step
        for fix in finding.fixes
        for step in fix.steps
    )
    words = (word for step in steps for word in step if word is not None or isinstance(step, list))
    for text in (finding.summary, *finding.evidence, *words):
        if not isinstance(text, str):
            raise TypeError(f"its finding holds {text!r}, which is no text")


def _as_outcome(verdict: Finding | Outcome) -> Outcome:
    if isinstance(verdict, Outcome):
        return verdict
    return Outcome("passed" if verdict.severity == "info" else "failed", verdict.summary)


def _joined(findings: list[Finding]) -> list[Finding]:
    """An error message and the facts that prove it make one finding, worded from the facts."""
    joined = list(findings)
    for message in (finding for finding in findings if finding.reported):
        if proof := next((f for f in joined if f.rule == message.rule and not f.reported), None):
            joined.remove(proof)
            joined[joined.index(message)] = proof._replace(
                severity=min(message.severity, proof.severity, key=_SEVERITIES.index),
                evidence=tuple(dict.fromkeys(message.evidence[:1] + proof.evidence)),
                reported=True,
            )
    return joined


def _ordered(findings: list[Finding]) -> list[Finding]:
    """The worst first, then those that a log reports, then in the order of the checks."""
    ordered: list[Finding] = []
    for _, equals in groupby(sorted(findings, key=_weight), _weight):
        waiting = list(equals)
        while waiting:
            ordered.append(next((f for f in waiting if not _has_to_wait(f, waiting)), waiting[0]))
            waiting.remove(ordered[-1])
    return ordered


def _has_to_wait(finding: Finding, waiting: list[Finding]) -> bool:
    others = (other.rule for other in waiting if other.rule != finding.rule)
    return any(rule.is_among(finding.rule.listed_after) for rule in others)


def _weight(finding: Finding) -> tuple[int, bool]:
    return _SEVERITIES.index(finding.severity), not finding.reported


def _causes_first(findings: list[Finding]) -> list[Finding]:
    waiting = list(findings)
    ranked: list[Finding] = []

    def place(finding: Finding) -> None:
        waiting.remove(finding)
        while cause := cause_of(finding, waiting):
            place(cause)
        ranked.append(finding)

    while waiting:
        place(waiting[0])
    return ranked
