import copy
import re
import shlex

import pytest

from accel_doctor.knowledge import cuda
from accel_doctor.knowledge.torch_builds import builds
from accel_doctor.knowledge.versions import parse
from tests.machines import CUDA_12_ARCHS, MODELS, PREFIX, Machine
from tests.rules.collected import CASES
from tests.support.setups import old_driver
from tests.tickets.pasted import triage

M = Machine
PIP = f"{PREFIX}/bin/python -m pip install"
INDEX = "--index-url https://download.pytorch.org/whl"


def arm(*models):
    return M(*models).set("host", machine="aarch64")


def chosen(machine):
    words = shlex.split(machine.diagnose().command())
    torch, _, flavour = next(word for word in words if word.startswith("torch==")).partition("+")
    assert words[-1].endswith(f"/{flavour}")
    return torch, flavour


@pytest.mark.parametrize(
    ("machine", "torch", "flavour"),
    [
        (old_driver(), "2.14.1", "cu126"),
        (M("1080"), "2.14.1", "cu126"),
        (M("1080").without_torch(), "2.14.1", "cu126"),
        (M("V100").torch("2.15.0+cu132", "13.2"), "2.14.1", "cu126"),
        (M().cpu_torch(), "2.13.0", "cu130"),
        (M().cpu_torch("2.5.1+cpu"), "2.5.1", "cu124"),
        (M().cpu_torch("2.16.0+cpu"), "2.16.0", "cu132"),
        (M().cpu_torch("2.17.0+cpu"), "2.17.0", "cu132"),
        (old_driver().cpu_torch("2.5.1+cpu"), "2.5.1", "cu121"),
        (M("5090").torch("2.5.1+cu124", "12.4", CUDA_12_ARCHS), "2.7.1", "cu128"),
        (M("5090").torch("2.14.1+cu126", "12.6", CUDA_12_ARCHS), "2.14.1", "cu130"),
        (M(driver="470.82.01", cuda=11040), "2.7.1", "cu118"),
        (M("K80", driver="470.82.01", cuda=11040).without_torch(), "2.7.1", "cu118"),
        (M().without_torch().python(version="3.8.18"), "2.4.1", "cu121"),
        (M().without_torch().set("host", libc_version="glibc 2.17"), "2.6.0", "cu124"),
        (arm().cpu_torch("2.8.0+cpu"), "2.8.0", "cu129"),
        (arm("5090").torch("2.14.1+cu126", "12.6", "sm_80 sm_90"), "2.14.1", "cu130"),
        (arm().cpu_torch("2.7.1+cpu"), "2.8.0", "cu129"),
        (M().without_gpu().without_torch(), "2.14.1", "cpu"),
    ],
)
def test_the_build_fits_and_keeps_the_version_where_it_can(machine, torch, flavour):
    assert chosen(machine) == (f"torch=={torch}", flavour)


@pytest.mark.parametrize("model", sorted(set(MODELS) - {"K80"}))
@pytest.mark.parametrize(("driver", "version"), [("570.26", 12080), ("580.95.05", 13000)])
@pytest.mark.parametrize("python", ["3.9", "3.11", "3.14"])
def test_whatever_is_advised_would_pass_the_checks(model, driver, version, python):
    torch, flavour = chosen(
        M(model, driver=driver, cuda=version).without_torch().python(version=python)
    )
    build = next(b for b in builds() if (f"torch=={b.release}", b.flavour) == (torch, flavour))
    assert cuda.code_for(MODELS[model][1], build.archs)
    assert build.cuda[0] <= version // 1000
    assert build.pythons[0] <= parse(python) <= build.pythons[1]


def test_installed_companions_move_with_torch():
    machine = old_driver().package("torchvision", "0.29.1").package("torchaudio", "2.11.1")
    pins = "torch==2.14.1+cu126 torchvision==0.29.1+cu126 'torchaudio==2.11.*'"
    assert machine.diagnose().command().split(" && ") == [
        f"{PIP} {pins} {INDEX}/cu126",
        f"{PIP} --no-deps --force-reinstall 'torchaudio==2.11.*' {INDEX}/cu126",
    ]


def test_a_torch_from_before_numpy_2_keeps_numpy_1():
    command = M().cpu_torch("2.1.2+cpu").package("numpy", "1.26.4").diagnose().command()
    assert "torch==2.1.2+cu121 'numpy<2'" in command


def test_uv_environments_get_uv():
    command = old_driver().set("packages", made_by_uv=True).diagnose().command()
    assert (
        command == f"uv pip install --python {PREFIX}/bin/python torch==2.14.1+cu126 {INDEX}/cu126"
    )


def conda_env(program="conda"):
    owned = ["pytorch-2.5.1-py3.11_cpu_0", "cpuonly-2.0-0", "cudnn-9.1.0-0"]
    installers = {"uv": None, "conda": program}
    return M().cpu_torch("2.5.1").set("packages", conda_packages=owned, installers=installers)


@pytest.mark.parametrize("program", ["conda", "/opt/bin/micromamba"])
def test_conda_removes_what_it_owns_once_pip_has_fetched_the_rest(program):
    fetch, remove, install, _ = conda_env(program).diagnose().command().split(" && ")
    assert " pip download " in fetch and " --no-index " in install
    assert remove == f"{program} remove --yes --force --prefix {PREFIX} pytorch cpuonly"


