"""driver.unresponsive: a driver call hung or crashed."""

from __future__ import annotations

from accel_doctor.api import Fix, Outcome, Rule, Verdicts, check, sign, ticket_check
from accel_doctor.facts.host import Environment, Host
from accel_doctor.facts.nvidia import KernelLog, NvidiaStack
from accel_doctor.facts.processes import Viewer
from accel_doctor.facts.tickets import Ticket
from accel_doctor.facts.vendors import Stack
from accel_doctor_checks.common.device_fixes import look_for_longer, read_the_log, reboot
from accel_doctor_checks.common.gpu_faults import (
    Allocation,
    is_serious,
    on_another_jobs_gpu,
    use_the_others,
)
from accel_doctor_checks.common.symptoms import OF_AN_UNUSABLE_DEVICE
from accel_doctor_checks.common.vendor_stacks import for_each_stack

RULE = Rule(
    "driver.unresponsive",
    "A driver call hung or crashed",
    symptom="nvidia-smi or torch.cuda.is_available() never returns, or dies with a signal.",
    cause="A GPU or its firmware is wedged, and every caller waits on it inside the kernel. Such a "
    "process can survive SIGKILL.",
    fix="Try once with a longer --timeout. If it still does not answer, read the kernel log for "
    "Xid lines, then reset the GPU or reboot.",
    ignore_when="It answers with more time. With many GPUs and no persistence mode, the first call "
    "can take over 25 seconds; `nvidia-smi -pm 1` cures that.",
    sources="leptonai/gpud, on callers left in state D; Azure/AgentBaker#2829.",
    explains=OF_AN_UNUSABLE_DEVICE,
    listed_after=("device.lost",),
)
HUNG = sign(
    "task nvidia-smi … blocked for more than",
    "nvidia-smi hangs",
    "nvidia-smi is stuck",
    "soft lockup … nvidia-smi",
    "rocm-smi hangs",
    "state:D … Call Trace … nvidia",
    "state:D … Call Trace … uvm",
    "blocked for more than … Call Trace … nvidia",
)
_STUCK_PROCESS = r"^\S+ \d+ .* D[l<s+]* .*\bnvidia-smi|^\d+ (?:\S+ )?D[l<s+]* .*nvidia-smi"


@check(RULE, commands=("run", "ps"))
def on_this_machine(
    stack: NvidiaStack,
    host: Host,
    environment: Environment,
    allocation: Allocation,
    viewer: Viewer | None,
    log: KernelLog | None,
) -> Verdicts:
    cuda_stall = stack.libcuda.stall if stack.libcuda else None
    stalls = [*(stack.nvml.stalls if stack.nvml else ()), *filter(None, [cuda_stall])]
    if not stalls:
        if not stack.nvml or not stack.libcuda:
            yield Outcome.undetermined("one of NVML and libcuda could not be asked")
        return
    silent = [gpu for gpu in stack.gpus if gpu.health == "unresponsive"]
    if silent and not cuda_stall and all(gpu in allocation.others for gpu in silent):
        yield on_another_jobs_gpu(RULE, silent)
    elif 0 < len(silent) < len(stack.gpus):
        yield RULE.error(
            f"The NVIDIA driver hung or crashed for {', '.join(gpu.label for gpu in silent)}.",
            stalls,
            read_the_log(host),
            *use_the_others(stack, environment),
            reboot(host),
        )
    else:
        faulted = any(map(is_serious, log.xids if log else ()))
        patience = [look_for_longer(stall, viewer) for stall in stalls]
        if faulted or not all(patience):
            summary, first = "The NVIDIA driver hung or crashed.", []
        else:
            summary = "The NVIDIA driver did not answer in time: it is slow, or it hangs."
            first = [*patience[0], *_persistence_mode(host)]
        yield RULE.error(summary, stalls, *first, read_the_log(host), reboot(host))


@for_each_stack(RULE, commands=("run", "ps"))
def on_other_vendors(stack: Stack, host: Host, environment: Environment) -> Verdicts:
    if stack.stall:
        summary = f"The {stack.vendor.title} driver did not answer."
        fixes = [*look_for_longer(stack.stall, None), read_the_log(host), reboot(host)]
        yield RULE.error(summary, [stack.stall], *fixes)
    elif stack.problem:
        yield Outcome.undetermined(stack.problem)


@ticket_check(RULE)
def in_a_log(ticket: Ticket, host: Host) -> Verdicts:
    if quote := ticket.shows(HUNG) or ticket.line_with(_STUCK_PROCESS):
        read = read_the_log(host)
        yield RULE.reported("Calls to the driver hang.", [quote], read, reboot(host))


def _persistence_mode(host: Host) -> list[Fix]:
    where = " on the host" if host.container else ""
    fix = Fix(
        f"if it then answers, turn on persistence mode{where}, which makes each start fast",
        [host.as_root("nvidia-smi", "-pm", "1")],
        "changes-system",
    )
    return [fix] if host.manages_driver else []
