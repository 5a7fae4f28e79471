"""checkpoint.weights-only: torch's safe loader refuses what a checkpoint holds."""

from __future__ import annotations

from collections.abc import Sequence

from accel_doctor.api import Fix, Outcome, Rule, Verdicts, check, pattern, sign, ticket_check
from accel_doctor.facts.checkpoints import CheckpointFile
from accel_doctor.facts.tickets import Ticket
from accel_doctor.knowledge import versions
from accel_doctor.knowledge.checkpoints import (
    FIRST_TO_REFUSE_LEGACY,
    SAFE_OPCODES,
    is_dangerous,
    is_safe,
)
from accel_doctor_checks.checkpoint._damage import UNREADABLE, damage_message
from accel_doctor_checks.checkpoint._fixes import INSPECT

RULE = Rule(
    "checkpoint.weights-only",
    "torch's safe loader refuses what a checkpoint holds",
    symptom='"Weights only load failed", with "Unsupported global".',
    cause="From 2.6 on, torch.load accepts only tensors and plain containers, since a pickle can "
    "call anything. A whole model, an argparse.Namespace or a NumPy value is refused. From "
    "2.16 on, so is any file in the format from before torch 1.6.",
    fix="Allow the classes that you recognise with torch.serialization.safe_globals. Use "
    "weights_only=False only on a file that you trust.",
    ignore_when="You wrote the file yourself, and load it with weights_only=False.",
    sources="torch/_weights_only_unpickler.py.",
)
MESSAGES = sign(
    "Weights only load failed",
    "WeightsUnpickler error",
    "was not an allowed global by default",
    "Cannot use weights_only=True with",
    "Unsupported global",
    "changed the default value of the `weights_only` argument",
)
NOT_A_ZIP = sign("with a checkpoint that is not in the zipfile format")
REFUSED_GLOBAL = pattern(
    r"(?:Unsupported global:|load unsupported) GLOBAL ([\w.]{1,100})", "unsupported global"
)
_MOST_SHOWN = 40
_DO_NOT_LOAD = Fix("do not load it or allow these. Ask its source for a safetensors file")
_LOAD_UNCHECKED = Fix(
    "if you trust its source, load it once with weights_only=False, and save only its tensors"
)
_SAVE_AS_A_ZIP = Fix(
    "if you trust its source, save it again as a zip: "
    'torch.save(torch.load(path, map_location="cpu", weights_only=False), new_path)'
)


@check(RULE, ("checkpoint",))
def in_a_file(file: CheckpointFile) -> Verdicts:
    if names := [name for name in file.globals if is_dangerous(name)][:_MOST_SHOWN]:
        yield RULE.error(
            _would_run(file.path, names),
            [
                f"Its pickle names {', '.join(names)}, which can run code or reach files. Weights "
                "have no use for that.",
                "Nothing of it was run here.",
                f"The copy {file.copy} holds the same." if file.copy else "",
            ],
            _DO_NOT_LOAD,
        )
    elif file.damage:
        yield UNREADABLE
    elif file.format in ("paddle", "pickle", "torchscript", "distributed"):
        yield Outcome.passed(
            "torch.load is not its loader, and it names nothing known as dangerous"
        )
    else:
        yield from _refusal(file)


@ticket_check(RULE)
def in_a_log(ticket: Ticket) -> Verdicts:
    if damage_message(ticket):
        return
    if quote := ticket.shows(NOT_A_ZIP):
        yield RULE.reported(
            "The file is not a zip, and from 2.16 on torch's safe loader reads nothing else.",
            [quote, "An old checkpoint is refused so, and so is a file that is no checkpoint."],
            INSPECT,
            _SAVE_AS_A_ZIP,
        )
    elif quote := ticket.shows(MESSAGES):
        match = ticket.search(REFUSED_GLOBAL)
        name = match[1] if match else ""
        # The message leaves out the module of a built-in.
        if is_dangerous(name) or is_dangerous(f"builtins.{name}"):
            evidence = [quote, ticket.shows(REFUSED_GLOBAL)]
            yield RULE.reported(_would_run("the file", [name]), evidence, _DO_NOT_LOAD, INSPECT)
            return
        yield RULE.reported(
            "torch's safe loader, the default from 2.6 on, refuses "
            f"{name or 'what the file holds'}.",
            [quote],
            _allow([name or "..."], "path"),
            _LOAD_UNCHECKED,
            INSPECT,
        )


def _refusal(file: CheckpointFile) -> Verdicts:
    """Why torch.load would refuse a file that is whole and names nothing dangerous."""
    names = [name for name in file.globals if not is_safe(name)][:_MOST_SHOWN]
    refused_for = f"It is refused for: {', '.join(names)}." if names else ""
    is_legacy = file.format == "torch-legacy"
    if is_legacy and versions.parse(file.torch_version) >= FIRST_TO_REFUSE_LEGACY:
        yield RULE.warning(
            f"torch.load refuses {file.path} from torch 2.16 on: it is not in the zip format.",
            [
                f"torch is {file.torch_version}, whose safe loader reads no legacy file.",
                f"It also holds more than tensors: {', '.join(names)}." if names else "",
                f"The copy {file.copy} keeps the format." if file.copy else "",
            ],
            _SAVE_AS_A_ZIP,
        )
    elif file.opcodes - SAFE_OPCODES:
        yield RULE.warning(
            f"torch.load refuses {file.path} from torch 2.6 on, for how it was pickled.",
            [
                "It uses opcodes that the safe loader lacks, and no allowed list adds those.",
                f"It was saved with pickle_protocol={file.protocol}." if file.protocol > 2 else "",
                refused_for,
            ],
            _LOAD_UNCHECKED,
        )
    elif names:
        yield RULE.warning(
            f"torch.load refuses {file.path} from torch 2.6 on: it holds more than tensors.",
            [refused_for],
            _allow(names, repr(file.path)),
            _LOAD_UNCHECKED,
        )


def _would_run(subject: str, names: Sequence[str]) -> str:
    return f"Dangerous: loading {subject} unchecked would run {', '.join(names[:3])}."


def _allow(names: Sequence[str], path_expression: str) -> Fix:
    allowed = [name.removeprefix("builtins.").removeprefix("__main__.") for name in names]
    if "numpy.dtype" in names:  # each dtype is a class of its own, which the pickle never names
        allowed.append("*(type(numpy.dtype(code)) for code in numpy.typecodes['All'])")
    return Fix(
        "if you recognise each of them, import and allow just these: with torch.serialization."
        f'safe_globals([{", ".join(allowed)}]): torch.load({path_expression}, map_location="cpu")'
    )
