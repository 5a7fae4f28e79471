"""The NVIDIA driver's lines in the kernel log, as /dev/kmsg or dmesg prints them."""

from __future__ import annotations

import re

from accel_doctor.api import Json, parser
from accel_doctor.facts.nvidia import KernelLog, XidEvent
from accel_doctor.knowledge.xid import FALLEN_OFF_THE_BUS


@parser("kernel_log")
def kernel_log(capture: Json) -> KernelLog:
    xids, others = [], []
    # dmesg prints the three lines of one message apart.
    split = r"(NVRM: The NVIDIA GPU \S+)\n.*NVRM:(.*)\n.*NVRM:( fallen off the bus)"
    for line in filter(None, re.sub(split, r"\1\2\3", "\n".join(capture["lines"])).split("\n")):
        message = line[max(line.find("NVRM:"), 0) :].strip()
        age_s = _age(line, capture.get("clock_s"))
        if match := re.search(r"Xid \((?:PCI:)?([0-9a-fA-F:]+)[^)]{0,40}\): (\d+)", message):
            xids.append(XidEvent(int(match[2]), match[1].lower(), age_s, message))
        elif match := re.search(r"GPU (?:at )?([0-9a-fA-F:]+)\.\d.*fallen off the bus", message):
            xids.append(XidEvent(FALLEN_OFF_THE_BUS, match[1].lower(), age_s, message))
        else:
            others.append(message)
    return KernelLog(tuple(xids), tuple(others))


def _age(line: str, clock_s: float | None) -> float | None:
    if kmsg := re.match(r"\d+,\d+,(\d+),", line):
        logged_s = int(kmsg[1]) / 1e6
    elif dmesg := re.match(r"(?:<\d+>)?\[\s*(\d+\.\d+)\]", line):
        logged_s = float(dmesg[1])
    else:
        return None
    return None if clock_s is None else max(clock_s - logged_s, 0.0)
