"""A silent driver where it is no Linux package: on Windows, under WSL, and on a Jetson."""

from __future__ import annotations

from accel_doctor.api import Finding, Fix, Outcome, SetEnv, Verdicts, check
from accel_doctor.facts.host import Host
from accel_doctor.facts.nvidia import WSL_LIBRARIES, NvidiaStack
from accel_doctor.facts.torch import TorchImport
from accel_doctor_checks.common.device_fixes import install_driver
from accel_doctor_checks.common.nvidia_evidence import answers, unless_cuda_answered
from accel_doctor_checks.device_rules import NOT_LOADED
from accel_doctor_checks.nvidia.libraries import stub_loads

_NO_DEVICE = 100


@check(NOT_LOADED)
def not_supplied(stack: NvidiaStack, host: Host, imported: TorchImport | None) -> Verdicts:
    libcuda = stack.libcuda
    if host.manages_driver:
        yield Outcome.not_applicable("the driver is a module of this system")
    elif not libcuda or stub_loads(stack) or (host.container and libcuda.load_error):
        yield unless_cuda_answered(stack)
    elif stack.kernel.lent_by_windows and _passes_over_windows(stack):
        yield _shadowed(stack)
    elif (
        host.windows and libcuda.load_error and not (imported and imported.cuda_available is False)
    ):
        # Our own Python may be 32-bit, so only torch's word makes it certain.
        yield Outcome.undetermined("NVML answers, but nvcuda.dll does not load in accel-doctor")
    elif libcuda.load_error or (libcuda.init == _NO_DEVICE and not stack.gpus and not host.jetson):
        yield NOT_LOADED.error(
            "NVIDIA's driver is absent or incomplete, so CUDA cannot start.",
            answers(stack),
            install_driver(host, "install NVIDIA's driver afresh"),
        )
    else:
        yield unless_cuda_answered(stack)


def _passes_over_windows(stack: NvidiaStack) -> bool:
    libcuda = stack.libcuda
    if not libcuda or not (libcuda.load_error or libcuda.init):
        return False
    # With NVML at work, error 100 can be a mask's doing, unless a Linux driver's file gave it.
    return not (libcuda.library or "").startswith("/usr/lib/wsl/")


def _shadowed(stack: NvidiaStack) -> Finding:
    rival = stack.libcuda.library if stack.libcuda else None
    problem = f"{rival} loads in its place" if rival else "the loader does not look there"
    lasting = Fix(
        "remove the Linux driver's packages, such as libnvidia-compute: WSL must have none",
        risk="changes-system",
    )
    return NOT_LOADED.error(
        f"Windows lends WSL its driver in {WSL_LIBRARIES}, but {problem}.",
        answers(stack),
        Fix(
            "put Windows' libraries first", [SetEnv("LD_LIBRARY_PATH", WSL_LIBRARIES, prepend=True)]
        ),
        *([lasting] if rival else []),
    )
