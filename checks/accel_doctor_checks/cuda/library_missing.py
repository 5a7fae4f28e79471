"""cuda.library-missing: a CUDA library that a framework needs is not installed."""

from __future__ import annotations

from accel_doctor.api import Outcome, Rule, Verdicts, check, ticket_check
from accel_doctor.facts.frameworks import CudaLibraries, Framework
from accel_doctor.facts.host import Host
from accel_doctor.facts.setup import Setup
from accel_doctor.facts.tickets import Failure, Ticket
from accel_doctor.facts.torch import TorchImport, TorchLibraries
from accel_doctor_checks.common.framework_libraries import (
    absent_for_frameworks,
    holders,
    library_file,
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
    "cuda.library-missing",
    "A CUDA library that a framework needs is not installed",
    symptom='"libcublas.so.12: cannot open shared object file", or the like.',
    cause="One of the nvidia-* wheels was removed or skipped (--no-deps, a lock file from another "
    "system), or lost its files when its twin for another CUDA major was uninstalled.",
    fix="Reinstall that wheel: torch needs no system toolkit. For a framework that does, put the "
    "toolkit's libraries on the loader path, which on Windows is PATH.",
    sources="The NEEDED entries of torch's own libraries.",
    explains=OF_A_BAD_LIBRARY,
    listed_after=WRONG_BUILDS,
)


@check(RULE)
def for_torch(libraries: TorchLibraries, imported: TorchImport | None, setup: Setup) -> Verdicts:
    absent = absent_for_torch(libraries, imported)
    # When more than cuDNN is gone, this one finding and its fix cover all of it.
    if any("cudnn" not in name for name in absent):
        yield from report_absent(RULE, absent, imported, setup)
    elif not absent:
        yield nothing_absent(setup.torch, libraries, imported)


@check(RULE)
def for_other_frameworks(
    frameworks: list[Framework], libraries: CudaLibraries, setup: Setup
) -> Verdicts:
    for user in users(frameworks, setup):
        if isinstance(user, Outcome):
            yield user
            continue
        stems = ["cublas"] if user.name == "paddle" else ["cudart", "cublas"]  # it links cudart in
        files = [library_file(stem, user.cuda[0], setup) for stem in stems]
        absent = [file for file in files if not holders(file, libraries)]
        yield from weighed(
            user, setup, [absent_for_frameworks(RULE, absent, user, libraries, setup)]
        )


@ticket_check(RULE)
def in_a_log(ticket: Ticket, failure: Failure, host: Host) -> Verdicts:
    absent = {name: quote for name, quote in absent_in_a_log(ticket).items() if "cudnn" not in name}
    yield from report_from_a_log(RULE, absent, ticket, failure, host)
