"""torch that cannot be installed, is not installed, or does not import."""

from __future__ import annotations

import re

from accel_doctor.api import Fix, Verdicts, sign, ticket_check
from accel_doctor.facts.setup import Setup
from accel_doctor.facts.tickets import Ticket
from accel_doctor.knowledge import versions
from accel_doctor.knowledge.torch_builds import builds
from accel_doctor_checks.common.device_fixes import RUN_THERE
from accel_doctor_checks.pytorch.presence import IMPORT_FAILED, MISSING, NO_WHEEL

NO_FILE = sign(
    "version that satisfies the requirement torch",
    "version that satisfies the requirement torchvision",
    "No matching distribution found for torch",
    "No matching distribution found for torchvision",
    "torch … is not a supported wheel on this platform",
    "torch … have a source distribution or wheel for the current platform",
    "torchvision … have a source distribution or wheel for the current platform",
    "torch … has no wheels with a matching Python",
    "Unable to find installation candidates for torch",
    "PyTorch does not currently provide packages for PyPI",
)
OFFLINE = sign(
    "Retrying (Retry(total",
    "Could not fetch URL",
    "Failed to establish a new connection",
    "ssl module in Python is not available",
)
NO_TORCH = sign("No module named torch")
BROKEN = sign(
    "Error loading … torch\\lib … or one of its dependencies",
    "undefined symbol: iJIT_NotifyEvent",
    "Failed to load PyTorch C extensions",
    "libtorch_global_deps.so: cannot open shared object file",
    "libtorch_cpu.so: cannot enable executable stack",
    "partially initialized module 'torch' has no attribute",
    "No module named 'torch._C'",
    "'torch' is not a package",
)
IN_IMPORT = sign("from torch._C import", "in _load_global_deps")


@ticket_check(NO_WHEEL)
def no_wheel(ticket: Ticket, setup: Setup) -> Verdicts:
    quote = next(ticket.quotes(NO_FILE), "")
    if not quote or ticket.shows(OFFLINE) or re.search(r"(?:requirement|for) torch[-_]", quote):
        return
    asked = re.search(r"torch(?:==+|-)(\d+\.\d+(?:\.\d+)?)", quote)
    release, python = versions.parse(asked[1]) if asked else (), setup.interpreter
    if asked and re.search(rf"from versions:.*[ ]{re.escape(asked[1])}[,+)]", quote):
        return  # this Python has that release: the index or the flavour is what is wrong
    spans = [b.pythons for b in builds() if b.pythons and b.version[: len(release)] == release]
    wanted, evidence = "an older 64-bit Python", ""
    if spans:
        oldest, newest = max(spans)
        fits = oldest <= python.version <= newest and python.bits == 64
        wanted = f"64-bit Python {versions.show(newest if release else (3, newest[1] - 1))}"
        evidence = (
            f"torch {versions.show(release) or 'now'} has wheels for Python "
            f"{versions.show(oldest)} to {versions.show(newest)}."
        )
        if fits and release and setup.host.machine == "x86_64":
            return
    this = f"Python {versions.show(python.version)}" if python.version else "this Python"
    yield NO_WHEEL.reported(
        f"The torch that was asked for has no wheel for {'32-bit ' * (python.bits == 32)}{this} "
        "on this platform.",
        [quote, evidence],
        Fix(f"make the environment again with {wanted}"),
        Fix(
            "or install a torch that fits; this prints the command",
            [["accel-doctor", "explain", "install"]],
        ),
    )


@ticket_check(MISSING)
def missing(ticket: Ticket) -> Verdicts:
    if quote := ticket.line_with(r"No module named ['\"]?torch['\"]?(?![\w.-])"):
        fixes = [
            Fix(
                "install it for the Python that runs the job; this prints the command",
                [["accel-doctor", "explain", "install"]],
            )
        ]
        if ticket.line_with(r"pip-build-env|get_requires_for_build|Getting requirements to build"):
            fixes.insert(0, Fix("pip builds in an empty environment: add --no-build-isolation"))
        yield MISSING.reported("The interpreter that ran this has no torch.", [quote], *fixes)


@ticket_check(IMPORT_FAILED)
def import_failed(ticket: Ticket, setup: Setup) -> Verdicts:
    in_import = (
        re.search(r"(?:Import|OS)Error.*", quote) for quote in ticket.quotes(IN_IMPORT, after=4)
    )
    in_torch = r"(?:Import|OS)Error: .*[/\\]torch[/\\]+(?:lib[/\\]|_C\.)"
    quote = ticket.shows(BROKEN) or next((match.group() for match in in_import if match), "")
    quote = quote or ticket.line_with(in_torch)
    if not quote or "1455" in quote:  # that one is a lack of memory
        return
    fixes = [Fix("install torch again, in a new environment", risk="changes-packages"), RUN_THERE]
    if "iJIT" in quote:
        steps = [["conda", "install", "mkl<2024.1"]]
        fixes.insert(
            0, Fix("install the MKL that this torch was built with", steps, "changes-packages")
        )
    elif re.search("partially init|not a package", quote):
        fixes.insert(0, Fix("rename your own file torch.py"))
    elif setup.host.windows:
        fixes.insert(
            0, Fix("install the latest Microsoft Visual C++ Redistributable", risk="changes-system")
        )
    yield IMPORT_FAILED.reported("`import torch` fails.", [quote], *fixes)
