"""CUDA that does not start although the driver is in place."""

from __future__ import annotations

from collections.abc import Iterator

from accel_doctor.api import Fix, Outcome, Verdicts, check
from accel_doctor.facts.host import Host
from accel_doctor.facts.nvidia import KernelLog, NvidiaStack, Visibility
from accel_doctor.knowledge.error_codes import cuda_error
from accel_doctor_checks.common.device_fixes import read_the_log, reboot
from accel_doctor_checks.common.nvidia_evidence import answers, unless_cuda_answered
from accel_doctor_checks.device_rules import COMPUTE_MODE, FABRIC_MANAGER, INIT_FAILED

_UNAVAILABLE = 46
_NOT_READY = 802
_MPS_UNREACHABLE = 805


@check(FABRIC_MANAGER)
def fabric_manager(stack: NvidiaStack, host: Host) -> Verdicts:
    if stack.cuda_init != _NOT_READY:
        yield unless_cuda_answered(stack)
        return
    where, switches = " on the host" if host.container else "", stack.kernel.nvswitches
    if stack.kernel.bus_read and not switches:
        yield FABRIC_MANAGER.error(
            "CUDA is waiting for an NVSwitch fabric that this machine cannot see.",
            [*answers(stack), "The PCI bus shows no NVSwitch, as in a virtual machine."],
            Fix(
                "ask whoever runs the hypervisor to start the fabric manager there, or to pass the "
                "NVSwitches through: with none on the bus, it cannot start here"
            ),
            Fix(
                "if this is a physical server, read why its fabric manager is not ready",
                [["systemctl", "status", "nvidia-fabricmanager"]],
            ),
        )
        return
    yield FABRIC_MANAGER.error(
        "CUDA is waiting for the NVSwitch fabric manager, which is not running or not ready.",
        [*answers(stack), f"The PCI bus shows {switches} NVSwitches." if switches else ""],
        Fix(
            f"start the fabric manager{where}",
            [host.as_root("systemctl", "enable", "--now", "nvidia-fabricmanager")],
            "changes-system",
        ),
        Fix(
            f"if it is absent or will not start, install nvidia-fabricmanager at exactly the "
            f"driver's version, {stack.driver_version}",
            risk="changes-system",
        ),
    )


@check(COMPUTE_MODE)
def compute_mode(visibility: Visibility, host: Host) -> Verdicts:
    """The mode bites when a context is made, which only --deep does."""
    gpu = next(iter(visibility.visible), None)
    if not gpu or gpu.exclusive is None:
        yield Outcome.undetermined("the mode of the GPU that a job would use is unknown")
        return
    step = host.as_root("nvidia-smi", "-i", str(gpu.uuid or gpu.number), "--compute-mode=DEFAULT")
    fix = Fix(
        "allow jobs on it" + " from the host" * bool(host.container), [step], "changes-system"
    )
    holders = [process.pid for process in gpu.processes if not process.graphics]
    if gpu.prohibited:
        yield COMPUTE_MODE.error(
            f"{gpu.label} allows no job.", ["Its compute mode is Prohibited."], fix
        )
    elif gpu.exclusive and holders:
        summary = f"{gpu.label} is in exclusive mode, and pid {holders[0]} has it."
        yield COMPUTE_MODE.info(summary, [], Fix("wait for that job, or choose another GPU"))


@check(INIT_FAILED)
def init_failed(stack: NvidiaStack, host: Host, log: KernelLog | None) -> Verdicts:
    if not stack.cuda_init:
        yield unless_cuda_answered(stack)
        return
    yield INIT_FAILED.error(
        f"CUDA does not start: {cuda_error(stack.cuda_init)}.",
        [*answers(stack), *(log.other_lines[-3:] if log else ())],
        *_fixes(stack, host),
    )


def _fixes(stack: NvidiaStack, host: Host) -> Iterator[Fix]:
    where = " on the host" if host.container else ""
    for gpu in [gpu for gpu in stack.gpus if gpu.partitions == ()][:1]:
        yield Fix(
            f"MIG is on for {gpu.label} with no instance: create one, or turn MIG off{where}",
            [host.as_root("nvidia-smi", "-i", str(gpu.number), "-mig", "0")],
            "changes-system",
        )
    if stack.cuda_init == _UNAVAILABLE:
        step = host.as_root("nvidia-smi", "--compute-mode=DEFAULT")
        yield Fix(f"let several processes share each GPU{where}", [step], "changes-system")
    elif stack.cuda_init == _MPS_UNREACHABLE:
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
