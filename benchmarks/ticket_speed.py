"""`triage` and `compare` as their inputs grow."""

from __future__ import annotations

import random
import sys
import tempfile
import timeit
from collections.abc import Callable
from pathlib import Path

from accel_doctor.facts.host import Identity
from accel_doctor.report.redact import redact
from benchmarks.timing import DOCTOR, median_seconds, own_peak_mib, verdict

_DATA = Path(__file__).parents[1] / "tests/data"
_TICKET = _DATA / "tickets/pytorch-43058.txt"
_MIB = 1 << 20
# Each repeats the start of something that a pattern looks for, and never ends it.
_BAIT = (
    *(
        " ",
        "1",
        "1.",
        "|",
        "| 0 ",
        "a/",
        "/a:",
        "+-",
        "[rank0]:",
        "> ",
        "torch ",
        "torch.__version__",
    ),
    *("Tried to allocate 1", "Missing key ", "CUDA_VISIBLE_DEVICES=", "undefined symbol: ", "a@"),
    *("GPU 0: ", "NVIDIA-SMI 1 ", "install torch", "NVRM: Xid (", "libcu", "\n", "Error\n", "a."),
    *("Volatile\n", "<ecc_errors><volatile>", "GPU 0: A (UUID: GPU-1)\nLink 0: <inactive>\n"),
)


def _step(number: int) -> str:
    return f"[rank{number % 8}] step {number} loss {random.random():.4f} on cuda:0, error 0.1\n"


def _words(number: int) -> str:
    return f"sample {random.randbytes(20).hex()} of {random.randbytes(8).hex()}: no cuda error\n"


def _log(path: Path, line: Callable[[int], str], mib: int) -> list[str]:
    with path.open("w") as file:
        for half in range(2):
            while file.tell() < (half + 1) * mib * _MIB // 2:
                file.write("".join(map(line, range(5000))))
            file.write("" if half else _TICKET.read_text())
    return [DOCTOR, "triage", "--json", str(path)]


def _seconds(argv: list[str], rounds: int = 1) -> float:
    return median_seconds({"": argv}, rounds)[""]


def _logs(folder: Path) -> list[bool]:
    met = []
    for line in _step, _words:
        small = _seconds(_log(folder / "log", line, 10))
        large = _seconds(argv := _log(folder / "log", line, 100))
        met.append(verdict(f"100 MiB of {line.__name__[1:]} lines, s", large, 10))
        met.append(verdict("  its peak memory, MiB", own_peak_mib(argv), 150))
        met.append(verdict("  its time / that of 10 MiB", large / small, 12))
    worst = (0.0, "")
    for bait in _BAIT:
        (folder / "log").write_text("torch error " + bait * (500_000 // len(bait)))
        worst = max(worst, (_seconds([DOCTOR, "triage", "--json", str(folder / "log")]), bait))
    return [*met, verdict(f"the worst 500 kB of bait, {worst[1]!r}, s", worst[0], 10)]


def _reports(folder: Path) -> list[bool]:
    text, seconds = (_DATA / "reports/schema-1.json").read_text(), {}
    for count in 1000, 10_000:
        for number in range(count):
            odd = text.replace("535.183.01", "550.54.15") if number % 97 == 0 else text
            (folder / f"node{number}.json").write_text(odd)
        seconds[count] = _seconds([DOCTOR, "compare", str(folder)])
    return [
        verdict("compare on 1,000 reports, s", seconds[1000], 5),
        verdict("compare on 10,000 / on 1,000", seconds[10_000] / seconds[1000], 12),
    ]


def _redaction() -> bool:
    def seconds(count: int) -> float:
        report = {"paths": [f"/home/user{number}/venv" for number in range(count)]}
        return min(timeit.repeat(lambda: redact(report, Identity()), number=1, repeat=3))

    return verdict(
        "redacting 100,000 home folders / 10,000", seconds(100_000) / seconds(10_000), 12
    )


def main() -> int:
    random.seed(0)
    met = [verdict("a usual ticket, s", _seconds([DOCTOR, "triage", str(_TICKET)], 9), 0.6)]
    with tempfile.TemporaryDirectory() as folder:
        met += _logs(Path(folder)) + _reports(Path(folder)) + [_redaction()]
    return 0 if all(met) else 1


if __name__ == "__main__":
    sys.exit(main())
