"""`explain` for the device and loader variables that need no live model."""

from __future__ import annotations

from collections.abc import Iterator

from accel_doctor.api import Section, topic
from accel_doctor.facts.host import Environment
from accel_doctor.knowledge.variables import MEANINGS


@topic(*MEANINGS)
def variable(name: str, environment: Environment) -> Iterator[Section]:
    yield Section([name, MEANINGS[name]])
    value = environment.get(name)
    lines = [f"Here it is {'not set' if value is None else repr(value)}."]
    if name.startswith("LD_"):
        for entry in environment.entries(name):
            if {"stubs", "compat"} & set(entry.split("/")):
                lines.append(f"- {entry}: can replace the driver's libcuda")
            else:
                lines.append(f"- {entry}")
    yield Section(lines)
