"""Real interpreters, the real torch of the test environment, and real libraries."""

import subprocess
import sys
from pathlib import Path

import pytest
import torch

from accel_doctor.engine.context import Context, Progress, Request
from accel_doctor.engine.limits import Limits
from accel_doctor.engine.runner import Runner
from accel_doctor.engine.target import choose_target
from accel_doctor.probes.children import script
from tests.e2e.rig import DOCTOR, NO_GPU, compile_library, diagnose, execute, report_of, scenario

SEGFAULT = "import ctypes; ctypes.string_at(0)"


def test_real_torch_is_healthy_without_a_gpu():
    report = diagnose(on=NO_GPU)
    assert (report.problems, report.outcome("torch.import-failed")) == ([], "passed")
    assert f"torch {torch.__version__}" in report["sections"][0]["lines"][1]


@pytest.mark.parametrize("depth", [[], ["--quick"]])
def test_real_torch_on_a_gpu_machine_is_judged_by_its_build(depth):
    assert diagnose(*depth, on=scenario()).problems == (
        [] if torch.version.cuda else ["torch.cpu-build"]
    )


def test_quick_imports_nothing_and_claims_nothing_about_it(env, tmp_path):
    env.torch(code=f"open({str(tmp_path / 'imported')!r}, 'w')")
    report = diagnose("--quick", "--python", env.python)
    assert report.outcome("torch.import-failed") == "undetermined"
    assert not (tmp_path / "imported").exists()


@pytest.mark.parametrize(
    ("code", "evidence"),
    [
        (SEGFAULT, "SIGSEGV"),
        ("raise SystemExit(0)", "SystemExit"),
        ("import os; os._exit(0)", "ended early"),
        ("import sympy", "sympy"),
    ],
)
def test_an_import_that_dies_is_a_finding(code, evidence, env):
    report = diagnose("--python", env.torch(code=code).python, on=scenario())
    assert report.problems == ["torch.import-failed"]
    assert evidence in report.text("torch.import-failed")
    assert len(report["devices"]) == 2


def test_a_slow_import_has_a_limit_of_its_own(env):
    python = env.torch(code="import time; time.sleep(3)").python
    assert diagnose("--python", python, "--timeout", "1").outcome("torch.import-failed") == "passed"
    assert (
        diagnose("--python", python, "--import-timeout", "0.5").outcome("torch.import-failed")
        == "undetermined"
    )


def test_looking_runs_no_script_of_the_users_and_writes_nothing(env, tmp_path):
    env.torch(code="import json, random").write("sitecustomize.py", "print('{ noise', end='')")
    for name in "torch", "random", "ctypes":
        (tmp_path / f"{name}.py").write_text("open('ran', 'w')")
    before = set(tmp_path.rglob("*"))
    report = diagnose("--python", env.python, cwd=tmp_path)
    assert report.outcome("torch.import-failed") == "passed"
    assert set(tmp_path.rglob("*")) == before


def test_a_lone_torch_py_on_the_path_is_named_and_not_run(env, tmp_path):
    (tmp_path / "torch.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w')")
    report = diagnose("--python", env.torch().python, env={"PYTHONPATH": str(tmp_path)}, on=NO_GPU)
    assert report.problems == ["python.shadowed"]
    assert not (tmp_path / "ran").exists()


def test_a_folder_left_by_an_uninstall_is_no_torch(env):
    env.write("torch/lib/leftover")
    assert diagnose("--python", env.python, on=scenario()).problems == ["torch.missing"]


def test_a_python_that_cannot_start_is_a_finding(env):
    env.write("sitecustomize.py", SEGFAULT)
    assert diagnose("--python", env.python, on=scenario()).problems == ["python.broken"]


def test_companions_and_numpy_are_read_from_their_files(env):
    env.torch("2.2.2+cu121", "12.1").package("numpy", "2.1.0")
    env.package("torchvision", "0.23.0", requires=["torch (==2.8.0)"])
    report = diagnose("--quick", "--python", env.python, on=scenario())
    assert sorted(report.problems) == ["torch.companion-mismatch", "torch.numpy-abi"]
    assert "torchvision==0.17.2" in report.command("torch.companion-mismatch")


def with_native_library(env):
    """A torch whose import loads a real library, which needs another through RUNPATH."""
    own = compile_library(
        env.site / "nvidia/cu13/lib/libnvJitLink.so.13", "int newer() { return 1; }"
    )
    native = compile_library(
        env.site / "torch/lib/libtorch_cuda.so",
        "int newer(); int use() { return newer(); }",
        *("-x", "none", own, "-Wl,--enable-new-dtags,-rpath,$ORIGIN/../../nvidia/cu13/lib"),
    )
    env.torch(code=f"import ctypes; ctypes.CDLL({str(native)!r})")
    return own


@pytest.mark.parametrize("depth", [[], ["--quick"]])
def test_a_missing_library_is_named(depth, env):
    with_native_library(env).unlink()
    report = diagnose("--python", env.python, *depth, on=scenario())
    assert report.ids[0] == "cuda.library-missing"
    assert "libnvJitLink.so.13" in report.finding("cuda.library-missing")["summary"]


