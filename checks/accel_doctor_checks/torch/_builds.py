"""What the rules on torch's build share."""

from __future__ import annotations

from accel_doctor.api import Fix, Outcome, Rule, Verdicts
from accel_doctor.facts.setup import Setup
from accel_doctor.facts.tickets import Ticket
from accel_doctor.facts.torch import TorchBuild
from accel_doctor.facts.vendors import Install, Stack
from accel_doctor.knowledge.packages import OTHER_FRAMEWORKS
from accel_doctor_checks.common.cuda_builds import from_source
from accel_doctor_checks.common.torch_fixes import fitting_torch_fixes
from accel_doctor_checks.common.vendor_stacks import NO_STACK

NOT_CUDA = Outcome.not_applicable("this torch is not a CUDA build")
FROM_SOURCE = from_source("torch")
_ASK_THERE = Fix(
    "print the install command for that machine, on it", [["accel-doctor", "explain", "install"]]
)


def vendor_verdicts(rule: Rule, stacks: list[Stack], torch: TorchBuild, setup: Setup) -> Verdicts:
    modules = setup.interpreter.modules
    ours = Install(torch.backend, modules, setup.interpreter.machine)
    misfits = [stack.vendor.misfit(ours) for stack in stacks]
    if not setup.other_vendor:
        yield NO_STACK
    elif not torch.flavour:
        yield Outcome.undetermined("which build of torch this is is unknown")
    elif all(misfits):
        vendor = setup.other_vendor
        # Where the CPU build is the right one, it is not what is wrong.
        if (rule.id == "torch.cpu-build") != (
            torch.backend == "cpu" and vendor.torch_flavour != "cpu"
        ):
            return
        if any(name in modules for name in OTHER_FRAMEWORKS):  # torch is there for its data tools
            yield Outcome.not_applicable("another framework here may use the cards")
            return
        yield rule.error(
            f"torch {torch.version} cannot use {vendor.title}'s {vendor.kind}s.",
            [f"It is a {torch.backend} build. {vendor.misfit(ours)}"],
            *(fitting_torch_fixes(setup) or [Fix(f"install the torch of {vendor.title}'s guide")]),
        )


def fitting_torch(setup: Setup, ticket: Ticket) -> list[Fix]:
    """A command only where the ticket tells enough to choose one."""
    if not setup.torch and ticket.line_with(r"(?i)paddle|tensorflow|\bjax"):
        return [Fix("install a build of the framework for this GPU and driver")]
    platform = setup.platform
    known = platform and (platform.cuda_version or platform.gpus[0].capability)
    return (fitting_torch_fixes(setup) if known or setup.other_vendor else []) or [_ASK_THERE]
