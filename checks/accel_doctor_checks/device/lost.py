"""device.lost: a device has dropped out."""

from __future__ import annotations

from accel_doctor.api import Fix, Outcome, Rule, Verdicts, check, sign, ticket_check
from accel_doctor.facts.devices import Inventory
from accel_doctor.facts.host import Environment, Host
from accel_doctor.facts.nvidia import KernelLog, NvidiaStack
from accel_doctor.facts.tickets import Ticket
from accel_doctor.facts.vendors import Stack
from accel_doctor.knowledge.error_codes import (
    NVML_GPU_LOST,
    nvml_error,
)
from accel_doctor_checks.common.device_fixes import reboot
from accel_doctor_checks.common.gpu_faults import Allocation, on_another_jobs_gpu, use_the_others
from accel_doctor_checks.common.nvidia_evidence import driver_errors
from accel_doctor_checks.common.symptoms import OF_AN_UNUSABLE_DEVICE
from accel_doctor_checks.common.vendor_stacks import for_each_stack

RULE = Rule(
    "device.lost",
    "A device has dropped out",
    symptom='"Unable to determine the device handle", "GPU is lost", or one GPU fewer than before.',
    cause="The card fell off the PCIe bus or hit a fatal fault. Power, heat and a loose riser are "
    "the usual reasons.",
    fix="Reboot the host. Until then, select the other GPUs by UUID, since indices can shift.",
    sources="NVIDIA's nvml.h and Xid catalogue.",
    explains=(*OF_AN_UNUSABLE_DEVICE, "device.xid"),
)
_TELL_THE_ADMINS = Fix("tell the cluster's admins, and submit the job to another node")
GONE = sign(
    "fallen off the bus",
    "GPU is lost",
    "NVMLError_GpuIsLost",
    "Unable to determine the device handle for",
    "GPU requires reset",
    "RmInitAdapter failed",
    "NVIDIA Corporation … (rev ff)",
)
_FALLEN_OFF = 79


@check(RULE, commands=("run", "ps"))
def on_this_machine(
    stack: NvidiaStack,
    host: Host,
    environment: Environment,
    allocation: Allocation,
    log: KernelLog | None,
) -> Verdicts:
    errors = stack.nvml.gpu_errors if stack.nvml else {}
    gone = [gpu for gpu in stack.gpus if gpu.health == "lost"]
    logged = [event.line for event in (log.xids if log else ()) if event.code == 79]
    logged += [line for line in (log.other_lines if log else ()) if "RmInitAdapter failed" in line]
    # A card that failed to start is absent from NVML's list, and only the kernel log can tell.
    # In a container or a scheduler's job, an absent card is more likely someone else's.
    unlisted = []
    sees_all = not host.container and not allocation.shared
    if stack.nvml_init == 0 and all(gpu.bus_id for gpu in stack.gpus) and sees_all:
        listed = {gpu.bus_id for gpu in stack.gpus}
        absent = (card.address for card in stack.kernel.cards if card.address not in listed)
        unlisted = [address for address in absent if address[:-2] in " ".join(logged).lower()]
    if gone and all(gpu in allocation.others for gpu in gone):
        yield on_another_jobs_gpu(RULE, gone)
    elif gone or unlisted or stack.nvml_init in NVML_GPU_LOST:
        names = [gpu.label for gpu in gone] + [f"The GPU at {address}" for address in unlisted]
        yield RULE.error(
            f"{', '.join(names) or 'A GPU'} no longer {'answer' if len(names) > 1 else 'answers'} "
            "the driver.",
            [
                *(f"NVML gives {nvml_error(errors[gpu.number])} for {gpu.label}." for gpu in gone),
                *driver_errors(stack),
                *logged[-3:],
            ],
            *([_TELL_THE_ADMINS] if environment.in_slurm_job else []),
            reboot(host, "; if it happens again, have the card's power and seating checked"),
            *use_the_others(stack, environment),
        )
    elif stack.nvml_init != 0 or (stack.nvml and stack.nvml.stalls):
        yield Outcome.undetermined("NVML did not describe every GPU")


@for_each_stack(RULE, commands=("run", "ps"))
def on_other_vendors(stack: Stack, host: Host, environment: Environment) -> Verdicts:
    if failed := [device.label for device in stack.devices if device.health == "lost"]:
        yield RULE.error(
            f"{', '.join(failed)} is in an error state, and needs a reset.",
            [f"{stack.vendor.title}'s tool shows that state."],
            reboot(host, ", or reset that card once its jobs have ended"),
        )
    elif stack.problem or not stack.devices:
        yield Outcome.undetermined(stack.stall or stack.problem)


@ticket_check(RULE)
def in_a_log(
    ticket: Ticket, host: Host, log: KernelLog, inventories: list[Inventory] | None
) -> Verdicts:
    devices = (device for inventory in inventories or () for device in inventory.devices)
    quotes = [ticket.shows(GONE), *(e.line for e in log.xids[-3:] if e.code == _FALLEN_OFF)]
    quotes += [
        f"The table shows {d.label} in an error state." for d in devices if d.health == "lost"
    ]
    if any(quotes):
        fix = reboot(host, "; if it happens again, have the card's power and seating checked")
        yield RULE.reported("A device no longer answers the driver.", quotes, fix)
