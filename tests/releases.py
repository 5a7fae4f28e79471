"""Records what a release promises, for tests/unit/test_released.py.

    python -m tests.releases CHECKOUT

CHECKOUT holds the released code, as `git worktree add` makes it. The record is written to
tests/data/releases/VERSION and is never edited afterwards. It needs the simulated machine.
"""

import inspect
import json
import os
import pkgutil
import re
import shutil
import subprocess
import sys
import tempfile
from importlib import import_module
from pathlib import Path

import accel_doctor
from accel_doctor import api, facts
from accel_doctor.cli.examine import load_registry
from tests.e2e.rig import OLD_DRIVER, ROOT, Venv, execute, scenario
from tests.machines import DATA

RELEASES = DATA / "releases"
SIMPLE_TYPES = (str, int, float, bool, type(None))


def parameters(function):
    """Each parameter as it is written in a definition, without its annotation."""
    described = []
    for parameter in inspect.signature(function).parameters.values():
        entry = f"{parameter.kind.name.lower()} {parameter.name}"
        if parameter.default is not parameter.empty:
            is_simple = isinstance(parameter.default, SIMPLE_TYPES) or parameter.default == ()
            entry += f"={parameter.default!r}" if is_simple else "=..."
        described.append(entry)
    return described


def describe(value):
    """What code outside the project may rely on in a function, a class or a constant."""
    if inspect.isfunction(value):
        return {"parameters": parameters(value)}
    if not is_our_class(value):
        return {}
    fields = list(getattr(value, "_fields", ()))
    members = {
        name: describe(getattr(value, name))
        for name in dir(value)
        if not name.startswith("_") and name not in fields and not is_from_tuple(value, name)
    }
    return {"parameters": parameters(value), "fields": fields, "members": members}


def is_our_class(value):
    return inspect.isclass(value) and value.__module__.startswith("accel_doctor.")


def is_from_tuple(class_, name):
    return hasattr(tuple, name) and getattr(class_, name) is getattr(tuple, name)


def public_names():
    names = {f"accel_doctor.api:{name}": getattr(api, name) for name in api.__all__}
    for found in pkgutil.iter_modules(facts.__path__, "accel_doctor.facts."):
        module = import_module(found.name)
        imported = re.findall(r"^from \S+ import (\([^)]*\)|.*)", inspect.getsource(module), re.M)
        imported = set(re.findall(r"\w+", " ".join(imported)))
        for name, value in vars(module).items():
            if not name.startswith("_") and name not in imported and not inspect.ismodule(value):
                names[f"{found.name}:{name}"] = value
    return names


def command_line(*arguments, **options):
    return execute([sys.executable, "-m", "accel_doctor", *arguments], **options)


def flags_in(help_text):
    return sorted(set(re.findall(r"(?<![\w-])--?[a-z][a-z-]*", help_text)))


def promises(variables):
    def help_of(*command):
        return command_line(*command, "--help", env=variables, cwd="/").stdout

    names, registry = public_names(), load_registry()
    commands = re.findall(r"^  ([a-z]+)  +[A-Z]", help_of(), re.M)
    return {
        "names": {name: describe(value) for name, value in names.items()},
        "facts": [n for n, value in names.items() if any(value is f for f in registry.parsers)],
        "commands": {command: flags_in(help_of(command)) for command in commands},
        "finding_ids": sorted(registry.rules),
    }


