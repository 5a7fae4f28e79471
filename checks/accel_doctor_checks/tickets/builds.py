"""A build that does not fit the driver, the GPU, or the packages around it."""

from __future__ import annotations

import re

from accel_doctor.api import Fix, Verdicts, install, sign, ticket_check
from accel_doctor.facts.setup import Setup
from accel_doctor.facts.tickets import Failure, Ticket
from accel_doctor.knowledge.packages import EXTENSIONS
from accel_doctor.knowledge.torch_builds import COMPANIONS
from accel_doctor_checks.common.cuda_builds import without_kernels
from accel_doctor_checks.common.device_fixes import RUN_THERE, install_driver
from accel_doctor_checks.common.loader_messages import NOT_FOUND, SYMBOL
from accel_doctor_checks.common.torch_fixes import fitting_torch_fixes
from accel_doctor_checks.frameworks.rules import RULES
from accel_doctor_checks.pytorch.companions import (
    COMPANION_MISMATCH,
    EXTENSION_ABI,
    NUMPY_ABI,
    matching_companion,
    rebuild,
)
from accel_doctor_checks.pytorch.fit import (
    ARCH_UNSUPPORTED,
    CPU_BUILD,
    DRIVER_TOO_OLD,
    WRONG_VENDOR,
)

NO_CUDA_IN_TORCH = sign(
    "not compiled with CUDA enabled",
    "PyTorch is not linked with support for cuda devices",
    "'torch._C' has no attribute '_cuda",
    "Cannot initialize CUDA without ATen_cuda library",
    "Could not run 'aten::empty … from the 'CUDA' backend",
    "Torch not compiled with XPU enabled",
)
NO_GPU_IN_PADDLE = sign(
    "Cannot use GPU because you have installed CPU version PaddlePaddle",
    "Cannot use XPU because you have installed CPU/GPU version PaddlePaddle",
    "since PaddlePaddle is not compiled with CUDA",
    "since PaddlePaddle is not compiled with XPU",
)
NO_GPU_IN_JAX = sign("but a CUDA-enabled jaxlib is not installed")
OLD_DRIVER = sign(
    "driver on your system is too old",
    "driver version is insufficient",
    "cudaErrorInsufficientDriver",
    "CUDA_ERROR_UNSUPPORTED_PTX_VERSION",
    "provided PTX was compiled with an unsupported toolchain",
    "unsatisfied condition: cuda",
    "Triton Error [CUDA]: device kernel image is invalid",
    "API call is not supported in the installed CUDA driver",
    "container was built for NVIDIA Driver Release … compatibility mode is UNAVAILABLE",
    "Please update your GPU driver by downloading",
    "CUDA_ERROR_INSUFFICIENT_DRIVER",
    "please update your driver to a newer version, or use an earlier cuda container",
)
NO_KERNEL = sign(
    "no kernel image is available",
    "cudaErrorNoKernelImageForDevice",
    "CUDA_ERROR_NO_BINARY_FOR_GPU",
    "hipErrorNoBinaryForGpu",
    "invalid device function",
    "is not compatible with the current PyTorch installation",
    "PyTorch no longer supports this GPU because it is too old",
    "cuda capability supported by this version of PyTorch is",
    "GPU architecture in your current machine … is not compatible with Paddle",
    "Mismatched GPU Architecture",
    "nvrtc: error: invalid value for --gpu-architecture",
    "Unknown CUDA arch … or GPU not supported",
    "Cannot read … TensileLibrary … for GPU arch",
    "current PyTorch install supports CUDA capabilities",
)
PARTED = sign(
    "operator torchvision:: … does not exist",
    "torchvision::nms does not exist",
    "No such operator torchvision",
    "Couldn't load custom C++ ops",
    "PyTorch and torchvision were compiled with different CUDA",
    "PyTorch and TorchAudio were compiled with different CUDA",
    "Could not run 'torchvision:: … from the 'CUDA' backend",
    "partially initialized module 'torchvision' has no attribute 'extension'",
    "'torchvision' object has no attribute",
    "if your PyTorch and torchvision versions are incompatible",
    "Please reinstall the torchvision that matches your PyTorch",
    "install the TorchAudio version that matches",
)
STALE_EXTENSION = sign(
    "were compiled with different CUDA versions",
    "is not compiled with GPU support",
    "RuntimeError: Not compiled with GPU support",
    "RuntimeError: Not compiled with CUDA support",
    "implementation for device cuda … not found",
)
UNLOADABLE = sign(
    "DLL load failed", "Symbol not found", "Could not load this library", "WinError 127"
)
XFORMERS = sign("xFormers can't load C++/CUDA extensions")
OLD_NUMPY_BUILD = sign(
    "compiled using NumPy 1.x",
    "_ARRAY_API not found",
    "module compiled against API version",
    "module compiled against ABI version",
    "modules must be compiled with NumPy 2",
)
NO_ARRAYS = sign(
    "Numpy is not available",
    "Could not infer dtype of numpy.int64",
    "Could not infer dtype of numpy.float32",
    "expected np.ndarray (got numpy.ndarray)",
    "numpy.dtype size changed",
    "numpy.core.multiarray failed to import",
)
_TORCHS_SYMBOL = r"_ZN?K?(?:T[VI]N)?(?:2at|3c10|5torch|6caffe2)|THP?[A-Z]\w+|\b(?:aoti_)?torch_\w+$"
_TORCHS_LIBRARY = r"lib(?:torch_cuda\w*|c10_cuda)\.so: cannot open"
_ASK_THERE = Fix(
    "print the install command for that machine, on it", [["accel-doctor", "explain", "install"]]
)