def test_an_installer_that_is_absent_is_not_used():
    assert " -m venv .venv-torch && " in conda_env(None).diagnose().command()
    made_by_uv = old_driver().set("packages", made_by_uv=True, installers={"uv": None})
    assert made_by_uv.diagnose().command().startswith(PIP)


def test_no_build_is_advised_for_a_gpu_that_aarch64_wheels_lack():
    assert arm("T4").cpu_torch().diagnose().command() is None


@pytest.mark.parametrize(
    ("machine", "start"),
    [
        (
            M().without_gpu().set("host", scheduler="Slurm"),
            "srun --gres=gpu:1 accel-doctor explain",
        ),
        (M().without_module().without_driver_libraries(), "accel-doctor explain install"),
    ],
)
def test_the_cpu_build_is_not_advised_where_a_gpu_is_meant(machine, start):
    assert machine.without_torch().diagnose().command("torch.missing").startswith(start)


@pytest.mark.parametrize("uv", [False, True])
def test_no_fix_at_all_forces_a_dependency_or_removes_before_it_fetches(uv):
    machines = (m for firing, _ in CASES.values() for m in firing if isinstance(m, Machine))
    reports = [copy.deepcopy(m).set("packages", made_by_uv=uv).diagnose() for m in machines]
    commands = {fix["command"] or "" for r in reports for f in r["findings"] for fix in f["fixes"]}
    assert sum(" install " in command for command in commands) > 15
    for first, *rest in (command.split(" && ") for command in commands):
        assert not re.search(r" (uninstall|remove) ", first)
        for step in first, *rest:
            assert "reinstall" not in step or "--no-deps" in step
            assert not re.match(r"uv .* --(upgrade|reinstall) ", step)


def conda_forge(vision, depends):
    machine = M().without_gpu().cpu_torch("2.8.0").package("torchvision", vision, "torch")
    record = {"depends": depends, "channel": "conda-forge"}
    machine.captures["packages"]["packages"]["torchvision"]["conda"] = record
    return machine.set("packages", conda_packages=["pytorch-2.8.0-0", f"torchvision-{vision}-0"])


@pytest.mark.parametrize("depends", [["pytorch * cpu*", "pytorch >=2.8.0,<2.9.0a0"], []])
def test_conda_forge_has_its_own_pairs(depends):
    assert conda_forge("0.24.0", depends).diagnose().problems == []


@pytest.mark.parametrize("depends", ["pytorch >=2.7.1,<2.8.0a0", "pytorch 2.7.1"])
def test_what_conda_recorded_outranks_the_table(depends):
    assert conda_forge("0.23.0", [depends]).diagnose().command("torch.companion-mismatch") == (
        f"conda install --yes --prefix {PREFIX} --channel conda-forge torchvision pytorch==2.8.0"
    )


def test_a_pasted_list_of_conda_forge_is_quiet():
    listing = "pytorch 2.8.0 cpu_mkl_py312_hb1fc07b_102 {0}\ntorchvision 0.24.0 {1} {0}"
    assert triage(listing.format("conda-forge", "cpu_py312_h5638ca5_2")).problems == []
    assert triage(listing.format("pypi", "pypi_0")).problems == ["torch.companion-mismatch"]


def test_an_environment_without_pip_gets_it_first():
    command = M().without_torch().python(modules={}).diagnose().command()
    assert command.startswith(f"{PREFIX}/bin/python -m ensurepip && {PIP} torch==")


def test_the_system_python_gets_a_new_environment():
    machine = (
        M()
        .without_torch()
        .python(executable="/usr/bin/python3", in_venv=False, externally_managed=True)
    )
    assert (
        machine.diagnose()
        .command()
        .startswith("/usr/bin/python3 -m venv .venv-torch && .venv-torch/bin/python")
    )


def test_the_interpreter_is_quoted():
    command = old_driver().python(executable="/data/我的 env's/python").diagnose().command()
    assert shlex.split(command)[0] == "/data/我的 env's/python"


def test_no_driver_upgrade_is_offered_where_the_build_would_still_lack_kernels():
    report = old_driver("1080").diagnose()
    assert report.problems == ["torch.driver-too-old", "torch.arch-unsupported"]
    assert len(report.finding("torch.driver-too-old")["fixes"]) == 1


@pytest.mark.parametrize(
    ("capability", "archs", "expected"),
    [
        ((8, 9), "sm_86", "binary"),
        ((8, 0), "sm_86", None),
        ((9, 0), "sm_86", None),
        ((10, 3), "sm_100", "binary"),
        ((10, 3), "sm_100a", None),
        ((10, 3), "sm_100f", "binary"),
        ((12, 0), "compute_100f", None),
        ((12, 0), "sm_90 compute_90", "ptx"),
        ((8, 7), "sm_80 sm_86", None),
        ((8, 9), "sm_87", None),
        ((11, 0), "sm_101", "binary"),
    ],
)
def test_which_code_serves_which_gpu(capability, archs, expected):
    assert cuda.code_for(capability, archs.split()) == expected
