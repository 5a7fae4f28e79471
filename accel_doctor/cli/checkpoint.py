"""The `checkpoint` command."""

import os
from collections.abc import Callable
from typing import Annotated, Optional

from typer import Argument, Option

from accel_doctor.checkpoints.archives import Verifier
from accel_doctor.checkpoints.folders import files_to_read, is_surely_weights, summarise_folder
from accel_doctor.checkpoints.reader import Reading
from accel_doctor.checkpoints.summary import summarise
from accel_doctor.cli.display import Display
from accel_doctor.cli.options import ReportOptions, Timeout, check_new_file, with_report_options
from accel_doctor.cli.reporting import Reporter
from accel_doctor.engine.context import Request
from accel_doctor.engine.limits import DEFAULT_TIMEOUT_S, Limits
from accel_doctor.engine.model import Json, UsageError
from accel_doctor.engine.runner import Runner
from accel_doctor.engine.target import choose_target

_PROGRESS_STEP_BYTES = 32 << 20


@with_report_options
def main(
    options: ReportOptions,
    file: Annotated[
        str, Argument(metavar="FILE", help="A checkpoint, an index, or a model's folder.")
    ],
    write: Annotated[
        Optional[str],
        Option(
            metavar="OUT",
            callback=check_new_file,
            help="Write a copy with CPU tags and without wrapper prefixes.",
        ),
    ] = None,
    keep_keys: Annotated[
        bool, Option("--keep-keys", help="With --write, change only the tags.")
    ] = False,
    verify: Annotated[
        bool, Option("--verify", help="Also read all of the data, against its checksums.")
    ] = False,
    timeout: Timeout = DEFAULT_TIMEOUT_S,
) -> int:
    reporter = Reporter(options, "checkpoint")
    path = os.path.expanduser(file)
    copy = None if write is None else os.path.expanduser(write)
    reporter.must_not_replace(path, *filter(None, [copy]))
    display = Display()
    try:
        verifier = Verifier(_progress(display)) if verify else None
        capture = _read(path, copy, keep_keys, verifier)
    finally:
        display.clear()
    if verifier:
        capture["verified"] = {"records": verifier.records, "unchecked": verifier.unchecked}
    request, runner = Request("checkpoint", path=path), Runner(Limits(timeout))
    target = choose_target()
    if capture["format"] == "torch-legacy":  # the one format that newer releases refuse
        from accel_doctor.probes.torch_version import torch_version

        capture["torch_version"] = torch_version(target, runner)
    return reporter.diagnose(request, target, runner, {"checkpoint": capture})


def _progress(display: Display) -> Callable[[int], None]:
    last_step = -1

    def show(done: int) -> None:
        nonlocal last_step
        if done // _PROGRESS_STEP_BYTES > last_step:
            last_step = done // _PROGRESS_STEP_BYTES
            display.show([f"{done >> 20:,} MiB verified"])

    return show


def _read(path: str, copy: Optional[str], keep_keys: bool, verifier: Optional[Verifier]) -> Json:
    if os.path.isdir(path):
        names = files_to_read(path)
        only = os.path.join(path, names[0])
        if len(names) == 1 and os.path.exists(only) and is_surely_weights(names[0]):
            path = only
        elif copy is None:
            return summarise_folder(path, names, verifier)
        else:
            raise UsageError(f"--write takes one file of {path!r}, such as {names[0]!r}.")
    reading = Reading(path, verifier=verifier)
    capture = summarise(reading)
    if copy is not None:
        _write(reading, copy, keep_keys)
        capture["written"] = {"path": copy, "keys_kept": keep_keys}
    return capture


def _write(reading: Reading, path: str, keep_keys: bool) -> None:
    from accel_doctor.checkpoints.copying import refuse_existing
    from accel_doctor.checkpoints.rewrite import write_copy

    refuse_existing(path)
    if reading.damage:
        raise UsageError(f"{reading.path!r} is corrupt, so no copy was written: {reading.damage}.")
    display = Display()
    try:
        write_copy(reading, path, keep_keys, lambda done: display.show([f"{done:.0%} of {path}"]))
    finally:
        display.clear()
