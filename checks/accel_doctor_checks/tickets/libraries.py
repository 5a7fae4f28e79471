"""CUDA and cuDNN libraries that are absent, replaced, or of the wrong version."""

from __future__ import annotations

import posixpath
import re

from accel_doctor.api import Fix, Rule, SetEnv, Verdicts, sign, ticket_check
from accel_doctor.facts.host import Environment, Host
from accel_doctor.facts.tickets import Failure, Ticket
from accel_doctor_checks.loader_fixes import without
from accel_doctor_checks.pytorch.libraries import (
    CUDNN_MISMATCH,
    CUDNN_MISSING,
    LIBRARY_MISSING,
    SHADOWED,
)
from accel_doctor_checks.tickets.reported import RUN_THERE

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
NO_CUDNN = sign(
    "Cannot load cudnn shared library",
    "Unable to load cuDNN. Is it installed?",
    "cudnn.h: No such file or directory",
    "cudnn_dso_handle should not be null",
    "Cannot load symbol cudnnCreateTensorDescriptor",
    "Cannot load symbol cudnnGetVersion",
    "Cannot invoke method cudnnGetVersion",
)
OTHER_CUDNN = sign(
    "cuDNN version incompatibility",
    "cuDNN version mismatch",
    "Loaded runtime CuDNN library … but source was compiled with",
    "CUDNN_STATUS_SUBLIBRARY_VERSION_MISMATCH",
    "CUDNN_STATUS_VERSION_MISMATCH",
    "cuDNN version … is not compatible with devices with SM",
    "Found cuDNN version … but JAX was built against",
    "Outdated cuDNN installation found",
    "PyTorch already comes bundled with cuDNN",
    "CuDNN library needs to have matching major version",
    "CuDNN library major and minor version needs to match",
)
PADDLES_CUDNN = sign("Paddle is compiled with CUDNN … but CUDNN version in your machine is")
SYMBOL = sign("undefined symbol", "not defined in file … with link time reference")
TRACE = sign("generating link map")
GAVE_UP = sign("Cannot dlopen some GPU libraries", "Skipping registering GPU devices")
_LIBRARY = (
    r"\b(?:lib(?:cu(?!da\.|rl|ps|rs)|nv(?!idia|infer)|nccl|npp)\w*\.so[.\d]*|zlibwapi\.dll|"
    r"(?:cu|nvrtc|nvJit)[\w-]*64_[\d_]+\.dll|cudnn\w*\.dll)"
)
_CUDAS_SYMBOL = (
    r"undefined symbol: (?:_*(?:nvJitLink|cublas|nccl|cuda[A-Z]|cupti|cusparse|cusolver|nvrtc|"
    r"nvshmem|cudnn)|_Z\w{0,9}cudnn)|"
    r"version '?lib(?:cu|nv)\w+\.so|lib(?:cu|nv)\w+\.so\S*: undefined"
)


def _absent(ticket: Ticket) -> dict[str, str]:
    """Library -> the line that misses it. Where a line names two, the last is the absent one."""
    found: dict[str, str] = {}
    for quote in ticket.quotes(NOT_FOUND):
        names = re.findall(_LIBRARY, quote.partition("LD_LIBRARY_PATH")[0])
        if "Error: libcuda.so:" in quote:  # cuDNN asks for the unversioned name, which WSL hides
            names.append("libcuda.so")
        if names and not re.search(r"undefined symbol|libcuda\.so\.1", quote):
            found.setdefault(names[-1].rstrip("."), quote)
    return found


