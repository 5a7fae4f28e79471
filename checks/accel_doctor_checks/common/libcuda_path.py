"""A driver whose libraries are installed, but in a folder where the loader does not look."""

from __future__ import annotations

from typing import NamedTuple

from accel_doctor.api import Fix, Outcome, Rule, SetEnv, Verdicts, parser
from accel_doctor.facts.nvidia import NIXOS_LIBRARIES, NvidiaStack
from accel_doctor.facts.torch import TorchImport, TorchLibraries

NOT_OURS_TO_FIND = Outcome.passed("torch finds the driver by its own search path")


class Reach(NamedTuple):
    """Whether the examined torch gets to libcuda, whatever other programs do. None: unknown."""

    by_torch: bool | None


@parser()
def reach(imported: TorchImport | None, libraries: TorchLibraries | None) -> Reach:
    if libraries and libraries.finds_driver:
        return Reach(True)
    return Reach(imported.cuda_available if imported else None)


def off_the_path(rule: Rule, stack: NvidiaStack, reach: Reach) -> Verdicts:
    folder = stack.libcuda.off_path if stack.libcuda else ""
    if not folder:
        return
    if reach.by_torch:
        yield NOT_OURS_TO_FIND
    elif folder == NIXOS_LIBRARIES and reach.by_torch is None:
        yield Outcome.undetermined(f"only packages that were built for NixOS look in {folder}")
    else:
        yield rule.error(
            f"The driver's libcuda is in {folder}, where the loader does not look.",
            ["libcuda.so.1 loads only once that folder is on LD_LIBRARY_PATH."],
            Fix(
                "add that folder, here and where the job is started",
                [SetEnv("LD_LIBRARY_PATH", folder, prepend=True)],
            ),
        )
