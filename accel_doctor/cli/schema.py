"""The `schema` command."""

from accel_doctor.cli.reporting import write_stdout
from accel_doctor.engine.resources import resource


def main() -> None:
    write_stdout(resource("report/schema.json"))
