"""Errors that the job's own code causes."""

from __future__ import annotations

import re

from accel_doctor.api import Fix, SetEnv, Verdicts, sign, ticket_check
from accel_doctor.facts.tickets import Ticket
from accel_doctor_checks.code_rules import DATAPARALLEL_PRIMARY, DEVICE_ASSERT, DEVICE_MISMATCH

NOT_ON_PRIMARY = sign(
    "must have its parameters and buffers on device",
    "(device_ids[0]) but found one of them on device",
    "all tensors must be on devices[0]",
)
TWO_DEVICES = sign(
    "Expected all tensors to be on the same device",
    "found at least two devices",
    "indices should be either on cpu or on the same device",
    "arguments are located on different GPUs",
    "tensors are not at the same device",
    "Input, output and indices must be on the current device",
    "to have the same device as tensor for argument",
    "is on CPU, but expected … to be on GPU",
    "All input tensors must be on the same device",
    "expected both inputs to be on same device",
    "is not on the expected device",
    "can't convert cuda … tensor to numpy",
    "Placeholder storage has not been allocated on MPS device",
    "argument should be a 1D CPU int64 tensor",
    "only dense CPU tensors can be pinned",
    "device type for generator but found",
    "to a storage on different device",
    "cannot be accessed from Triton (cpu tensor?)",
    "must be a CUDA tensor",
    "Tensors must be CUDA and dense",
)
# These are also raised for two dtypes on one device.
TWO_TYPES = sign(
    "Input type … and weight type … should be the same",
    "Expected object of backend … but got backend",
    "Expected object of device type … but got device type",
    "Expected object of type … but found type",
    "expected device … but got device",
    "expected backend … but got backend",
    "expected type torch … but got torch",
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


@ticket_check(DATAPARALLEL_PRIMARY)
def not_on_primary(ticket: Ticket) -> Verdicts:
    if quote := ticket.shows(NOT_ON_PRIMARY):
        named = re.search(r"cuda:\d+(?= \(device_ids)", quote)
        target = f'"{named.group()}"' if named else "device_ids[0]"
        summary = "The model is not on the first of DataParallel's device_ids."
        yield DATAPARALLEL_PRIMARY.reported(
            summary, [quote], Fix(f"move all of it there: model.to({target})")
        )


def _names_two_devices(quote: str) -> bool:
    sides = re.split(r" but | and weight type ", quote.rpartition("Error")[2], maxsplit=1)
    return (
        len(
            {
                tuple(re.findall(r"\b(?:cuda(?::\d)?|mps|npu|xpu)", side.lower())[:1])
                for side in sides
            }
        )
        > 1
    )


@ticket_check(DEVICE_MISMATCH)
def two_devices(ticket: Ticket) -> Verdicts:
    if quote := ticket.shows(TWO_DEVICES) or next(
        filter(_names_two_devices, ticket.quotes(TWO_TYPES)), ""
    ):
        fix = (
            "move the model and every input to one device, and assign the result: x = x.to(device)"
        )
        if re.search("to numpy|1D CPU|be pinned", quote):
            fix = "this operation takes a CPU tensor: pass x.cpu()"
        yield DEVICE_MISMATCH.reported(
            "An operation gets a tensor from the wrong device.", [quote], Fix(fix)
        )


@ticket_check(DEVICE_ASSERT)
def asserted(ticket: Ticket) -> Verdicts:
    if quote := ticket.shows(ASSERTED):
        assertion = ticket.line_with(r"Assertion .* failed")
        meanings = (meaning for mark, meaning in _ASSERTIONS.items() if re.search(mark, assertion))
        yield DEVICE_ASSERT.reported(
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
