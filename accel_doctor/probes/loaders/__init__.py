"""Data loaders. Watching and scanning are imported on demand, since `run` needs neither."""

from __future__ import annotations

import os
import sys

from accel_doctor.api import Context, Json, Outcome, probe
from accel_doctor.probes import procfs
from accel_doctor.probes.loaders.limits import resource_limits
from accel_doctor.probes.loaders.records import job_record, orphan_record, reader_record
from accel_doctor.probes.loaders.workers import Worker, find_workers
from accel_doctor.probes.process_records import record

_LINUX_ONLY = Outcome.undetermined("only Linux shows workers and their memory")


def _has_proc() -> bool:
    return sys.platform == "linux" and procfs.available()


def _dataset(context: Context) -> str | None:
    return context.request.path if context.request.command == "dataloader" else None


@probe("room")
def room(context: Context) -> Json | Outcome:
    return resource_limits(context.request.pid or os.getpid()) if _has_proc() else _LINUX_ONLY


@probe("loaders", patience="import")
def loaders(context: Context) -> Json | Outcome:
    if not _has_proc():
        return _LINUX_ONLY
    found = find_workers(context.request.pid)
    jobs = [job for group in found.attached if (job := job_record(group))]
    orphans: list[Worker] = []
    suspects: list[Worker] = []
    if found.detached:
        from accel_doctor.probes.loaders.orphans import survivors

        context.progress.lines["loaders"] = [
            "waiting to see whether workers without a trainer exit"
        ]
        orphans, suspects = survivors(found.detached)
    return {
        "jobs": jobs,
        "orphans": [entry for worker in orphans if (entry := orphan_record(worker.stat))],
        "unknown": found.unknown + [worker.stat.pid for worker in suspects],
        "suspects": [entry for worker in suspects if (entry := record(worker.stat))],
        "hidden": procfs.hides_other_users(),
    }


@probe("watch", patience="unlimited")
def watch(context: Context) -> Json | Outcome:
    if not context.request.watch_s:
        return Outcome.not_applicable("only with --watch")
    if not _has_proc():
        return _LINUX_ONLY
    from accel_doctor.probes.loaders.watching import Watcher

    return Watcher(context.request.pid, context.progress).watch(context.request.watch_s)


@probe("images", patience="unlimited")
def images(context: Context) -> Json | Outcome:
    if not (folder := _dataset(context)):
        return Outcome.not_applicable("only with --dataset")
    try:
        from accel_doctor.probes.loaders.image_scan import ImageScan
    except ImportError as error:
        return Outcome.undetermined(f"image headers cannot be read: {error}")
    return ImageScan(folder, context.progress).run()


@probe("dataset_readers")
def dataset_readers(context: Context) -> Json | Outcome:
    if not (folder := _dataset(context)):
        return Outcome.not_applicable("only with --dataset")
    if not _has_proc():
        return _LINUX_ONLY
    readers, denied = [], 0
    for process in procfs.table().values():
        try:
            readers.append(reader_record(process, folder))
        except PermissionError:
            denied += 1
        except OSError:  # It has ended.
            continue
    return {"readers": [entry for entry in readers if entry], "denied": denied}
