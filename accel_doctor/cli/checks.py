"""The `checks` command."""

import json
import sys

from accel_doctor.cli.examine import load_registry
from accel_doctor.cli.options import AsJson
from accel_doctor.cli.reporting import write_stdout
from accel_doctor.report.terminal import Screen, join_blocks


def main(as_json: AsJson = False) -> None:
    registry = load_registry()
    rows = sorted((rule.id, rule.title) for rule in registry.rules.values())
    for name, failure in registry.load_failures.items():
        print(f"accel-doctor: plugin {name} did not load: {failure!r}", file=sys.stderr)
    if as_json:
        write_stdout(
            json.dumps([{"id": id_, "title": title} for id_, title in rows], indent=2) + "\n"
        )
    else:
        write_stdout(join_blocks([Screen.of(sys.stdout).table(["Id", "Finds"], rows)]))
