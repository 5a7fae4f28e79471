"""The user's files are never replaced, run or given away."""

import json
import subprocess
import sys

import pytest

from tests.e2e.rig import DOCTOR, NO_GPU, doctor, environment, execute, report_of
from tests.reports import Report

QUICK = ["run", "--quick", "--only", "device"]


@pytest.mark.parametrize(
    ("name", "content"),
    [("best.pt", b"PK\x03\x04\0"), ("README.md", b"# Notes"), ("a.json", b'{"schema_version": 1}')],
)
def test_a_file_that_is_no_report_is_never_replaced(name, content, tmp_path):
    (kept := tmp_path / name).write_bytes(content)
    (tmp_path / "a.pt").write_bytes(b"x")
    for command in ["checkpoint", tmp_path / "a.pt"], QUICK:
        result = doctor(*command, "-o", kept)
        assert (result.returncode, kept.read_bytes()) == (2, content)
        assert ("--write" in result.stderr) == (command != QUICK)


@pytest.mark.parametrize("name", ["report.json", "report.md"])
def test_an_empty_file_and_an_earlier_report_are_replaced(name, tmp_path):
    (path := tmp_path / name).touch()
    for group in "device", "python":
        assert doctor("run", "--quick", "--only", group, "-o", path).returncode == 0
    assert ("python.broken" in path.read_text(), "device.none" in path.read_text()) == (True, False)


@pytest.mark.parametrize("pythonpath", [":/opt/x", ".", "{here}", None])
@pytest.mark.parametrize("start", [[DOCTOR], [sys.executable, "-m", "accel_doctor"]])
def test_modules_in_the_current_folder_are_never_run(pythonpath, start, env, tmp_path):
    env.torch(code="import json, random, warnings")
    (here := tmp_path / "project").mkdir()
    for name in "json", "random", "argparse", "signal", "pynvml", "torch", "ctypes":
        (here / f"{name}.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'a').write({name!r})")
    variables = [] if pythonpath is None else [f"PYTHONPATH={pythonpath.format(here=here)}"]
    argv = ["env", *variables, *start, "run", "--json", "--python", env.python]
    report = report_of(execute(argv, on=NO_GPU, cwd=here))
    assert report.outcome("torch.import-failed") == "passed"
    assert not (tmp_path / "ran").exists(), (tmp_path / "ran").read_text()


def test_a_run_that_could_check_nothing_says_so():
    for form in [], ["--markdown"]:
        text = doctor("run", "--quick", "--only", "torch.import-failed", *form).stdout
        assert "Nothing could be checked" in text and "No problems" not in text


@pytest.mark.parametrize(
    ("arguments", "status"),
    [
        ("run --quick -o report.json", 2),
        ("checkpoint a.pt -o /dev/null", 2),
        ("triage a.txt -o /dev/null", 2),
        ("run --quick --python bin/python", 2),
        ("compare a.json b.json", 2),
        ("run --quick --fail-on never --json", 0),
        ("ps --json", 0),
    ],
)
def test_from_a_deleted_folder(arguments, status, tmp_path):
    script = f'mkdir gone && cd gone && rmdir ../gone && exec "$0" {arguments}'
    result = execute(["sh", "-c", script, DOCTOR], cwd=tmp_path)
    assert (result.returncode, len(result.stderr.splitlines())) == (status, status // 2)
    assert status or Report(json.loads(result.stdout))["checks"]


@pytest.mark.parametrize("arguments", ["--help", "run --help", "--version", "checks", "schema"])
def test_into_a_closed_pipe(arguments):
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    variables = environment(PYTHONUNBUFFERED="1")
    with subprocess.Popen([DOCTOR, *arguments.split()], env=variables, **options) as child:
        child.stdout.close()
        assert (child.stderr.read(), child.wait()) == (b"", 0)


def test_a_scripts_literals_reach_only_the_terminal(tmp_path):
    (script := tmp_path / "train.py").write_text(
        'import torch\nx = torch.ones(1).to("cuda:7"); connect("aubergine")  # courgette\n'
    )
    arguments = ["run", "--quick", "--only", "visibility", "--script", script]
    shared = doctor(*arguments, "--json", on=NO_GPU).stdout
    assert "aubergine" not in shared and "courgette" not in shared
    assert 'to("cuda:7"); connect("…")' in json.loads(shared)["findings"][0]["evidence"][0]
    assert 'connect("aubergine")' in doctor(*arguments, on=NO_GPU).stdout
