"""The report in Prometheus' text format, for node_exporter's textfile collector."""

from __future__ import annotations

import time
from collections import Counter
from collections.abc import Iterable, Iterator

from accel_doctor.engine.model import Json

_STATUSES = ("ok", "warning", "error")
_OUTCOMES = ("passed", "failed", "undetermined", "not-applicable")
# Each device's gauge, with its field in the report and the factor to its unit.
_READINGS = (
    ("memory_used_bytes", "Device memory in use.", "memory_used_mib", 1 << 20),
    ("memory_total_bytes", "All of the device's memory.", "memory_total_mib", 1 << 20),
    ("utilization_ratio", "The share of time in which it worked.", "utilization_percent", 0.01),
    ("temperature_celsius", "The temperature of the device.", "temperature_c", 1),
)

Sample = tuple[Json, float]


def render(report: Json) -> str:
    def findings(ignored: bool) -> Iterator[Sample]:
        for finding in (found for found in report["findings"] if found["ignored"] == ignored):
            yield {"id": finding["id"], "severity": finding["severity"]}, 1

    checks = Counter(check["outcome"] for check in report["checks"])
    devices = [({"vendor": d["vendor"], "index": d["index"]}, d) for d in report["devices"]]
    gauges: list[tuple[str, str, Iterable[Sample]]] = [
        ("status", "0 is ok, 1 a warning, 2 an error.", [({}, _STATUSES.index(report["status"]))]),
        ("finding", "1 for each finding.", findings(ignored=False)),
        ("ignored_finding", "1 for each finding that --ignore accepts.", findings(ignored=True)),
        ("checks", "How many checks ended so.", [({"outcome": o}, checks[o]) for o in _OUTCOMES]),
        ("last_run_timestamp_seconds", "When this was written.", [({}, int(time.time()))]),
        (
            "device_healthy",
            "1 if the driver reaches the device, and no finding holds it to be faulty.",
            [({**key, "name": d["name"] or ""}, int(d["health"] == "ok")) for key, d in devices],
        ),
    ]
    for name, text, field, factor in _READINGS:
        values = ((key, device.get(field)) for key, device in devices)
        known = [(key, round(value * factor, 2)) for key, value in values if value is not None]
        gauges.append((f"device_{name}", text, known))
    return "".join(f"{line}\n" for gauge in gauges for line in _gauge(*gauge))


def _gauge(name: str, text: str, samples: Iterable[Sample]) -> Iterator[str]:
    name = f"accel_doctor_{name}"
    yield f"# HELP {name} {text}"
    yield f"# TYPE {name} gauge"
    # One series that comes twice makes node_exporter report an error.
    for labels, value in {_labels(labels): value for labels, value in samples}.items():
        yield f"{name}{labels} {value}"


def _labels(labels: Json) -> str:
    escapes = str.maketrans({"\\": r"\\", '"': r"\"", "\n": r"\n"})
    pairs = ",".join(f'{name}="{str(value).translate(escapes)}"' for name, value in labels.items())
    return f"{{{pairs}}}" if pairs else ""
