"""Reads the captures of loader jobs, of their limits, of a watch of them, and of a dataset."""

from __future__ import annotations

from accel_doctor.api import Json, parser
from accel_doctor.facts.loaders import (
    DatasetReaders,
    Ending,
    Image,
    Images,
    Job,
    Loaders,
    Member,
    MemoryBound,
    ResourceLimits,
    SharedMemory,
    Track,
    Watch,
)
from accel_doctor.parsers.holders import process


def _member(entry: Json) -> Member:
    return Member(process(entry), **{k: entry[k] for k in Member._fields[1:] if k in entry})


def _job(entry: Json) -> Job:
    workers = tuple(map(_member, entry["workers"]))
    return Job(_member(entry["trainer"]), workers, entry["kind"], _limits(entry["room"]))


def _limits(entry: Json) -> ResourceLimits:
    bounds = [MemoryBound(**bound) for bound in entry["bounds"]]
    tightest = min(bounds, key=lambda bound: bound.room_mib, default=None)
    shm = entry["shm"] and SharedMemory(**entry["shm"])
    return ResourceLimits(tightest, shm, entry["cpus"], entry["oom_kills"])


@parser("room")
def resource_limits(capture: Json) -> ResourceLimits:
    return _limits(capture)


@parser("loaders")
def loaders(capture: Json) -> Loaders:
    return Loaders(
        jobs=tuple(map(_job, capture["jobs"])),
        orphans=tuple(map(_member, capture["orphans"])),
        unknown=tuple(capture["unknown"]),
        hidden=capture["hidden"],
        suspects=tuple(map(process, capture.get("suspects", ()))),
    )


@parser("watch")
def watch(capture: Json) -> Watch:
    return Watch(
        seconds=capture["seconds"],
        jobs=tuple(map(_job, capture["jobs"])),
        tracks=tuple(Track(**track) for track in capture["tracks"]),
        endings=tuple(Ending(**ending) for ending in capture["endings"]),
        oom_kills=dict(capture["oom_kills"]),
    )


@parser("images")
def images(capture: Json) -> Images:
    return Images(**{**capture, "largest": tuple(Image(*image) for image in capture["largest"])})


@parser("dataset_readers")
def dataset_readers(capture: Json) -> DatasetReaders:
    return DatasetReaders(tuple(map(_member, capture["readers"])), capture["denied"])
