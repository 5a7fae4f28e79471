"""Which reports have a card that `--deep` found well behind those of the other reports."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from statistics import median

from accel_doctor.engine.model import Json
from accel_doctor.engine.registry import Registry
from accel_doctor.engine.resolver import Resolver
from accel_doctor.facts.devices import Inventory
from accel_doctor.facts.torch import Smoke
from accel_doctor.report.terminal import Screen

# The measure and the model -> the rate and the index of the slowest such card.
Rates = dict[tuple[str, str], tuple[float, int]]

_MEASURES = {"matmul, TFLOP/s": "matmul_tflops", "copy from host, GB/s": "copy_gb_s"}
_LEAST_REPORTS = 3
# Iglewicz and Hoaglin's modified z-score: the distance from the median, in median deviations.
_LEAST_DEVIATIONS = 3.5 / 0.6745
# Where all but one agree closely, a small difference would pass that test too.
_LEAST_SHARE_BEHIND = 0.15
_BAR, _MOST_BARS = 30, 8


def slowest_rates(report: Json, registry: Registry) -> Rates:
    """A node works at the pace of its slowest card. One that ran another job is left out."""
    resolver, rates = Resolver(registry, report["captures"].get), Rates()
    results = {r.device: r for smoke in resolver.gather(Smoke) for r in smoke.results}
    inventories = resolver.gather(Inventory) if results else []
    for device in (device for inventory in inventories for device in inventory.devices):
        result = results.get(f"cuda:{device.logical}")
        for measure, field in _MEASURES.items() if not device.is_computing else ():
            if (rate := float(getattr(result, field, None) or 0)) > 0:
                key, found = (measure, str(device.name)), (rate, device.number)
                rates[key] = min(rates.get(key, found), found)
    return rates


def outliers(rates: Mapping[str, Rates]) -> list[Json]:
    """`rates` by report. Only cards of one model are compared."""
    found = []
    for key in dict.fromkeys(key for known in rates.values() for key in known):
        values = sorted((*known[key], name) for name, known in rates.items() if key in known)
        usual = median(rate for rate, _, _ in values)
        spread = median(abs(rate - usual) for rate, _, _ in values)
        least = usual - max(_LEAST_DEVIATIONS * spread, _LEAST_SHARE_BEHIND * usual)
        slow = [{"report": name, "index": n, "value": r} for r, n, name in values if r < least]
        if slow and len(values) >= _LEAST_REPORTS:
            measure, model = key
            common = {"median": usual, "compared": len(values)}
            found.append({"measure": measure, "model": model, **common, "slow": slow})
    return found


def render(outlier: Json, screen: Screen) -> list[str]:
    heading = f"Well behind the other {outlier['model']} cards ({outlier['measure']}):"
    return [*screen.prose(heading), *screen.table((), _bars(outlier))]


def _bars(outlier: Json) -> Iterator[list[str]]:
    slow, usual = outlier["slow"], outlier["median"]
    for one in slow[:_MOST_BARS]:
        bar = "#" * max(round(_BAR * one["value"] / usual), 1)
        yield [f"{one['report']}, GPU {one['index']}", f"{one['value']:.1f}", bar]
    if len(slow) > _MOST_BARS:
        yield [f"{len(slow) - _MOST_BARS} more: see --json", "", ""]
    yield [f"median of {outlier['compared']}", f"{usual:.1f}", "#" * _BAR]
