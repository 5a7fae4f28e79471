"""The `compare` command."""

import json
import os
import sys
from typing import Annotated

from typer import Argument

from accel_doctor.cli.examine import load_registry
from accel_doctor.cli.options import AsJson, NoRedact
from accel_doctor.cli.reporting import write_stdout
from accel_doctor.engine.inputs import read_file
from accel_doctor.engine.model import Json, UsageError
from accel_doctor.engine.registry import Registry
from accel_doctor.facts.host import Identity
from accel_doctor.report import comparison
from accel_doctor.report.essentials import essentials
from accel_doctor.report.outliers import Rates, outliers, slowest_rates
from accel_doctor.report.terminal import Screen
from accel_doctor.tickets.saved import LIMIT_MIB, refusing_damage, split_report


def main(
    reports: Annotated[
        list[str], Argument(metavar="REPORT...", help="Saved reports, or a folder of them.")
    ],
    as_json: AsJson = False,
    no_redact: NoRedact = False,
) -> None:
    paths = [path for name in reports for path in _expanded(os.path.expanduser(name))]
    if len(paths) < 2:
        raise UsageError("name at least two reports. `accel-doctor triage` reads one.")
    registry = load_registry()
    facts, rates = {}, {}
    for path, name in _names(paths).items():
        facts[name], rates[name] = _read(path, registry)
    result = comparison.compare(facts, outliers(rates))
    if not as_json:
        write_stdout(comparison.render(result, list(facts), Screen.of(sys.stdout)))
        return
    from accel_doctor.report.redact import redact

    values = [value for difference in result["differences"] for value in difference["values"]]
    shared = redact({"values": [value["value"] for value in values]}, Identity(), no_redact)
    for value, safe in zip(values, shared["values"]):
        value["value"] = safe
    write_stdout(json.dumps(result, indent=2) + "\n")


def _expanded(name: str) -> list[str]:
    """Windows' shells leave patterns to the program, and 100,000 names exceed a command line."""
    if os.path.isfile(name):
        return [name]
    import glob

    pattern = os.path.join(glob.escape(name), "*.json") if os.path.isdir(name) else name
    return sorted(glob.glob(pattern)) or [name]


def _names(paths: list[str]) -> dict[str, str]:
    short = {path: os.path.basename(path) for path in paths}
    return short if len(set(short.values())) == len(short) else {path: path for path in paths}


def _read(path: str, registry: Registry) -> tuple[Json, Rates]:
    text = read_file(path, LIMIT_MIB)
    if "{" not in text:
        raise UsageError(f"{path!r} is not a JSON report. Save one with `run -o FILE.json`.")
    with refusing_damage(repr(path)):
        report = split_report(text, repr(path))[1]
        return essentials(report, registry), slowest_rates(report, registry)
