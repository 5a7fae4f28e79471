"""device.alarm: a vendor's tool says that a card is unwell."""

from __future__ import annotations

from collections.abc import Sequence

from accel_doctor.api import Fix, Outcome, Rule, Verdicts, check, parser
from accel_doctor_checks.common.card_faults import (
    AFTER_THE_DRIVER,
    HEALTH_COMMANDS,
    OF_A_FAULTY_CARD,
    Fault,
    FaultKind,
    findings,
)
from accel_doctor_checks.common.cards import Card, Cards

RULE = Rule(
    "device.alarm",
    "A vendor's tool says that a card is unwell",
    symptom="The Health column of npu-smi says Warning or Alarm.",
    cause="The card's firmware has raised an alarm, of which the table gives only the level. At "
    "Critical the finding is device.lost.",
    fix="Leave the card out with the mask, and read the alarm with npu-smi info -t health.",
    ignore_when="You have read the alarm, and it does not concern your jobs.",
    sources="npu-smi's published output.",
    explains=OF_A_FAULTY_CARD,
    listed_after=AFTER_THE_DRIVER,
    health="alarm",
)


def read_the_alarm(faulty: Sequence[Card], cards: Cards) -> list[Fix]:
    return [Fix("read it with `npu-smi info -t health -i NPU -c CHIP`, and pass it to the vendor")]


RAISED = FaultKind(
    RULE, "warning", "An alarm is raised on {cards}, so jobs there may fail.", read_the_alarm
)


@parser()
def faults(cards: Cards) -> list[Fault]:
    return [
        Fault(RAISED, card, [card.says(f"has the health {card.readings.condition}")])
        for card in cards.all
        if card.readings.condition in ("Warning", "Alarm")
    ]


@check(RULE, HEALTH_COMMANDS)
def in_the_readings(cards: Cards, found: list[Fault] | None) -> Verdicts:
    yield from findings(RULE, found or (), cards)
    for card in cards.all:
        if card.readings.condition == "UNKNOWN":
            yield Outcome.undetermined(f"the health of {card.name} is unknown to its tool")
    if not any(card.readings.condition for card in cards.all):
        yield Outcome.not_applicable("no device gives this reading")
