"""A driver whose libraries are installed, but in a folder where the loader does not look."""

from __future__ import annotations

from accel_doctor.api import Outcome, Verdicts, check
from accel_doctor.facts.host import Host
from accel_doctor.facts.nvidia import NvidiaStack
from accel_doctor_checks.common.libcuda_path import Reach, off_the_path
from accel_doctor_checks.device_rules import NO_CONTAINER_DEVICE


@check(NO_CONTAINER_DEVICE, silence=Outcome.not_applicable(""))
def in_a_container(stack: NvidiaStack, host: Host, reach: Reach) -> Verdicts:
    if host.container:
        yield from off_the_path(NO_CONTAINER_DEVICE, stack, reach)
