"""code.device-assert: a kernel's assertion failed."""

from __future__ import annotations

import re

from accel_doctor.api import Fix, Rule, SetEnv, Verdicts, sign, ticket_check
from accel_doctor.facts.tickets import Ticket

RULE = Rule(
    "code.device-assert",
    "A kernel's assertion failed",
    symptom='"CUDA error: device-side assert triggered", often at an innocent line.',
    cause="A label, token id or index is out of range. Kernels run later than their calls, so "
    "the traceback points elsewhere. The environment is not at fault.",
    fix="Run with CUDA_LAUNCH_BLOCKING=1, or one batch on the CPU, to get the real line.",
    sources="torch's CUDA kernels, and its note on asynchronous execution.",
    listed_after=("code.device-mismatch", "code.mask-set-late"),
)
ASSERTED = sign(
    "device-side assert triggered",
    "cudaErrorAssert",
    "Assertion `srcIndex < srcSelectDimSize` failed",
    "Assertion `t >= 0 && t < n_classes` failed",
    "Assertion `input_val >= zero && input_val <= one` failed",
)
_ASSERTIONS = {
    "n_classes": "A label is negative, or not below the number of classes.",
    "srcSelectDimSize|out of bounds": "An index, often a token id or a position, is beyond its "
    "table.",
    "input_val": "The input of a binary cross-entropy is NaN, or outside 0 to 1.",
}


@ticket_check(RULE)
def in_a_log(ticket: Ticket) -> Verdicts:
    if quote := ticket.shows(ASSERTED):
        assertion = ticket.line_with(r"Assertion .* failed")
        meanings = (meaning for mark, meaning in _ASSERTIONS.items() if re.search(mark, assertion))
        yield RULE.reported(
            next(
                meanings,
                "A kernel's assertion failed, most often on a label or an index out of range.",
            ),
            [quote, assertion],
            Fix(
                "run it again so that the traceback names the real line, or run one batch on the "
                "CPU",
                [SetEnv("CUDA_LAUNCH_BLOCKING", "1")],
            ),
        )
