"""driver.init-failed: CUDA does not start, for no more specific reason."""

from __future__ import annotations

from collections.abc import Iterator

from accel_doctor.api import Fix, Rule, Verdicts, check, sign, ticket_check
from accel_doctor.facts.host import Host
from accel_doctor.facts.nvidia import KernelLog, NvidiaStack
from accel_doctor.facts.tickets import Ticket
from accel_doctor.knowledge.error_codes import (
    CudaError,
    cuda_error,
)
from accel_doctor_checks.common.device_fixes import read_the_log, reboot
from accel_doctor_checks.common.nvidia_evidence import driver_errors, passed_if_cuda_answered
from accel_doctor_checks.common.symptoms import OF_AN_UNUSABLE_DEVICE

RULE = Rule(
    "driver.init-failed",
    "CUDA does not start, for no more specific reason",
    symptom='"CUDA unknown error" or "CUDA driver initialization failed", often while '
    "nvidia-smi works.",
    cause="Most often nvidia_uvm is missing, or stale after a suspend. Others: MIG is on with no "
    "instance, the compute mode forbids it, or the MPS daemon is gone.",
    fix="Follow the fix for the code shown, and reboot only if that fails.",
    sources="NVIDIA's nvml.h and cuda.h.",
    explains=OF_AN_UNUSABLE_DEVICE[1:],
    last_resort=True,
)
NO_START = sign(
    "CUDA unknown error",
    "CUDA driver initialization failed",
    "cuInit … CUDA_ERROR_UNKNOWN",
    "cudaGetDeviceCount returned 999",
    "CUDA-capable devices are busy or unavailable",
    "CUDA-capable device(s) is/are busy or unavailable",
)


@check(RULE)
def on_this_machine(stack: NvidiaStack, host: Host, log: KernelLog | None) -> Verdicts:
    if not stack.cuda_init:
        yield passed_if_cuda_answered(stack)
        return
    yield RULE.error(
        f"CUDA does not start: {cuda_error(stack.cuda_init)}.",
        [*driver_errors(stack), *(log.other_lines[-3:] if log else ())],
        *_fixes(stack, host),
    )


@ticket_check(RULE)
def in_a_log(ticket: Ticket, host: Host) -> Verdicts:
    if quote := ticket.shows(NO_START):
        steps = [host.as_root("rmmod", "nvidia_uvm"), host.as_root("modprobe", "nvidia_uvm")]
        fix = Fix("load nvidia_uvm afresh", steps, "changes-system")
        if "busy" in quote:
            fix = Fix("see who has the GPU, and its compute mode", [["nvidia-smi"]])
        fixes = [
            fix if host.manages_driver or "busy" in quote else read_the_log(host),
            reboot(host),
        ]
        yield RULE.reported("CUDA does not start.", [quote], *fixes, severity="warning")


def _fixes(stack: NvidiaStack, host: Host) -> Iterator[Fix]:
    where = " on the host" if host.container else ""
    for gpu in [gpu for gpu in stack.gpus if gpu.partitions == ()][:1]:
        yield Fix(
            f"MIG is on for {gpu.label} with no instance: create one, or turn MIG off{where}",
            [host.as_root("nvidia-smi", "-i", str(gpu.number), "-mig", "0")],
            "changes-system",
        )
    if stack.cuda_init == CudaError.DEVICE_UNAVAILABLE:
        step = host.as_root("nvidia-smi", "--compute-mode=DEFAULT")
        yield Fix(f"let several processes share each GPU{where}", [step], "changes-system")
    elif stack.cuda_init == CudaError.MPS_CONNECTION_FAILED:
        yield Fix("start the MPS daemon", [["nvidia-cuda-mps-control", "-d"]], "changes-system")
    elif host.jetson and host.user and not host.is_root:
        step = ("sudo", "usermod", "-aG", "video", host.user)
        yield Fix(
            "join the group that owns the GPU's nodes, then log in again", [step], "changes-system"
        )
    elif stack.kernel.version and host.manages_driver:
        # rmmod refuses while a job uses the module, so this ends none.
        steps = [host.as_root("rmmod", "nvidia_uvm")] if stack.kernel.uvm_loaded else []
        steps.append(
            host.as_root("nvidia-modprobe", "-u", "-c=0")
            if not steps
            else host.as_root("modprobe", "nvidia_uvm")
        )
        yield Fix(f"load nvidia_uvm afresh{where}", steps, "changes-system")
    else:
        yield read_the_log(host)
    yield reboot(host)
