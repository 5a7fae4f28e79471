"""device.slow: under --deep, a card is well behind the others of its model."""

from __future__ import annotations

from collections.abc import Callable

from accel_doctor.api import Fix, Outcome, Request, Rule, Verdicts, check, parser
from accel_doctor.facts.torch import Smoke, SmokeResult
from accel_doctor_checks.common.card_faults import AFTER_THE_DRIVER, Fault, FaultKind, findings
from accel_doctor_checks.common.card_fixes import reseat
from accel_doctor_checks.common.cards import Card, Cards

RULE = Rule(
    "device.slow",
    "Under --deep, a card is well behind the others of its model",
    symptom="One rank is always the last, or one node is slower than its twins.",
    cause="Its matmul rate is under 75% of their median, which points to heat or power. Or, in a "
    "server, its copies from the host are under 60% of theirs, which points to its PCIe link. A "
    "card that another job computes on is not compared.",
    fix="Leave the card out with the mask, and have its cooling, power and seating checked.",
    ignore_when="Its power limit or its slot is smaller on purpose.",
    explains=("device.too-few",),
    listed_after=(*AFTER_THE_DRIVER, "device.ecc", "device.reset-required"),
    health="slow",
)
COMPUTES_SLOWLY = FaultKind(
    RULE,
    "warning",
    "A matmul is slow on {cards}, and a job runs at the pace of its slowest card.",
    lambda *_: [Fix("have its cooling, its power supply and its power limit checked")],
)
COPIES_SLOWLY = FaultKind(
    RULE,
    "warning",
    "Copies from the host to {cards} are slow, so that batches reach it late.",
    reseat,
)
# Healthy cards differ by a tenth in compute, and by more in a copy that crosses a CPU socket.
_LEAST_OF_MATMUL, _LEAST_OF_COPY = 0.75, 0.6


def measured(cards: Cards, smoke: Smoke) -> dict[Card, SmokeResult]:
    results = {result.device: result for result in smoke.results if result.matmul_tflops}
    found = ((card, results.get(f"cuda:{card.device.logical}")) for card in cards.all)
    return {card: result for card, result in found if result and not card.device.is_computing}


@parser()
def faults(cards: Cards, smoke: Smoke) -> list[Fault]:
    from statistics import median  # It is slow to import, and only --deep gets here.

    results, found = measured(cards, smoke), []

    def behind(
        card: Card, rate: Callable[[SmokeResult], float | None], least: float, unit: str
    ) -> str:
        own = rate(results[card])
        others = [r for c in cards.siblings(card) if c in results and (r := rate(results[c]))]
        if own and others and own < least * median(others):
            usual = median(others)
            return card.says(f"reaches {own:.1f} {unit}, and others of its model {usual:.1f}")
        return ""

    for card in results:
        if line := behind(card, lambda result: result.matmul_tflops, _LEAST_OF_MATMUL, "TFLOP/s"):
            found.append(Fault(COMPUTES_SLOWLY, card, [line]))
        line = behind(card, lambda result: result.copy_gb_s, _LEAST_OF_COPY, "GB/s")
        if line and cards.is_in_a_server(card):
            found.append(Fault(COPIES_SLOWLY, card, [line]))
    return found


@check(RULE)
def on_this_machine(
    request: Request, cards: Cards, smoke: Smoke | None, found: list[Fault] | None
) -> Verdicts:
    results = measured(cards, smoke) if smoke else {}
    alike = [c for c in cards.all if not c.hidden and any(not s.hidden for s in cards.siblings(c))]
    if request.depth != "deep" or not alike:
        yield Outcome.not_applicable("only with --deep, and two cards of one model")
        return
    yield from findings(RULE, found or (), cards)
    if untimed := [card.name for card in alike if card not in results]:
        yield Outcome.undetermined(f"not timed, or shared with a job: {', '.join(untimed)}")
