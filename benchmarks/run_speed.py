"""`run` and its peers against a bare `import torch`, in the simulator and with no network.

Usage: python -m benchmarks.run_speed PYTHON_WITH_TORCH [PYTHON_WITH_PEERS]
"""

from __future__ import annotations

import sys
import tempfile
import venv
from pathlib import Path

from benchmarks.timing import DOCTOR, median_seconds, own_peak_mib, verdict

_LIMITS = {
    "run": 0.8,
    "run --json": 0.8,
    "run --quick": 0.2,
    "run --quick --json": 0.2,
    "run --hardware": 0.15,
    "run --hardware --expect-idle --one-line": 0.15,
}
_PEERS = {"ai-infradr": [], "cuda-doctor": ["diagnose"], "env-doctor": ["check"]}
_PACKAGES = 500


def _site(python: str) -> Path:
    return next(Path(python).parents[1].glob("lib/python*/site-packages"))


def _crowded(folder: Path, python: str) -> str:
    """An environment with that one's torch, among 500 packages."""
    venv.create(folder, symlinks=True)
    site = _site(crowded := str(folder / "bin/python"))
    (site / "torch.pth").write_text(f"{_site(python).resolve()}\n")
    for name in (f"package{number}" for number in range(_PACKAGES)):
        (site / name).mkdir()
        (site / name / "__init__.py").touch()
        (info := site / f"{name}-1.0.dist-info").mkdir()
        (info / "METADATA").write_text(f"Name: {name}\nVersion: 1.0\n")
        (info / "RECORD").write_text(
            "".join(f"{name}/part{n}.py,sha256={'0' * 43},1\n" for n in range(50))
        )
        (info / "entry_points.txt").write_text(f"[console_scripts]\n{name} = {name}:main\n")
    return crowded


def _peers(python: str, with_peers: str) -> dict[str, list[str]]:
    """They examine their own interpreter, so they run in the one with torch."""
    start = ["env", f"PYTHONPATH={_site(with_peers).resolve()}", python]
    scripts = Path(with_peers).absolute().parent
    return {
        **{name: [*start, str(scripts / name), *words] for name, words in _PEERS.items()},
        "collect_env": [python, "-m", "torch.utils.collect_env"],
    }


def main(with_torch: str, with_peers: str = "") -> int:
    with tempfile.TemporaryDirectory() as folder:
        python = _crowded(Path(folder), with_torch)
        # On our own path too, where the search for plugins has to cross them.
        start = ["env", f"PYTHONPATH={_site(python)}", DOCTOR]
        ours = {name: [*start, *name.split(), "--python", python] for name in _LIMITS}
        peers = _peers(python, with_peers) if with_peers else {}
        seconds = median_seconds({"bare": [python, "-c", "import torch"], **ours, **peers}, 13)
        peak_mib = own_peak_mib(ours["run --json"])
    gpus = len(list(Path("/proc/driver/nvidia/gpus").iterdir()))
    print(f"With {gpus} GPU{'s' * (gpus > 1)}, import torch takes {seconds['bare']:.2f} s")
    for name in peers:
        print(f"{name + ' / import torch':<52}{seconds[name] / seconds['bare']:8.2f}")
    met = [
        verdict(f"{name} / import torch", seconds[name] / seconds["bare"], limit)
        for name, limit in _LIMITS.items()
    ]
    return 0 if all([*met, verdict("own peak memory, MiB", peak_mib, 60)]) else 1


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
