"""Nothing that was released breaks. tests/releases.py records what each release promised."""

import json
import pickle
import shlex
import subprocess
import zipfile
from importlib import import_module

import pytest
from PIL import Image

from tests.e2e.rig import Venv, doctor, report_of, scenario
from tests.machines import registry
from tests.releases import RELEASES, describe, flags_in

VERSIONS = sorted(folder.name for folder in RELEASES.iterdir())
PROMISES = {v: json.loads((RELEASES / v / "promises.json").read_text()) for v in VERSIONS}
REPORTS = sorted(RELEASES.glob("*/reports/*.json"))
# Verdicts of a release that its own captures do not bear out. 0.1.0 called a lone idle fork a
# leak, but a healthy daemon gives the same captures, so that process is now only a suspect.
CORRECTED = {("0.1.0", "ps-leak"): ("ok", [("memory.unaccounted", "info", [])])}


def promised(part):
    return [(version, item) for version in VERSIONS for item in PROMISES[version][part]]


def look_up(name):
    module, attribute = name.split(":")
    return getattr(import_module(module), attribute)


def assert_still_callable(released, current):
    """Released parameters keep their order, kind and default. New ones are optional."""
    kept = []
    for parameter in current:
        required = parameter.partition("=")[0]
        # The record has "..." for a default that is an object: it only has to stay optional.
        optional = f"{required}=..." if "=" in parameter else required
        if same := {parameter, required, optional}.intersection(released):
            kept += same
        else:
            assert "=" in parameter or parameter.startswith("var_"), f"{parameter} is required"
    assert kept == released
    positional = [p.partition("=")[0] for p in released if p.startswith("positional")]
    assert [p.partition("=")[0] for p in current[: len(positional)]] == positional
    if any(parameter.startswith("var_positional") for parameter in released):
        assert current[len(positional)].startswith("var_positional")


def assert_compatible(released, current):
    if "parameters" in released:
        assert_still_callable(released["parameters"], current["parameters"])
    fields = released.get("fields", [])
    assert current.get("fields", [])[: len(fields)] == fields
    for name, member in released.get("members", {}).items():
        if name in current["fields"]:  # A property may become a field.
            assert not member
        else:
            assert_compatible(member, current["members"][name])


@pytest.mark.parametrize(("version", "name"), promised("names"))
def test_a_public_name_keeps_its_parameters_fields_and_members(version, name):
    assert_compatible(PROMISES[version]["names"][name], describe(look_up(name)))


@pytest.mark.parametrize(
    "changed",
    [
        lambda b, a=1, *rest: None,
        lambda a, b=2, *rest: None,
        lambda a, b=1: None,
        lambda a, b=1, c=2, *rest: None,
        lambda a, b=1, *rest, c: None,
    ],
)
def test_a_signature_that_would_break_a_caller_is_noticed(changed):
    released = describe(lambda a, b=1, *rest: None)
    assert_compatible(released, describe(lambda a=0, b=1, *rest, c=2: None))
    with pytest.raises(AssertionError):
        assert_compatible(released, describe(changed))


@pytest.mark.parametrize(("version", "name"), promised("facts"))
def test_a_fact_is_still_provided(version, name):
    assert registry().parsers.get(look_up(name))


@pytest.mark.parametrize("version", VERSIONS)
def test_finding_ids_are_permanent(version):
    listed = {rule["id"] for rule in json.loads(doctor("checks", "--json").stdout)}
    assert set(PROMISES[version]["finding_ids"]) - listed == set()


REPORT_OPTIONS = [
    "--json --no-redact -o out.json --ignore torch --fail-on never -v",
    "--markdown --output out.md --fail-on warning --verbose",
]


def with_report_options(first, second):
    return [f"{first} {REPORT_OPTIONS[0]}", f"{second} {REPORT_OPTIONS[1]}"]


COMMAND_LINES = [
    *with_report_options(
        "run --python venv --quick --script train.py --expect-devices 1 --timeout 60",
        "run --pid {pid} --deep --only torch.missing --import-timeout 60",
    ),
    *with_report_options("ps --timeout 60", "ps"),
    *with_report_options(
        "dataloader --workers 1 --batch-mib 0.5 --prefetch 2 --dataset images --timeout 60",
        "dataloader --pid {pid} --watch 1",
    ),
    *with_report_options(
        "checkpoint model.pt --write copy.pt --keep-keys --timeout 60", "checkpoint model.pt"
    ),
    *with_report_options("triage job.log", "triage job.log"),
    "explain CUDA_VISIBLE_DEVICES --python venv --timeout 60",
    "explain CUDA_VISIBLE_DEVICES --pid {pid}",
    "reclaim --yes --all-users --grace 1 --timeout 60",
    "compare a.json b.json --json --no-redact",
    "checks --json",
    "schema",
    "--version",
]


@pytest.mark.parametrize(("version", "command"), promised("commands"))
def test_a_command_lists_its_flags_and_each_is_tried_below(version, command):
    released = set(PROMISES[version]["commands"][command])
    result = doctor(command, "-h")
    assert result.returncode == 0, result.stderr
    assert released - set(flags_in(result.stdout)) == set()
    tried = " ".join(line for line in COMMAND_LINES if line.startswith(command))
    assert released - set(flags_in(tried)) == {"-h", "--help"}


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    """The files that the command lines name, and the pid of a Python process."""
    folder = tmp_path_factory.mktemp("project")
    python = Venv(folder / "venv").python
    (folder / "train.py").write_text("print('training')\n")
    (folder / "job.log").write_text("RuntimeError: received 0 items of ancdata\n")
    (folder / "images").mkdir()
    Image.new("RGB", (8, 8)).save(folder / "images/a.png")
    with zipfile.ZipFile(folder / "model.pt", "w") as archive:
        archive.writestr("model/data.pkl", pickle.dumps({"epoch": 3}, protocol=2))
        archive.writestr("model/version", "3\n")
    for name in "a.json", "b.json":
        (folder / name).write_bytes(REPORTS[0].read_bytes())
    argv = [python, "-c", "import sys; sys.stdin.read()"]
    with subprocess.Popen(argv, stdin=subprocess.PIPE) as process:
        yield folder, process.pid


