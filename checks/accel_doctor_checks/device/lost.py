"""device.lost: a device has dropped out."""

from __future__ import annotations

from collections.abc import Iterator

from accel_doctor.api import Fix, Outcome, Rule, Verdicts, check, sign, ticket_check
from accel_doctor.facts.devices import Inventory
from accel_doctor.facts.host import Environment, Host
from accel_doctor.facts.nvidia import KernelLog, NvidiaStack, PastedKernelLog
from accel_doctor.facts.tickets import Ticket
from accel_doctor.facts.vendors import Stack
from accel_doctor.knowledge.error_codes import NVML_GPU_LOST, NvmlError, nvml_error
from accel_doctor.knowledge.xid import FALLEN_OFF_THE_BUS
from accel_doctor_checks.common.device_fixes import reboot
from accel_doctor_checks.common.gpu_faults import Allocation, on_another_jobs_gpu, use_the_others
from accel_doctor_checks.common.nvidia_evidence import driver_errors
from accel_doctor_checks.common.symptoms import OF_AN_UNUSABLE_DEVICE
from accel_doctor_checks.common.vendor_stacks import for_each_stack

RULE = Rule(
    "device.lost",
    "A device has dropped out",
    symptom='"Unable to determine the device handle for GPU", "GPU is lost", or one GPU fewer '
    "than before.",
    cause="The card fell off the PCIe bus or hit a fatal fault. Power, heat and a loose riser are "
    "the usual reasons.",
    fix="Reboot the host. Until then, select the other GPUs by UUID, since indices can shift.",
    sources="NVIDIA's nvml.h and Xid catalogue.",
    explains=(*OF_AN_UNUSABLE_DEVICE, "device.xid"),
)
MESSAGES = sign(
    "fallen off the bus",
    "GPU is lost",
    "NVMLError_GpuIsLost",
    "Unable to determine the device handle for",
    "RmInitAdapter failed",
    "NVIDIA Corporation … (rev ff)",
)
SUMMARY = "A device no longer answers the driver."


@check(RULE, commands=("run", "ps"))
def on_this_machine(
    stack: NvidiaStack,
    host: Host,
    environment: Environment,
    allocation: Allocation,
    log: KernelLog | None,
) -> Verdicts:
    lost = [gpu for gpu in stack.gpus if gpu.health == "lost"]
    logged = losses_in(log) if log else []
    # In a container or a scheduler's job, a card that NVML omits is more likely someone else's.
    unlisted = [] if host.container or allocation.shared else failed_to_start(stack, logged)
    if lost and all(gpu in allocation.others for gpu in lost):
        yield on_another_jobs_gpu(RULE, lost)
    elif lost or unlisted or stack.nvml_init in NVML_GPU_LOST:
        names = [gpu.label for gpu in lost] + [f"The GPU at {address}" for address in unlisted]
        verb = "answer" if len(names) > 1 else "answers"
        codes = stack.nvml.gpu_errors if stack.nvml else {}
        errors = [f"NVML gives {nvml_error(codes[gpu.number])} for {gpu.label}." for gpu in lost]
        needs_a_reset = not unlisted and {*codes.values()} == {NvmlError.RESET_REQUIRED}
        yield RULE.error(
            f"{', '.join(names)} no longer {verb} the driver." if names else SUMMARY,
            [*errors, *driver_errors(stack), *logged[-3:]],
            *fixes(host, environment),
            *use_the_others(stack, environment),
        )._replace(caused_by="device.reset-required" if needs_a_reset else "")
    elif stack.nvml_init != 0 or (stack.nvml and stack.nvml.stalls):
        yield Outcome.undetermined("NVML did not describe every GPU")


@for_each_stack(RULE, commands=("run", "ps"))
def on_other_vendors(stack: Stack, host: Host, environment: Environment) -> Verdicts:
    if failed := [device.label for device in stack.devices if device.health == "lost"]:
        yield RULE.error(
            f"{', '.join(failed)} is in an error state, and needs a reset.",
            [f"{stack.vendor.title}'s tool shows that state."],
            *fixes(host, environment),
            Fix("reset that card once its jobs have ended", risk="changes-system"),
        )
    elif stack.problem or not stack.devices:
        yield Outcome.undetermined(stack.stall or stack.problem)


@ticket_check(RULE)
def in_a_log(
    ticket: Ticket,
    host: Host,
    environment: Environment,
    pasted: PastedKernelLog,
    inventories: list[Inventory] | None,
) -> Verdicts:
    lines = [ticket.shows(MESSAGES)]
    lines += [event.line for event in pasted.log.xids[-3:] if event.code == FALLEN_OFF_THE_BUS]
    for inventory in inventories or ():
        lost = (device for device in inventory.devices if device.health == "lost")
        lines += [f"The table shows {device.label} in an error state." for device in lost]
    if any(lines):
        yield RULE.reported(SUMMARY, lines, *fixes(host, environment))


def fixes(host: Host, environment: Environment) -> Iterator[Fix]:
    if environment.in_slurm_job:
        yield Fix("tell the cluster's admins, and submit the job to another node")
    yield reboot(host, "; if it happens again, have the card's power and seating checked")


def losses_in(log: KernelLog) -> list[str]:
    fallen = [event.line for event in log.xids if event.code == FALLEN_OFF_THE_BUS]
    return fallen + [line for line in log.other_lines if "RmInitAdapter failed" in line]


def failed_to_start(stack: NvidiaStack, logged: list[str]) -> list[str]:
    """The addresses of cards that NVML does not list, and that the kernel log says were lost."""
    listed = {gpu.bus_id for gpu in stack.gpus}
    if stack.nvml_init != 0 or not all(listed):
        return []
    absent = (card.address for card in stack.kernel.cards if card.address not in listed)
    # An Xid gives the address without the function number after its dot.
    return [address for address in absent if address.partition(".")[0] in " ".join(logged).lower()]
