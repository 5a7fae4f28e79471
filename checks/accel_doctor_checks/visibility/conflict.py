"""visibility.conflict: two visibility variables select different devices."""

from __future__ import annotations

from accel_doctor.api import Fix, Rule, SetEnv, Verdicts
from accel_doctor.facts.host import Environment, Host
from accel_doctor.facts.vendors import Stack
from accel_doctor_checks.common.masks import seems_to_name
from accel_doctor_checks.common.vendor_stacks import for_each_stack

RULE = Rule(
    "visibility.conflict",
    "Two visibility variables select different devices",
    symptom="The job runs on other cards than you chose, or frameworks disagree about them.",
    cause="On Kunlunxin both XPU_VISIBLE_DEVICES and CUDA_VISIBLE_DEVICES select cards, and "
    "which one wins is not documented.",
    fix="Give both the same value.",
    ignore_when="You have seen that your framework picks the cards that you mean.",
    sources="baidu/vLLM-Kunlun; PaddlePaddle's xpu_info.cc.",
    listed_after=("visibility",),
)


@for_each_stack(RULE, ("run", "triage"))
def on_other_vendors(stack: Stack, host: Host, environment: Environment) -> Verdicts:
    selections = {tuple(seems_to_name(value)) for value in stack.masks.values()}
    if stack.vendor.masks_must_agree and len(selections) > 1 and all(selections):
        first, second = list(stack.masks)[:2]
        yield RULE.warning(
            f"{first} and {second} select different cards.",
            [f"{name} is {value!r}." for name, value in stack.masks.items()],
            Fix("give both the same list", [SetEnv(second, stack.masks[first])]),
        )
