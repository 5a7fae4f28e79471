"""The `run` command."""

import sys
from typing import Annotated, Any, Optional

from typer import Context, Option
from typer.core import TyperCommand

from accel_doctor.cli.completion import finding_ids
from accel_doctor.cli.options import (
    LARGEST_NUMBER,
    Python,
    ReportOptions,
    TargetPid,
    Timeout,
    check_seconds,
    with_report_options,
)
from accel_doctor.engine.context import Request
from accel_doctor.engine.limits import DEFAULT_TIMEOUT_S, Limits
from accel_doctor.engine.model import UsageError
from accel_doctor.engine.runner import Runner
from accel_doctor.engine.target import choose_target
from accel_doctor.probes.nvml_child import driver_children
from accel_doctor.probes.torch_child import torch_child


class _TakesAJob(TyperCommand):
    """Only what follows `--` is a job, so a mistyped option or a stray word is never run."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        if "--" in args:
            split = args.index("--")
            args, ctx.meta["job"] = args[:split], args[split + 1 :]
        return super().parse_args(ctx, args)

    def collect_usage_pieces(self, ctx: Any) -> list[str]:
        return [*super().collect_usage_pieces(ctx), "[-- COMMAND...]"]


COMMAND_CLASS = _TakesAJob


@with_report_options
def main(
    options: ReportOptions,
    context: Context,
    python: Python = None,
    pid: TargetPid = None,
    quick: Annotated[bool, Option("--quick", help="Import no framework; read its files.")] = False,
    deep: Annotated[
        bool, Option("--deep", help="Also import extensions and compute on each device.")
    ] = False,
    script: Annotated[
        Optional[str],
        Option(metavar="FILE", help="Also judge this script or notebook, without running it."),
    ] = None,
    expect_devices: Annotated[
        Optional[int],
        Option(metavar="N", min=0, max=LARGEST_NUMBER, help="Fail if fewer devices are healthy."),
    ] = None,
    hardware: Annotated[
        bool, Option("--hardware", help="Examine only driver, devices and fabric: a node's gate.")
    ] = False,
    expect_idle: Annotated[
        bool, Option("--expect-idle", help="Fail if a device's memory is in use.")
    ] = False,
    nodes: Annotated[
        Optional[int],
        Option(metavar="N", min=1, max=LARGEST_NUMBER, help="Judge for a job on this many nodes."),
    ] = None,
    hang_after: Annotated[
        Optional[float],
        Option(
            metavar="SECONDS",
            callback=check_seconds,
            help="Show where the job's ranks are once it has been silent for this long.",
        ),
    ] = None,
    only: Annotated[
        Optional[list[str]],
        Option(metavar="ID", autocompletion=finding_ids, help="Run only this check or group."),
    ] = None,
    timeout: Timeout = DEFAULT_TIMEOUT_S,
    import_timeout: Annotated[
        Optional[float],
        Option(
            metavar="SECONDS",
            callback=check_seconds,
            help="The limit for importing torch. Default: 8 times --timeout.",
        ),
    ] = None,
) -> int:
    if quick and deep:
        raise UsageError("choose one of --quick and --deep.")
    if hardware and (deep or script is not None):
        raise UsageError("--hardware uses no framework, and --deep and --script need one.")
    if (hardware or expect_idle) and "job" in context.meta:
        raise UsageError("a gate comes before a job, as in `accel-doctor run --hardware && JOB`.")
    if script is not None:
        from accel_doctor.scripts.source import load_script

        load_script(script)  # refuse a bad one before anything is examined
    request = Request(
        depth="quick" if quick or hardware else "deep" if deep else "default",
        expect_devices=expect_devices,
        path=script,
        nodes=nodes,
        hardware=hardware,
        expect_idle=expect_idle,
    )
    if hang_after and sys.platform != "linux":
        raise UsageError("--hang-after needs Linux.")
    if (command := context.meta.get("job")) is not None:
        if not command:
            raise UsageError("a command must follow --, as in `accel-doctor run -- python a.py`.")
        if pid is not None:
            raise UsageError("choose one of --pid and a command to run.")
        from accel_doctor.cli.wrapping import Examination, wrap

        asked = Examination(options, request, python, only or (), timeout, import_timeout)
        wrap(command, asked, hang_after)
    if hang_after:
        raise UsageError("--hang-after needs a job, as in `run --hang-after 300 -- torchrun ...`.")
    target = choose_target(python, pid, script)
    with Runner(Limits(timeout, import_timeout)) as runner:
        ahead = driver_children(target) if request.depth == "quick" else [torch_child(target)]
        for child in [] if only else ahead:
            runner.start_ahead(*child)
        # The checks are loaded while the children import torch, or ask the driver.
        from accel_doctor.cli.reporting import Reporter

        reporter = Reporter(options, "run", only=only or (), hardware=hardware)
        reporter.must_not_replace(*filter(None, [script]))
        return reporter.diagnose(request, target, runner)
