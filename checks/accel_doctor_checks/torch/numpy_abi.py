"""torch.numpy-abi: torch was compiled for NumPy 1, and NumPy 2 is installed."""

from __future__ import annotations

import re

from accel_doctor.api import Fix, Outcome, Rule, Verdicts, check, install, sign, ticket_check
from accel_doctor.facts.setup import Setup
from accel_doctor.facts.tickets import Failure, Ticket
from accel_doctor.facts.torch import TorchBuild, TorchImport
from accel_doctor.knowledge.versions import parse, show
from accel_doctor_checks.common.torch_pins import FIRST_WITH_NUMPY_2

RULE = Rule(
    "torch.numpy-abi",
    "torch was compiled for NumPy 1, and NumPy 2 is installed",
    symptom='"A module that was compiled using NumPy 1.x cannot be run", then "Numpy is not '
    'available".',
    cause="torch supports NumPy 2 from 2.3 on, and on Windows from 2.4.1. Older ones import with a "
    "warning, and fail at .numpy() or from_numpy().",
    fix="Install numpy<2, or a newer torch.",
    sources="pytorch/pytorch#131668.",
    explains=("torch.import-failed", "torch.companion-mismatch"),
)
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


@check(RULE, ("run", "triage"))
def on_this_machine(torch: TorchBuild, setup: Setup, imported: TorchImport | None) -> Verdicts:
    numpy = setup.packages.installed.get("numpy")
    if not numpy:
        yield Outcome.not_applicable("NumPy is not installed")
        return
    first_fit = (2, 4, 1) if setup.host.windows else FIRST_WITH_NUMPY_2
    said = f"{imported.output}\n{imported.error or ''}" if imported else ""
    complaint = re.search(
        r".*(?:_ARRAY_API not found|compiled using NumPy 1\.x|compiled against A[PB]I version).*",
        said,
    )
    too_new = parse(numpy.version) >= (2,)
    if complaint or (too_new and torch.release < first_fit):
        wanted = ["numpy<2"] if too_new else ["--upgrade", "numpy<2"]
        yield RULE.error(
            f"torch {torch.version} cannot exchange arrays with NumPy {numpy.version}.",
            [
                complaint.group().strip()[:300]
                if complaint
                else f"torch supports NumPy 2 from {show(first_fit)} on."
            ],
            Fix("install the last NumPy 1", install(setup, *wanted), "changes-packages"),
        )
    elif imported and imported.numpy_error:
        yield Outcome.undetermined(f"torch could not make an array: {imported.numpy_error}")


@ticket_check(RULE)
def in_a_log(ticket: Ticket, setup: Setup, failure: Failure) -> Verdicts:
    warned, failed = ticket.shows(OLD_NUMPY_BUILD), ticket.shows(NO_ARRAYS)
    if warned or failed:
        too_old = "against API version" in warned
        steps = install(setup, *["--upgrade"] * too_old, "numpy<2")
        finding = RULE.reported(
            "A compiled package was built for another NumPy than the one that is installed.",
            [warned, failed],
            Fix("install the last NumPy 1", steps, "changes-packages"),
        )
        yield from [finding] if failed or "Error" in warned else failure.as_side_note(finding)
