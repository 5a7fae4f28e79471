"""device.compute-mode: the GPU's compute mode lets no new job start."""

from __future__ import annotations

from collections.abc import Iterator

from accel_doctor.api import Fix, Outcome, Rule, Severity, Verdicts, check, sign, ticket_check
from accel_doctor.facts.devices import Device
from accel_doctor.facts.host import Host
from accel_doctor.facts.nvidia import NvidiaStack, Visibility
from accel_doctor.facts.tickets import Ticket
from accel_doctor.knowledge.error_codes import CudaError
from accel_doctor_checks.common.device_fixes import on_the_host, read_the_log
from accel_doctor_checks.common.nvidia_evidence import driver_errors

RULE = Rule(
    "device.compute-mode",
    "The GPU's compute mode lets no new job start",
    symptom='CUDA error 46 at the first tensor: "CUDA-capable device(s) is/are busy or '
    'unavailable", or in older releases "all CUDA-capable devices are busy or unavailable".',
    cause="The mode is Prohibited, or it is Exclusive_Process and a process has the GPU.",
    fix="Choose another GPU, or have the mode set to Default.",
    ignore_when="The process is your own job, or an MPS server. So an exclusive GPU that is "
    "in use is only info, until CUDA refuses a job.",
    sources="NVIDIA's nvml.h and cuda.h.",
    explains=("torch.smoke-failed", "device.too-few", "checkpoint.device-unavailable"),
    listed_after=("device.lost", "device.permission", "device.xid", "memory"),
)
MESSAGES = sign(
    "CUDA-capable devices are busy or unavailable",
    "CUDA-capable device(s) is/are busy or unavailable",
    "CUDA_ERROR_DEVICE_UNAVAILABLE",
    "cudaErrorDevicesUnavailable",
    "cudaGetDeviceCount … Error 46",
    "CUDA error 46",
)
SUMMARY = "CUDA finds the GPU busy or unavailable. The usual cause is its compute mode."
RESET_REQUIRED = "device.reset-required"  # A card that waits for a reset gives the same error.


@check(RULE)
def on_this_machine(stack: NvidiaStack, host: Host, visibility: Visibility | None) -> Verdicts:
    """The mode refuses a job only when it makes a context, so cuInit may well have succeeded."""
    gpu = next(iter(visibility.visible), None) if visibility else None
    refused = stack.cuda_init == CudaError.DEVICE_UNAVAILABLE
    holder = exclusive_holder(gpu) if gpu else None
    if gpu and gpu.prohibited:
        evidence = ["Its compute mode is Prohibited."]
        yield RULE.error(f"{gpu.label} allows no job.", evidence, *fixes(host, gpu))
    elif gpu and holder:
        summary = f"{gpu.label} is in exclusive mode, and pid {holder} has it."
        severity: Severity = "error" if refused else "info"
        yield RULE.found(severity, summary, driver_errors(stack), *fixes(host, gpu))
    elif refused:
        evidence = driver_errors(stack)
        if gpu and gpu.exclusive is not None:
            mode = "exclusive" if gpu.exclusive else "Default, so the cause may lie elsewhere"
            evidence.append(f"The compute mode of {gpu.label} is {mode}.")
        needs_a_reset = gpu and gpu.readings.recovery_action
        finding = RULE.error(SUMMARY, evidence, *fixes(host, gpu))
        yield finding._replace(caused_by=RESET_REQUIRED) if needs_a_reset else finding
    elif not gpu or gpu.exclusive is None:
        yield Outcome.undetermined("the mode of the GPU that a job would use is unknown")


@ticket_check(RULE)
def in_a_log(ticket: Ticket, host: Host) -> Verdicts:
    if line := ticket.shows(MESSAGES):
        yield RULE.reported(SUMMARY, [line], *fixes(host))._replace(caused_by=RESET_REQUIRED)


def fixes(host: Host, gpu: Device | None = None) -> Iterator[Fix]:
    """None of these ends a job: a change of the mode leaves running processes alone."""
    if not gpu or not gpu.prohibited:
        yield Fix(
            "wait for the job that has the GPU, or choose another GPU; this shows each one's "
            "processes and compute mode",
            [["nvidia-smi"]],
        )
    if not gpu or gpu.exclusive is None:
        yield Fix(
            f"if the mode is Prohibited or E. Process, have it set to Default{on_the_host(host)} "
            "with `nvidia-smi -i N --compute-mode=DEFAULT`",
            risk="changes-system",
        )
    elif gpu.exclusive:
        yield Fix(
            f"set its mode to Default{on_the_host(host)}, which lets any number of jobs use it",
            [
                host.as_root(
                    "nvidia-smi", "-i", str(gpu.uuid or gpu.number), "--compute-mode=DEFAULT"
                )
            ],
            "changes-system",
        )
    else:
        yield read_the_log(host, "if no job has the GPU, read what the driver logged")


def exclusive_holder(gpu: Device) -> int | None:
    computing = (process.pid for process in gpu.processes if not process.graphics)
    return next(computing, None) if gpu.exclusive else None
