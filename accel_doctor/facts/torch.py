"""torch as its files describe it, and as it behaves when imported."""

from __future__ import annotations

from collections.abc import Mapping
from typing import NamedTuple

from accel_doctor.knowledge import versions
from accel_doctor.knowledge.versions import Version


class TorchBuild(NamedTuple):
    """What the installed torch was built for, read from its files."""

    folder: str
    version: str
    backend: str  # cuda, rocm, xpu, xmlir or cpu
    cuda: Version
    archs: tuple[str, ...]
    cudnn: Version
    python_tags: tuple[str, ...]  # of its extension module, such as "311"

    @property
    def release(self) -> Version:
        return versions.parse(self.version)[:3]

    @property
    def flavour(self) -> str:
        if self.backend == "cuda":
            return "cu" + "".join(map(str, self.cuda[:2])) if self.cuda else ""
        return self.version.partition("+")[2] if self.backend == "rocm" else self.backend


class ForeignLibrary(NamedTuple):
    """A file that a loader variable offers in place of one that torch brought."""

    path: str
    real_path: str
    variable: str
    entry: str  # the item of that variable
    own_copy: str


class TorchLibraries(NamedTuple):
    """The libraries that torch brings, needs, or is offered by a loader variable."""

    own: Mapping[str, str]  # file name -> folder
    needed: tuple[str, ...]
    missing: tuple[str, ...]
    foreign: tuple[ForeignLibrary, ...]
    cudnn_on_disk: Version
    finds_driver: bool = False  # a RUNPATH of its libraries leads to libcuda, as on NixOS
    nccl_on_disk: Version = ()


class TorchImport(NamedTuple):
    """What happened when a child process imported torch."""

    error: str | None  # None: it imported
    output: str
    libraries: tuple[str, ...] = ()
    archs: tuple[str, ...] = ()
    numpy_error: str | None = None
    cudnn_compiled: Version = ()
    cudnn_runtime: Version = ()
    cuda_available: bool | None = None
    cuda_complaint: str = ""
    nccl_built_with: Version = ()
    nccl_loaded: Version = ()
    backends: tuple[str, ...] | None = None  # those of torch.distributed


class CleanImport(NamedTuple):
    """After a failed import: does torch import once these foreign files are out of the way?"""

    suspects: tuple[ForeignLibrary, ...]
    imports: bool


class CudnnLoad(NamedTuple):
    """What happened when a child process loaded cuDNN alone."""

    version: Version
    libraries: tuple[str, ...]


class Cudnn(NamedTuple):
    """`foreign` are the loaded cuDNN files that are not torch's own."""

    compiled: Version
    runtime: Version
    foreign: tuple[ForeignLibrary, ...]


class ExtensionImports(NamedTuple):
    """Whether the compiled packages, transformers and its kin import. Only --deep finds out."""

    errors: Mapping[str, str | None]  # import name -> why it failed, or None


class SmokeResult(NamedTuple):
    """One device's computation under --deep."""

    device: str
    skipped: str | None = None
    failure: str | None = None
    relative_error: float = 0.0
    speedup: float | None = None
    matmul_tflops: float | None = None  # in half precision on a GPU
    copy_gb_s: float | None = None  # from pinned memory of the host


class Smoke(NamedTuple):
    """The computations of --deep."""

    results: tuple[SmokeResult, ...]
