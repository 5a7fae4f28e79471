"""device.ecc: a card's memory has had errors that ECC could not correct."""

from __future__ import annotations

from accel_doctor.api import Fix, Rule, Verdicts, check, parser, sign, ticket_check
from accel_doctor.facts.host import Host
from accel_doctor.facts.tickets import Ticket
from accel_doctor.knowledge.health import WORN_OUT_PAGES, WORN_OUT_ROWS
from accel_doctor.knowledge.xid import MEMORY_ERRORS, REMAP_FAILED
from accel_doctor_checks.common.card_faults import (
    AFTER_THE_DRIVER,
    HEALTH_COMMANDS,
    OF_A_FAULTY_CARD,
    Fault,
    FaultKind,
    findings,
    how_far_it_looked,
)
from accel_doctor_checks.common.card_fixes import replace, reset
from accel_doctor_checks.common.cards import Card, Cards
from accel_doctor_checks.common.device_fixes import FIND_THE_CARD, reboot
from accel_doctor_checks.common.gpu_faults import is_serious
from accel_doctor_checks.common.wording import counted

RULE = Rule(
    "device.ecc",
    "A card's memory has had errors that ECC could not correct",
    symptom='"CUDA error: uncorrectable ECC error encountered", Xid 48, or a count above 0 under '
    "Volatile Uncorr. ECC in nvidia-smi.",
    cause="Memory cells have failed. A reset sets the bad row aside. A card is beyond that once a "
    "remap has failed, its SRAM is over NVIDIA's limit, or its memory is unrepairable. Corrected "
    "errors, and uncorrected ones from before the last reset, are no fault.",
    fix="Leave the card out with the mask, and distrust what it computed lately. Have it reset, or "
    "replaced if it is beyond that or the errors return.",
    sources="NVIDIA's GPU Memory Error Management guide; nvml.h; NVIDIA/DCGM's health watch.",
    explains=OF_A_FAULTY_CARD,
    listed_after=AFTER_THE_DRIVER,
    health="ecc-errors",
)
MESSAGES = sign(
    "uncorrectable ECC error encountered",
    "CUDA_ERROR_ECC_UNCORRECTABLE",
    "cudaErrorECCUncorrectable",
    "hipErrorECCNotCorrectable",
    "volatile double-bit ECC error",
    "GPU had uncorrectable memory errors and row remapping failed",
)
UNCORRECTED = FaultKind(
    RULE,
    "error",
    "The memory of {cards} has had errors that ECC could not correct, so jobs there crash and "
    "recent results may be wrong.",
    reset,
)
BEYOND_REPAIR = FaultKind(
    RULE,
    "error",
    "The memory of {cards} has failed beyond repair, so results computed there may be wrong.",
    replace,
)
WORN_OUT = FaultKind(
    RULE,
    "warning",
    "The memory of {cards} has few spares left, so its next error may not be repaired.",
    replace,
)


@parser()
def faults(cards: Cards, ticket: Ticket | None) -> list[Fault]:
    job_failed = bool(ticket and ticket.shows(MESSAGES))
    return [fault for card in cards.all if (fault := fault_of(card, job_failed))]


def fault_of(card: Card, job_failed: bool) -> Fault | None:
    memory = card.readings.memory
    logged = [event for event in card.xids if event.code in MEMORY_ERRORS]
    # A count of 0 shows a reset since the Xid, unless the driver unloaded when the job ended.
    standing = [e for e in logged if memory.uncorrected is None or e in card.xids_of_the_job]
    serious = [event for event in standing if is_serious(event) or job_failed]
    flags = {
        "failed to remap a bad memory row": memory.remap_failed,
        "has had more SRAM errors than NVIDIA allows": memory.sram_limit_exceeded,
        "has memory that cannot be repaired": memory.unrepairable,
    }
    lasting = [card.says(text) for text, is_set in flags.items() if is_set]
    errors = counted(memory.uncorrected or 0, "uncorrected error")
    counts = [card.says(f"counts {errors} since its last reset")] if memory.uncorrected else []
    if lasting or any(event.code == REMAP_FAILED for event in serious):
        return Fault(BEYOND_REPAIR, card, lasting + counts, logged)
    if counts or serious:
        return Fault(UNCORRECTED, card, counts, logged)
    if (memory.remapped_rows or 0) >= WORN_OUT_ROWS:
        return Fault(WORN_OUT, card, [card.says(f"has remapped {memory.remapped_rows} rows")])
    if (memory.retired_pages or 0) >= WORN_OUT_PAGES:
        return Fault(WORN_OUT, card, [card.says(f"has retired {memory.retired_pages} pages")])
    return None


@check(RULE, HEALTH_COMMANDS)
def in_the_readings(cards: Cards, found: list[Fault] | None) -> Verdicts:
    yield from findings(RULE, found or (), cards)
    yield from how_far_it_looked(cards, "memory", was_read)


def was_read(card: Card) -> bool:
    memory = card.readings.memory
    return memory.uncorrected is not None or memory.remap_failed is not None


@ticket_check(RULE)
def in_a_log(ticket: Ticket, host: Host) -> Verdicts:
    if line := ticket.shows(MESSAGES):
        yield RULE.reported(
            "A GPU's memory had an error that ECC could not correct, so its recent results may be "
            "wrong.",
            [line],
            FIND_THE_CARD,
            reboot(host, ", which resets the card"),
            Fix("if it happens again, have the card replaced, or take another machine"),
        )
