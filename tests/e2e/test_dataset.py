"""`dataloader --dataset` on real image files, with Pillow and lsof as the oracles."""

import os
import shutil
import struct
import zlib

import pytest
from PIL import ExifTags, Image

from tests.e2e.rig import DOCTOR, NO_GPU, doctor, execute, report_of
from tests.e2e.shell import numbers, report, shell


def scan(folder):
    options = ["--json", "--no-redact", "--pid", os.getpid()]
    return report_of(doctor("dataloader", "--dataset", folder, *options))


def about_images(found):
    return [id_ for id_ in found.problems if id_.endswith("-images")]


def png_header(width, height):
    chunk = b"IHDR" + struct.pack(">IIBBBBB", width, height, 8, 2, 0, 0, 0)
    return b"\x89PNG\r\n\x1a\n\0\0\0\r" + chunk + struct.pack(">I", zlib.crc32(chunk))


@pytest.mark.parametrize(
    ("name", "mode", "options"),
    [
        ("a.JPG", "RGB", {}),
        ("a.jpeg", "CMYK", {"progressive": True, "icc_profile": b"x" * 100_000}),
        ("a.png", "P", {}),
        ("png-inside.jpg", "RGBA", {"format": "png"}),
        ("a.gif", "P", {}),
        ("a.bmp", "RGB", {}),
        ("a.tif", "I;16", {}),
        ("a.tiff", "RGB", {"compression": "tiff_lzw"}),
        ("a.tiff", "RGB", {"big_tiff": True}),
        ("a.webp", "RGB", {}),
        ("a.webp", "RGBA", {"lossless": True}),
        ("a.ppm", "RGB", {}),
        ("a.jp2", "RGB", {}),
    ],
)
def test_each_format_is_measured(name, mode, options, tmp_path):
    Image.new(mode, (321, 123)).save(tmp_path / name, **options)
    found = scan(tmp_path)
    assert found["captures"]["images"]["largest"] == [[str(tmp_path / name), 321, 123]]
    assert about_images(found) == []


def test_a_photo_taken_sideways_has_the_size_that_pillow_decodes(tmp_path):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    Image.new("RGB", (321, 123)).save(path := tmp_path / "sideways.jpg", exif=exif)
    with Image.open(path) as image:
        assert scan(tmp_path)["captures"]["images"]["largest"] == [[str(path), *image.size]]


def test_huge_and_broken_files_among_ordinary_trouble(tmp_path):
    (folder := tmp_path / "猫 photos").mkdir()
    for n in range(30):
        Image.new("RGB", (128, 96)).save(folder / f"{n}.jpg")
    (folder / "巨大.png").write_bytes(png_header(100_000, 80_000))
    (folder / os.fsdecode(b"caf\xe9\x1b[2J.png")).write_bytes(png_header(6000, 4000))
    (folder / "empty.jpg").touch()
    (folder / "page.jpg").write_text("<html>404</html>")
    (folder / "labels.txt").write_text("0 0.5 0.5 1 1")
    (folder / "loop").symlink_to(tmp_path)
    (folder / "self.png").symlink_to("self.png")
    os.mkfifo(folder / "pipe.png")
    found = scan(tmp_path)
    assert about_images(found) == ["dataloader.oversized-images", "dataloader.unreadable-images"]
    assert (found["captures"]["images"]["measured"], found["captures"]["images"]["unreadable"]) == (
        32,
        4,
    )
    assert "2 images are oversized" in found.text("dataloader.oversized-images")
    assert "巨大.png: 100000 x 80000, 22.4 GiB" in found.text("dataloader.oversized-images")
    assert "annotations" in found.finding("dataloader.oversized-images")["fixes"][0]["description"]
    assert "\x1b" not in doctor("dataloader", "--dataset", tmp_path).stdout


def test_a_closed_folder_is_never_a_pass(tmp_path):
    (tmp_path / "closed").mkdir(0)
    (tmp_path / "a.png").write_bytes(png_header(10, 10))
    powerless = ["setpriv", "--bounding-set", "-dac_override,-dac_read_search"] * (
        os.geteuid() == 0
    )
    found = report_of(execute([*powerless, DOCTOR, "dataloader", "--dataset", tmp_path, "--json"]))
    (tmp_path / "closed").rmdir()
    assert found.outcome("dataloader.oversized-images") == "undetermined"
    assert found["captures"]["images"]["measured"] == 1


@pytest.mark.skipif(not shutil.which("lsof"), reason="lsof is not installed")
def test_the_readers_are_those_of_lsof(tmp_path):
    for name in "data/a/x.bin", "data-old/y.bin":
        (tmp_path / name).parent.mkdir(parents=True)
        (tmp_path / name).write_text("x")
    sleep = "sleep 600 >/dev/null 2>&1"
    _, _, text, lsof = shell(
        NO_GPU,
        f"cd {tmp_path}; {sleep} <data/a/x.bin & {sleep} <data-old/y.bin & (cd data; exec {sleep}) "
        "& sleep 0.5",
        "$DOCTOR dataloader --dataset data --json",
        "lsof -w -t +D data",
    )
    readers = {entry["pid"] for entry in report(text)["captures"]["dataset_readers"]["readers"]}
    assert (readers, len(readers)) == (numbers(lsof), 2)