def test_a_foreign_library_is_blamed_only_when_it_hurts(env, tmp_path):
    with_native_library(env)
    old = compile_library(tmp_path / "old/libnvJitLink.so.13", "int older() { return 1; }")
    fine = compile_library(tmp_path / "fine/libnvJitLink.so.13", "int newer() { return 2; }")
    broken = diagnose(
        "--python", env.python, on=scenario(), env={"LD_LIBRARY_PATH": str(old.parent)}
    )
    assert broken.problems == ["cuda.library-shadowed", "torch.import-failed"]
    assert (str(old) in broken.text("cuda.library-shadowed"), broken.command()) == (
        True,
        "unset LD_LIBRARY_PATH",
    )
    assert (
        diagnose(
            "--python", env.python, on=scenario(), env={"LD_LIBRARY_PATH": str(fine.parent)}
        ).problems
        == []
    )


def test_every_toolkit_is_listed_and_a_different_one_is_info(env, tmp_path):
    for root, version in (tmp_path / "cuda-11.8", "11.8"), (env.site / "nvidia/cu13", "13.0"):
        nvcc = env.write(
            root / "bin/nvcc", f"#!/bin/sh\necho 'Cuda compilation tools, release {version}, V1'"
        )
        nvcc.chmod(0o755)
    report = diagnose(
        "--python",
        env.torch().python,
        on=scenario(),
        env={"CUDA_HOME": str(tmp_path / "cuda-11.8")},
    )
    assert report.problems == []
    assert all(
        text in report.text("cuda.toolkit-mismatch")
        for text in ("(CUDA_HOME): CUDA 11.8", "(pip): CUDA 13.0")
    )


def test_deep_computes_on_the_cpu_and_survives_an_extension_that_crashes(env):
    env.borrow_packages().package("flash_attn", "2.8.3", SEGFAULT).package("bitsandbytes", "0.45.0")
    env.package("xformers", "0.0.32", "raise ImportError('undefined symbol: _ZN3c10')")
    report = diagnose("--deep", "--python", env.python, on=NO_GPU)
    assert [f["summary"].split()[0] for f in report["findings"] if f["severity"] == "error"] == [
        "flash_attn",
        "xformers",
    ]
    assert report.outcome("torch.smoke-failed") == "passed"
    assert report["sections"][-1]["rows"][0][:2] == ["cpu", "correct"]
    values = report["captures"]["smoke"]["runs"]["cpu"]["values"]
    assert min(values["speedup"], values["matmul_tflops"], values["copy_gb_s"]) > 0


def test_deep_does_not_blame_torch_for_a_function_that_the_driver_lacks(env):
    error = "raise ImportError('_C.abi3.so: undefined symbol: cuTensorMapEncodeTiled')"
    env.borrow_packages().package("vllm", "0.11.0", error)
    report = diagnose("--deep", "--python", env.python, on=NO_GPU)
    assert report.outcome("torch.extension-abi") == "undetermined"


def test_deep_notices_wrong_arithmetic(env):
    wrong = (
        "import torch; right = torch.matmul\ntorch.matmul = lambda a, b: right(a, b) * (1.1 if "
        "a.dtype == torch.float32 else 1)"
    )
    env.borrow_packages().write("wrong.py", wrong)
    env.write("z.pth", "import wrong\n")
    assert diagnose("--deep", "--python", env.python, on=NO_GPU).problems == ["torch.smoke-failed"]


@pytest.mark.parametrize("start", ['"$1"', '"$2/python" ', "python"])
def test_pid_gives_the_interpreter_and_environment_of_that_process(start, env):
    env.torch("2.13.0+cpu", None)
    job = (
        f"PATH=\"$2:$PATH\" CUDA_VISIBLE_DEVICES=0-1 {start} -c \"open('up', 'w'); import time; "
        'time.sleep(60)"'
    )
    line = f'{job} & until [ -e up ]; do sleep 0.05; done; "$0" run --json --no-redact --pid $!'
    result = execute(["sh", "-c", line, DOCTOR, env.python, "bin"], on=scenario(), cwd=env.folder)
    report = report_of(result)
    assert report.problems == ["torch.cpu-build", "visibility.truncated"]
    assert str(env.python) in report.command()


OLD_PYTHONS = sorted(Path.home().glob(".pyenv/versions/3.[678].*/bin/python"))


@pytest.mark.parametrize(
    "python", OLD_PYTHONS or [Path(sys.executable)], ids=lambda path: path.parts[-3]
)
def test_the_scripts_run_on_old_interpreters(python, env):
    env.torch()
    context = Context(Request(), choose_target(str(python)), Runner(Limits()), Progress())
    for name, *arguments in ("interpreter", "torch"), ("torch_import",), ("extensions", "json:"):
        capture = context.run_examined(script(name), *arguments, env={"PYTHONPATH": str(env.site)})
        assert capture["status"] == "ok", capture["output"]
    assert (
        subprocess.run(
            [python, "-c", "import sys; compile(sys.argv[1], 'x', 'exec')", script("smoke")]
        ).returncode
        == 0
    )
