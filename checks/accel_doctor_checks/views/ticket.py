"""What heads a triage: what the ticket tells of the machine, whose fault it is, and what to ask."""

from __future__ import annotations

from collections.abc import Iterator

from accel_doctor.api import Diagnosis, Section, view
from accel_doctor.facts.devices import Inventory
from accel_doctor.facts.setup import Setup
from accel_doctor.facts.tickets import Failure, Listing
from accel_doctor.knowledge import versions

# The rules whose cause is in the job's own code or files.
_THE_JOBS_OWN = (
    "code",
    "checkpoint",
    "dataloader.cuda-fork",
    "dataloader.unreadable-images",
    "memory.workload-too-large",
)
_WHAT_TO_ASK = "the reporter to run this in the failing environment, and to attach the file:"
_COMMAND = "  accel-doctor run -o report.json"


@view(("triage",))
def machine(
    setup: Setup, inventories: list[Inventory] | None, pasted: Listing
) -> Iterator[Section]:
    """Only a pasted ticket has a `Listing`, so asking for one keeps these views off a report."""
    parts = []
    if setup.interpreter.version:
        parts.append(f"Python {versions.show(setup.interpreter.version)}")
    if setup.torch:
        parts.append(f"torch {setup.torch.version}")
    for inventory in inventories or ():
        if inventory.driver_version:
            parts.append(f"driver {inventory.driver_version}")
        parts += dict.fromkeys(device.name for device in inventory.devices if device.name)
    yield Section([f"The ticket shows {', '.join(parts)}."] if parts else [])


@view(("triage",))
def verdict(
    diagnosis: Diagnosis, failure: Failure, setup: Setup | None, pasted: Listing
) -> Iterator[Section]:
    problems = [finding for finding in diagnosis.findings if finding.severity != "info"]
    if problems and all(finding.rule.is_among(_THE_JOBS_OWN) for finding in problems):
        yield Section(
            ["The environment is not at fault: the cause is in the job's own code or files."]
        )
    elif not problems and failure.is_elsewhere:
        yield Section(
            [
                "The environment is not at fault, as far as this ticket shows. The error comes "
                "from the program, its data or a Python package that it uses:",
                f"  {failure.own_error}",
            ]
        )
        yield Section([f"If in doubt: ask {_WHAT_TO_ASK}", _COMMAND])
    elif not problems:
        seen = "The job finds no GPU, and the" if failure.no_device else "The"
        yield Section(
            [f"Cannot tell. {seen} ticket does not show a cause.", f"Ask {_WHAT_TO_ASK}", _COMMAND]
        )
        wanted = [] if failure.no_device else ["- the whole traceback, from its first line"]
        if not (setup and setup.platform and setup.platform.driver_version):
            wanted.append("- the output of nvidia-smi, or of their vendor's tool")
        if not (setup and setup.torch and setup.torch.flavour):
            wanted.append("- the output of python -m torch.utils.collect_env")
        wanted.append("- the launch command, and the value of CUDA_VISIBLE_DEVICES")
        yield Section(["If they cannot, ask for:", *wanted])
