"""The `checkpoint` command."""

from __future__ import annotations

import os
from argparse import Namespace
from collections.abc import Callable

from accel_doctor.checkpoints.archives import Verifier
from accel_doctor.checkpoints.folders import files_to_read, is_surely_weights, summarise_folder
from accel_doctor.checkpoints.reader import Reading
from accel_doctor.checkpoints.summary import summarise
from accel_doctor.cli.display import Display
from accel_doctor.cli.options import Parser
from accel_doctor.cli.reporting import Reporter
from accel_doctor.engine.context import Request
from accel_doctor.engine.limits import Limits
from accel_doctor.engine.model import Json, UsageError
from accel_doctor.engine.runner import Runner
from accel_doctor.engine.target import choose_target

_PROGRESS_STEP_BYTES = 32 << 20


def declare(parser: Parser) -> None:
    parser.add_argument("file", metavar="FILE", help="A checkpoint, an index, or a model's folder.")
    parser.option("--write", "OUT", "Write a copy with CPU tags and without wrapper prefixes.")
    parser.flag("--keep-keys", help="With --write, change only the tags.")
    parser.flag("--verify", help="Also read all of the data, against its checksums.")
    parser.timeout_option()
    parser.report_options()


def main(given: Namespace) -> int:
    reporter = Reporter(given, "checkpoint")
    path = os.path.expanduser(given.file)
    copy = None if given.write is None else os.path.expanduser(given.write)
    reporter.must_not_replace(path, *filter(None, [copy]))
    display = Display()
    try:
        verifier = Verifier(_progress(display)) if given.verify else None
        capture = _read(path, copy, given.keep_keys, verifier)
    finally:
        display.clear()
    if verifier:
        capture["verified"] = {"records": verifier.records, "unchecked": verifier.unchecked}
    request, runner = Request("checkpoint", path=path), Runner(Limits(given.timeout))
    target = choose_target()
    if capture["format"] == "torch-legacy":  # the one format that newer releases refuse
        from accel_doctor.probes.torch_version import torch_version

        capture["torch_version"] = torch_version(target, runner)
    return reporter.diagnose(request, target, runner, {"checkpoint": capture})


def _progress(display: Display) -> Callable[[int], None]:
    shown = -1

    def show(done: int) -> None:
        nonlocal shown
        if done // _PROGRESS_STEP_BYTES > shown:
            shown = done // _PROGRESS_STEP_BYTES
            display.show([f"{done >> 20:,} MiB verified"])

    return show


def _read(path: str, copy: str | None, keep_keys: bool, verifier: Verifier | None) -> Json:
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
