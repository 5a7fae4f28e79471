"""The `dataloader` command."""

import os
import sys
from typing import Annotated, Optional

from typer import Option

from accel_doctor.cli.options import (
    LARGEST_NUMBER,
    ReportOptions,
    Timeout,
    check_seconds,
    with_report_options,
)
from accel_doctor.cli.reporting import Reporter
from accel_doctor.engine.context import Request
from accel_doctor.engine.limits import DEFAULT_TIMEOUT_S, Limits
from accel_doctor.engine.model import UsageError
from accel_doctor.engine.runner import Runner
from accel_doctor.engine.target import choose_target
from accel_doctor.probes import procfs


@with_report_options
def main(
    options: ReportOptions,
    pid: Annotated[
        Optional[int],
        Option(
            "--pid",
            metavar="PID",
            min=1,
            max=LARGEST_NUMBER,
            help="A trainer, its launcher or a worker.",
        ),
    ] = None,
    watch: Annotated[
        Optional[float],
        Option(metavar="SECONDS", callback=check_seconds, help="Sample the workers for this long."),
    ] = None,
    workers: Annotated[
        Optional[int], Option(metavar="N", min=0, max=10**6, help="Plan for this many workers.")
    ] = None,
    batch_mib: Annotated[
        Optional[float], Option(metavar="M", help="The size of one collated batch, in MiB.")
    ] = None,
    prefetch: Annotated[
        Optional[int],
        Option(metavar="P", min=1, max=10**6, help="The prefetch factor. Default: 2."),
    ] = None,
    dataset: Annotated[
        Optional[str], Option(metavar="DIR", help="Measure its images, and show who reads it.")
    ] = None,
    timeout: Timeout = DEFAULT_TIMEOUT_S,
) -> int:
    if (workers is None) != (batch_mib is None) or (prefetch and workers is None):
        raise UsageError("a plan needs both --workers and --batch-mib.")
    if batch_mib is not None and not 0 < batch_mib < 1e9:
        raise UsageError(f"--batch-mib is a positive size, not {batch_mib:g}.")
    if pid and sys.platform == "linux" and not procfs.stat(pid):
        raise UsageError(f"--pid {pid}: no such process is running.")
    request = Request(
        "dataloader",
        pid=pid,
        watch_s=watch,
        workers=workers,
        batch_mib=batch_mib,
        prefetch=prefetch or 2,
        path=None if dataset is None else _readable_folder(dataset),
    )
    return Reporter(options, "dataloader").diagnose(
        request, choose_target(), Runner(Limits(timeout))
    )


def _readable_folder(name: str) -> str:
    try:
        os.scandir(os.path.expanduser(name)).close()
    except OSError as error:
        raise UsageError(f"--dataset {name!r}: {error.strerror}.") from None
    return os.path.realpath(os.path.expanduser(name))
