"""cudnn.missing: cuDNN, or a part of it, is not installed."""

from __future__ import annotations

from accel_doctor.api import Fix, Outcome, Rule, Verdicts, check, sign, ticket_check
from accel_doctor.facts.frameworks import CudaLibraries, Framework
from accel_doctor.facts.host import Host
from accel_doctor.facts.setup import Setup
from accel_doctor.facts.tickets import Failure, Ticket
from accel_doctor.facts.torch import TorchImport, TorchLibraries
from accel_doctor.knowledge.frameworks import CUDNN_PARTS
from accel_doctor_checks.common.framework_libraries import (
    absent_for_frameworks,
    holders,
    library_file,
    other_cudnns,
    users,
)
from accel_doctor_checks.common.frameworks import weighed
from accel_doctor_checks.common.missing_libraries import (
    absent_for_torch,
    absent_in_a_log,
    nothing_absent,
    report_absent,
    report_from_a_log,
)
from accel_doctor_checks.common.symptoms import OF_A_BAD_LIBRARY, WRONG_BUILDS

RULE = Rule(
    "cudnn.missing",
    "cuDNN, or a part of it, is not installed",
    symptom='"libcudnn.so.9: cannot open shared object file", or "Unable to load any of '
    '{libcudnn_…}".',
    cause="The cuDNN wheel is absent or incomplete. nvidia-cudnn-cu12 and -cu13 own the same "
    "files, so removing one breaks the other. On Windows, only some of its DLLs were copied.",
    fix="Reinstall the cuDNN wheel that the framework asks for, or copy all of its files.",
    sources="The NEEDED entries of torch's own libraries, and the wheel's RECORD.",
    explains=OF_A_BAD_LIBRARY,
    listed_after=WRONG_BUILDS,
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


@check(RULE)
def for_torch(libraries: TorchLibraries, imported: TorchImport | None, setup: Setup) -> Verdicts:
    absent = absent_for_torch(libraries, imported)
    yield from report_absent(RULE, [name for name in absent if "cudnn" in name], imported, setup)
    if not absent:
        yield nothing_absent(setup.torch, libraries, imported)


@check(RULE)
def for_other_frameworks(
    frameworks: list[Framework], libraries: CudaLibraries, setup: Setup
) -> Verdicts:
    for user in users(frameworks, setup):
        if isinstance(user, Outcome):
            yield user
            continue
        front = library_file("cudnn", user.cudnn[0], setup)
        if holders(front, libraries):
            absent = _lost_parts(user.cudnn[0], libraries, setup)
        else:
            absent = [] if other_cudnns(user, libraries, setup) else [front]
        yield from weighed(
            user, setup, [absent_for_frameworks(RULE, absent, user, libraries, setup)]
        )


@check(RULE)
def half_copied(
    libraries: CudaLibraries, frameworks: list[Framework] | None, setup: Setup
) -> Verdicts:
    """Windows guides have people copy cuDNN into the toolkit, and some copy only its front."""
    relied_on = any(found.backend == "cuda" for found in frameworks or ())
    yield Outcome.not_applicable("no cuDNN was copied into a toolkit")
    for folder in libraries.folders if setup.host.windows and not relied_on else ():
        alone = CudaLibraries((folder._replace(on_path=True),))
        for major in (
            major for major in CUDNN_PARTS if holders(library_file("cudnn", major, setup), alone)
        ):
            if lost := _lost_parts(major, alone, setup):
                yield RULE.info(
                    f"Only some files of cuDNN {major} were copied to {folder.path}. torch brings "
                    f"its own, and does not use these.",
                    [f"Absent: {', '.join(lost)}."],
                    Fix("for other programs, copy every file of cuDNN's bin folder there"),
                )


@ticket_check(RULE)
def in_a_log(ticket: Ticket, failure: Failure, host: Host) -> Verdicts:
    absent = {name: quote for name, quote in absent_in_a_log(ticket).items() if "cudnn" in name}
    if not absent and (quote := ticket.shows(NO_CUDNN)):
        absent = {"cuDNN": quote}
    yield from report_from_a_log(RULE, absent, ticket, failure, host)


def _lost_parts(major: int, libraries: CudaLibraries, setup: Setup) -> list[str]:
    parts = (library_file(f"cudnn_{part}", major, setup) for part in CUDNN_PARTS.get(major, ()))
    return [part for part in parts if not holders(part, libraries)]
