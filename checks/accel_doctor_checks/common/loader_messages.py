"""What the dynamic loader says when a library fails, and which CUDA library a log misses."""

from __future__ import annotations

import re

from accel_doctor.api import Fix, Rule, Verdicts, sign
from accel_doctor.facts.host import Host
from accel_doctor.facts.tickets import Failure, Ticket
from accel_doctor_checks.common.device_fixes import RUN_THERE

NOT_FOUND = sign(
    "cannot open shared object file",
    "not found in the system path",
    "is not found or cannot be loaded",
    "Could not load dynamic library",
    "Could not load library",
    "Could not locate",
    "Could not find 'cudnn64",
    "Unable to load any of",
    "third-party dynamic library … is not configured correctly",
    "Failed to find dynamic library",
    "Could not find module … dll",
    "dll … is missing",
    "Couldn't open CUDA library",
)
UNDEFINED_SYMBOL = sign("undefined symbol", "not defined in file … with link time reference")
TENSORFLOW_GAVE_UP = sign("Cannot dlopen some GPU libraries", "Skipping registering GPU devices")
TENSORFLOW_SAYS_TO_IGNORE = sign("Ignore above cudart")

# The file name of a CUDA library, but not of the driver's, nor of libcurl and the like.
CUDA_LIBRARY = (
    r"\b(?:lib(?:cu(?!da\.|rl|ps|rs)|nv(?!idia|infer)|nccl|npp)\w*\.so[.\d]*|zlibwapi\.dll|"
    r"(?:cu|nvrtc|nvJit)[\w-]*64_[\d_]+\.dll|cudnn\w*\.dll)"
)
# TensorFlow and torchvision try their libraries on every import, and carry on without them.
_MERELY_TRIED = r"dlerror|dso_loader|Failed to load image Python extension"


def loader_variable(host: Host) -> str:
    return "PATH" if host.windows else "LD_LIBRARY_PATH"


def absent_in_a_log(ticket: Ticket) -> dict[str, str]:
    """Each absent library, with the line that says so. Of two on a line, it is the last."""
    found: dict[str, str] = {}
    for quote in ticket.quotes(NOT_FOUND):
        names = re.findall(CUDA_LIBRARY, quote.partition("LD_LIBRARY_PATH")[0])
        if "Error: libcuda.so:" in quote:  # cuDNN asks for the unversioned name, which WSL hides
            names.append("libcuda.so")
        if names and not re.search(r"undefined symbol|libcuda\.so\.1", quote):
            found.setdefault(names[-1].rstrip("."), quote)
    return found


def report_from_a_log(
    rule: Rule, product: str, absent: dict[str, str], ticket: Ticket, failure: Failure, host: Host
) -> Verdicts:
    """`product` is what the absent libraries belong to: CUDA or cuDNN."""
    if not absent:
        return
    finding = rule.reported(
        f"{', '.join(list(absent)[:4])} cannot be found.",
        list(absent.values())[:4],
        Fix(
            f"install the {product} release that this needs, or put its folder on "
            f"{loader_variable(host)}",
            risk="changes-packages",
        ),
        Fix("reinstall the package that asks for it, as a build for the CUDA that you have"),
        RUN_THERE,
    )
    if not all(re.search(_MERELY_TRIED, quote) for quote in absent.values()):
        yield finding
    elif not failure.device_works:
        gpu_was_wanted = ticket.shows(TENSORFLOW_GAVE_UP) or failure.no_device or len(absent) > 1
        if gpu_was_wanted or not ticket.shows(TENSORFLOW_SAYS_TO_IGNORE):
            yield from failure.as_side_note(finding)
