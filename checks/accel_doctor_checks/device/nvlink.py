"""device.nvlink: some of a card's NVLinks are down, or have failed."""

from __future__ import annotations

from collections.abc import Sequence

from accel_doctor.api import Fix, Rule, SetEnv, Verdicts, check, parser, sign, ticket_check
from accel_doctor.facts.health import NvLinks
from accel_doctor.facts.host import Host
from accel_doctor.facts.tickets import Ticket
from accel_doctor.knowledge.health import has_built_in_nvlink, is_in_a_mesh
from accel_doctor.knowledge.xid import NVLINK_ERRORS
from accel_doctor_checks.common.card_faults import (
    AFTER_THE_DRIVER,
    HEALTH_COMMANDS,
    OF_A_FAULTY_CARD,
    Fault,
    FaultKind,
    findings,
    how_far_it_looked,
)
from accel_doctor_checks.common.cards import Card, Cards
from accel_doctor_checks.common.device_fixes import FIND_THE_CARD, reboot
from accel_doctor_checks.common.gpu_faults import is_serious

RULE = Rule(
    "device.nvlink",
    "Some of a card's NVLinks are down, or have failed",
    symptom='"CUDA error: uncorrectable NVLink error detected during the execution", Xid 74, or '
    "collectives that are slow on one node.",
    cause="A link, a switch or the board has failed. An SXM card is compared with the others of "
    "its model. A PCIe card's links are inactive without a bridge, as are any under MIG, so those "
    "are not judged.",
    fix="Leave the card out with the mask. Check the fabric manager, reboot, and then ask the "
    "vendor.",
    ignore_when="The machine has only just started, or its cloud turns NVLink off.",
    sources="NVIDIA/DCGM's health watch; NVIDIA/NVSentinel#1481; pytorch/pytorch#58155.",
    explains=OF_A_FAULTY_CARD,
    listed_after=(*AFTER_THE_DRIVER, "device.ecc"),
    health="nvlink-down",
)
MESSAGES = sign(
    "uncorrectable NVLink error", "CUDA_ERROR_NVLINK_UNCORRECTABLE", "cudaErrorNvlinkUncorrectable"
)
ASK_THE_VENDOR = Fix("if it comes back, have the vendor inspect the links")


def train_again(faulty: Sequence[Card], cards: Cards) -> list[Fix]:
    return [reboot(cards.host, ", which trains the links again"), ASK_THE_VENDOR]


def start_the_fabric(faulty: Sequence[Card], cards: Cards) -> list[Fix]:
    status = [["systemctl", "status", "nvidia-fabricmanager"]]
    read_it = Fix("on a host with NVSwitches, read the fabric manager's state", status)
    return [read_it, *train_again(faulty, cards)]


SOME_DOWN = FaultKind(
    RULE,
    "warning",
    "NVLinks of {cards} are down, so collectives that cross them are slower, or hang.",
    train_again,
)
ALL_DOWN = FaultKind(
    RULE,
    "warning",
    "No NVLink of {cards} is up, so collectives go over PCIe and are several times slower.",
    start_the_fabric,
)
LOGGED = FaultKind(
    RULE, "warning", "An NVLink of {cards} has failed, so jobs that cross it may too.", train_again
)
ENDED_A_JOB = LOGGED._replace(
    severity="error", summary="An NVLink of {cards} failed, and data that crossed it may be wrong."
)


@parser()
def faults(cards: Cards, ticket: Ticket | None) -> list[Fault]:
    job_failed = bool(ticket and ticket.shows(MESSAGES))
    return [fault for card in cards.all if (fault := fault_of(card, cards, job_failed))]


def fault_of(card: Card, cards: Cards, job_failed: bool) -> Fault | None:
    logged = [event for event in card.xids if event.code in NVLINK_ERRORS]
    if job_failed and any(event in card.xids_of_the_job or not event.age_s for event in logged):
        return Fault(ENDED_A_JOB, card, [], logged)
    links = links_of(card)
    others = [found for sibling in cards.siblings(card) if (found := links_of(sibling))]
    if links and others:
        best = max(others, key=lambda other: len(other.up))
        if not links.up and not best.up:
            return Fault(ALL_DOWN, card, [card.says("has no active link")], logged)
        # Only links that are shown to be down count, since a paste may have lost some lines.
        is_behind = len(links.up) < len(best.up) and (
            len(links.down) > len(best.down) or not links.up
        )
        if is_behind and not (best.down and is_in_a_mesh(card.model)):
            return Fault(SOME_DOWN, card, [down_line(card, links, best)], logged)
    if card.readings.nvlinks is None and any(map(is_serious, logged)):
        return Fault(LOGGED, card, [], logged)
    return None


def links_of(card: Card) -> NvLinks | None:
    is_judged = has_built_in_nvlink(card.model) and card.device.partitions is None
    return card.readings.nvlinks if is_judged else None


def down_line(card: Card, links: NvLinks, best: NvLinks) -> str:
    down = f" (down: {', '.join(map(str, links.down))})" if links.up else ""
    return card.says(f"has {len(links.up)} of the {len(best.up)} links that others have up{down}")


@check(RULE, HEALTH_COMMANDS)
def in_the_readings(cards: Cards, found: list[Fault] | None) -> Verdicts:
    yield from findings(RULE, found or (), cards)
    yield from how_far_it_looked(
        cards, "nvlinks", lambda card: bool(links_of(card) and cards.siblings(card))
    )


@ticket_check(RULE)
def in_a_log(ticket: Ticket, host: Host) -> Verdicts:
    if line := ticket.shows(MESSAGES):
        yield RULE.reported(
            "An NVLink failed, and data that crossed it may be wrong.",
            [line],
            FIND_THE_CARD,
            Fix("until it is mended, do without NVLink", [SetEnv("NCCL_P2P_DISABLE", "1")]),
            reboot(host, ", which trains the links again"),
            ASK_THE_VENDOR,
        )
