"""driver.fabric-manager: the NVSwitch fabric is not ready."""

from __future__ import annotations

from accel_doctor.api import Fix, Rule, Verdicts, check, sign, ticket_check
from accel_doctor.facts.host import Host
from accel_doctor.facts.nvidia import NvidiaStack
from accel_doctor.facts.tickets import Ticket
from accel_doctor.knowledge.error_codes import (
    CudaError,
)
from accel_doctor_checks.common.nvidia_evidence import driver_errors, passed_if_cuda_answered
from accel_doctor_checks.common.symptoms import OF_AN_UNUSABLE_DEVICE

RULE = Rule(
    "driver.fabric-manager",
    "The NVSwitch fabric is not ready",
    symptom='CUDA error 802, "system not yet initialized", while nvidia-smi works.',
    cause="On HGX and DGX hosts CUDA waits for nvidia-fabricmanager, which must run at exactly the "
    "driver's version.",
    fix="Install the fabric manager of the driver's version on the host, and start it. A "
    "virtual machine that has no NVSwitch on its bus needs it on the hypervisor.",
    sources="dstackai/dstack#2348; leptonai/gpud; NVIDIA/gpu-operator#610.",
    explains=OF_AN_UNUSABLE_DEVICE,
    listed_after=("driver", "container", "device.lost", "device.permission"),
)
FABRIC = sign(
    "system not yet initialized",
    "CUDA_ERROR_SYSTEM_NOT_READY",
    "cudaErrorSystemNotReady",
    "cudaGetDeviceCount … Error 802",
    "CUDA error 802",
    "cudaGetDeviceCount returned 802",
    "fabric manager NVIDIA GPU driver interface version … match",
    "Failed to start NVIDIA fabric manager",
)


@check(RULE)
def on_this_machine(stack: NvidiaStack, host: Host) -> Verdicts:
    if stack.cuda_init != CudaError.SYSTEM_NOT_READY:
        yield passed_if_cuda_answered(stack)
        return
    where, switches = " on the host" if host.container else "", stack.kernel.nvswitches
    if stack.kernel.bus_read and not switches:
        yield RULE.error(
            "CUDA is waiting for an NVSwitch fabric that this machine cannot see.",
            [*driver_errors(stack), "The PCI bus shows no NVSwitch, as in a virtual machine."],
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
    yield RULE.error(
        "CUDA is waiting for the NVSwitch fabric manager, which is not running or not ready.",
        [*driver_errors(stack), f"The PCI bus shows {switches} NVSwitches." if switches else ""],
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


@ticket_check(RULE)
def in_a_log(ticket: Ticket) -> Verdicts:
    if quote := ticket.shows(FABRIC):
        yield RULE.reported(
            "CUDA is waiting for the NVSwitch fabric manager, which is not running or not ready.",
            [quote],
            Fix(
                "install nvidia-fabricmanager on the host at exactly the driver's version, and "
                "start it",
                [("sudo", "systemctl", "enable", "--now", "nvidia-fabricmanager")],
                "changes-system",
            ),
            Fix(
                "in a virtual machine whose lspci shows no NVSwitch, have it started on the "
                "hypervisor"
            ),
        )
