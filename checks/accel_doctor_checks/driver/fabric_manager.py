"""driver.fabric-manager: on NVSwitch hosts, CUDA waits for a service that is not running."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from accel_doctor.api import (
    Fix,
    Outcome,
    Rule,
    SetEnv,
    Verdicts,
    check,
    parser,
    pattern,
    sign,
    ticket_check,
)
from accel_doctor.facts.host import Host
from accel_doctor.facts.nvidia import NvidiaStack
from accel_doctor.facts.tickets import Ticket
from accel_doctor.knowledge.error_codes import CudaError
from accel_doctor_checks.common.card_faults import (
    HEALTH_COMMANDS,
    OF_A_FAULTY_CARD,
    Fault,
    FaultKind,
    findings,
    how_far_it_looked,
)
from accel_doctor_checks.common.cards import Card, Cards, indices_of
from accel_doctor_checks.common.device_fixes import on_the_host, reboot
from accel_doctor_checks.common.nvidia_evidence import driver_errors, passed_if_cuda_answered
from accel_doctor_checks.common.symptoms import OF_AN_UNUSABLE_DEVICE

RULE = Rule(
    "driver.fabric-manager",
    "The NVSwitch fabric is not ready",
    symptom='CUDA error 802, "system not yet initialized", while nvidia-smi works.',
    cause="On HGX and DGX hosts CUDA waits for nvidia-fabricmanager, which must run at exactly the "
    "driver's version. From Hopper on, each GPU also tells whether it has joined the fabric, and "
    "whether its routes are healthy.",
    fix="Install the fabric manager of the driver's version on the host, and start it. A "
    "virtual machine that has no NVSwitch on its bus needs it on the hypervisor.",
    sources="dstackai/dstack#2348; leptonai/gpud; NVIDIA/gpu-operator#610; NVIDIA/nccl#1488.",
    explains=OF_AN_UNUSABLE_DEVICE,
    listed_after=("driver", "container", "device.lost", "device.permission"),
    health="no-fabric",
)
MESSAGES = sign(
    "system not yet initialized",
    "CUDA_ERROR_SYSTEM_NOT_READY",
    "cudaErrorSystemNotReady",
    "cudaGetDeviceCount … Error 802",
    "CUDA error 802",
    "cudaGetDeviceCount returned 802",
    "fabric manager NVIDIA GPU driver interface version … match",
    "Failed to start NVIDIA fabric manager",
)
# NCCL's NVLink SHARP needs the multicast groups that the fabric manager sets up.
NO_MULTICAST = pattern(
    r"Failed to bind NVLink SHARP|nvls\.cc:\d+ NCCL WARN Cuda failure (?:1|401|802) '",
    *("NVLink SHARP", "nvls.cc"),
)
SUMMARY = "CUDA is waiting for the NVSwitch fabric manager, which is not running or not ready."
SERVICE = "nvidia-fabricmanager"
READ_ITS_STATE = Fix("read the fabric manager's state", [["systemctl", "status", SERVICE]])


@check(RULE, ("run", "ps"))
def on_this_machine(stack: NvidiaStack, host: Host, cards: Cards | None) -> Verdicts:
    if stack.cuda_init != CudaError.SYSTEM_NOT_READY:
        yield passed_if_cuda_answered(stack)
        return
    evidence, switches = driver_errors(stack), None
    if stack.kernel.bus_read:
        switches = stack.kernel.nvswitches
        evidence.append(f"NVSwitches on the PCI bus: {switches}.")
    outside = list(filter(not_joined, cards.all if cards else ()))
    evidence += map(not_joined, outside)
    finding = RULE.error(SUMMARY, evidence, *fixes(host, switches, stack.driver_version))
    yield finding._replace(devices=indices_of(outside))


def start_it(faulty: Sequence[Card], cards: Cards) -> list[Fix]:
    return list(fixes(cards.host))


def look_into_it(faulty: Sequence[Card], cards: Cards) -> list[Fix]:
    return [READ_ITS_STATE, reboot(cards.host, ", and ask the vendor if it stays so")]


OUTSIDE = FaultKind(
    RULE,
    "error",
    "The NVSwitch fabric is not set up for {cards}, so jobs there cannot use NVLink, and may not "
    "start.",
    start_it,
)
DEGRADED = FaultKind(
    RULE,
    "warning",
    "The NVSwitch fabric is degraded for {cards}, so collectives may fail.",
    look_into_it,
)


@parser()
def faults(cards: Cards, stack: NvidiaStack | None) -> list[Fault]:
    cuda_starts, found = bool(stack and stack.cuda_init == 0), []
    for card in cards.all:
        if not (fabric := card.readings.fabric):
            continue
        if fabric.complaints:
            complaints = card.says(f"says that {', and '.join(fabric.complaints)}")
            found.append(Fault(DEGRADED, card, [complaints]))
        # One GPU that is passed to a virtual machine can work without ever joining.
        elif (line := not_joined(card)) and not (cuda_starts and len(cards.all) == 1):
            may_work = cuda_starts or fabric.state == "in progress"
            kind = OUTSIDE._replace(severity="warning") if may_work else OUTSIDE
            found.append(Fault(kind, card, [line]))
    return found


@check(RULE, HEALTH_COMMANDS, silence=Outcome.not_applicable(""))
def in_the_readings(cards: Cards, stack: NvidiaStack | None, found: list[Fault] | None) -> Verdicts:
    if stack and stack.cuda_init == CudaError.SYSTEM_NOT_READY:
        return
    for finding in findings(RULE, found or (), cards):
        # Where CUDA does not wait for the fabric, that is not why a job finds no GPU.
        yield finding._replace(rule=RULE._replace(explains=OF_A_FAULTY_CARD)) if stack else finding
    yield from how_far_it_looked(cards, "fabric", lambda card: bool(card.readings.fabric))


def not_joined(card: Card) -> str:
    fabric = card.readings.fabric
    if fabric and fabric.failure:
        return card.says(f"failed to join the fabric: {fabric.failure}")
    if fabric and fabric.state != "completed":
        return card.says(f"has the fabric state {fabric.state!r}")
    return ""


@ticket_check(RULE)
def in_a_log(ticket: Ticket, host: Host) -> Verdicts:
    if line := ticket.shows(MESSAGES):
        yield RULE.reported(SUMMARY, [line], *fixes(host))
    elif line := ticket.shows(NO_MULTICAST):
        yield RULE.reported(
            "NCCL cannot set up multicast on the NVSwitches. The usual cause is a fabric manager "
            "that is not running, or that was restarted without a reset of the GPUs.",
            [line],
            Fix("until that is mended, do without multicast", [SetEnv("NCCL_NVLS_ENABLE", "0")]),
            READ_ITS_STATE,
            Fix("reboot the host, which resets both", risk="loses-work"),
        )


def fixes(host: Host, switches: int | None = None, driver: str | None = None) -> Iterator[Fix]:
    """The best fix first. `switches` and `driver` are None when unknown, as they are in a log."""
    if switches == 0:
        yield Fix(
            "ask whoever runs the hypervisor to start the fabric manager there, or to pass the "
            "NVSwitches through: it cannot start in a virtual machine that has none"
        )
        yield Fix(
            "if this is a physical server, read why its fabric manager is not ready",
            [["systemctl", "status", SERVICE]],
        )
        return
    yield Fix(
        f"start the fabric manager{on_the_host(host)}",
        [host.as_root("systemctl", "enable", "--now", SERVICE)],
        "changes-system",
    )
    version = f"the driver's version, {driver}" if driver else "the driver's version"
    yield Fix(
        f"if it is absent or will not start, install {SERVICE} at exactly {version}",
        risk="changes-system",
    )
    if switches is None:
        yield Fix(
            "in a virtual machine whose lspci shows no NVSwitch, have it started on the hypervisor"
        )
