"""Tells users of TensorFlow and JAX why their card will look full."""

from __future__ import annotations

from accel_doctor.api import Outcome, Verdicts, check
from accel_doctor.facts.setup import Setup
from accel_doctor.knowledge.frameworks import TITLES
from accel_doctor_checks.memory.remedies import GROWTH_SETTINGS, SHARES_TAKEN, grow_on_demand
from accel_doctor_checks.memory.rules import PREALLOCATED

_OTHER_LIMITS = {"jax": ("XLA_PYTHON_CLIENT_MEM_FRACTION", "XLA_PYTHON_CLIENT_ALLOCATOR")}


@check(PREALLOCATED)
def will_preallocate(setup: Setup) -> Verdicts:
    yield Outcome.not_applicable("neither TensorFlow nor JAX would use a GPU here")
    for name, setting in GROWTH_SETTINGS.items():
        alone = name in setup.builds_for_gpus and not setup.accelerated
        if not (setup.platform or setup.other_vendor) or not (name in setup.accelerated or alone):
            continue
        value = setup.environment.get(setting.name)
        if (value or "").lower() == setting.value or any(
            map(setup.environment.get, _OTHER_LIMITS.get(name, ()))
        ):
            yield Outcome.passed(f"{TITLES[name]} is set to take less")
            continue
        yield PREALLOCATED.info(
            f"{TITLES[name]} takes {SHARES_TAKEN[name]} of each visible GPU when it starts, unless "
            f"{setting.name}={setting.value}.",
            [f"{setting.name} is {'not set' if value is None else repr(value)}."],
            grow_on_demand(name),
        )
