"""What CUDA tells any framework whose build does not fit, and which framework a log quotes."""

from __future__ import annotations

import re
from collections import Counter
from itertools import islice

from accel_doctor.api import Sign, pattern, sign
from accel_doctor.facts.setup import Setup
from accel_doctor.facts.tickets import Ticket
from accel_doctor.knowledge.frameworks import TITLES

OLD_DRIVER = sign(
    "driver version is insufficient",
    "cudaErrorInsufficientDriver",
    "CUDA_ERROR_INSUFFICIENT_DRIVER",
    "CUDA_ERROR_UNSUPPORTED_PTX_VERSION",
    "provided PTX was compiled with an unsupported toolchain",
    "API call is not supported in the installed CUDA driver",
    "is not implemented for CUDA below version",
)
NO_KERNEL = sign(
    "no kernel image is available",
    "cudaErrorNoKernelImageForDevice",
    "CUDA_ERROR_NO_BINARY_FOR_GPU",
    "hipErrorNoBinaryForGpu",
    "invalid device function",
    "nvrtc: error: invalid value for --gpu-architecture",
    "Cannot read … TensileLibrary … for GPU arch",
)
NO_LIBCUDA = pattern(r"libcuda\.so\.1: cannot", "libcuda.so.1: cannot")

# The words that each framework puts around CUDA's own, on the same line.
FROM_TORCH = pattern(
    r"(?:Runtime|Accelerator)Error: (?:CUDA|HIP) error:", "Error: CUDA error:", "Error: HIP error:"
)
FROM_PADDLE = pattern(
    r"\(External\) C|ExternalError: C|\bpaddle[/\\]+(?:fluid|phi)\b",
    *("(External) C", "ExternalError: C", "paddle/", "paddle\\"),
)
FROM_JAX = pattern(
    r"(?:Xla|Jax)RuntimeError|\bjaxlib[./]|\bjax\._src|external/(?:org_tensorflow|xla)/",
    *("XlaRuntimeError", "jax", "external/org_tensorflow/", "external/xla/"),
)
FROM_TENSORFLOW = pattern(
    r"\btensorflow[./](?:python|core|compiler|stream_executor)|external/local_xla/|"
    r"cudaGetDevice\(\) failed\. Status|GpuLaunchKernel",
    *("tensorflow", "external/local_xla/", "cudaGetDevice() failed", "GpuLaunchKernel"),
)
# JAX comes before TensorFlow, because its older releases name TensorFlow's source files.
_OWN_WORDS = {
    "torch": FROM_TORCH,
    "paddle": FROM_PADDLE,
    "jax": FROM_JAX,
    "tensorflow": FROM_TENSORFLOW,
}
FRAME = pattern(
    r'-packages[/\\]+(torch|paddle|tensorflow|jax(?!typing))(?=[^"]{0,200}", line \d)',
    *("-packages/", "-packages\\"),
)
NAME = pattern(r"(?i)torch|paddle|tensorflow|\bjax", "torch", "paddle", "tensorflow", "jax")

_MOST_MESSAGES = 50
_LINES_BACK_TO_A_FRAME = 6


def raised_by(framework: str, ticket: Ticket, messages: Sign, setup: Setup) -> str:
    """The first line on which this framework gave one of the messages, or nothing.

    The message's own line decides, and else the traceback above it. Where neither tells for any
    occurrence, the message belongs to the framework that the ticket is about.
    """
    places = list(islice(ticket.places(messages), _MOST_MESSAGES))
    if not places:
        return ""
    marked = {name: _lines_of(ticket, words) for name, words in _OWN_WORDS.items()}
    frames = _lines_of(ticket, FRAME)
    first: dict[str, range] = {}
    for place in places:
        named = (name for name, lines in marked.items() if lines.intersection(place))
        if name := next(named, "") or _in_the_last_frame(ticket, frames, place):
            first.setdefault(name, place)
    if not first:
        first[_subject(ticket, setup)] = places[0]
    return " ".join(ticket.lines[number] for number in first.get(framework, ()))


def _lines_of(ticket: Ticket, wording: Sign) -> set[int]:
    return {place.start for place in ticket.places(wording)}


def _in_the_last_frame(ticket: Ticket, frames: set[int], place: range) -> str:
    above = frames.intersection(range(place.start - _LINES_BACK_TO_A_FRAME, place.start))
    frame = re.search(FRAME.pattern, ticket.lines[max(above)]) if above else None
    return frame[1] if frame else ""


def _subject(ticket: Ticket, setup: Setup) -> str:
    """torch, unless it is neither installed nor named and another framework is."""
    if setup.torch:
        return "torch"
    names = Counter(match[0].lower() for match in ticket.matches(NAME))
    names.update(name for name in TITLES if name in setup.interpreter.modules)
    return "torch" if "torch" in names or not names else names.most_common(1)[0][0]
