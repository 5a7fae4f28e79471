"""`checkpoint` on a 1 GiB file, against loading it with torch and against `cp`."""

from __future__ import annotations

import os
import sys
import tempfile
from unittest import mock

import torch

from benchmarks.timing import DOCTOR, median_seconds, own_peak_mib, verdict


def main() -> int:
    with tempfile.TemporaryDirectory() as folder:
        path, copy = f"{folder}/model.pt", f"{folder}/copy.pt"
        with mock.patch("torch.serialization.location_tag", lambda storage: "cuda:3"):
            torch.save({f"module.w{n}": torch.rand(4 << 20) for n in range(64)}, path)
        write = [DOCTOR, "checkpoint", path, "--write", copy]

        def remove_copy() -> None:
            if os.path.exists(copy):
                os.unlink(copy)

        commands = {
            "torch": [sys.executable, "-c", f"import torch; torch.load({path!r}, 'cpu')"],
            "inspect": write[:3],
            "cp": ["cp", path, copy],
            "write": write,
        }
        seconds = median_seconds(commands, rounds=7, before=remove_copy)
        print({name: round(value, 2) for name, value in seconds.items()})
        remove_copy()
        met = [
            verdict(
                "checkpoint / import torch and load", seconds["inspect"] / seconds["torch"], 0.15
            ),
            verdict("--write / cp", seconds["write"] / seconds["cp"], 1.5),
            verdict("peak memory, MiB", own_peak_mib(write[:3]), 60),
            verdict("peak memory with --write, MiB", own_peak_mib(write), 60),
        ]
    return 0 if all(met) else 1


if __name__ == "__main__":
    sys.exit(main())
