"""A checkpoint that does not load."""

from __future__ import annotations

import re

from accel_doctor.api import Fix, Verdicts, sign, ticket_check
from accel_doctor.facts.tickets import Ticket
from accel_doctor_checks.checkpoint.fixes import RESAVE_LEGACY, remedies
from accel_doctor_checks.checkpoint.rules import (
    CORRUPT,
    DEVICE_UNAVAILABLE,
    KEY_PREFIX,
    WEIGHTS_ONLY,
)

ABSENT_DEVICE = sign(
    "deserialize object on", "to map your storages to", "know how to restore data location"
)
DAMAGED = sign(
    "failed finding central directory",
    "PytorchStreamReader failed reading",
    "PytorchStreamReader failed locating file data",
    "invalid load key",
    "unexpected EOF, expected … more bytes",
    "unexpected EOF. The file might be corrupted",
    "pickle data was truncated",
    "Error while deserializing header",
    "MetadataIncompleteBuffer",
    "HeaderTooLarge",
    "Invalid magic number; corrupt file",
    "storage has wrong size",
    "storage has wrong byte size",
    "without having git-lfs installed",
    "version https://git-lfs.github.com/spec",
    "Unsupported operand 118",  # the v of a Git LFS pointer
    "Unsupported operand 60",  # the < of a web page
    "Unsupported operand 10",
    "Unsupported operand 0",
    "not a ZIP archive",
    "invalid header or archive is corrupted",
    "InvalidHeaderDeserialization",
    "file not fully covered",
    "Bad magic number for central directory",
)
CUT_SHORT = sign(
    "Ran out of input", "File is not a zip file", "unpickling stack underflow", "EOFError"
)
REFUSED = sign(
    "Weights only load failed",
    "WeightsUnpickler error",
    "was not an allowed global by default",
    "Cannot use weights_only=True with",
    "Unsupported global",
    "changed the default value of the `weights_only` argument",
)
NOT_A_ZIP = sign("with a checkpoint that is not in the zipfile format")
KEYS = sign(
    "Missing key", "Unexpected key", "missing keys", "unexpected keys", "were not used when"
)
_IN_LOAD = r"serialization\.py.* in (?:_?load|_legacy_load|__init__)|(?:torch|paddle)\.load\("
_RESTORING = r" in (?:_cuda_deserialize|_deserialize|default_restore_location|restore_location)\b"
_LIST = r"(?i)\b(missing|unexpected|were not used when|were not initialized)[ _]?(?:key|init|from)"
_WRAPPER = r"(?:^|(?<=\.))(?:module|_orig_mod)\."
_INSPECT = Fix(
    "see what the file holds, with its name for FILE", [["accel-doctor", "checkpoint", "FILE"]]
)
_COPY = ["accel-doctor", "checkpoint", "FILE", "--write", "OUT"]


def fails_while_restoring(ticket: Ticket) -> str:
    """The error of a torch.load that was putting tensors back on their saved device."""
    failed = (
        r"out of memory|invalid device ordinal|No CUDA GPUs|Found no NVIDIA|not compiled with CUDA"
    )
    return ticket.line_with(failed) if ticket.line_with(_RESTORING) else ""


def _damage(ticket: Ticket) -> str:
    # A worker that is spawned on Windows also runs out of input.
    loading = ticket.line_with(_IN_LOAD) and not ticket.line_with(r"spawn\.py|ForkingPickler")
    return ticket.shows(DAMAGED) or (ticket.shows(CUT_SHORT) if loading else "")


@ticket_check(CORRUPT)
def corrupt(ticket: Ticket) -> Verdicts:
    if quote := _damage(ticket):
        summary, kind = "The checkpoint is cut short or damaged.", ""
        if re.search(r"key, 'v'|operand 118|git-lfs", quote):
            summary, kind = "The file is a Git LFS pointer, not the checkpoint.", "lfs-pointer"
        elif re.search(r"key, '<'|operand 60", quote):
            summary, kind = "The file is a saved web page, not the checkpoint.", "web-page"
        yield CORRUPT.reported(summary, [quote], *remedies(kind), _INSPECT)


