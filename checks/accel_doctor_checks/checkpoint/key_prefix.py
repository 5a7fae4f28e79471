"""checkpoint.key-prefix: a state dict's keys carry a wrapper's prefix."""

from __future__ import annotations

import re

from accel_doctor.api import Fix, Rule, Verdicts, check, sign, ticket_check
from accel_doctor.facts.checkpoints import CheckpointFile
from accel_doctor.facts.processes import Viewer
from accel_doctor.facts.tickets import Ticket
from accel_doctor.knowledge.checkpoints import rewrite_code
from accel_doctor_checks.checkpoint._files import COPY, UNREAD
from accel_doctor_checks.checkpoint._fixes import portable_copy

RULE = Rule(
    "checkpoint.key-prefix",
    "A state dict's keys carry a wrapper's prefix",
    symptom='"Missing key(s) in state_dict", and the same keys as unexpected with "module." or '
    '"_orig_mod." in them. With strict=False nothing is loaded, silently.',
    cause="It was saved from DataParallel, DistributedDataParallel or torch.compile. The popular "
    "k[7:] corrupts keys that have no prefix, and building a new dict drops its _metadata.",
    fix="Write a copy with `accel-doctor checkpoint FILE --write OUT`, and load it before "
    "wrapping.",
    ignore_when="You load it into a model that is wrapped the same way, or the model's only child "
    "is really named `module`: the keys cannot tell.",
    sources="torch/serialization.py; measured with torch 2.13.",
    listed_after=("checkpoint.weights-only",),
)
_WRAPPERS = (".DataParallel", ".DistributedDataParallel", ".OptimizedModule")
KEYS = sign(
    "Missing key", "Unexpected key", "missing keys", "unexpected keys", "were not used when"
)
_LIST = r"(?i)\b(missing|unexpected|were not used when|were not initialized)[ _]?(?:key|init|from)"
_WRAPPER = r"(?:^|(?<=\.))(?:module|_orig_mod)\."


@check(RULE, ("checkpoint",))
def on_this_machine(file: CheckpointFile, viewer: Viewer) -> Verdicts:
    if file.prefixed:
        prefixes = list(dict.fromkeys(p for found in file.prefixed for p in found.prefixes))
        longest = [p for p in prefixes if not any(q != p and q.startswith(p) for q in prefixes)]
        cured = file.copy and not file.copy_keeps_keys
        collisions = [name for found in file.prefixed for name in found.collisions]
        fixes = [] if collisions else portable_copy(file, viewer, "without the prefixes")
        if file.format in ("paddle", "index"):
            code = "\n".join(rewrite_code(file.format, file.path, "portable"))
            fixes.append(Fix("save it again without them", [["python", "-c", f"exec({code!r})"]]))
        yield RULE.found(
            "info" if cured else "warning",
            f"Its keys have the prefix {', '.join(map(repr, longest[:4]))}"
            + (
                ", and the copy's do not."
                if cured
                else ", so an unwrapped model finds them missing."
            ),
            [
                *(
                    f"checkpoint{f.where}: {f.example[0]} is {f.example[1]}"
                    for f in file.prefixed[:4]
                ),
                f"Without it, two keys would collide as {collisions[0]}." if collisions else "",
                "Load plain keys before wrapping or compiling the model. Never use k[7:].",
            ],
            *([] if cured else [*fixes, Fix("load it into a model that is wrapped the same way")]),
        )
    elif file.damage:
        yield UNREAD
    elif wrappers := [name for name in file.globals if name.endswith(_WRAPPERS)]:
        yield RULE.warning(
            "It is a whole model inside a wrapper, so its state dict's keys have a prefix.",
            [f"It holds a {wrappers[0]}, which keeps its device_ids. Renaming cannot unwrap it."],
            Fix("after loading, use model.module (or model._orig_mod), and save its state_dict()"),
        )


@ticket_check(RULE)
def in_a_log(ticket: Ticket) -> Verdicts:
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
    fixes = [Fix("write a copy without the prefix, with your names for FILE and OUT", [COPY])]
    if not in_file:
        fixes = [Fix("load the weights before wrapping the model, or into model.module")]
    yield RULE.reported(
        f"The keys of the {'checkpoint' if in_file else 'model'} carry a wrapper's prefix that "
        "the other's lack.",
        [
            *(f"The model has {key}." for key in missing[:1]),
            *(f"The checkpoint has {key}." for key in unexpected[:1]),
        ],
        *fixes,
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
            yield RULE.reported(
                f"The checkpoint's keys and the model's differ by the prefix {extra!r}.",
                [f"The model has {lacking}.", f"The checkpoint has {saved}."],
                Fix(f"{verb} that prefix in the checkpoint's keys before load_state_dict"),
            )
