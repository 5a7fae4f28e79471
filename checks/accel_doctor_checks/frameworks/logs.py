"""What the logs of Paddle, TensorFlow and JAX say of their builds."""

from __future__ import annotations

from accel_doctor.api import Fix, Verdicts, install, sign, ticket_check
from accel_doctor.facts.setup import Setup
from accel_doctor.facts.tickets import Failure, Ticket
from accel_doctor_checks.common.device_fixes import RUN_THERE
from accel_doctor_checks.frameworks.rules import RULES

NO_GPU_IN_PADDLE = sign(
    "Cannot use GPU because you have installed CPU version PaddlePaddle",
    "Cannot use XPU because you have installed CPU/GPU version PaddlePaddle",
    "since PaddlePaddle is not compiled with CUDA",
    "since PaddlePaddle is not compiled with XPU",
)
NO_GPU_IN_JAX = sign("but a CUDA-enabled jaxlib is not installed")


@ticket_check(RULES["paddle"].cpu_build)
def cpu_paddle(ticket: Ticket) -> Verdicts:
    if quote := ticket.shows(NO_GPU_IN_PADDLE):
        fix = Fix(
            "replace paddlepaddle with the build for that accelerator", risk="changes-packages"
        )
        yield RULES["paddle"].cpu_build.reported("Paddle is a CPU build.", [quote], fix, RUN_THERE)


@ticket_check(RULES["jax"].cpu_build)
def cpu_jax(ticket: Ticket, setup: Setup, failure: Failure) -> Verdicts:
    if quote := ticket.shows(NO_GPU_IN_JAX):
        fix = Fix(
            "install its plugin", install(setup, "--upgrade", "jax[cuda12]"), "changes-packages"
        )
        fixes = [Fix("run JAX under WSL2")] if setup.host.windows else [fix]
        yield from failure.as_side_note(
            RULES["jax"].cpu_build.reported("JAX has no GPU plugin.", [quote], *fixes)
        )
