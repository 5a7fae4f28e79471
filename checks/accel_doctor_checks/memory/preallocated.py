"""memory.preallocated: TensorFlow or JAX has taken most of the card at its start."""

from __future__ import annotations

from accel_doctor.api import Finding, Fix, Outcome, Rule, SetEnv, Verdicts, check
from accel_doctor.facts.setup import Setup
from accel_doctor.knowledge.frameworks import TITLES
from accel_doctor_checks.common.memory_ledger import Ledger
from accel_doctor_checks.common.wording import size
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
_SHARES_TAKEN = {"tensorflow": "nearly all", "jax": "75%"}
_GROWTH_SETTINGS = {
    "tensorflow": SetEnv("TF_FORCE_GPU_ALLOW_GROWTH", "true"),
    "jax": SetEnv("XLA_PYTHON_CLIENT_PREALLOCATE", "false"),
}
_OTHER_LIMITS = {"jax": ("XLA_PYTHON_CLIENT_MEM_FRACTION", "XLA_PYTHON_CLIENT_ALLOCATOR")}
PREALLOCATED_SHARE = 0.7  # a little below the least that either of them takes


@check(RULE)
def in_this_environment(setup: Setup) -> Verdicts:
    frameworks = [name for name in _GROWTH_SETTINGS if _would_use_a_gpu(name, setup)]
    if not frameworks:
        yield Outcome.not_applicable("neither TensorFlow nor JAX would use a GPU here")
    for name in frameworks:
        setting = _GROWTH_SETTINGS[name]
        value = setup.environment.get(setting.name)
        is_limited = any(map(setup.environment.get, _OTHER_LIMITS.get(name, ())))
        if is_limited or (value or "").lower() == setting.value:
            yield Outcome.passed(f"{TITLES[name]} is set to take less")
        else:
            yield RULE.info(
                f"{_takes(name)}, unless {setting.name}={setting.value}.",
                [f"{setting.name} is {'not set' if value is None else repr(value)}."],
                _fix(name),
            )


@check(RULE, ("run", "ps"))
def in_running_jobs(ledger: Ledger) -> Verdicts:
    for account in ledger.accounts:
        device = account.device
        for entry in account.entries:
            held, process = entry.listed.memory_mib or 0, entry.process
            holds_most = device.total_mib and held > PREALLOCATED_SHARE * device.total_mib
            if holds_most and process and (name := process.framework):
                yield RULE.info(
                    f"{size(held)} of {device.label} belong to a {TITLES[name]} job. "
                    f"{_takes(name)}, whatever it needs.",
                    [holder_line(process)],
                    _fix(name),
                )


def from_a_log(evidence: list[str], framework: str) -> Finding:
    """`_out_of_memory` decides when this rule applies."""
    summary = f"{_takes(framework)}, which leaves no room beside it."
    return RULE.reported(summary, evidence, _fix(framework))


def _would_use_a_gpu(framework: str, setup: Setup) -> bool:
    if not (setup.platform or setup.other_vendor):
        return False
    return framework in (setup.accelerated or setup.builds_for_gpus)


def _takes(framework: str) -> str:
    return (
        f"{TITLES[framework]} takes {_SHARES_TAKEN[framework]} of each visible GPU when it starts"
    )


def _fix(framework: str) -> Fix:
    return Fix(
        "have it take memory as it needs it, from its next start", [_GROWTH_SETTINGS[framework]]
    )