@ticket_check(DEVICE_UNAVAILABLE)
def absent_device(ticket: Ticket) -> Verdicts:
    if quote := ticket.shows(ABSENT_DEVICE) or fails_while_restoring(ticket):
        yield DEVICE_UNAVAILABLE.reported(
            "torch.load puts each tensor back on the device that it was saved from, which is "
            "absent or full here.",
            [quote, ticket.line_with(_RESTORING), 'model.to("cpu") does not affect torch.load.'],
            Fix('load it with torch.load(path, map_location="cpu")'),
            Fix("write a copy with CPU tags, with your names for FILE and OUT", [_COPY]),
        )


@ticket_check(WEIGHTS_ONLY)
def refused(ticket: Ticket) -> Verdicts:
    if _damage(ticket):
        return
    if quote := ticket.shows(NOT_A_ZIP):
        yield WEIGHTS_ONLY.reported(
            "The file is not a zip, and from 2.16 on torch's safe loader reads nothing else.",
            [quote, "An old checkpoint is refused so, and so is a file that is no checkpoint."],
            _INSPECT,
            RESAVE_LEGACY,
        )
    elif quote := ticket.shows(REFUSED):
        named = ticket.search(r"Unsupported global: GLOBAL ([\w.]{1,100})")
        yield WEIGHTS_ONLY.reported(
            "torch's safe loader, the default from 2.6 on, refuses "
            f"{named[1] if named else 'what the file holds'}.",
            [quote],
            Fix(
                "if you recognise it, allow it: "
                f"torch.serialization.add_safe_globals([{named[1] if named else '...'}])"
            ),
            Fix("only for a file that you trust, pass weights_only=False to torch.load"),
            _INSPECT,
        )


def _key_lists(ticket: Ticket) -> tuple[list[str], list[str]]:
    """The keys that the model lacks values for, and those that it has no place for."""
    pieces = re.split(_LIST, ticket.text)
    lists: tuple[list[str], list[str]] = [], []
    for kind, piece in zip(pieces[1::2], pieces[2::2]):
        listing = re.split(r"size mismatch|\n(?![\"']|[\w.]+,)", piece[:4000])[0]
        keys = re.findall(
            r"(?<![\w./])[A-Za-z_]\w*(?:\.\w+)+(?![\w/])", listing.rpartition(": ")[2]
        )
        for key in keys[:5]:
            ticket.use(key)
        lists[kind.lower().startswith(("unexpected", "were not used"))].extend(keys)
    return lists


def _other_prefix(missing: list[str], unexpected: list[str]) -> Verdicts:
    """Weights that were saved from a larger model, such as Lightning's `model.` or `backbone.`."""
    for lacking, saved in zip(missing[:1], unexpected[:1]):
        short, long = sorted((lacking, saved), key=len)
        if long.endswith(f".{short}"):
            extra, verb = long.removesuffix(short), "remove" if long is saved else "add"
            yield KEY_PREFIX.reported(
                f"The checkpoint's keys and the model's differ by the prefix {extra!r}.",
                [f"The model has {lacking}.", f"The checkpoint has {saved}."],
                Fix(f"{verb} that prefix in the checkpoint's keys before load_state_dict"),
            )


@ticket_check(KEY_PREFIX)
def prefix(ticket: Ticket) -> Verdicts:
    def wrappers(keys: list[str]) -> set[tuple[str, ...]]:
        return {tuple(re.findall(_WRAPPER, key)) for key in keys}

    missing, unexpected = _key_lists(ticket)
    model, saved = wrappers(missing), wrappers(unexpected)
    if not unexpected:  # a few missing keys are a new head; a long list was cut before its twin
        differ = len(missing) > 4 and () not in model
    elif not missing:
        differ = () not in saved and not ticket.line_with(
            r"state_dict for \w*(?:Parallel|Optimized)"
        )
    else:
        differ = not model & saved
    if not differ:
        yield from _other_prefix(missing, unexpected)
        return
    in_file = bool(saved) and max(map(len, saved)) > max(map(len, model), default=0)
    fixes = [Fix("write a copy without the prefix, with your names for FILE and OUT", [_COPY])]
    if not in_file:
        fixes = [Fix("load the weights before wrapping the model, or into model.module")]
    yield KEY_PREFIX.reported(
        f"The keys of the {'checkpoint' if in_file else 'model'} carry a wrapper's prefix that "
        "the other's lack.",
        [
            *(f"The model has {key}." for key in missing[:1]),
            *(f"The checkpoint has {key}." for key in unexpected[:1]),
        ],
        *fixes,
    )
