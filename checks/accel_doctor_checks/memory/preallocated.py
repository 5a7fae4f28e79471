"""memory.preallocated: tensorFlow or JAX has taken most of the card at its start."""

from __future__ import annotations

from accel_doctor.api import Outcome, Rule, Verdicts, check
from accel_doctor.facts.setup import Setup
from accel_doctor.knowledge.frameworks import TITLES
from accel_doctor_checks.common.memory_ledger import Ledger
from accel_doctor_checks.common.wording import size
from accel_doctor_checks.memory._fixes import GROWTH_SETTINGS, SHARES_TAKEN, grow_on_demand
from accel_doctor_checks.memory._usage import holder_line

RULE = Rule(
    "memory.preallocated",
    "TensorFlow or JAX has taken most of the card at its start",
    symptom="A small model fills the card, or cuDNN, cuBLAS or torch find no room beside it.",
    cause="TensorFlow takes nearly all of each visible GPU, and JAX 75%, whatever the job needs. "
    "It is no leak.",
    fix="Set TF_FORCE_GPU_ALLOW_GROWTH=true, or XLA_PYTHON_CLIENT_PREALLOCATE=false.",
    ignore_when="The job has the card to itself. On a live machine it is only info.",
    sources="TensorFlow's guide to using a GPU; JAX's page on GPU memory allocation.",
    listed_after=("memory.unaccounted",),
)
_OTHER_LIMITS = {"jax": ("XLA_PYTHON_CLIENT_MEM_FRACTION", "XLA_PYTHON_CLIENT_ALLOCATOR")}
_PREALLOCATED_SHARE = 0.7


@check(RULE)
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
        yield RULE.info(
            f"{TITLES[name]} takes {SHARES_TAKEN[name]} of each visible GPU when it starts, unless "
            f"{setting.name}={setting.value}.",
            [f"{setting.name} is {'not set' if value is None else repr(value)}."],
            grow_on_demand(name),
        )


@check(RULE, ("run", "ps"))
def preallocated(ledger: Ledger) -> Verdicts:
    for account in ledger.accounts:
        for listed, process, *_ in account.entries:
            held, name = listed.memory_mib or 0, process.framework if process else None
            if (
                process
                and name
                and held > _PREALLOCATED_SHARE * (account.device.total_mib or held * 2)
            ):
                yield RULE.info(
                    f"{size(held)} of {account.device.label} belong to a {TITLES[name]} job. It "
                    f"takes {SHARES_TAKEN[name]} of a card when it starts, whatever it needs.",
                    [holder_line(process)],
                    grow_on_demand(name),
                )
