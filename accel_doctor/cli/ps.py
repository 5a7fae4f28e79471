"""The `ps` command."""

from accel_doctor.cli.options import ReportOptions, Timeout, with_report_options
from accel_doctor.cli.reporting import Reporter
from accel_doctor.engine.context import Request
from accel_doctor.engine.limits import DEFAULT_TIMEOUT_S, Limits
from accel_doctor.engine.runner import Runner
from accel_doctor.engine.target import choose_target


@with_report_options
def main(options: ReportOptions, timeout: Timeout = DEFAULT_TIMEOUT_S) -> int:
    runner = Runner(Limits(timeout))
    return Reporter(options, "ps").diagnose(Request("ps"), choose_target(), runner)
