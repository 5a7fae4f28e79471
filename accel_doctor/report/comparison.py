"""What differs between reports, and which of them are the odd ones."""

from __future__ import annotations

import json
from collections.abc import Iterator, Mapping, Sequence

from accel_doctor.engine.model import Json
from accel_doctor.report import outliers
from accel_doctor.report.terminal import Screen, join_blocks

_NAMED, _VALUES_SHOWN = 8, 12


def compare(facts: Mapping[str, Json], slow: Sequence[Json] = ()) -> Json:
    """`facts` by report. Values come most common first; `odd` holds who is in a minority,
    or among the `slow` outliers."""
    differences, odd = [], {one["report"] for outlier in slow for one in outlier["slow"]}
    for fact in dict.fromkeys(name for known in facts.values() for name in known):
        holders: dict[str, list[str]] = {}
        for report, known in facts.items():
            holders.setdefault(repr(known.get(fact)), []).append(report)
        if len(holders) > 1:
            groups = sorted(holders.values(), key=len, reverse=True)
            values = [{"value": facts[group[0]].get(fact), "reports": group} for group in groups]
            differences.append({"fact": fact, "values": values})
            if len(groups[0]) > len(groups[1]):
                odd.update(report for group in groups[1:] for report in group)
    odd_ones = [report for report in facts if report in odd]
    return {"differences": differences, "odd": odd_ones, "outliers": list(slow)}


def render(result: Json, reports: list[str], screen: Screen) -> str:
    differences = result["differences"]
    charts = [outliers.render(outlier, screen) for outlier in result["outliers"]]
    if not differences and not charts:
        return f"No differences: the {len(reports)} reports agree on everything that matters.\n"
    if len(reports) == 2:
        rows = [[d["fact"], *(_shown(v["value"]) for v in d["values"])] for d in differences]
        return join_blocks([screen.table(["Fact", *reports], rows)])
    odd = f"Odd ones out, of {len(reports)}: {_listed(result['odd'], 100)}."
    table = screen.table(["Fact", "Value", "Reports"], _rows(differences)) if differences else []
    return join_blocks([screen.prose(odd) if result["odd"] else [], table, *charts])


def _rows(differences: list[Json]) -> Iterator[list[str]]:
    for difference in differences:
        values = difference["values"]
        for position, value in enumerate(values[:_VALUES_SHOWN]):
            names = value["reports"]
            is_majority = position == 0 and len(names) > len(values[1]["reports"])
            who = f"{len(names)} reports" if is_majority else _listed(names, _NAMED)
            yield ["" if position else difference["fact"], _shown(value["value"]), who]
        if len(values) > _VALUES_SHOWN:
            yield ["", f"{len(values) - _VALUES_SHOWN} more values", "see --json"]


def _listed(names: list[str], most: int) -> str:
    return ", ".join(names[:most]) + (f" and {len(names) - most} more" if len(names) > most else "")


def _shown(value: object) -> str:
    if value is None:
        return "(none)"
    return value if isinstance(value, str) and value else json.dumps(value)
