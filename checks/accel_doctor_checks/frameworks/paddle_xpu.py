"""Whether the installed Paddle was built for Kunlunxin cards."""

from __future__ import annotations

from typing import NamedTuple

from accel_doctor.api import Fix, Outcome, Verdicts, check, parser
from accel_doctor.facts.frameworks import Framework
from accel_doctor.facts.setup import Setup
from accel_doctor.facts.vendors import Stack
from accel_doctor.knowledge.frameworks import PADDLE_INDEX
from accel_doctor_checks.common.framework_fixes import distributions, replacement
from accel_doctor_checks.frameworks.rules import RULES

PADDLE_CPU_BUILD, PADDLE_WRONG_VENDOR = RULES["paddle"].cpu_build, RULES["paddle"].wrong_vendor
_P800_MODELS = ("3686", "3687", "3688", "3689")
_P800_RUNTIME = (5,)


class PaddleOnKunlunxin(NamedTuple):
    paddle: Framework
    stack: Stack


@parser()
def paddle_on_kunlunxin(
    stacks: list[Stack], frameworks: list[Framework]
) -> PaddleOnKunlunxin | Outcome:
    pairs = (
        PaddleOnKunlunxin(found, stack)
        for stack in stacks
        for found in frameworks
        if (found.name, stack.vendor.name) == ("paddle", "kunlunxin")
    )
    return next(pairs, Outcome.not_applicable("there is no Paddle on a Kunlunxin card"))


@check(PADDLE_CPU_BUILD)
def cpu_build(pair: PaddleOnKunlunxin, setup: Setup) -> Verdicts:
    paddle, stack = pair
    if paddle.backend == "cpu":
        installed = ", ".join(distributions(paddle, setup))
        yield _not_meant_for_the_cards(setup) or PADDLE_CPU_BUILD.error(
            f"Paddle {paddle.version} was built without XPU support.",
            [f"{installed} is installed, and its version file names no XPU runtime."],
            _fix(paddle, stack, setup),
        )


@check(PADDLE_WRONG_VENDOR)
def wrong_vendor(pair: PaddleOnKunlunxin, setup: Setup) -> Verdicts:
    paddle, stack = pair
    if paddle.backend in ("cuda", "rocm"):
        yield _not_meant_for_the_cards(setup) or PADDLE_WRONG_VENDOR.error(
            f"Paddle {paddle.version} is a {paddle.backend} build, which cannot use Kunlunxin "
            "cards.",
            [f"{', '.join(distributions(paddle, setup))} is installed."],
            _fix(paddle, stack, setup),
        )
    elif paddle.backend == "xpu":
        if not paddle.xpu_runtime or _is_p800(stack) is None:
            yield Outcome.undetermined("Paddle's files do not say which generation it is for")
        elif (paddle.xpu_runtime >= _P800_RUNTIME) != _is_p800(stack):
            # The runtime's major follows the generation in every sample, but no rule is published.
            yield PADDLE_WRONG_VENDOR.warning(
                f"Paddle {paddle.version} seems to be built for another generation of Kunlunxin "
                "cards.",
                [
                    f"It bundles XPU runtime {paddle.xpu_runtime[0]}. The P800's is 5, and the "
                    "older cards' is 4."
                ],
                _fix(paddle, stack, setup),
            )


def _is_p800(stack: Stack) -> bool | None:
    """None when neither the vendor's tool nor the PCI bus names the cards."""
    if stack.devices:
        return any("P800" in (device.name or "") for device in stack.devices)
    return any(card.device in _P800_MODELS for card in stack.cards) if stack.cards else None


def _fix(paddle: Framework, stack: Stack, setup: Setup) -> Fix:
    if _is_p800(stack) is False:
        cards, flags, index = "these cards", ["--pre"], "nightly/xpu"
    else:
        cards, flags, index = "the P800", [], "stable/xpu-p800"
    arguments = [*flags, "paddlepaddle-xpu", "--index-url", f"{PADDLE_INDEX}/{index}/"]
    return replacement(paddle, setup, f"the Paddle build for {cards}", *arguments)


def _not_meant_for_the_cards(setup: Setup) -> Outcome | None:
    if not setup.other_vendor:
        return Outcome.not_applicable("it may be meant for the other accelerator here")
    if setup.torch and setup.torch.backend == "xmlir":
        return Outcome.not_applicable("another framework here uses the cards")
    return None
