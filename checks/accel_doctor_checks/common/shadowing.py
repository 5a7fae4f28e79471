"""Fixes for a foreign library that loads in place of a wheel's own."""

from __future__ import annotations

import posixpath
import re
from collections.abc import Sequence

from accel_doctor.api import Fix, SetEnv
from accel_doctor.facts.host import Environment, Host
from accel_doctor.facts.nvidia import DriverOffers
from accel_doctor.facts.torch import ForeignLibrary, TorchLibraries
from accel_doctor_checks.common.loader_fixes import folder_of, without

# Folders through which the driver is found: forward compatibility, containers, WSL and NixOS.
_DRIVER_FOLDER = r"/compat|^/usr/local/nvidia/|/\.singularity\.d/|^/usr/lib/wsl/|/opengl-driver/"


def cudnn_check_is_off(environment: Environment) -> bool:
    return environment.get("PYTORCH_SKIP_CUDNN_COMPATIBILITY_CHECK") == "1"


def unshadow(
    culprits: Sequence[ForeignLibrary],
    libraries: TorchLibraries,
    environment: Environment,
    offers: DriverOffers,
) -> Fix:
    # A later folder that offers the same file would only take the first one's place.
    names = {posixpath.basename(library.path) for library in culprits}
    culprits = [lib for lib in libraries.foreign if posixpath.basename(lib.path) in names]
    entries = list(dict.fromkeys(library.entry for library in culprits))
    if set(entries) & set(offers.entry_of.values()):  # the driver is found through it too
        own = dict.fromkeys(folder_of(library.own_copy) for library in culprits if library.own_copy)
        value = ":".join([*own, *environment.entries("LD_LIBRARY_PATH")])
        return Fix("put torch's own libraries first", [SetEnv("LD_LIBRARY_PATH", value)])
    variables = list(dict.fromkeys(library.variable for library in culprits))
    return Fix(
        f"take {', '.join(entries)} off {' and '.join(variables)}, here and where it is set",
        [without(environment, variable, entries) for variable in variables],
    )


def unshadow_from_a_log(environment: Environment, host: Host, suspect: str = "cud") -> Fix:
    """A log does not show which file loads, so folders with `suspect` in their name are removed.

    If there is none, all are removed. A folder that leads to the driver always stays.
    """
    if host.windows:
        return Fix("take other copies of these libraries off PATH")
    entries = environment.entries("LD_LIBRARY_PATH")
    removable = [entry for entry in entries if not re.search(_DRIVER_FOLDER, entry)]
    if entries and not removable:
        return Fix("remove the other copy from the loader's path, or from LD_PRELOAD")
    foreign = [entry for entry in removable if suspect in entry and "site-packages" not in entry]
    if not foreign:
        step = without(environment, "LD_LIBRARY_PATH", removable)
        return Fix("let the wheels' own libraries load", [step])
    # A pasted `export` has $LD_LIBRARY_PATH and the like, which a quoted value would not expand.
    unexpanded = [entry for entry in entries if "$" in entry]
    step = without(environment, "LD_LIBRARY_PATH", [*foreign, *unexpanded])
    return Fix("take the system's copies off LD_LIBRARY_PATH", [step])
