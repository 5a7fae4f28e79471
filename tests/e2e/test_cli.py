"""The command line's own behaviour."""

import json
import os
import re
import socket

import pytest

from tests.e2e.rig import DOCTOR, ROOT, Venv, doctor, environment, execute, report_of, scenario
from tests.e2e.terminal import on_a_terminal
from tests.machines import registry, uuid
from tests.reports import Report


@pytest.mark.parametrize(
    "arguments",
    [
        "run --nope",
        "nope",
        "run --quick --deep",
        "run --json --markdown",
        "run --python /no/such/python",
        "run --python /etc/passwd",
        "run --python /bin/true",
        "run --pid 4194999",
        "run --pid x",
        "run --timeout 0",
        "run --timeout nan",
        "run --expect-devices -1",
        "run --only torch.nope",
        "run --ignore nope",
        "run --fail-on sometimes",
        "run -o /no/such/folder/report.json",
        "run -o /",
        "explain zzzz",
        "--nope",
        "run --qui",
        "run --timeout",
        "run --timeout -1",
        "run --timeout inf",
        "run --quick=yes",
        "run --quick -o --json",
        "dataloader --watch nan",
        "dataloader --workers 1 --batch-mib nan",
        "reclaim --grace nan",
        "reclaim --pid 0",
        "checkpoint",
        "triage",
        "schema extra",
    ],
)
def test_bad_usage_gets_one_line_and_status_2(arguments):
    result = doctor(*arguments.split())
    assert (result.returncode, result.stdout, len(result.stderr.splitlines())) == (2, "", 1)


def test_a_mistyped_command_gets_the_nearest():
    assert "Did you mean: triage?" in doctor("triag").stderr


@pytest.mark.parametrize("arguments", [[], ["-h"], ["--help"]])
def test_the_overview_lists_the_commands(arguments):
    result = doctor(*arguments)
    assert (result.returncode, result.stderr) == (0, "")
    assert re.search(r"^  reclaim +End proven leftovers", result.stdout, re.M)


def test_options_may_follow_files_or_stand_between_them(tmp_path):
    (tmp_path / "a*").write_text("The job ended.")
    (tmp_path / "ab").write_text("Torch not compiled with CUDA enabled")
    arguments = ["a*", "--json", "-", "--fail-on=never", "-o=saved.json"]
    result = doctor("triage", *arguments, cwd=tmp_path, input="received 0 items of ancdata")
    assert (result.returncode, Report(json.loads(result.stdout)).ids) == (
        0,
        ["dataloader.fd-limit"],
    )
    assert (tmp_path / "saved.json").read_text() == result.stdout


def test_an_error_text_may_start_with_a_dash():
    assert "dataloader.fd-limit" in doctor("explain", "-sh: received 0 items of ancdata").stdout


def test_help_on_a_full_disk_gets_one_line():
    result = execute(["sh", "-c", '"$0" run --help >/dev/full', DOCTOR])
    assert result.returncode == 2
    assert (
        result.stderr == "accel-doctor: cannot write to standard output: No space left on device.\n"
    )


def test_a_closed_standard_output_leaves_the_exit_status():
    for arguments, status in ("--help", 0), ("checks", 0), ("nope", 2):
        assert execute(["sh", "-c", f'"$0" {arguments} >&-', DOCTOR]).returncode == status


@pytest.mark.parametrize(
    ("arguments", "unwanted"),
    [
        ("--help", {"rich", "tabulate", "accel_doctor.cli.run", "accel_doctor_checks"}),
        ("run --help", {"rich", "tabulate", "accel_doctor.cli.ps", "accel_doctor_checks"}),
        ("run --quick --json", {"rich", "tabulate", "charset_normalizer"}),
    ],
)
def test_a_command_imports_only_what_it_uses(arguments, unwanted):
    result = doctor(*arguments.split(), env={"PYTHONVERBOSE": "1"})
    imported = set(re.findall(r"^import '([\w.]+)'", result.stderr, re.M))
    assert "typer" in imported
    assert not imported & unwanted


def test_a_script_given_as_the_interpreter_is_not_run(tmp_path):
    script = tmp_path / "train.py"
    script.write_text(f"#!/usr/bin/env python3\nopen({str(tmp_path / 'ran')!r}, 'w')")
    script.chmod(0o755)
    assert doctor("run", "--python", script).returncode == 2
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    ("arguments", "status"),
    [("", 1), ("--fail-on never", 0), ("--ignore torch", 0), ("--ignore torch.missing", 0)],
)
def test_the_exit_status(arguments, status, env):
    assert (
        doctor("run", "--python", env.python, "--only", "torch", *arguments.split()).returncode
        == status
    )


