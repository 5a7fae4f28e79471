"""What the rules say of a file that cannot be read."""

from __future__ import annotations

from accel_doctor.api import Fix, Outcome, sign
from accel_doctor.facts.tickets import Ticket

UNREAD = Outcome.undetermined("the file could not be read to its end")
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
_IN_LOAD = r"serialization\.py.* in (?:_?load|_legacy_load|__init__)|(?:torch|paddle)\.load\("
INSPECT = Fix(
    "see what the file holds, with its name for FILE", [["accel-doctor", "checkpoint", "FILE"]]
)
COPY = ["accel-doctor", "checkpoint", "FILE", "--write", "OUT"]


def damage(ticket: Ticket) -> str:
    # A worker that is spawned on Windows also runs out of input.
    loading = ticket.line_with(_IN_LOAD) and not ticket.line_with(r"spawn\.py|ForkingPickler")
    return ticket.shows(DAMAGED) or (ticket.shows(CUT_SHORT) if loading else "")
