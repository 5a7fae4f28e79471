"""torch.no-wheel-for-python: no fitting torch is published for this Python."""

from __future__ import annotations

import re

from accel_doctor.api import Fix, Rule, Verdicts, check, sign, ticket_check
from accel_doctor.facts.setup import Setup
from accel_doctor.facts.tickets import Ticket
from accel_doctor.knowledge.torch_builds import builds
from accel_doctor.knowledge.versions import parse, show
from accel_doctor_checks.common.torch_choice import best_build
from accel_doctor_checks.common.torch_fixes import fitting_torch_fixes, settled_python
from accel_doctor_checks.torch._builds import ASK_FOR_THE_COMMAND, installed_or_unneeded

RULE = Rule(
    "torch.no-wheel-for-python",
    "No fitting torch is published for this Python",
    symptom='pip says "No matching distribution found for torch".',
    cause="Wheels exist for 64-bit CPython in a range of versions. This Python is too new, too old "
    "for the torch that the GPU needs, 32-bit, or not CPython.",
    fix="Make an environment with a Python that has a wheel.",
    ignore_when="Your Python is newer than this release's table, and pip does find a wheel.",
    sources="PyTorch's RELEASE.md.",
    explains=("torch.missing",),
)
MESSAGES = sign(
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


@check(RULE)
def on_this_machine(setup: Setup) -> Verdicts:
    if outcome := installed_or_unneeded(setup):
        yield outcome
    elif not best_build(setup) and (build := best_build(setup, any_python=True)) and build.pythons:
        python = setup.interpreter
        series = show(python.version[:2])
        oldest, newest = map(show, build.pythons)
        wheels = f"wheels for 64-bit CPython {oldest} to {newest}"
        yield RULE.error(
            f"No torch wheel that fits this machine is known for Python {series}.",
            [
                f"This is {python.bits}-bit {python.implementation} {show(python.version)}.",
                f"torch {build.release} fits, and has {wheels}.",
            ],
            *fitting_torch_fixes(setup),
        )


@ticket_check(RULE)
def in_a_log(ticket: Ticket, setup: Setup) -> Verdicts:
    quote = next(ticket.quotes(MESSAGES), "")
    is_another_package = re.search(r"(?:requirement|for) torch[-_]", quote)
    if not quote or is_another_package or ticket.shows(OFFLINE):
        return
    asked = re.search(r"torch(?:==+|-)(\d+\.\d+(?:\.\d+)?)", quote)
    if asked and re.search(rf"from versions:.*[ ]{re.escape(asked[1])}[,+)]", quote):
        return  # This Python has that release, so the index or the flavour is what is wrong.
    release, python = parse(asked[1]) if asked else (), setup.interpreter
    ranges = [b.pythons for b in builds() if b.pythons and b.version[: len(release)] == release]
    wanted, evidence = "an older 64-bit Python", ""
    if ranges:
        oldest, newest = max(ranges)
        fits = oldest <= python.version <= newest and python.bits == 64
        if fits and release and setup.host.machine == "x86_64":
            return
        wanted = f"64-bit Python {show(newest if release else settled_python(oldest, newest))}"
        name = f"torch {show(release)}" if release else "The newest torch"
        evidence = f"{name} has wheels for Python {show(oldest)} to {show(newest)}."
    this = "32-bit Python" if python.bits == 32 else "Python"
    this = f"{this} {show(python.version)}" if python.version else f"this {this}"
    yield RULE.reported(
        f"The torch that was asked for has no wheel for {this} on this platform.",
        [quote, evidence],
        Fix(f"make the environment again with {wanted}"),
        ASK_FOR_THE_COMMAND,
    )