def scenes(folder):
    """The name of each saved report, with the machine and the command line that make it."""
    import torch

    python = Venv(folder / "venv").torch().python
    broken_python = Venv(folder / "broken").torch(code="import absent_module").python
    torch.save({"weight": torch.ones(2)}, folder / "plain.pt")
    torch.save({"module.weight": torch.ones(2)}, folder / "wrapped.pt")
    (folder / "cut.pt").write_bytes((folder / "plain.pt").read_bytes()[:500])
    (folder / "fine.log").write_text("Epoch 3: loss 0.41\nTraining finished.\n")
    (folder / "old-driver.log").write_text(
        "Traceback (most recent call last):\n"
        '  File "train.py", line 9, in <module>\n'
        "RuntimeError: The NVIDIA driver on your system is too old (found version 12020).\n"
    )
    (folder / "small-shm.log").write_text(
        "RuntimeError: DataLoader worker (pid 212) is killed by signal: Bus error. It is possible "
        "that dataloader's workers are out of shared memory.\n"
    )
    healthy = scenario("A100", shm_mib=1024)
    mismatch = json.loads((ROOT / "tests/sim/scenarios/mismatch.json").read_text())
    job = {"name": "job", "mib": 20480, "workers": 1}
    leak = {**job, "name": "leak", "killed": True, "listed": False, "context": False}
    run = ["run", "--quick", "--python", python]
    return {
        "run-healthy": (healthy, run),
        "run-old-driver": (scenario("A100", **OLD_DRIVER), run),
        "run-mismatch": (mismatch, run),
        "run-import-failed": (healthy, ["run", "--python", broken_python]),
        "ps-healthy": (scenario("A100", processes=[job]), ["ps"]),
        "ps-leak": (scenario("A100", processes=[job, leak]), ["ps"]),
        "dataloader-healthy": (healthy, ["dataloader", "--workers", "1", "--batch-mib", "1"]),
        "dataloader-small-shm": (healthy, ["dataloader", "--workers", "2", "--batch-mib", "400"]),
        "checkpoint-healthy": (healthy, ["checkpoint", "plain.pt"]),
        "checkpoint-prefix": (healthy, ["checkpoint", "wrapped.pt"]),
        "checkpoint-cut": (healthy, ["checkpoint", "cut.pt"]),
        "triage-healthy": (healthy, ["triage", "fine.log"]),
        "triage-old-driver": (healthy, ["triage", "old-driver.log"]),
        "triage-small-shm": (healthy, ["triage", "small-shm.log"]),
    }


def save_reports(target, checkout, variables):
    target.mkdir(parents=True)
    with tempfile.TemporaryDirectory() as scratch:
        neutral = {
            scratch: "/srv/project",
            sys.prefix: "/opt/doctor",
            sys.base_prefix: "/opt/python",
            sys.base_prefix.replace(str(Path.home()), "~"): "/opt/python",
            str(checkout): "/opt/doctor/source",
            os.uname().release: "6.8.0-45-generic",
        }
        for name, (machine, arguments) in scenes(Path(scratch)).items():
            text = command_line(*arguments, "--json", on=machine, env=variables, cwd=scratch).stdout
            for real, invented in neutral.items():
                text = text.replace(real, invented)
            text = re.sub(r"/tmp/accel-sim[\w-]*", "/srv/machine", text)
            compact = json.dumps(json.loads(text), separators=(",", ":"))
            (target / f"{name}.json").write_text(compact + "\n")


def main(checkout):
    variables = {
        "PYTHONPATH": os.pathsep.join([str(checkout), str(checkout / "checks")]),
        "PYTHONDONTWRITEBYTECODE": "1",
        "PATH": "/usr/sbin:/usr/bin:/sbin:/bin",
    }
    if Path(accel_doctor.__file__).parents[1] != checkout:
        # Start again with the release's packages first on the path, but with these tests.
        code = (
            f"import sys; sys.path[0] = {str(ROOT)!r}; import tests; del sys.path[0]; "
            f"import tests.releases as r; r.main(r.Path({str(checkout)!r}))"
        )
        subprocess.run([sys.executable, "-c", code], env={**os.environ, **variables}, check=True)
        return
    target = RELEASES / accel_doctor.__version__
    save_reports(target / "reports", checkout, variables)
    (target / "promises.json").write_text(json.dumps(promises(variables), indent=1) + "\n")
    example = checkout / "examples/disk-plugin/accel_doctor_disk.py"
    shutil.copy(example, target / "example_plugin.py.txt")


if __name__ == "__main__":
    main(Path(sys.argv[1]).resolve())
