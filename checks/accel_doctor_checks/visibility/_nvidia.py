"""Evidence and fixes for a wrong CUDA_VISIBLE_DEVICES."""

from __future__ import annotations

from accel_doctor.api import Fix, SetEnv
from accel_doctor.facts.host import Environment, Host
from accel_doctor.facts.nvidia import Visibility
from accel_doctor_checks.common.device_fixes import ASK_SLURM_FOR_A_GPU
from accel_doctor_checks.common.masks import MASK, seems_to_name


def _corrected(visibility: Visibility) -> str | None:
    """The value that selects what this one seems to name, as far as those devices exist."""
    gpus, chosen = visibility.candidates, {}
    for word in seems_to_name(visibility.mask or ""):
        bare = word.lower().removeprefix("gpu-")
        matches = [gpu for gpu in gpus if len(bare) > 3 and (gpu.uuid or "")[4:].startswith(bare)]
        if word.isascii() and word.isdigit() and len(word) < 4 and int(word) < len(gpus):
            chosen[gpus[int(word)]] = word
        elif len(matches) == 1:
            chosen[matches[0]] = str(matches[0].uuid)
    if all(word.isdigit() for word in chosen.values()):
        return ",".join(chosen.values()) or None
    return ",".join(str(gpu.uuid) for gpu in chosen)


def mask_fixes(visibility: Visibility, environment: Environment) -> list[Fix]:
    if environment.in_slurm_job:  # a mask of our making could name another job's GPUs
        return [
            Fix(f"remove your own setting of {MASK}: Slurm sets it for each job"),
            ASK_SLURM_FOR_A_GPU,
        ]
    if "MIG-" in (visibility.mask or ""):
        instances = [uuid for gpu in visibility.candidates for uuid in gpu.partitions or ()]
        named = [item.text for item in visibility.items if item.gpu]
        if instances:
            return [
                Fix("give each process one MIG instance", [SetEnv(MASK, (named or instances)[0])])
            ]
    value = _corrected(visibility)
    return [
        Fix(
            "name GPUs that exist, with plain commas" if value else "show every GPU",
            [SetEnv(MASK, value)],
        )
    ]


def mask_evidence(visibility: Visibility, host: Host) -> list[str]:
    notes: dict[str, str] = {}
    for item in visibility.items:
        if item.note:
            notes.setdefault(item.note, f"Item {item.text!r}: {item.note}.")
    count = len(visibility.candidates)
    in_cmd = host.windows and (visibility.mask or "").startswith(("'", '"'))
    renumbered = host.container and any("no index" in note for note in notes)
    return [
        *notes.values(),
        f'cmd keeps the quotes of `set {MASK}="0,1"` in the value.' if in_cmd else "",
        f"The driver lists {count} GPU{'s' * (count != 1)} here.",
        "A container numbers its GPUs from 0, whatever the host calls them." if renumbered else "",
    ]
