"""Real CUDA wheels on the simulated machine. torch's own behaviour is the oracle."""

import json
import shutil
import sys
import zipfile
from pathlib import Path

import pytest

from tests.e2e.rig import (
    DOCTOR,
    NO_GPU,
    OLD_DRIVER,
    ROOT,
    compile_library,
    diagnose,
    execute,
    fault,
    report_of,
    scenario,
)
from tests.e2e.wheels import list_wheels

pytestmark = pytest.mark.cuda
WHEELS = ROOT / ".venv-cuda"
NEW, OLD = WHEELS / "torch-2.14.1/bin/python", WHEELS / "torch-2.8.0/bin/python"
CUDNN_9_1 = WHEELS / "cudnn-9.1/nvidia/cudnn/lib"
ORACLE = """
import json, torch, warnings
with warnings.catch_warnings(record=True) as caught:
    warnings.simplefilter("always")
    torch.cuda.init()
    torch.backends.cudnn.version()
assert not [w for w in caught if "capability" in str(w.message)], caught[0].message
count = torch._C._cuda_getDeviceCount()
print(json.dumps([f"GPU-{torch.cuda.get_device_properties(n).uuid}" for n in range(count)]))
"""
both = pytest.mark.parametrize("python", [NEW, OLD], ids=["2.14.1", "2.8.0"])
MACHINES = {
    "healthy": (scenario(), {}, None, None),
    "4090": (scenario("4090"), {}, None, None),
    "5090": (scenario("5090"), {}, None, None),
    "reordered": (scenario(), {"CUDA_VISIBLE_DEVICES": "1,0"}, None, None),
    "mixed": (scenario("T4", "A100"), {}, None, None),
    "driver 535": (scenario(**OLD_DRIVER), {}, "torch.driver-too-old", None),
    "driver 470": (scenario(driver="470.82.01", cuda="11.4"), {}, *["torch.driver-too-old"] * 2),
    "V100": (scenario("V100"), {}, "torch.arch-unsupported", None),
    "1080": (scenario("1080"), {}, *["torch.arch-unsupported"] * 2),
    "no driver": (scenario(**NO_GPU), {}, *["driver.not-loaded"] * 2),
    "container": (scenario(nodes=False, libraries=False), {}, *["container.no-device"] * 2),
    "mismatch": (
        scenario(kernel_driver="570.133.07", faults=[fault("nvmlInit*", 18), fault("cuInit", 803)]),
        {},
        *["driver.version-mismatch"] * 2,
    ),
    "fabric": (scenario(faults=[fault("cuInit", 802)]), {}, *["driver.fabric-manager"] * 2),
    "hidden": (scenario(), {"CUDA_VISIBLE_DEVICES": "2"}, *["visibility.hides-all"] * 2),
    "cuDNN 9.1": (scenario(), {"LD_LIBRARY_PATH": str(CUDNN_9_1)}, None, "cuda.library-shadowed"),
}


@both
@pytest.mark.parametrize("name", MACHINES)
def test_the_doctor_agrees_with_torch(name, python):
    machine, variables, *causes = MACHINES[name]
    cause, options = causes[python == OLD], {"on": machine, "env": variables}
    oracle = execute([python, "-c", ORACLE], **options)
    assert (oracle.returncode == 0) == (cause is None), oracle.stderr
    for depth in [], ["--quick"]:
        report = diagnose("--python", python, *depth, **options)
        assert [
            f["id"] for f in report["findings"] if f["id"] in report.problems and not f["caused_by"]
        ] == [cause] * bool(cause)
        if not cause:
            seen = sorted((d["logical_index"], d["uuid"]) for d in report["devices"])
            assert [uuid for _, uuid in seen] == json.loads(oracle.stdout)


def test_the_foreign_cudnn_is_named_and_its_fix_cures_torch():
    options = {"on": scenario(), "env": {"LD_LIBRARY_PATH": f"/opt/none:{CUDNN_9_1}"}}
    report = diagnose("--python", OLD, **options)
    assert report.problems == ["cuda.library-shadowed", "cudnn.version-mismatch"]
    assert str(CUDNN_9_1 / "libcudnn_graph.so.9") in report.text("cuda.library-shadowed")
    assert (
        execute(
            ["bash", "-c", f'{report.command()} && "$0" -c "$1"', OLD, ORACLE], **options
        ).returncode
        == 0
    )


def test_decoys_that_torch_never_loads_raise_no_alarm(tmp_path):
    for name in "libnvJitLink.so.13", "libcublas.so.13", "libcudnn.so.9", "libnccl.so.2":
        compile_library(tmp_path / name, "int nothing;")
    options = {"on": scenario(), "env": {"LD_LIBRARY_PATH": str(tmp_path)}}
    assert execute([NEW, "-c", ORACLE], **options).returncode == 0
    assert diagnose("--python", NEW, **options).problems == []


@both
@pytest.mark.parametrize(
    ("library", "id_"), [("cudnn", "cudnn.missing"), ("nccl", "cuda.library-missing")]
)
def test_a_removed_wheel_is_named(library, id_, python):
    folder = next(python.parents[1].glob(f"lib/*/site-packages/nvidia/{library}"))
    for depth in "", "--quick":
        line = (
            'mount -t tmpfs none "$2" && ! "$1" -c "import torch" && "$0" run --json '
            f'{depth} --python "$1"'
        )
        report = report_of(execute(["sh", "-c", line, DOCTOR, python, folder], on=scenario()))
        assert report.ids[0] == id_
        assert f"nvidia-{library}-cu1" in report.command()


