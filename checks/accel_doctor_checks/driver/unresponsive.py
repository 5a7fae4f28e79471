"""driver.unresponsive: a driver call hung or crashed."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence

from accel_doctor.api import Fix, Outcome, Rule, Verdicts, check, pattern, sign, ticket_check
from accel_doctor.facts.host import Environment, Host
from accel_doctor.facts.nvidia import KernelLog, NvidiaStack
from accel_doctor.facts.processes import Viewer
from accel_doctor.facts.tickets import Ticket
from accel_doctor.facts.vendors import Stack
from accel_doctor_checks.common.device_fixes import on_the_host, read_the_log, reboot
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
MESSAGES = sign(
    "task nvidia-smi … blocked for more than",
    "nvidia-smi hangs",
    "nvidia-smi is stuck",
    "soft lockup … nvidia-smi",
    "rocm-smi hangs",
    "state:D … Call Trace … nvidia",
    "state:D … Call Trace … uvm",
    "blocked for more than … Call Trace … nvidia",
)
# A row of `ps` in which nvidia-smi is in state D, an uninterruptible wait.
STUCK_PROCESS = pattern(r"^(?=.*\bnvidia-smi)(?:\S+ \d+ .*|\d+(?: \S+)?) D[l<s+]* .*", "nvidia-smi")
SUMMARY = "Calls to the driver hang or crash."
LONGEST_HEALTHY_START_S = 100


@check(RULE, commands=("run", "ps"))
def on_this_machine(
    stack: NvidiaStack,
    host: Host,
    environment: Environment,
    allocation: Allocation,
    viewer: Viewer | None,
    log: KernelLog | None,
) -> Verdicts:
    stalls = list(stack.nvml.stalls) if stack.nvml else []
    if cuda_stall := stack.libcuda.stall if stack.libcuda else None:
        stalls.append(cuda_stall)
    if not stalls:
        if not stack.nvml or not stack.libcuda:
            yield Outcome.undetermined("one of NVML and libcuda could not be asked")
        return
    silent = [gpu for gpu in stack.gpus if gpu.health == "unresponsive"]
    fault_logged = bool(log and any(map(is_serious, log.xids)))
    if silent and not cuda_stall and all(gpu in allocation.others for gpu in silent):
        yield on_another_jobs_gpu(RULE, silent)
    elif 0 < len(silent) < len(stack.gpus):
        summary = f"Calls to the driver hang or crash for {', '.join(g.label for g in silent)}."
        yield RULE.error(summary, stalls, *fixes(host, use_the_others(stack, environment)))
    elif fault_logged or not all(map(may_be_slow, stalls)):
        yield RULE.error(SUMMARY, stalls, *fixes(host))
    else:
        summary = "The NVIDIA driver did not answer in time: it is slow, or it hangs."
        yield RULE.error(
            summary, stalls, wait_longer(viewer), *persistence_mode(host), *fixes(host)
        )


@for_each_stack(RULE, commands=("run", "ps"))
def on_other_vendors(stack: Stack, host: Host, environment: Environment) -> Verdicts:
    if stack.stall:
        first = [wait_longer(None)] if may_be_slow(stack.stall) else []
        summary = f"The {stack.vendor.title} driver did not answer."
        yield RULE.error(summary, [stack.stall], *first, *fixes(host))
    elif stack.problem:
        yield Outcome.undetermined(stack.problem)


@ticket_check(RULE)
def in_a_log(ticket: Ticket, host: Host) -> Verdicts:
    if line := ticket.shows(MESSAGES) or ticket.shows(STUCK_PROCESS):
        yield RULE.reported(SUMMARY, [line], *fixes(host))


def fixes(host: Host, workarounds: Sequence[Fix] = ()) -> list[Fix]:
    return [read_the_log(host), *workarounds, reboot(host)]


def may_be_slow(stall: str) -> bool:
    """A driver that is merely slow looks like a hung one, until it has been given enough time."""
    waited = re.search(r"no answer in (\d+) s", stall)
    return bool(waited and int(waited[1]) < LONGEST_HEALTHY_START_S)


def wait_longer(viewer: Viewer | None) -> Fix:
    doctor = viewer.doctor if viewer else ["accel-doctor"]
    step = [*doctor, "run", "--timeout", "120"]
    return Fix("it may be merely slow, so look again with more time", [step])


def persistence_mode(host: Host) -> Iterator[Fix]:
    if host.manages_driver:
        yield Fix(
            f"if it then answers, turn on persistence mode{on_the_host(host)}, which makes each "
            "start fast",
            [host.as_root("nvidia-smi", "-pm", "1")],
            "changes-system",
        )
