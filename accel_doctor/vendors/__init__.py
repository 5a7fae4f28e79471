"""One module for each vendor, which ends in a `VENDOR`: see `facts/vendors.py`.

A module is loaded only on a machine with one of its marks, so that it costs the others nothing.
"""

from __future__ import annotations

from importlib import import_module
from typing import NamedTuple

from accel_doctor.facts.vendors import Vendor


class Marks(NamedTuple):
    pci_vendors: tuple[str, ...] = ()
    tools: tuple[str, ...] = ()  # by name or by path
    node_prefix: str = ""
    system: str = ""


MARKS = {
    "kunlunxin": Marks(
        ("1d22", "2057"),
        tuple(
            f"{folder}xpu{dash}smi"
            for folder in ("", "/usr/local/xpu/bin/", "/opt/xre/bin/")
            for dash in "-_"
        ),
        "/dev/xpu",
    ),
    "amd": Marks(
        ("1002",),
        ("amd-smi", "/opt/rocm/bin/amd-smi", "rocm-smi", "/opt/rocm/bin/rocm-smi"),
        "/dev/dri/renderD",
    ),
    "intel": Marks(("8086",), ("xpu-smi",), "/dev/dri/renderD"),
    "ascend": Marks(("19e5",), ("npu-smi",), "/dev/davinci"),
    "apple": Marks(tools=("sysctl",), system="darwin"),
}
# NVIDIA is asked through its libraries, by probes of its own. Its module serves pasted text.
NAMES = ("nvidia", *MARKS)
NODE_PREFIXES = (
    "/dev/nvidia",
    *dict.fromkeys(m.node_prefix for m in MARKS.values() if m.node_prefix),
)


def vendor(name: str) -> Vendor:
    if name not in NAMES:  # a saved report must not choose what we import
        raise LookupError(f"the vendor {name!r} is unknown to this release")
    found: Vendor = import_module(f"{__name__}.{name}").VENDOR
    return found


def other_vendors() -> list[Vendor]:
    """Every vendor but NVIDIA, whether or not this machine has its cards."""
    return [vendor(name) for name in MARKS]
