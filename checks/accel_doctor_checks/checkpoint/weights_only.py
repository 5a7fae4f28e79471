"""checkpoint.weights-only: torch's safe loader refuses what a checkpoint holds."""

from __future__ import annotations

from accel_doctor.api import Fix, Outcome, Rule, Verdicts, check, sign, ticket_check
from accel_doctor.facts.checkpoints import CheckpointFile
from accel_doctor.facts.tickets import Ticket
from accel_doctor.knowledge import versions
from accel_doctor.knowledge.checkpoints import (
    FIRST_TO_REFUSE_LEGACY,
    SAFE_OPCODES,
    is_dangerous,
    is_safe,
)
from accel_doctor_checks.checkpoint._files import INSPECT, UNREAD, damage
from accel_doctor_checks.checkpoint._fixes import RESAVE_LEGACY, allow_globals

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
_SHOWN = 40
REFUSED = sign(
    "Weights only load failed",
    "WeightsUnpickler error",
    "was not an allowed global by default",
    "Cannot use weights_only=True with",
    "Unsupported global",
    "changed the default value of the `weights_only` argument",
)
NOT_A_ZIP = sign("with a checkpoint that is not in the zipfile format")


@check(RULE, ("checkpoint",))
def dangerous(file: CheckpointFile) -> Verdicts:
    if names := [name for name in file.globals if is_dangerous(name)][:_SHOWN]:
        yield RULE.error(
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


@check(RULE, ("checkpoint",))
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
        yield RULE.warning(
            f"torch.load refuses {file.path} from torch 2.16 on: it is not in the zip format.",
            [
                f"torch is {file.torch_version}, whose safe loader reads no legacy file.",
                f"It also holds more than tensors: {', '.join(names)}." if names else "",
                f"The copy {file.copy} keeps the format." if file.copy else "",
            ],
            RESAVE_LEGACY,
        )
    elif file.opcodes - SAFE_OPCODES:
        yield RULE.warning(
            f"torch.load refuses {file.path} from torch 2.6 on, for how it was pickled.",
            [
                "It uses opcodes that the safe loader lacks, and no allowed list adds those.",
                f"It was saved with pickle_protocol={file.protocol}." if file.protocol > 2 else "",
                *evidence,
            ],
            trusted,
        )
    elif names:
        yield RULE.warning(
            f"torch.load refuses {file.path} from torch 2.6 on: it holds more than tensors.",
            evidence,
            allow_globals(names, file.path),
            trusted,
        )


@ticket_check(RULE)
def in_a_log(ticket: Ticket) -> Verdicts:
    if damage(ticket):
        return
    if quote := ticket.shows(NOT_A_ZIP):
        yield RULE.reported(
            "The file is not a zip, and from 2.16 on torch's safe loader reads nothing else.",
            [quote, "An old checkpoint is refused so, and so is a file that is no checkpoint."],
            INSPECT,
            RESAVE_LEGACY,
        )
    elif quote := ticket.shows(REFUSED):
        named = ticket.search(r"Unsupported global: GLOBAL ([\w.]{1,100})")
        yield RULE.reported(
            "torch's safe loader, the default from 2.6 on, refuses "
            f"{named[1] if named else 'what the file holds'}.",
            [quote],
            Fix(
                "if you recognise it, allow it: "
                f"torch.serialization.add_safe_globals([{named[1] if named else '...'}])"
            ),
            Fix("only for a file that you trust, pass weights_only=False to torch.load"),
            INSPECT,
        )
