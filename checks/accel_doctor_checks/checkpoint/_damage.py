"""How a damaged checkpoint shows. Its errors resemble those of the other rules of this group."""

from __future__ import annotations

from accel_doctor.api import Outcome, pattern, sign
from accel_doctor.facts.tickets import Ticket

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
# These are about a checkpoint only when they are raised while one is loaded.
CUT_SHORT = sign(
    "Ran out of input", "File is not a zip file", "unpickling stack underflow", "EOFError"
)
IN_A_LOAD = pattern(
    r"serialization\.py.{0,200} in (?:_?load|_legacy_load|__init__)|(?:torch|paddle)\.load\(",
    "serialization.py",
    "torch.load(",
    "paddle.load(",
)
# A worker that is spawned on Windows also runs out of input.
IN_A_SPAWN = pattern(r"spawn\.py|ForkingPickler", "spawn.py", "ForkingPickler")
UNREADABLE = Outcome.undetermined("the file could not be read to its end")


def damage_message(ticket: Ticket) -> str:
    if quote := ticket.shows(DAMAGED):
        return quote
    quote = ticket.shows(CUT_SHORT)
    return quote if quote and ticket.shows(IN_A_LOAD) and not ticket.shows(IN_A_SPAWN) else ""
