"""A driver whose libraries are installed, but in a folder where the loader does not look."""

from __future__ import annotations

from typing import NamedTuple

from accel_doctor.api import Fix, Outcome, Rule, SetEnv, Verdicts, parser
from accel_doctor.facts.nvidia import NIXOS_LIBRARIES, NvidiaStack
from accel_doctor.facts.torch import TorchImport, TorchLibraries

FOUND_BY_TORCH = Outcome.passed("torch finds the driver by its own search path")


class LibcudaSearch(NamedTuple):
    """torch may find libcuda by its own search path, where other programs do not."""

    torch_finds_it: bool | None  # None when unknown


@parser()
def libcuda_search(imported: TorchImport | None, libraries: TorchLibraries | None) -> LibcudaSearch:
    if libraries and libraries.finds_driver:
        return LibcudaSearch(True)
    return LibcudaSearch(imported.cuda_available if imported else None)


def libcuda_off_the_path(rule: Rule, stack: NvidiaStack, search: LibcudaSearch) -> Verdicts:
    folder = stack.libcuda.off_path if stack.libcuda else ""
    if not folder:
        return
    if search.torch_finds_it:
        yield FOUND_BY_TORCH
    elif folder == NIXOS_LIBRARIES and search.torch_finds_it is None:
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
