"""Building an extension: no nvcc, or one that does not fit torch or the GPU."""

from __future__ import annotations

import re

from accel_doctor.api import Fix, SetEnv, Verdicts, sign, ticket_check
from accel_doctor.facts.host import Environment
from accel_doctor.facts.setup import Setup
from accel_doctor.facts.tickets import Failure, Ticket
from accel_doctor.knowledge import cuda, versions
from accel_doctor_checks.pytorch.toolkit import MISMATCH, MISSING

NO_COMPILER = sign(
    "CUDA_HOME environment variable is not set",
    "CUDA_HOME does not exist",
    "Cannot find CUDA_HOME",
    "CUDA_HOME is not set",
    "was requested, but nvcc was not found",
    "No such file or directory … bin/nvcc",
    "No such file or directory: 'nvcc'",
    "Not a directory … bin/nvcc",
    "nvcc: No such file or directory",
    "nvcc' failed: No such file or directory",
    "nvcc: not found",
    "The nvcc binary could not be located",
    "Could not find nvcc",
    "No CMAKE_CUDA_COMPILER could be found",
    "CUDA Toolkit not found",
    "CUDA_TOOLKIT_ROOT_DIR not found",
    "cuda_runtime.h: No such file or directory",
    "cuda_runtime_api.h: No such file or directory",
    "error: cuda.h: No such file or directory",
    "cusparse.h: No such file or directory",
    "libdevice not found at",
    "nvcc: command not found",
    "Command 'nvcc' not found",
    "'nvcc' is not recognized",
    "set it to your CUDA install root",
    "Failed to find nvcc",
    "CUDA compiler not found",
)
OTHER_MAJOR = sign(
    "mismatches the version that was used to compile",
    "does not match the version torch was compiled with",
    "version of Cuda that does not match the version used to compile Pytorch",
    "CUDAMismatchException",
    "FlashAttention is only supported on CUDA … and above",
)
UNKNOWN_GPU = sign(
    "Unsupported gpu architecture",
    "nvcc fatal: Value … is not defined for option",
    "ptxas fatal: Value … is not defined for option",
    "ptxas does not support CC",
)
NVCC = sign("Cuda compilation tools, release")
_LIST_FOR_A_FOLDER = r"""(?<![\w.]):/\S*/bin/nvcc|/[^\s:'"]*:/?\S*/bin/nvcc"""


def _install(release: versions.Version, or_newer: str = "") -> Fix:
    which = (
        f"the CUDA {versions.show(release)} toolkit{or_newer}"
        if release
        else "a toolkit of torch's CUDA version"
    )
    return Fix(
        f"install {which} without its driver, and set CUDA_HOME to its folder",
        risk="changes-system",
    )


@ticket_check(MISSING)
def missing(ticket: Ticket, setup: Setup, environment: Environment, failure: Failure) -> Verdicts:
    if not (quote := ticket.shows(NO_COMPILER)):
        return
    listed = re.search(_LIST_FOR_A_FOLDER, quote)
    value = (
        listed.group().removesuffix("/bin/nvcc") if listed else environment.get("CUDA_HOME") or ""
    )
    folders = [part.removesuffix("/bin") for part in value.split(":") if part.startswith("/")]
    if folders and (":" in value or value.rstrip("/").endswith("/bin") or "/bin/bin/" in quote):
        yield MISSING.reported(
            f"CUDA_HOME is {value!r}, and has to be the toolkit's one folder.",
            [quote],
            Fix("name that folder alone", [SetEnv("CUDA_HOME", folders[-1])]),
        )
        return
    fix = _install(setup.torch.cuda if setup.torch else ())
    finding = MISSING.reported(
        "Compiling this needs a CUDA toolkit, and none is found.", [quote], fix
    )
    # People type `nvcc -V` for any GPU trouble, and torch runs without it.
    typed = re.search(
        r"command not found|Command 'nvcc'|not recognized|^\S*sh: (\d+: )?nvcc", quote
    )
    if not typed or ticket.line_with(r"^make|ninja|setup\.py"):
        yield finding
    elif not failure.no_device:
        yield from failure.as_side_note(finding)


@ticket_check(MISMATCH)
def mismatch(ticket: Ticket, setup: Setup) -> Verdicts:
    wanted, nvcc = setup.torch.cuda if setup.torch else (), ticket.shows(NVCC)
    if quote := next(ticket.quotes(OTHER_MAJOR, after=1), ""):
        stated = re.search(r"(?:PyTorch \(|compiled with (?:Cuda )?)(\d+\.\d)", quote)
        fix = _install(versions.parse(stated[1]) if stated else wanted)
        yield MISMATCH.reported(
            "nvcc is not the CUDA version that torch was built with.", [quote, nvcc], fix
        )
    elif quote := ticket.shows(UNKNOWN_GPU):
        asked = re.search(r"(?:compute|sm)_(\d{1,2})(\d)", quote)
        capability = (int(asked[1]), int(asked[2])) if asked else ()
        if () < capability < (7, 5) and (capability < (5, 0) or "release 13" in nvcc):
            summary = f"This nvcc no longer compiles for capability {versions.show(capability)}."
            fix = Fix("drop that architecture from the build's flags, or use an older toolkit")
        else:
            summary = "nvcc is too old for this GPU."
            fix = _install(max(wanted, cuda.first_toolkit(capability)), " or a later one")
        yield MISMATCH.reported(summary, [quote, nvcc], fix)
