"""device.pcie-degraded: a busy card's PCIe link is narrower or slower than it should be."""

from __future__ import annotations

from collections.abc import Callable

from accel_doctor.api import Fix, Rule, Verdicts, check, parser
from accel_doctor.facts.health import PcieLink
from accel_doctor.knowledge.health import shares_a_chip_with_the_cpu
from accel_doctor_checks.common.card_faults import (
    AFTER_THE_DRIVER,
    HEALTH_COMMANDS,
    OF_A_FAULTY_CARD,
    Fault,
    FaultKind,
    findings,
    how_far_it_looked,
)
from accel_doctor_checks.common.card_fixes import reseat
from accel_doctor_checks.common.cards import Card, Cards, names

RULE = Rule(
    "device.pcie-degraded",
    "A busy card's PCIe link is narrower or slower than it should be",
    symptom="Copies to one card take twice as long or more, and so do collectives over PCIe.",
    cause="A link that fails to train falls back on fewer lanes or an older generation. A card is "
    "judged only while it is busy, since an idle link saves power, and only against its like in a "
    "server, since many slots have 8 lanes. A link that has fallen to x1 or x2 is judged alone.",
    fix="Leave the card out with the mask. Have it reseated, and then its riser and slot tested.",
    ignore_when="The slot or the riser has fewer lanes by design.",
    sources="nvml.h; NVIDIA/DCGM's PCIe test; NVIDIA/NVSentinel#890.",
    explains=OF_A_FAULTY_CARD,
    listed_after=(*AFTER_THE_DRIVER, "device.ecc", "device.reset-required"),
    health="pcie-degraded",
)
DEGRADED = FaultKind(
    RULE,
    "warning",
    "The PCIe link of {cards} is degraded, so copies to and from it take twice as long or more.",
    reseat,
)
_NARROWEST_LANES = 2


@parser()
def faults(cards: Cards) -> list[Fault]:
    found = ((card, shortfall(card, cards)) for card in cards.all if card.is_busy)
    return [Fault(DEGRADED, card, [line]) for card, line in found if line]


def shortfall(card: Card, cards: Cards) -> str:
    link = card.readings.pcie
    if shares_a_chip_with_the_cpu(card.model):
        return ""
    if link.width and link.width < (link.max_width or 0):
        if usual := of_its_siblings(card, cards, lambda link: link.width):
            return card.says(f"has a link of x{link.width}, and others of its model have x{usual}")
        if link.width <= _NARROWEST_LANES:
            return card.says(f"has a link of x{link.width}, of a possible x{link.max_width}")
    usual = of_its_siblings(card, cards, lambda link: link.generation)
    if usual and 0 < (link.generation or 0) < (link.max_generation or 0):
        return card.says(f"works at Gen{link.generation}, and others of its model at Gen{usual}")
    return ""


def of_its_siblings(card: Card, cards: Cards, measure: Callable[[PcieLink], int | None]) -> int:
    """The better value that most siblings have, or 0. An idle one's lower value shows nothing."""
    own = measure(card.readings.pcie) or 0
    values = [(measure(c.readings.pcie) or 0, c.is_busy) for c in cards.siblings(card)]
    better = [value for value, _ in values if value > own]
    alike = [value for value, is_busy in values if value == own and is_busy]
    is_the_exception = len(better) > len(alike) + 1 or (better and not alike)
    return max(better) if is_the_exception and cards.is_in_a_server(card) else 0


@check(RULE, HEALTH_COMMANDS)
def in_the_readings(cards: Cards, found: list[Fault] | None) -> Verdicts:
    yield from findings(RULE, found or (), cards)
    doubts = {
        card: line for card in cards.all if is_awake(card) and (line := shortfall(card, cards))
    }
    if doubts:
        yield RULE.info(
            f"The PCIe link of {names(list(doubts))} is narrow, but an idle card may save power.",
            doubts.values(),
            Fix("measure it under load", [["accel-doctor", "run", "--deep"]]),
        )
    yield from how_far_it_looked(cards, "pcie", lambda card: card.readings.pcie.width is not None)


def is_awake(card: Card) -> bool:
    """It has no work, and yet its link has not dropped to an older generation."""
    link = card.readings.pcie
    is_at_full_speed = link.generation is not None and link.generation == link.max_generation
    return is_at_full_speed and not card.is_busy and not card.hidden