@pytest.mark.parametrize(("torch_from", "vision_from"), [(NEW, OLD), (OLD, NEW)])
def test_torchvision_for_another_torch(torch_from, vision_from, env):
    for entry in vision_from.parents[1].glob("lib/*/site-packages/torchvision*"):
        (env.site / entry.name).symlink_to(entry)
    env.borrow_packages(torch_from)
    assert execute([env.python, "-c", "import torchvision"]).returncode != 0
    for depth in "--quick", "--deep":
        report = diagnose("--python", env.python, depth, on=NO_GPU)
        assert (report.problems, report["status"]) == (["torch.companion-mismatch"], "error")


@both
def test_deep_is_quiet_on_matching_companions(python):
    assert diagnose("--python", python, "--deep", on=NO_GPU).problems == []


@both
def test_architectures_are_found_without_the_headers(python):
    headers = next(python.parents[1].glob("lib/*/site-packages/torch/include"))
    line = 'mount -t tmpfs none "$2" && "$0" run --json --quick --python "$1"'
    report = report_of(execute(["sh", "-c", line, DOCTOR, python, headers], on=scenario("1080")))
    assert report.problems == ["torch.arch-unsupported"]


@both
def test_the_default_depth_creates_no_context(python):
    calls = ("cuCtxCreate*", "cuDevicePrimaryCtxRetain", "cuMemAlloc*", "cudaSetDevice")
    report = diagnose(
        "--python", python, on=scenario(faults=[fault(call, "segv") for call in calls])
    )
    assert (report.problems, report.outcome("torch.cuda-unavailable")) == ([], "passed")


def test_deep_reports_the_device_that_cannot_compute_and_spares_the_full_one():
    machine = scenario(processes=[{"name": "job", "gpu": 1, "mib": 80500}])
    runs = diagnose("--python", NEW, "--deep", on=machine)["captures"]["smoke"]["runs"]
    assert "matmul" in runs["cuda:0"]["values"]["error"]
    assert "a running job may need them" in runs["cuda:1"]["skipped"]


@pytest.fixture(scope="module")
def cuda_12_index(tmp_path_factory):
    """PyTorch's own index may be out of reach, so the real CUDA 12 wheel of 2.8.0 stands in for the
    one that is advised, with only the version in its metadata changed."""
    index = tmp_path_factory.mktemp("whl")
    for wheel in (WHEELS / "wheels-2.8.0").glob("*.whl"):
        folder = index / "cu126" / wheel.name.partition("-")[0].lower().replace("_", "-")
        folder.mkdir(parents=True)
        if folder.name == "torch":
            relabel(wheel, folder, "2.8.0", "2.14.1+cu126")
        else:
            (folder / wheel.name).symlink_to(wheel)
        list_wheels(folder)
    yield index
    shutil.rmtree(index)


def relabel(wheel, folder, old, new):
    def renamed(text):
        return text.replace(f"torch-{old}", f"torch-{new}")

    with zipfile.ZipFile(wheel) as source, zipfile.ZipFile(folder / renamed(wheel.name), "w") as to:
        for entry in source.infolist():
            data = source.read(entry)
            if entry.filename.endswith((".dist-info/METADATA", ".dist-info/RECORD")):
                data = renamed(data.decode()).replace(f"Version: {old}", f"Version: {new}").encode()
            entry.filename, entry.compress_type = renamed(entry.filename), zipfile.ZIP_STORED
            to.writestr(entry, data)


@pytest.mark.parametrize("installer", ["pip", "uv"])
def test_the_printed_fix_switches_a_real_cuda_13_torch_to_cuda_12(installer, env, cuda_12_index):
    def versions():
        return {path.name for path in env.site.glob("*.dist-info")}

    source = next(NEW.parents[1].glob("lib/*/site-packages"))
    skipped = shutil.ignore_patterns("torchvision*")
    shutil.copytree(source, env.site, symlinks=True, ignore=skipped, dirs_exist_ok=True)
    if installer == "uv":
        with (env.folder / "pyvenv.cfg").open("a") as file:
            file.write("uv = 0.9\n")
    variables = {"PATH": f"{Path(sys.executable).parent}:/usr/bin:/bin", "HOME": str(env.folder)}
    variables |= {"PIP_CONFIG_FILE": "/dev/null", "UV_NO_CONFIG": "1"}
    machine, before = scenario(**OLD_DRIVER), versions()
    try:
        fix = diagnose("--python", env.python, on=machine, env=variables).command()
        assert fix.startswith("uv ") == (installer == "uv")
        fix = fix.replace("https://download.pytorch.org/whl", cuda_12_index.as_uri())
        execute(["sh", "-c", fix], env=variables, check=True, timeout=1800)
        assert {name.partition("-")[0] for name in before - versions()} == {"torch", "triton"}
        assert execute([env.python, "-c", ORACLE], on=machine).returncode == 0
        assert diagnose("--python", env.python, on=machine).problems == []
    finally:
        shutil.rmtree(env.folder)
