"""The builds of Paddle, TensorFlow and JAX, and the CUDA libraries that they could load."""

from __future__ import annotations

import re

from accel_doctor.api import Json, Outcome, parser
from accel_doctor.facts.frameworks import CudaLibraries, Framework, LibraryFolder
from accel_doctor.knowledge.frameworks import JAX_ARCHS
from accel_doctor.knowledge.requirements import oldest_allowed, parse_requirements
from accel_doctor.knowledge.versions import Version, parse
from accel_doctor.parsers.python import assigned

_PADDLE_FIELDS = (("xpu", "xpu_xre"), ("xpu", "xpu"), ("rocm", "hip"), ("cuda", "cuda"))
_PADDLE_WHEELS = {"paddlepaddle_xpu": "xpu", "paddlepaddle_gpu": "cuda", "paddlepaddle": "cpu"}


def _installed(framework: Framework, capture: Json, wheel: Json) -> Framework:
    """Add what the wheel's own metadata asks for."""
    tags = " ".join(wheel.get("tags", ()))
    is_extended = framework.backend == "cpu" and capture.get("plugins")
    return framework._replace(
        backend="plugin" if is_extended else framework.backend,
        python_tags=tuple(dict.fromkeys(re.findall(r"\bcp(\d+)-cp", tags))),
        oldest_python=_oldest_required(wheel, "python"),
        binaries=tuple(capture.get("binaries", ())),
    )


def _oldest_required(wheel: Json, name: str) -> Version:
    """The lowest major and minor version of "python" or "cudnn" that the wheel accepts."""
    lines = (
        line.replace("Requires-Python:", "python").removeprefix("Requires-Dist:")
        for line in wheel.get("requires", ())
    )
    requirements = parse_requirements(line for line in lines if name in line)
    return next(filter(None, map(oldest_allowed, requirements)), ())[:2]


@parser("paddle_files")
def paddle(capture: Json) -> Framework | Outcome:
    def stated(field: str) -> str | None:
        value = assigned(capture["version_py"], f"{field}_version")
        return None if value in ("False", "None", "0") else value

    wheels = capture.get("wheels", {})
    name = next((name for name in _PADDLE_WHEELS if name in wheels), "")
    version = stated("full") or (wheels[name]["version"] if name else "")
    # The distributions overwrite one another, so the files outrank their names.
    backend = next((backend for backend, field in _PADDLE_FIELDS if stated(field)), None)
    says_cpu = assigned(capture["version_py"], "cuda_version") == "False"
    backend = backend or ("cpu" if says_cpu else _PADDLE_WHEELS.get(name))
    if not version or not backend:
        return Outcome.undetermined("Paddle's files do not say which build it is")
    archs = "".join(line for line in capture["version_py"] if "cuda_archs" in line)
    build = Framework(
        "paddle",
        version,
        backend,
        cuda=parse(stated("cuda"))[:2],
        cudnn=parse(stated("cudnn"))[:2],
        archs=tuple(f"sm_{number}" for number in re.findall(r"\d{2,3}", archs)),
        xpu_runtime=parse(stated("xpu_xre")),
    )
    return _installed(build, capture, wheels.get(name, {}))


@parser("tensorflow_files")
def tensorflow(capture: Json) -> Framework | Outcome:
    text = "\n".join(capture["build_info"])

    def stated(key: str) -> str:
        """It has been a module of names, a dict, and an OrderedDict of pairs."""
        match = re.search(rf"""\b{key}(?:_number)?['"]?\s*[,:=]\s*['"]?([\w.]+)""", text)
        return match[1] if match else ""

    # On Windows `tensorflow` is an empty wheel that requires the real one.
    wheel = max(
        capture["wheels"].values(), key=lambda w: len(w["tags"] + w["requires"]), default=None
    )
    if not wheel or stated("is_cuda_build") not in ("True", "False"):
        return Outcome.undetermined("TensorFlow's files do not say which build it is")
    backend = next(
        (kind for kind in ("rocm", "cuda") if stated(f"is_{kind}_build") == "True"), "cpu"
    )
    toolkit = re.sub(r"^64_(\d+)(\d)$", r"\1.\2", stated("cuda_version"))  # as in cudart64_112.dll
    cudnn = parse(stated("cudnn_version").removeprefix("64_"))
    required = _oldest_required(wheel, "cudnn")
    # Here compute_90 stands for both compiled code and PTX.
    named = re.findall(r"\b(sm|compute)_(\d{2,3})\b", text)
    archs = [f"{form}_{number}" for kind, number in named for form in dict.fromkeys(("sm", kind))]
    build = Framework(
        "tensorflow",
        wheel["version"],
        backend,
        cuda=parse(toolkit)[:2],
        cudnn=required if required[:1] == cudnn[:1] else cudnn[:2],
        archs=tuple(dict.fromkeys(archs)),
    )
    return _installed(build, capture, wheel)


@parser("jax_files")
def jax(capture: Json) -> Framework | Outcome:
    wheels = capture["wheels"]
    if "jaxlib" not in wheels:
        return Outcome.undetermined("JAX is installed without a jaxlib that can be read")
    version, _, flavour = wheels["jaxlib"]["version"].partition("+")
    plugin = max((name for name in wheels if re.match("jax_(cuda|rocm)", name)), default="")
    kind = re.search(r"(cuda|rocm)(\d\d)?", f"{plugin} {flavour} {capture['plugins']}")
    if not kind and capture["built_in"]:
        return Outcome.undetermined("this jaxlib does not say which CUDA it was built for")
    major = int(kind[2]) if kind and kind[1] == "cuda" and kind[2] else 0
    in_flavour = re.search(r"cudnn(\d)(\d+)", flavour)
    build = Framework(
        "jax",
        version,
        kind[1] if kind else "plugin" if len(wheels) > 1 else "cpu",
        cuda=(major,) if major else (),
        cudnn=parse(".".join(in_flavour.groups()))
        if in_flavour
        else _oldest_required(wheels.get(plugin, {}), "cudnn"),
        archs=JAX_ARCHS.get(major, ()),
        plugin_version=wheels[plugin]["version"] if plugin else "",
    )
    return _installed(build, capture, wheels["jaxlib"])


@parser("cuda_libraries")
def cuda_libraries(capture: Json) -> CudaLibraries:
    def cudnn(folder: Json) -> Version:
        """Only where the folder has one version. A header can outlive its libraries."""
        names = " ".join(folder["names"])
        majors = {int(n) for n in re.findall(r"\b(?:libcudnn\.so\.|cudnn64_)(\d+)", names)}
        named = {parse(n) for n in re.findall(r"\blibcudnn\.so\.(\d+\.\d+)", names)}
        header = tuple(int(line.split()[-1]) for line in folder["cudnn_version_h"])
        found = named or {header}
        return found.pop() if len(found) == 1 and {v[0] for v in found if v} == majors else ()

    return CudaLibraries(
        tuple(
            LibraryFolder(f["path"], f["on_path"], tuple(f["names"]), cudnn(f))
            for f in capture["folders"]
        )
    )
