"""device.throttled: heat or the power supply holds a card's clock down."""

from __future__ import annotations

from collections.abc import Sequence
from functools import reduce
from operator import and_

from accel_doctor.api import Finding, Fix, Rule, Verdicts, check, parser, pattern, ticket_check
from accel_doctor.facts.tickets import Ticket
from accel_doctor.knowledge import health
from accel_doctor_checks.common.card_faults import (
    AFTER_THE_DRIVER,
    HEALTH_COMMANDS,
    OF_A_FAULTY_CARD,
    Fault,
    FaultKind,
    findings,
    how_far_it_looked,
)
from accel_doctor_checks.common.card_fixes import selector
from accel_doctor_checks.common.cards import Card, Cards, names
from accel_doctor_checks.common.device_fixes import on_the_host

RULE = Rule(
    "device.throttled",
    "Heat or the power supply holds a card's clock down",
    symptom="Steps take longer after some minutes, or one rank is always the last. DCGM says "
    '"Detected clocks event due to thermal violation in GPU 2".',
    cause="The card is too hot, or the server has pulled its power brake. A reason counts only if "
    "it is still there on four looks within a second. The power cap is how every busy card runs, "
    "and is info only where the limit was set below the default. A card that gives no reasons is "
    "judged by its temperature alone: from 95 °C, or 110 °C at an AMD card's hot spot.",
    fix="Leave the card out with the mask. For heat, check fans, dust and airflow. For the power "
    "brake, check the power supplies, their cables and the BMC's log.",
    ignore_when="You accept the lower speed, as in a laptop.",
    sources="nvml.h; NVIDIA/DCGM#270; leptonai/gpud's hardware slowdown check.",
    explains=OF_A_FAULTY_CARD,
    listed_after=(*AFTER_THE_DRIVER, "device.ecc", "device.reset-required"),
    health="throttled",
)
DCGM_MESSAGE = pattern(
    r"(?i)(?:clocks? event|clock throttling) due to thermal violation in (GPU \d{1,3})",
    "thermal violation",
)
COOL_IT = Fix("have its fans, its heat sink and the airflow around it checked")
CHECK_THE_POWER = Fix("have the power supplies, the card's power cables and the BMC's log checked")
_OF_HEAT = "Heat holds down the clock of {cards}, and a job runs at the pace of its slowest card."
HOT = FaultKind(RULE, "warning", _OF_HEAT, lambda *_: [COOL_IT])
BRAKED = FaultKind(
    RULE,
    "warning",
    "The server's power brake holds {cards} to half the speed or less.",
    lambda *_: [CHECK_THE_POWER],
)
SLOWED = FaultKind(
    RULE,
    "warning",
    "Heat or a lack of power holds {cards} to half the speed or less.",
    lambda *_: [COOL_IT, CHECK_THE_POWER],
)
NEAR_THE_LIMIT = FaultKind(
    RULE,
    "warning",
    "The temperature of {cards} is at or near that at which a card slows itself down.",
    lambda *_: [COOL_IT],
)
_REASONS = (
    (health.POWER_BRAKE, BRAKED, "HW Power Brake Slowdown"),
    (health.HW_THERMAL, HOT, "HW Thermal Slowdown"),
    (health.SW_THERMAL, HOT, "SW Thermal Slowdown"),
    (health.HW_SLOWDOWN, SLOWED, "HW Slowdown"),
)
_TOO_HOT_C, _TOO_HOT_FOR_AMD_C, _HOT_C, _COOL_C = 95, 110, 85, 70


@parser()
def faults(cards: Cards) -> list[Fault]:
    return [fault for card in cards.all if (fault := fault_of(card))]