def test_fail_on_warning(env):
    options = {"on": scenario(), "env": {"CUDA_VISIBLE_DEVICES": "0-1"}}
    arguments = ("run", "--python", env.torch().python)
    assert doctor(*arguments, **options).returncode == 0
    assert doctor(*arguments, "--fail-on", "warning", **options).returncode == 1


def test_only_runs_just_the_probes_that_it_needs():
    report = report_of(doctor("run", "--json", "--only", "visibility"))
    assert {check["id"].partition(".")[0] for check in report["checks"]} == {"visibility"}
    assert not {"torch_import", "python"} & set(report["captures"])


def test_output_files_by_extension_and_host(tmp_path):
    result = doctor("run", "--quick", "-o", tmp_path / "reports/{host}.json")
    assert "checks passed" in result.stdout
    assert Report(json.loads((tmp_path / f"reports/{socket.gethostname()}.json").read_text()))[
        "redacted"
    ]
    doctor("run", "--quick", "-o", tmp_path / "report.md")
    assert (tmp_path / "report.md").read_text().startswith("## accel-doctor")


@pytest.mark.parametrize("form", ["--json", "--markdown"])
def test_a_shared_report_names_nobody(form, tmp_path):
    env = Venv(tmp_path / "home/zhaoqi/venv")
    env.torch(code="import os; raise OSError('%s at 10.20.30.40' % os.environ['WANDB_API_KEY'])")
    variables = {
        "HOME": str(tmp_path / "home/zhaoqi"),
        "XDG_CACHE_HOME": os.path.expanduser("~/.cache"),
        "HOSTNAME": "bigbox17",
        "WANDB_API_KEY": "tulip-77-zebra",
        "UNLISTED": "marmalade",
        "LD_LIBRARY_PATH": "/mnt/bigbox17/zhaoqi/lib",
        "CUDA_VISIBLE_DEVICES": f"{uuid(0)[:12]},{uuid(1)},x",
    }
    private = ("zhaoqi", "bigbox17", "tulip", "marmalade", "10.20.30", "f1c9a52")
    shared = doctor("run", form, "--python", env.python, on=scenario(), env=variables).stdout
    assert "torch.import-failed" in shared
    assert [word for word in private if word in shared] == []
    assert "zhaoqi" in doctor("run", "--python", env.python, on=scenario(), env=variables).stdout


def test_colour_and_progress_only_on_a_terminal_that_wants_them():
    shown = on_a_terminal([DOCTOR, "run"], env=environment(TERM="xterm"))
    assert "\x1b[1m" in shown
    assert re.search("waiting for torch import", shown)
    assert "\x1b" not in on_a_terminal([DOCTOR, "run"], env=environment(TERM="xterm", NO_COLOR="1"))
    piped = doctor("run", "--quick", env={"TERM": "xterm"})
    assert "\x1b" not in piped.stdout + piped.stderr


def test_a_closed_pipe_and_a_bare_environment_are_no_error(env):
    line = 'env -i LANG=C PYTHONUTF8=0 "$0" run --python "$1" -v | true'
    assert execute(["sh", "-c", line, DOCTOR, env.python]).stderr == ""


def test_every_rule_is_listed_and_explained():
    assert [rule["id"] for rule in json.loads(doctor("checks", "--json").stdout)] == sorted(
        registry().rules
    )
    text = doctor("explain", "torch.driver-too-old").stdout
    assert all(
        f"\n{heading}: " in text
        for heading in ("Symptom", "Cause", "Fix", "When to ignore", "Sources")
    )


@pytest.mark.parametrize(
    ("words", "expected"),
    [
        ("xid 79", "fallen off the bus"),
        ("Xid79", "fallen off the bus"),
        ("xid 9999", "not in this release's table"),
        ("803", "SYSTEM_DRIVER_MISMATCH"),
        ("cuda error 802", "fabric manager"),
        ("CUDA_ERROR_NO_DEVICE", "CUDA error 100"),
        ("LD_LIBRARY_PATH", "/x/stubs: can replace"),
        ("", "NVIDIA_VISIBLE_DEVICES"),
    ],
)
def test_topics(words, expected):
    result = doctor("explain", *words.split(), env={"LD_LIBRARY_PATH": "/x/stubs"})
    assert (result.returncode, expected in result.stdout) == (0, True)


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        ("CUDA_VISIBLE_DEVICE", "CUDA_VISIBLE_DEVICES"),
        ("driver-too-old", "torch.driver-too-old"),
        ("instal", "install"),
    ],
)
def test_a_mistyped_topic_gets_the_nearest(typed, meant):
    assert f"Did you mean: {meant}" in doctor("explain", typed).stderr


def test_schema_prints_the_shipped_schema():
    assert doctor("schema").stdout == (ROOT / "accel_doctor/report/schema.json").read_text()