@pytest.mark.parametrize("line", COMMAND_LINES)
def test_a_command_line_is_accepted(line, project):
    folder, pid = project
    # In the simulated machine's own pid namespace, `reclaim --yes` can reach no real process.
    machine = scenario() if line.startswith("reclaim") else None
    result = doctor(*shlex.split(line.format(pid=pid)), cwd=folder, on=machine)
    assert result.returncode in (0, 1), result.stderr
    assert result.stdout
    assert "Traceback" not in result.stderr


def verdicts(report):
    return [(f["id"], f["severity"], f["pids"]) for f in report["findings"]]


@pytest.mark.parametrize("path", REPORTS, ids=lambda path: f"{path.parts[-3]}-{path.stem}")
def test_a_saved_report_opens_with_the_same_findings_and_fields(path):
    saved = json.loads(path.read_text())
    report = report_of(doctor("triage", "--json", path))
    expected = CORRECTED.get((path.parts[-3], path.stem), (saved["status"], verdicts(saved)))
    assert (report["status"], verdicts(report)) == expected
    assert (saved["status"] == "ok") == path.stem.endswith("healthy")
    assert saved.keys() <= report.keys()
    for field in "schema_version", "driver_version":
        assert report[field] == saved[field]
    assert len(report["devices"]) == len(saved["devices"])
    for old, new in zip(saved["devices"], report["devices"]):
        assert {field: new[field] for field in old} == old
    for old, new in zip(saved["findings"], report["findings"]):
        assert old.keys() <= new.keys()


def install_plugin(folder, module, files):
    entry_points = f"[accel_doctor.checks]\n{module} = {module}\n"
    for name, text in {**files, f"{module}-1.dist-info/entry_points.txt": entry_points}.items():
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_text(text)
    return {"PYTHONPATH": str(folder)}


@pytest.mark.parametrize("version", VERSIONS)
def test_the_example_plugin_works_as_it_was_released(version, tmp_path):
    source = (RELEASES / version / "example_plugin.py.txt").read_text()
    env = install_plugin(tmp_path, "accel_doctor_disk", {"accel_doctor_disk.py": source})
    report = report_of(doctor("run", "--json", "--only", "disk", env={**env, "TMPDIR": "/proc"}))
    assert report.problems == ["disk.temp-full"]
    assert report.command() == "export TMPDIR=/var/tmp"
    assert "Point TMPDIR" in doctor("explain", "disk.temp-full", env=env).stdout


SITE_PLUGIN = {
    "site_checks/__init__.py": """
from accel_doctor.api import Rule, check

SUBMODULES = ("quota", "logs")
USED_BY = {"logs": ("triage",)}

def reminder(name):
    rule = Rule(f"site.{name}", "A reminder", "symptom", "cause", "fix")
    def remind():
        yield rule.info(f"Remember the {name}.")
    return check(rule)(remind)

PARTS = tuple(reminder(name) for name in ("backup", "modules"))
""",
    "site_checks/quota.py": """
from __future__ import annotations
from accel_doctor.api import Fix, Rule, Section, Verdicts, check, topic, view
from accel_doctor.facts.host import Host
from accel_doctor.facts.devices import Inventory

RULE = Rule("site.quota", "The quota is used up", "symptom", "cause", "fix")

@check(RULE)
def quota(host: Host, inventories: list[Inventory] | None) -> Verdicts:
    yield RULE.warning("The quota is used up.", ["0 hours"], Fix("ask", [("quota", "a b")]))

@view()
def heading(host: Host | None):
    yield Section(["Welcome to the site."], ["Queue", "Hours"], [["short", "4"]])

@topic("queues")
def queues(asked):
    yield Section([f"There are two {asked}."])
""",
    "site_checks/logs.py": """
from accel_doctor.api import Fix, Rule, check, sign
from accel_doctor.facts.tickets import Ticket

RULE = Rule("site.licence", "No licence", "symptom", "cause", "fix")
REFUSED = sign("licence server … refused")

@check(RULE, ("triage",))
def licence(ticket: Ticket):
    if line := ticket.shows(REFUSED):
        yield RULE.error("The licence server refused.", [line], Fix("ask for a seat"))
""",
    "site_checks/unlisted.py": "raise RuntimeError('SUBMODULES does not name this module.')",
}


def test_a_plugin_package_may_use_submodules_used_by_and_parts(tmp_path):
    env = install_plugin(tmp_path, "site_checks", SITE_PLUGIN)
    report = report_of(doctor("run", "--json", "--only", "site", env=env))
    assert report.ids == ["site.quota", "site.backup", "site.modules"]
    assert report.command() == "quota 'a b'"
    assert "Welcome to the site." in doctor("run", "--quick", env=env).stdout
    assert "There are two queues." in doctor("explain", "queues", env=env).stdout
    log = "Licence server lic1 refused the request\n"
    assert report_of(doctor("triage", "--json", "-", input=log, env=env)).ids == ["site.licence"]
