"""device.reset-required: the driver asks for a card to be reset."""

from __future__ import annotations

from collections.abc import Sequence

from accel_doctor.api import Fix, Rule, Verdicts, check, parser, sign, ticket_check
from accel_doctor.facts.host import Host
from accel_doctor.facts.nvidia import PastedKernelLog
from accel_doctor.facts.tickets import Ticket
from accel_doctor.knowledge import health
from accel_doctor.knowledge.xid import RECOVERY_ACTION
from accel_doctor_checks.common.card_faults import (
    AFTER_THE_DRIVER,
    HEALTH_COMMANDS,
    OF_A_FAULTY_CARD,
    Fault,
    FaultKind,
    findings,
    how_far_it_looked,
)
from accel_doctor_checks.common.card_fixes import reset
from accel_doctor_checks.common.cards import Card, Cards
from accel_doctor_checks.common.device_fixes import FIND_THE_CARD, reboot
from accel_doctor_checks.common.gpu_faults import is_serious, ranked

RULE = Rule(
    "device.reset-required",
    "The driver asks for a card to be reset",
    symptom='"GPU requires reset", a GPU Recovery Action in nvidia-smi -q, or Pending: Yes under '
    "its Remapped Rows.",
    cause="After a fault the driver names what brings the card back, and until then jobs fail on "
    "it. A bad memory row is also set aside only at the next reset, but work may go on, so that "
    "is a warning. So is a corrupt infoROM, in which the card keeps its record of errors.",
    fix="Leave the card out with the mask. Once its jobs have ended, reset it or reboot.",
    ignore_when="Only a remap is pending, and a reset is planned.",
    sources="nvml.h; NVIDIA's GPU Memory Error Management guide; NVIDIA/DCGM#263.",
    explains=OF_A_FAULTY_CARD,
    listed_after=(*AFTER_THE_DRIVER, "device.ecc"),
    health="reset-required",
)
MESSAGES = sign("GPU requires reset", "NVMLError_ResetRequired")
# The driver repeats this after a serious Xid too, and that one then names the cause.
IN_THE_KERNEL_LOG = sign("NV_ERR_RESET_REQUIRED")


def reboot_the_host(faulty: Sequence[Card], cards: Cards) -> list[Fix]:
    return [reboot(cards.host)]


def stop_peer_traffic(faulty: Sequence[Card], cards: Cards) -> list[Fix]:
    return [Fix("stop the jobs that use the card together with others, and look again")]


def reset_or_reflash(faulty: Sequence[Card], cards: Cards) -> list[Fix]:
    return [*reset(faulty, cards), Fix("if it stays corrupt, have the vendor flash it again")]


NEEDS_RESET = FaultKind(
    RULE, "error", "The driver asks for a reset of {cards}. Until then, jobs fail there.", reset
)
NEEDS_REBOOT = FaultKind(
    RULE,
    "error",
    "The driver asks for a reboot because of {cards}. Until then, jobs fail there.",
    reboot_the_host,
)
NEEDS_QUIET = FaultKind(
    RULE,
    "warning",
    "The driver asks for peer-to-peer traffic on {cards} to stop, so jobs across GPUs may fail.",
    stop_peer_traffic,
)
WAS_ASKED = FaultKind(
    RULE, "warning", "The driver has asked for a reset of {cards}. Jobs may fail there.", reset
)
PENDING = FaultKind(
    RULE,
    "warning",
    "Bad memory on {cards} is set aside only at the next reset. Until then, a job may run into it.",
    reset,
)
CORRUPT_INFOROM = FaultKind(
    RULE,
    "warning",
    "The infoROM of {cards} is corrupt, so its record of memory errors cannot be trusted.",
    reset_or_reflash,
)
_BY_ACTION = {
    health.REBOOT: NEEDS_REBOOT,
    health.SYSTEM_REBOOT: NEEDS_REBOOT,
    health.DRAIN_P2P: NEEDS_QUIET,
}


@parser()
def faults(cards: Cards) -> list[Fault]:
    return [fault for card in cards.all if (fault := fault_of(card))]


def fault_of(card: Card) -> Fault | None:
    readings = card.readings
    flags = {
        "has a memory row or page that waits to be set aside": readings.memory.remap_pending,
        "has a memory channel or a TPC that waits for repair": readings.memory.repair_pending,
    }
    pending = [card.says(text) for text, is_set in flags.items() if is_set]
    if action := readings.recovery_action:
        asked = health.RECOVERY_ACTIONS.get(action, f"recovery action {action}")
        evidence = [card.says(f"needs {asked}"), *pending]
        return Fault(_BY_ACTION.get(action, NEEDS_RESET), card, evidence, card.xids)
    if pending:
        return Fault(PENDING, card, pending)
    if readings.inforom_corrupt:
        return Fault(CORRUPT_INFOROM, card, [card.says("reports a corrupt infoROM")])
    # After another serious Xid, that one names the cause, and its fix is the same.
    worst = next(iter(ranked(card.xids)), None)
    if action is None and worst and worst.code == RECOVERY_ACTION and is_serious(worst):
        return Fault(WAS_ASKED, card, [], [worst])
    return None


@check(RULE, HEALTH_COMMANDS)
def in_the_readings(cards: Cards, found: list[Fault] | None) -> Verdicts:
    by_rule: dict[str, list[Card]] = {}
    for fault in found or ():
        by_rule.setdefault(fault.kind.rule.id, []).append(fault.card)
    is_for_ecc = all(card in by_rule.get("device.ecc", ()) for card in by_rule.get(RULE.id, ()))
    for finding in findings(RULE, found or (), cards):
        yield finding._replace(caused_by="device.ecc") if is_for_ecc else finding
    yield from how_far_it_looked(cards, "reset", was_read)


def was_read(card: Card) -> bool:
    readings = card.readings
    return readings.recovery_action is not None or readings.memory.remap_pending is not None


@ticket_check(RULE)
def in_a_log(ticket: Ticket, host: Host, pasted: PastedKernelLog) -> Verdicts:
    line = ticket.shows(MESSAGES)
    if not line and not any(map(is_serious, pasted.log.xids)):
        line = ticket.shows(IN_THE_KERNEL_LOG)
    if line:
        yield RULE.reported(
            "The driver asks for a reset of a GPU. Until then, jobs fail there.",
            [line],
            FIND_THE_CARD,
            reboot(host, ", which resets the card"),
        )
