"""Turns the faults that a rule found on single cards into its findings."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from accel_doctor.api import Finding, Fix, Outcome, Rule, Severity, Verdicts
from accel_doctor.facts.nvidia import XidEvent
from accel_doctor_checks.common.card_fixes import use_the_rest
from accel_doctor_checks.common.cards import Card, Cards, indices_of, names
from accel_doctor_checks.common.gpu_faults import ranked
from accel_doctor_checks.common.wording import duration

HEALTH_COMMANDS = ("run", "ps", "triage")
# What a job runs into on a faulty card.
OF_A_FAULTY_CARD = ("device.too-few", "device.slow", "torch.smoke-failed")
AFTER_THE_DRIVER = ("driver", "container", "device.lost", "device.permission")
_MOST_XIDS = 4


class FaultKind(NamedTuple):
    """`summary` says what is wrong with `{cards}`, and what it costs."""

    rule: Rule
    severity: Severity
    summary: str
    fixes: Callable[[Sequence[Card], Cards], list[Fix]]


class Fault(NamedTuple):
    """Each rule has a parser of these, so that a mask can leave out every faulty card at once."""

    kind: FaultKind
    card: Card
    evidence: Sequence[str]
    explains: Sequence[XidEvent] = ()


def findings(rule: Rule, faults: Sequence[Fault], cards: Cards) -> Iterator[Finding]:
    """One for the cards that a job here would use, and one as info for those that it would not."""
    own = [fault for fault in faults if fault.kind.rule == rule]
    own.sort(key=lambda fault: fault.kind.severity != "error")
    if in_use := [fault for fault in own if not fault.card.hidden]:
        finding = _finding(rule, in_use, cards)
        # A card that is merely slow is still better than none, beside one that is unsafe.
        as_bad = (f for f in faults if f.kind.severity in ("error", finding.severity))
        mask = use_the_rest([f.card for f in (*in_use, *as_bad) if not f.card.hidden], cards)
        yield finding._replace(fixes=(*mask, *finding.fixes))
    if hidden := [fault for fault in own if fault.card.hidden]:
        finding = _finding(rule, hidden, cards)
        summary = f"{finding.summary} The mask keeps jobs here away from it."
        yield finding._replace(severity="info", summary=summary)


def _finding(rule: Rule, faults: Sequence[Fault], cards: Cards) -> Finding:
    by_kind: dict[FaultKind, list[Card]] = {}
    for fault in faults:
        by_kind.setdefault(fault.kind, []).append(fault.card)
    sentences = (kind.summary.format(cards=names(found)) for kind, found in by_kind.items())
    fixes = [fix for kind, found in by_kind.items() for fix in kind.fixes(found, cards)]
    evidence = [line for fault in faults for line in fault.evidence]
    evidence += [_logged(event) for f in faults for event in ranked(f.card.xids)[:_MOST_XIDS]]
    finding = rule.found(
        faults[0].kind.severity,
        " ".join(sentences),
        dict.fromkeys(evidence),
        *(fix for position, fix in enumerate(fixes) if fix not in fixes[:position]),
    )
    return finding._replace(devices=indices_of([fault.card for fault in faults]))


def _logged(event: XidEvent) -> str:
    return event.line if event.age_s is None else f"{duration(event.age_s)} ago: {event.line}"


def how_far_it_looked(cards: Cards, subject: str, was_read: Callable[[Card], bool]) -> Verdicts:
    """A card that lacks a reading is passed over, but one that would not give it is in doubt."""
    for card in cards.all:
        reason = dict(card.readings.refused).get(subject)
        if card.device.health != "ok":
            reason = f"it is {card.device.health}"
        if reason and not card.hidden:
            yield Outcome.undetermined(f"{card.name} could not be read: {reason}")
    if any(map(was_read, cards.all)):
        yield Outcome.passed("")
    else:
        yield Outcome.not_applicable("no device gives this reading")
