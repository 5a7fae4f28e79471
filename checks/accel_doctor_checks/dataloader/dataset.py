"""The images under `--dataset`, and who reads them."""

from __future__ import annotations

from collections.abc import Iterator

from accel_doctor.api import Fix, Outcome, Section, Verdicts, check, view
from accel_doctor.facts.loaders import DatasetReaders, Image, Images, Room
from accel_doctor_checks.common.wording import counted, size
from accel_doctor_checks.dataloader.rules import OVERSIZED_IMAGES, UNREADABLE_IMAGES

_HUGE, _LARGE, _TIMES_THE_MEDIAN = 20_000_000, 8_000_000, 25
_RGB_BYTES, _FLOAT_BYTES = 3, 12


def _decoded(pixels: int) -> str:
    mib = pixels * _RGB_BYTES / 2**20
    return size(mib) if mib >= 10 else f"{mib:.2g} MiB"


def _line(image: Image) -> str:
    return f"{image.path}: {image.width} x {image.height}, {_decoded(image.pixels)} as RGB"


def _gaps(images: Images) -> Iterator[Outcome]:
    if images.closed_folders:
        yield Outcome.undetermined(f"{images.closed_folders[0]} cannot be read")
    elif not images.complete:
        yield Outcome.undetermined("the scan was ended early")
    elif not images.measured and not images.unreadable:
        yield Outcome.not_applicable("the folder holds no image files")


@check(OVERSIZED_IMAGES, ("dataloader",))
def oversized(images: Images, room: Room | None) -> Verdicts:
    yield from _gaps(images)
    median = images.pixels_at(0.5)
    least = min(_HUGE, max(_LARGE, _TIMES_THE_MEDIAN * median))
    if not (huge := [image for image in images.largest if image.pixels >= least]):
        return
    count = max(sum(n for pixels, n in images.spread if pixels >= least), len(huge))
    need = huge[0].pixels * (_RGB_BYTES + _FLOAT_BYTES) / 2**20
    free = f" {size(room.memory.room_mib)} are free." if room and room.memory else ""
    yield OVERSIZED_IMAGES.warning(
        f"{counted(count, 'image is', 'images are')} oversized: the largest decodes to "
        f"{_decoded(huge[0].pixels)}, and the median to {_decoded(median)}.",
        [
            *map(_line, huge),
            f"A worker needs {size(need)} to decode the largest and make it a float32 "
            f"tensor.{free}",
        ],
        Fix(
            "shrink copies of them to about your training size, and rescale their annotations "
            "(boxes, masks, key points) by the same factor"
        ),
    )


@check(UNREADABLE_IMAGES, ("dataloader",))
def unreadable(images: Images) -> Verdicts:
    yield from _gaps(images)
    if images.unreadable:
        yield UNREADABLE_IMAGES.warning(
            f"{counted(images.unreadable, 'image file')} cannot be read.",
            [f"{path}: {why}" for path, why in images.examples],
            Fix("fetch them again, or remove them with their annotations"),
        )


@view(commands=("dataloader",))
def sizes(images: Images) -> Iterator[Section]:
    lines = [f"{counted(images.measured, 'image')} under {images.folder}."]
    if images.measured:
        shares = {"smallest": 0, "median": 0.5, "90%": 0.9, "99%": 0.99}
        spread = [f"{name} {_decoded(images.pixels_at(share))}" for name, share in shares.items()]
        lines.append(f"Decoded as RGB: {', '.join(spread)}.")
    lines += [f"Cannot be read: {folder}" for folder in images.closed_folders]
    rows = [[_decoded(i.pixels), f"{i.width} x {i.height}", i.path] for i in images.largest[:5]]
    yield Section(lines, ["Largest", "Size", "File"], rows)


@view(commands=("dataloader",))
def readers(found: DatasetReaders) -> Iterator[Section]:
    rows = [
        [str(r.process.pid), r.process.user, r.process.name, str(r.open_files), r.files[0]]
        for r in found.readers
    ]
    lines = ["Open under it:" if rows else "No process has a file open under it."]
    if found.denied:
        lines.insert(0, f"{counted(found.denied, 'process', 'processes')} could not be inspected.")
    yield Section(lines, ["PID", "User", "Name", "Files", "Such as"], rows)