def _fitting_torch(setup: Setup, ticket: Ticket) -> list[Fix]:
    """A command only where the ticket tells enough to choose one."""
    if not setup.torch and ticket.line_with(r"(?i)paddle|tensorflow|\bjax"):
        return [Fix("install a build of the framework for this GPU and driver")]
    platform = setup.platform
    known = platform and (platform.cuda_version or platform.gpus[0].capability)
    return (fitting_torch_fixes(setup) if known or setup.other_vendor else []) or [_ASK_THERE]


@ticket_check(CPU_BUILD)
def cpu_build(ticket: Ticket, setup: Setup, failure: Failure) -> Verdicts:
    torch, quote = setup.torch, ticket.shows(NO_CUDA_IN_TORCH)
    if torch and torch.backend == "cpu" and setup.host.system != "darwin":
        quote = (
            quote or failure.no_device or ("" if failure.is_elsewhere else ticket.shows(XFORMERS))
        )
    if not quote:
        return
    fixes = _fitting_torch(setup, ticket)
    if setup.host.system == "darwin":
        fixes = [Fix('a Mac has no CUDA: have the code use the device "mps" or "cpu"')]
    elif setup.other_vendor and setup.other_vendor.torch_flavour == "cpu":
        fixes = [Fix(f'have the code use the device "{setup.other_vendor.torch_type}", not "cuda"')]
    name = f"torch {torch.version}" if torch else "The installed torch"
    yield CPU_BUILD.reported(f"{name} was built without GPU support.", [quote], *fixes)


@ticket_check(WRONG_VENDOR)
def wrong_vendor(ticket: Ticket, setup: Setup, failure: Failure) -> Verdicts:
    backend = setup.torch.backend if setup.torch else ""
    wants_hip = backend in ("rocm", "xpu") or "HIP" in failure.no_device
    wants_cuda = ticket.line_with(r"Found no NVIDIA driver|libcuda\.so\.1: cannot")
    if setup.platform and wants_hip and failure.no_device:
        summary, quote = (
            "This torch is not a CUDA build, and the GPU is NVIDIA's.",
            failure.no_device,
        )
    elif setup.other_vendor and wants_cuda and not failure.is_elsewhere:
        summary, quote = (
            f"This is a CUDA build, and the GPU is {setup.other_vendor.title}'s.",
            wants_cuda,
        )
    else:
        return
    yield WRONG_VENDOR.reported(summary, [quote], *_fitting_torch(setup, ticket))


@ticket_check(DRIVER_TOO_OLD)
def old_driver(ticket: Ticket, setup: Setup) -> Verdicts:
    if quote := ticket.shows(OLD_DRIVER):
        upgrade = install_driver(setup.host, "upgrade the driver")._replace(steps=())
        image = [Fix("use an image whose CUDA the host's driver supports")]
        fixes = image if "container" in quote else _fitting_torch(setup, ticket)
        summary = "The driver is older than the CUDA that this was built for."
        yield DRIVER_TOO_OLD.reported(summary, [quote], *fixes, upgrade)


@ticket_check(ARCH_UNSUPPORTED)
def no_kernel(ticket: Ticket, setup: Setup, failure: Failure) -> Verdicts:
    if quote := ticket.shows(NO_KERNEL):
        fixes = _fitting_torch(setup, ticket)
        if (
            setup.torch
            and setup.platform
            and setup.torch.archs
            and not without_kernels(setup.torch.archs, setup.torch.cuda, setup.platform)
        ):
            fixes = []
        again = Fix("if it comes from an extension, build that again on this GPU")
        finding = ARCH_UNSUPPORTED.reported(
            "This build has no kernels for this GPU.", [quote], *fixes, again
        )
        only_warned = re.search(r"is not compatible|supports|supported by this", quote)
        # torch's own warning also fires for a higher minor, which its kernels do serve.
        served = re.search(
            r"capability (\d+)\.\d\..* - \(\1\.", next(ticket.quotes(NO_KERNEL, 1, 1))
        )
        yield from [] if only_warned and (served or failure.is_elsewhere) else [finding]


