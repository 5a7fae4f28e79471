"""The torch builds that PyTorch publishes, from `torch_builds.csv`. As of 2026-12-25.

A row is one release series in one flavour. `releases`, `torchvision` and `torchaudio` pair by
position, and an empty cell or `?` is unknown. Architectures are those of Linux x86_64 wheels.
A series whose flavours are not all known lists no Pythons, so only its own users are advised it.
Sources: pytorch.org/get-started/previous-versions, PyTorch's RELEASE.md, its test-infra build
matrix, and wheel metadata; `arch_source` names the source of each architecture list.
"""

from __future__ import annotations

from functools import cache
from typing import NamedTuple

from accel_doctor.engine.resources import resource
from accel_doctor.knowledge import versions
from accel_doctor.knowledge.versions import Version

COMPANIONS = ("torchvision", "torchaudio")
# From PyTorch's `.ci/aarch64_linux/aarch64_ci_build.sh`, and `PYTORCH_RELEASES_CODE_CC` in 2.14.1.
# Up to 2.8 a release had one flavour. From 2.9 on it has all, with a list for each range of CUDA.
_FIRST_AARCH64_BUILDS: dict[Version, tuple[str, tuple[str, ...]]] = {
    (2, 6): ("cu126", ("sm_90",)),
    (2, 7): ("cu128", ("sm_90", "sm_100", "sm_120")),
    (2, 8): ("cu129", ("sm_80", "sm_90", "sm_100", "sm_120")),
}
_AARCH64_ARCHS = {
    (13, 0): ("sm_80", "sm_90", "sm_100", "sm_110", "sm_120"),
    (12, 8): ("sm_80", "sm_90", "sm_100", "sm_120"),
    (12, 6): ("sm_80", "sm_90"),
}
# conda-forge also builds these against an older torch than the one that PyTorch pairs them with.
CONDA_FORGE_PAIRS: dict[tuple[str, Version], list[Version]] = {
    ("torchvision", (0, 23)): [(2, 7)],
    ("torchvision", (0, 24)): [(2, 7), (2, 8)],
    ("torchvision", (0, 25)): [(2, 9)],
}


class Build(NamedTuple):
    release: str
    flavour: str
    pythons: tuple[Version, Version] | None
    companions: dict[str, str]
    archs: tuple[str, ...]
    archs_measured: bool
    default_on_linux: bool

    @property
    def version(self) -> Version:
        return versions.parse(self.release)

    @property
    def cuda(self) -> Version:
        return cuda_of_flavour(self.flavour)

    @property
    def oldest_glibc(self) -> Version:
        """Wheels moved to manylinux_2_28 in 2.7, and in 2.6 for cu126 (pytorch/pytorch#156215)."""
        return (2, 28) if self.version >= (2, 7) or self.cuda >= (12, 6) else (2, 17)

    def archs_on(self, machine: str) -> tuple[str, ...]:
        """Empty where no wheel of this CUDA build is known for that processor."""
        if machine != "aarch64":
            return self.archs if machine == "x86_64" else ()
        if only := _FIRST_AARCH64_BUILDS.get(self.version[:2]):
            return only[1] if self.flavour == only[0] else ()
        rows = (archs for oldest, archs in _AARCH64_ARCHS.items() if self.cuda >= oldest)
        return next(rows, ()) if self.version >= (2, 9) else ()


def index_url(flavour: str) -> str:
    return f"https://download.pytorch.org/whl/{flavour}"


def cuda_of_flavour(flavour: str) -> Version:
    digits = flavour[2:] if flavour.startswith("cu") else ""
    return (int(digits[:-1]), int(digits[-1])) if digits.isdigit() and len(digits) > 1 else ()


@cache
def builds() -> tuple[Build, ...]:
    import csv

    text = resource("knowledge/torch_builds.csv")
    listed = [build for row in csv.DictReader(text.splitlines()) for build in _builds_of(row)]
    return tuple(
        build._replace(archs=build.archs or _likely_archs(build, listed)) for build in listed
    )


def _builds_of(row: dict[str, str]) -> list[Build]:
    oldest, _, newest = row["python"].partition("-")
    pythons = (versions.parse(oldest), versions.parse(newest)) if newest else None
    found = []
    for position, release in enumerate(row["releases"].split()):
        paired = {name: row[name].split()[position] for name in COMPANIONS if row[name]}
        companions = {name: pin.replace("x", "*") for name, pin in paired.items() if pin != "?"}
        archs, default = tuple(row["archs"].split()), bool(row["default_on_linux"])
        measured = row["arch_source"].startswith("measured")
        found.append(Build(release, row["flavour"], pythons, companions, archs, measured, default))
    return found


def _likely_archs(build: Build, listed: list[Build]) -> tuple[str, ...]:
    """For a CUDA build that nobody measured, the list of its nearest relative."""
    if not build.cuda:
        return ()

    def distance(other: Build) -> tuple[int, ...]:
        pairs = zip(other.cuda + other.version[:2], build.cuda + build.version[:2])
        return tuple(abs(theirs - ours) for theirs, ours in pairs)

    return min((other for other in listed if other.cuda and other.archs), key=distance).archs
