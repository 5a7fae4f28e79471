"""`explain` for Xids and CUDA error codes."""

from __future__ import annotations

import re
from collections.abc import Iterator

from accel_doctor.api import Section, topic
from accel_doctor.knowledge.error_codes import CUDA_ERRORS
from accel_doctor.knowledge.xid import UNLISTED, XIDS


@topic("xid", pattern=r"xid[\s:=_-]*\d{1,9}")
def xid(asked: str) -> Iterator[Section]:
    if number := re.search(r"\d+", asked):
        known = XIDS.get(int(number.group()), UNLISTED)
        yield Section([f"Xid {int(number.group())}: {known.meaning}.", f"Action: {known.action}"])
    else:
        rows = [[str(code), known.meaning, known.action] for code, known in XIDS.items()]
        yield Section(columns=["Xid", "Meaning", "Action"], rows=rows)
    yield Section(
        [
            "An Xid is the NVIDIA driver's record of a GPU fault. To see them with their times:",
            "  sudo dmesg -T | grep 'NVRM: Xid'",
        ]
    )


@topic("cuda-errors", pattern=r"(cuda[\s_-]*)?(error[\s:_-]*)?(code\s*)?\d{1,9}|cuda_?error_?\w+")
def cuda_error(asked: str) -> Iterator[Section]:
    number = re.search(r"\d+$", asked)
    name = re.sub(r"CUDA_?ERROR|_", "", asked.upper())
    by_name = (code for code, known in CUDA_ERRORS.items() if known.name.replace("_", "") == name)
    code = int(number.group()) if number else next(by_name, None)
    if code is None or code not in CUDA_ERRORS:
        heading = []
        if asked != "cuda-errors":
            heading.append(f"{asked} is not among the CUDA errors that this release knows:")
        rows = [[str(each), known.name] for each, known in CUDA_ERRORS.items()]
        yield Section(heading, ["Code", "Name"], rows)
    else:
        known = CUDA_ERRORS[code]
        more = ["More:", f"  accel-doctor explain {known.rule}"] if known.rule else []
        yield Section([f"CUDA error {code}: {known.name}", known.cause, *more])
    if code in XIDS:
        yield Section([f"If you mean Xid {code}: {XIDS[code].meaning}. {XIDS[code].action}"])
