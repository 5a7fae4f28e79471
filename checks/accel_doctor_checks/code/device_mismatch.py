"""code.device-mismatch: one operation gets tensors from two devices."""

from __future__ import annotations

import re

from accel_doctor.api import Fix, Rule, Verdicts, check, sign, ticket_check
from accel_doctor.facts.tickets import Ticket
from accel_doctor_checks.common.scripts import Trace

RULE = Rule(
    "code.device-mismatch",
    "One operation gets tensors from two devices",
    symptom='"Expected all tensors to be on the same device", or "Input type and weight type '
    "should "
    'be the same".',
    cause="A tensor or a layer was left behind. x.to(device) returns a copy and leaves x alone, "
    "and "
    "layers in a plain list are not moved with their model. The environment is not at fault.",
    fix="Write x = x.to(device), and keep layers in nn.ModuleList and constants in buffers.",
    listed_after=("code.mask-set-late",),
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


@check(RULE)
def in_a_script(script: Trace) -> Verdicts:
    yield from script.gaps()
    for note in script.of("mismatch"):
        summary = "one operand is on {}, and another on {}.".format(*note["places"])
        hint = "A tensor's .to() and .cuda() return a copy, which has to be assigned."
        yield script.finding(RULE, "error", note, summary, hint, "")


@ticket_check(RULE)
def in_a_log(ticket: Ticket) -> Verdicts:
    if quote := ticket.shows(TWO_DEVICES) or next(
        filter(_names_two_devices, ticket.quotes(TWO_TYPES)), ""
    ):
        fix = (
            "move the model and every input to one device, and assign the result: x = x.to(device)"
        )
        if re.search("to numpy|1D CPU|be pinned", quote):
            fix = "this operation takes a CPU tensor: pass x.cpu()"
        yield RULE.reported("An operation gets a tensor from the wrong device.", [quote], Fix(fix))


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
