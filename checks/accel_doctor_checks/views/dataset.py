"""The sizes of a dataset's images, and who reads them."""

from __future__ import annotations

from collections.abc import Iterator

from accel_doctor.api import Section, view
from accel_doctor.facts.loaders import DatasetReaders, Images
from accel_doctor_checks.common.wording import counted, decoded_size


@view(("dataloader",))
def sizes(images: Images) -> Iterator[Section]:
    lines = [f"{counted(images.measured, 'image')} under {images.folder}."]
    if images.measured:
        shares = {"smallest": 0, "median": 0.5, "90%": 0.9, "99%": 0.99}
        spread = [f"{name} {decoded_size(images.pixels_at(at))}" for name, at in shares.items()]
        lines.append(f"Decoded as RGB: {', '.join(spread)}.")
    lines += [f"Cannot be read: {folder}" for folder in images.closed_folders]
    rows = [[decoded_size(i.pixels), f"{i.width} x {i.height}", i.path] for i in images.largest[:5]]
    yield Section(lines, ["Largest", "Size", "File"], rows)


@view(("dataloader",))
def readers(found: DatasetReaders) -> Iterator[Section]:
    rows = [
        [str(r.process.pid), r.process.user, r.process.name, str(r.open_files), r.files[0]]
        for r in found.readers
    ]
    lines = ["Open under it:" if rows else "No process has a file open under it."]
    if found.denied:
        lines.insert(0, f"{counted(found.denied, 'process', 'processes')} could not be inspected.")
    yield Section(lines, ["PID", "User", "Name", "Files", "Such as"], rows)