def _missing(
    rule: Rule, absent: dict[str, str], ticket: Ticket, failure: Failure, host: Host
) -> Verdicts:
    if not absent:
        return
    path = "PATH" if host.windows else "LD_LIBRARY_PATH"
    finding = rule.reported(
        f"{', '.join(list(absent)[:4])} cannot be found.",
        list(absent.values())[:4],
        Fix(
            f"install the {'cuDNN' if rule is CUDNN_MISSING else 'CUDA'} release in that name, or "
            f"put its folder on {path}",
            risk="changes-packages",
        ),
        Fix("or reinstall the package that asks for it, as a build for the CUDA that you have"),
        RUN_THERE,
    )
    # TensorFlow and torchvision try their libraries on every import, and carry on without.
    tried = r"dlerror|dso_loader|Failed to load image Python extension"
    if not all(re.search(tried, quote) for quote in absent.values()):
        yield finding
    elif (
        not failure.device_works and (ticket.shows(GAVE_UP) or failure.no_device or len(absent) > 1)
    ) or (not failure.device_works and not ticket.line_with("Ignore above cudart")):
        yield from failure.as_side_note(finding)


@ticket_check(LIBRARY_MISSING)
def library_missing(ticket: Ticket, failure: Failure, host: Host) -> Verdicts:
    absent = {name: quote for name, quote in _absent(ticket).items() if "cudnn" not in name}
    yield from _missing(LIBRARY_MISSING, absent, ticket, failure, host)


@ticket_check(CUDNN_MISSING)
def cudnn_missing(ticket: Ticket, failure: Failure, host: Host) -> Verdicts:
    absent = {name: quote for name, quote in _absent(ticket).items() if "cudnn" in name}
    if not absent and (quote := ticket.shows(NO_CUDNN)):
        absent = {"cuDNN": quote}
    yield from _missing(CUDNN_MISSING, absent, ticket, failure, host)


def _unshadow(environment: Environment, host: Host, kind: str = "cud") -> Fix:
    entries = environment.entries("LD_LIBRARY_PATH")
    foreign = [entry for entry in entries if kind in entry and "site-packages" not in entry]
    if host.windows:
        return Fix("take other copies of these libraries off PATH")
    if foreign:
        step = without(environment, "LD_LIBRARY_PATH", foreign)
        return Fix("take the system's copies off LD_LIBRARY_PATH", [step])
    return Fix("let the wheels' own libraries load", [SetEnv("LD_LIBRARY_PATH", None)])


def _traced_rival(ticket: Ticket) -> str:
    """In LD_DEBUG's output: a wheel's library whose dependency is found outside the wheels."""
    for place in ticket.places(TRACE):
        tried = re.search(r"trying file=(\S+)", "".join(ticket.lines[: place.start][-1:]))
        if tried and "-packages/" not in tried[1] and re.search(_LIBRARY, tried[1]):
            name = re.escape(posixpath.basename(tried[1]))
            if ticket.line_with(rf"file={name}.*needed by \S*-packages/"):
                return tried.group()
    return ""


@ticket_check(SHADOWED)
def shadowed(ticket: Ticket, environment: Environment, host: Host) -> Verdicts:
    quotes = (quote for quote in ticket.quotes(SYMBOL, after=1) if re.search(_CUDAS_SYMBOL, quote))
    if quote := next(quotes, "") or _traced_rival(ticket):
        yield SHADOWED.reported(
            "Another version of a CUDA library loads in place of the one that the wheels brought.",
            [quote, ticket.line_with(r"LD_LIBRARY_PATH[=:]")],
            _unshadow(environment, host),
            Fix("if it is unset, two nvidia-* wheels disagree: reinstall the framework afresh"),
        )


@ticket_check(CUDNN_MISMATCH)
def cudnn_mismatch(
    ticket: Ticket, environment: Environment, host: Host, failure: Failure
) -> Verdicts:
    if quote := ticket.shows(OTHER_CUDNN) or ticket.shows(PADDLES_CUDNN):
        fixes = [
            _unshadow(
                environment, host, "cudnn" if "cudnn" in str(environment.variables) else "cud"
            ),
            Fix("install the cuDNN that the framework was compiled with", risk="changes-packages"),
        ]
        finding = CUDNN_MISMATCH.reported(
            "The cuDNN that loads is not one that the framework can use.",
            [quote],
            *(fixes if "PyTorch" in quote else reversed(fixes)),
        )
        yield from [finding] if ticket.shows(OTHER_CUDNN) else failure.as_side_note(finding)