def fault_of(card: Card) -> Fault | None:
    clocks, temperature = card.readings.clocks, card.readings.temperature
    if not clocks.events:
        is_amd = card.inventory and card.inventory.vendor == "amd"
        if (temperature or 0) >= (_TOO_HOT_FOR_AMD_C if is_amd else _TOO_HOT_C):
            return Fault(NEAR_THE_LIMIT, card, [card.says(f"is at {temperature} °C")])
        return None
    lasting = lasting_events(card)
    if not (is_working(card) or (temperature or 0) >= _HOT_C) or is_held_by_policy(card):
        lasting &= ~health.SW_THERMAL
    if len(clocks.events) == 1:  # This one is also set for a moment while the clock changes.
        lasting &= ~health.HW_SLOWDOWN
    for bit, kind, name in _REASONS:
        if lasting & bit:
            details = [f"shows {name}"]
            details += [f"on {len(clocks.events)} looks"] if len(clocks.events) > 1 else []
            details += [] if temperature is None else [f"at {temperature} °C"]
            if clocks.mhz is not None and clocks.max_mhz:
                details[-1] += f", and runs at {clocks.mhz} of {clocks.max_mhz} MHz"
            return Fault(kind, card, [card.says(" ".join(details))])
    return None


def lasting_events(card: Card) -> int:
    return reduce(and_, card.readings.clocks.events or [0])


def is_working(card: Card) -> bool:
    """Under MIG, and in a part of a paste, only the idle bit tells."""
    if card.readings.utilization is None:
        return not lasting_events(card) & health.IDLE
    return card.is_busy


def is_held_by_policy(card: Card) -> bool:
    """A laptop's power saving shows as a thermal limit."""
    is_cool = (card.readings.temperature or _COOL_C) < _COOL_C
    is_held = bool(lasting_events(card) & health.SW_THERMAL)
    return is_held and is_cool and health.is_a_laptop_card(card.model)


@check(RULE, HEALTH_COMMANDS)
def in_the_readings(cards: Cards, found: list[Fault] | None) -> Verdicts:
    yield from findings(RULE, found or (), cards)
    unharmed = [card for card in cards.all if not card.hidden and not fault_of(card)]
    if capped := list(filter(has_a_lowered_limit, unharmed)):
        yield of_a_lowered_limit(capped, cards)
    elif held := [card for card in unharmed if is_held_by_policy(card) and is_working(card)]:
        yield RULE.info(
            f"The laptop's power policy holds down the clock of {names(held)}, which is cool.",
            [],
            Fix("plug the laptop in, and choose its performance mode"),
        )
    yield from how_far_it_looked(cards, "clocks", was_read)


def was_read(card: Card) -> bool:
    by_temperature = not card.is_nvidia and card.readings.temperature is not None
    return bool(card.readings.clocks.events) or by_temperature


def has_a_lowered_limit(card: Card) -> bool:
    clocks = card.readings.clocks
    is_lowered = 0 < (clocks.power_limit_w or 0) < (clocks.default_power_limit_w or 0)
    return is_lowered and bool(lasting_events(card) & health.POWER_CAP)


def of_a_lowered_limit(capped: Sequence[Card], cards: Cards) -> Finding:
    limits = [card.readings.clocks for card in capped]
    watts, which = str(limits[0].default_power_limit_w), selector(capped, cards)
    is_one_command = which and len({clocks.default_power_limit_w for clocks in limits}) == 1
    steps = [cards.host.as_root("nvidia-smi", "-i", which, "-pl", watts)] if is_one_command else []
    return RULE.info(
        f"A power limit below the default holds down the clock of {names(capped)}.",
        (
            card.says(f"may draw {clocks.power_limit_w} of {clocks.default_power_limit_w} W")
            for card, clocks in zip(capped, limits)
        ),
        Fix(
            f"if the power supply allows it, restore the default{on_the_host(cards.host)}",
            steps,
            "changes-system",
        ),
    )


@ticket_check(RULE)
def in_a_log(ticket: Ticket) -> Verdicts:
    if gpus := dict.fromkeys(match[1] for match in ticket.matches(DCGM_MESSAGE)):
        summary = _OF_HEAT.format(cards=", ".join(list(gpus)[:16]))
        yield RULE.reported(summary, [ticket.shows(DCGM_MESSAGE)], COOL_IT, severity="warning")
