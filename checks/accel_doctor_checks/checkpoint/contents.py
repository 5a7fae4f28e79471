"""What is in a checkpoint: damage, refused globals and wrapper prefixes."""

from __future__ import annotations

from collections.abc import Iterator

from accel_doctor.api import Fix, Outcome, Section, Verdicts, check, view
from accel_doctor.facts.checkpoints import CheckpointFile
from accel_doctor.facts.processes import Viewer
from accel_doctor.knowledge import versions
from accel_doctor.knowledge.checkpoints import (
    FIRST_TO_REFUSE_LEGACY,
    SAFE_OPCODES,
    is_dangerous,
    is_safe,
    rewrite_code,
)
from accel_doctor_checks.checkpoint.fixes import (
    RESAVE_LEGACY,
    allow_globals,
    portable_copy,
    remedies,
)
from accel_doctor_checks.checkpoint.rules import CORRUPT, KEY_PREFIX, WEIGHTS_ONLY
from accel_doctor_checks.common.wording import counted, file_size

UNREAD = Outcome.undetermined("the file could not be read to its end")
_FORMATS = {
    "torch-zip": "torch zip",
    "torch-legacy": "torch legacy",
    "torchscript": "TorchScript",
    "paddle": "Paddle",
    "pickle": "plain pickle",
    "index": "index of a sharded model",
    "distributed": "torch.distributed.checkpoint",
}
_WRAPPERS = (".DataParallel", ".DistributedDataParallel", ".OptimizedModule")
_SHOWN = 40


@view(("checkpoint",))
def overview(file: CheckpointFile) -> Iterator[Section]:
    form = _FORMATS.get(file.format, file.format)
    shards = (
        f" in {counted(file.shards, 'file' if file.format == 'folder' else 'shard')}"
        if file.shards
        else ""
    )
    lines = [f"{file.path}: {form}, {file_size(file.file_bytes)}{shards}"]
    if file.dtypes or not file.damage:
        dtypes = ", ".join(f"{count} {name}" for name, count in file.dtypes.items())
        tensors = counted(sum(file.dtypes.values()), "tensor")
        lines.append(
            f"{tensors}, {file_size(file.tensor_bytes)}" + (f": {dtypes}" if dtypes else "")
        )
    if file.devices:
        saved = (f"{tag} ({file_size(size)})" for tag, size in file.devices.items())
        lines.append(f"Saved on {', '.join(saved)}")
    elif file.format in ("safetensors", "paddle"):
        lines.append("This format saves no device.")
    if file.verified and not file.damage:
        lines.append(f"{counted(file.verified, 'record')} read; all match their checksums.")
    lines += [f"Not verified: {reason}." for reason in file.unchecked]
    if file.unread:
        lines.append(f"Not read, since their format is not supported: {', '.join(file.unread[:8])}")
    yield Section(lines + ([f"Copy written to {file.copy}"] if file.copy else []))


@check(WEIGHTS_ONLY, ("checkpoint",))
def dangerous(file: CheckpointFile) -> Verdicts:
    if names := [name for name in file.globals if is_dangerous(name)][:_SHOWN]:
        yield WEIGHTS_ONLY.error(
            f"Dangerous: loading {file.path} unchecked would run {', '.join(names[:3])}.",
            [
                f"Its pickle names {', '.join(names)}, which can run code or reach files. Weights "
                "have no use for that.",
                "Nothing of it was run here.",
                f"The copy {file.copy} holds the same." if file.copy else "",
            ],
            Fix("do not load it or allow these. Ask its source for a safetensors file"),
        )
    else:
        yield UNREAD if file.damage else Outcome.not_applicable("")


@check(CORRUPT, ("checkpoint",))
def corrupt(file: CheckpointFile) -> Verdicts:
    if file.damage:
        cut = " It was truncated." if file.damage_kind == "truncated" else ""
        silent = file.damage_kind in ("checksum", "restarted")
        yield CORRUPT.error(
            f"{file.path} {'is damaged' if silent else 'cannot be loaded'}: {file.damage}.{cut}",
            [
                f"It has {file.file_bytes:,} bytes.",
                "If torch loads it at all, it gives wrong values without a word." if silent else "",
            ],
            *remedies(file.damage_kind),
        )
    elif file.unchecked:
        yield Outcome.undetermined(f"its structure is whole, but {file.unchecked[0]}")


@check(WEIGHTS_ONLY, ("checkpoint",))
def refused(file: CheckpointFile) -> Verdicts:
    if file.damage or any(map(is_dangerous, file.globals)):
        return
    if file.format in ("paddle", "pickle", "torchscript", "distributed"):
        yield Outcome.passed(
            "torch.load is not its loader, and it names nothing known as dangerous"
        )
        return
    names = [name for name in file.globals if not is_safe(name)][:_SHOWN]
    evidence = [f"It is refused for: {', '.join(names)}." if names else ""]
    trusted = Fix(
        "if you trust its source, load it once with weights_only=False, and save only its tensors"
    )
    if (
        file.format == "torch-legacy"
        and versions.parse(file.torch_version) >= FIRST_TO_REFUSE_LEGACY
    ):
        yield WEIGHTS_ONLY.warning(
            f"torch.load refuses {file.path} from torch 2.16 on: it is not in the zip format.",
            [
                f"torch is {file.torch_version}, whose safe loader reads no legacy file.",
                f"It also holds more than tensors: {', '.join(names)}." if names else "",
                f"The copy {file.copy} keeps the format." if file.copy else "",
            ],
            RESAVE_LEGACY,
        )
    elif file.opcodes - SAFE_OPCODES:
        yield WEIGHTS_ONLY.warning(
            f"torch.load refuses {file.path} from torch 2.6 on, for how it was pickled.",
            [
                "It uses opcodes that the safe loader lacks, and no allowed list adds those.",
                f"It was saved with pickle_protocol={file.protocol}." if file.protocol > 2 else "",
                *evidence,
            ],
            trusted,
        )
    elif names:
        yield WEIGHTS_ONLY.warning(
            f"torch.load refuses {file.path} from torch 2.6 on: it holds more than tensors.",
            evidence,
            allow_globals(names, file.path),
            trusted,
        )


@check(KEY_PREFIX, ("checkpoint",))
def key_prefix(file: CheckpointFile, viewer: Viewer) -> Verdicts:
    if file.prefixed:
        prefixes = list(dict.fromkeys(p for found in file.prefixed for p in found.prefixes))
        longest = [p for p in prefixes if not any(q != p and q.startswith(p) for q in prefixes)]
        cured = file.copy and not file.copy_keeps_keys
        collisions = [name for found in file.prefixed for name in found.collisions]
        fixes = [] if collisions else portable_copy(file, viewer, "without the prefixes")
        if file.format in ("paddle", "index"):
            code = "\n".join(rewrite_code(file.format, file.path, "portable"))
            fixes.append(Fix("save it again without them", [["python", "-c", f"exec({code!r})"]]))
        yield KEY_PREFIX.found(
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
        yield KEY_PREFIX.warning(
            "It is a whole model inside a wrapper, so its state dict's keys have a prefix.",
            [f"It holds a {wrappers[0]}, which keeps its device_ids. Renaming cannot unwrap it."],
            Fix("after loading, use model.module (or model._orig_mod), and save its state_dict()"),
        )
