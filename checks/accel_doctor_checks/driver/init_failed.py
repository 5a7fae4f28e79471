"""driver.init-failed: CUDA does not start, for no more specific reason."""

from __future__ import annotations

from collections.abc import Iterator

from accel_doctor.api import Fix, Outcome, Rule, Severity, Verdicts, check, sign, ticket_check
from accel_doctor.facts.host import Host
from accel_doctor.facts.nvidia import KernelLog, NvidiaStack
from accel_doctor.facts.tickets import Failure, Ticket
from accel_doctor.knowledge.error_codes import CudaError, cuda_error
from accel_doctor_checks.common.device_fixes import on_the_host, read_the_log, reboot
from accel_doctor_checks.common.nvidia_evidence import driver_errors, passed_if_cuda_answered
from accel_doctor_checks.common.symptoms import OF_AN_UNUSABLE_DEVICE

RULE = Rule(
    "driver.init-failed",
    "CUDA does not start, for no more specific reason",
    symptom='"CUDA unknown error" or "CUDA driver initialization failed", often while '
    "nvidia-smi works.",
    cause="Most often nvidia_uvm is missing, or stale after a suspend. Others: MIG is on with no "
    "instance, or the MPS daemon is gone.",
    fix="Follow the fix for the code shown, and reboot only if that fails.",
    sources="NVIDIA's nvml.h and cuda.h.",
    explains=OF_AN_UNUSABLE_DEVICE,
    last_resort=True,
    listed_after=("device.xid",),
)
MESSAGES = sign(
    "CUDA unknown error",
    "CUDA driver initialization failed",
    "cuInit … CUDA_ERROR_UNKNOWN",
    "cudaGetDeviceCount returned 999",
)
MPS_UNREACHABLE = sign("MPS client failed to connect", "CUDA_ERROR_MPS_CONNECTION_FAILED")


@check(RULE)
def on_this_machine(stack: NvidiaStack, host: Host, log: KernelLog | None) -> Verdicts:
    if not stack.cuda_init:
        yield passed_if_cuda_answered(stack)
    elif stack.cuda_init == CudaError.DEVICE_UNAVAILABLE:
        yield Outcome.not_applicable("device.compute-mode is the cause")
    else:
        logged = log.other_lines[-3:] if log else ()
        yield RULE.error(
            summary(stack.cuda_init),
            [*driver_errors(stack), *logged],
            *fixes(host, stack.cuda_init, stack),
        )


@ticket_check(RULE)
def in_a_log(ticket: Ticket, host: Host, failure: Failure) -> Verdicts:
    mps_line = ticket.shows(MPS_UNREACHABLE)
    code = CudaError.MPS_CONNECTION_FAILED.value if mps_line else None
    if line := mps_line or ticket.shows(MESSAGES):
        # torch prints these as warnings, so the job may have gone on and failed for another reason.
        severity: Severity = "warning" if failure.is_elsewhere else "error"
        yield RULE.reported(summary(code), [line], *fixes(host, code), severity=severity)


def summary(code: int | None) -> str:
    return f"CUDA does not start: {cuda_error(code)}." if code else "CUDA does not start."


def fixes(host: Host, code: int | None, stack: NvidiaStack | None = None) -> Iterator[Fix]:
    gpus = stack.gpus if stack else ()
    if gpu := next((gpu for gpu in gpus if gpu.partitions == ()), None):
        yield Fix(
            f"MIG is on for {gpu.label} with no instance: create one, or turn MIG "
            f"off{on_the_host(host)}",
            [host.as_root("nvidia-smi", "-i", str(gpu.number), "-mig", "0")],
            "changes-system",
        )
    if code == CudaError.MPS_CONNECTION_FAILED:
        yield Fix("start the MPS daemon", [["nvidia-cuda-mps-control", "-d"]], "changes-system")
    elif host.jetson and host.user and not host.is_root:
        yield Fix(
            "join the group that owns the GPU's nodes, then log in again",
            [("sudo", "usermod", "-aG", "video", host.user)],
            "changes-system",
        )
    elif host.manages_driver and (not stack or stack.kernel.version):
        # rmmod refuses while a job uses the module, so this ends no job.
        steps = [host.as_root("rmmod", "nvidia_uvm"), host.as_root("modprobe", "nvidia_uvm")]
        if stack and not stack.kernel.uvm_loaded:
            steps = [host.as_root("nvidia-modprobe", "-u", "-c=0")]
        yield Fix(f"load nvidia_uvm afresh{on_the_host(host)}", steps, "changes-system")
    else:
        yield read_the_log(host)
    yield reboot(host)
