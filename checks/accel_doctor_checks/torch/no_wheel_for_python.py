"""torch.no-wheel-for-python: no fitting torch is published for this Python."""

from __future__ import annotations

import re

from accel_doctor.api import Fix, Rule, Verdicts, check, sign, ticket_check
from accel_doctor.facts.setup import Setup
from accel_doctor.facts.tickets import Ticket
from accel_doctor.knowledge import versions
from accel_doctor.knowledge.torch_builds import builds
from accel_doctor_checks.common.torch_choice import best_build
from accel_doctor_checks.common.torch_fixes import fitting_torch_fixes
from accel_doctor_checks.torch._presence import wanted_but_absent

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


@check(RULE)
def on_this_machine(setup: Setup) -> Verdicts:
    if outcome := wanted_but_absent(setup):
        yield outcome
    elif not best_build(setup) and (build := best_build(setup, any_python=True)) and build.pythons:
        python = setup.interpreter
        oldest, newest = map(versions.show, build.pythons)
        yield RULE.error(
            "No torch wheel that fits this machine is known for Python "
            f"{versions.show(python.version[:2])}.",
            [
                f"This is {python.bits}-bit {python.implementation} "
                f"{versions.show(python.version)}.",
                f"torch {build.release} fits, and has wheels for 64-bit CPython {oldest} to "
                f"{newest}.",
            ],
            *fitting_torch_fixes(setup),
        )


@ticket_check(RULE)
def in_a_log(ticket: Ticket, setup: Setup) -> Verdicts:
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
    yield RULE.reported(
        f"The torch that was asked for has no wheel for {'32-bit ' * (python.bits == 32)}{this} "
        "on this platform.",
        [quote, evidence],
        Fix(f"make the environment again with {wanted}"),
        Fix(
            "or install a torch that fits; this prints the command",
            [["accel-doctor", "explain", "install"]],
        ),
    )