def _broken_imports(ticket: Ticket) -> dict[str, str]:
    """Package -> the line where its compiled part fails to load against torch."""
    quotes = [
        q for q in ticket.quotes(SYMBOL) if re.search(_TORCHS_SYMBOL, q.partition("symbol")[2])
    ]
    quotes += [q for q in ticket.quotes(NOT_FOUND) if re.search(_TORCHS_LIBRARY, q)]
    found = {}
    for quote in (*quotes, *ticket.quotes(UNLOADABLE)):
        before = ticket.text.partition(quote[:100])[0][-1500:] + quote.partition("symbol")[0]
        owners = re.findall(r"-packages[/\\]+(\w+)|importing (\w+)|\b(\w+)\.cpython", before)
        names = [
            name for groups in owners for name in groups if name.strip("_") not in ("", "C", "ext")
        ]
        owner = next((name for name in reversed(names) if name != "torch"), "")
        in_torch = re.search(r"[/\\]torch[/\\]+(?:lib[/\\]|_C\.)", quote)
        known = next((name for name in (*COMPANIONS, *EXTENSIONS) if owner.startswith(name)), "")
        if "image Python extension" in quote:
            known = "torchvision"
        if not in_torch and (quote in quotes or (known and names[-1] != "torch")):
            found[known or owner or "an extension"] = quote
    return found


@ticket_check(COMPANION_MISMATCH)
def companion(ticket: Ticket, setup: Setup, failure: Failure) -> Verdicts:
    broken = {name: quote for name, quote in _broken_imports(ticket).items() if name in COMPANIONS}
    if quote := ticket.shows(PARTED):
        broken = {"torchaudio" if "TorchAudio" in quote else "torchvision": quote}
    for name, quote in broken.items():
        fix = Fix(
            f"install torch and {name} again, in one command and from one index",
            risk="changes-packages",
        )
        if setup.torch and setup.torch.flavour:
            fix = matching_companion(name, setup.torch, setup)
        summary = f"{name} was not built for the installed torch."
        finding = COMPANION_MISMATCH.reported(summary, [quote], fix)
        yield from failure.as_side_note(finding) if "image Python" in quote else [finding]


@ticket_check(EXTENSION_ABI)
def extension(ticket: Ticket, setup: Setup, failure: Failure) -> Verdicts:
    broken = {
        name: quote for name, quote in _broken_imports(ticket).items() if name not in COMPANIONS
    }
    if not ticket.shows(PARTED) and (quote := ticket.shows(STALE_EXTENSION)):
        broken = {next((name for name in EXTENSIONS if name in ticket.text), "an extension"): quote}
    warned = next(ticket.quotes(XFORMERS, after=1), "")
    for name, quote in (broken or ({"xformers": warned} if warned else {})).items():
        fix = Fix(
            "delete its build folder, and build it again with this torch and its CUDA",
            risk="changes-packages",
        )
        finding = EXTENSION_ABI.reported(
            f"{name} was not built for the installed torch.".replace("an ext", "An ext"),
            [quote],
            rebuild(name, setup) if name in EXTENSIONS else fix,
        )
        needed = broken or ticket.line_with(r"No operator found for .?memory_efficient_attention")
        yield from [finding] if needed else failure.as_side_note(finding)


@ticket_check(NUMPY_ABI)
def numpy(ticket: Ticket, setup: Setup, failure: Failure) -> Verdicts:
    warned, failed = ticket.shows(OLD_NUMPY_BUILD), ticket.shows(NO_ARRAYS)
    if warned or failed:
        too_old = "against API version" in warned
        steps = install(setup, *["--upgrade"] * too_old, "numpy<2")
        finding = NUMPY_ABI.reported(
            "A compiled package was built for another NumPy than the one that is installed.",
            [warned, failed],
            Fix("install the last NumPy 1", steps, "changes-packages"),
        )
        yield from [finding] if failed or "Error" in warned else failure.as_side_note(finding)


@ticket_check(RULES["paddle"].cpu_build)
def cpu_paddle(ticket: Ticket) -> Verdicts:
    if quote := ticket.shows(NO_GPU_IN_PADDLE):
        fix = Fix(
            "replace paddlepaddle with the build for that accelerator", risk="changes-packages"
        )
        yield RULES["paddle"].cpu_build.reported("Paddle is a CPU build.", [quote], fix, RUN_THERE)


@ticket_check(RULES["jax"].cpu_build)
def cpu_jax(ticket: Ticket, setup: Setup, failure: Failure) -> Verdicts:
    if quote := ticket.shows(NO_GPU_IN_JAX):
        fix = Fix(
            "install its plugin", install(setup, "--upgrade", "jax[cuda12]"), "changes-packages"
        )
        fixes = [Fix("run JAX under WSL2")] if setup.host.windows else [fix]
        yield from failure.as_side_note(
            RULES["jax"].cpu_build.reported("JAX has no GPU plugin.", [quote], *fixes)
        )
