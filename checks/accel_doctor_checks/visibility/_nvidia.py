"""Evidence and fixes for a wrong CUDA_VISIBLE_DEVICES."""

from __future__ import annotations

from accel_doctor.api import Fix, SetEnv
from accel_doctor.facts.host import Environment, Host
from accel_doctor.facts.nvidia import Visibility
from accel_doctor_checks.common.device_fixes import ASK_SLURM_FOR_A_GPU
from accel_doctor_checks.common.masks import MASK, seems_to_name
from accel_doctor_checks.common.wording import counted

_SLURM_GAVE_NO_GPU = ("", "NoDevFiles")


def mask_evidence(visibility: Visibility, host: Host) -> list[str]:
    lines: dict[str, str] = {}  # for the first item that has each note
    for item in visibility.items:
        if item.note:
            lines.setdefault(item.note, f"Item {item.text!r}: {item.note}.")
    evidence = list(lines.values())
    if host.windows and (visibility.mask or "").startswith(("'", '"')):
        evidence.append(f'cmd keeps the quotes of `set {MASK}="0,1"` in the value.')
    evidence.append(f"The driver lists {counted(len(visibility.candidates), 'GPU')} here.")
    if host.container and any("no index" in note for note in lines):
        evidence.append("A container numbers its GPUs from 0, whatever the host calls them.")
    return evidence


def mask_fixes(visibility: Visibility, environment: Environment) -> list[Fix]:
    if environment.in_slurm_job:  # A mask of our making could name another job's GPUs.
        leave_it = Fix(f"remove your own setting of {MASK}: Slurm sets it for each job")
        if visibility.mask in _SLURM_GAVE_NO_GPU:
            return [ASK_SLURM_FOR_A_GPU, leave_it]
        return [leave_it, ASK_SLURM_FOR_A_GPU]
    instances = [uuid for gpu in visibility.candidates for uuid in gpu.partitions or ()]
    if instances and "MIG-" in (visibility.mask or ""):
        instance = next((item.text for item in visibility.items if item.gpu), instances[0])
        return [Fix("give each process one MIG instance", [SetEnv(MASK, instance)])]
    if value := _corrected(visibility):
        return [Fix("name GPUs that exist, with plain commas", [SetEnv(MASK, value)])]
    return [Fix("show every GPU", [SetEnv(MASK, None)])]


def _corrected(visibility: Visibility) -> str:
    """The value that selects what this one seems to name, as far as those devices exist."""
    gpus, chosen = visibility.candidates, {}
    for word in seems_to_name(visibility.mask or ""):
        prefix = word.lower().removeprefix("gpu-")
        by_uuid = [gpu for gpu in gpus if (gpu.uuid or "").removeprefix("GPU-").startswith(prefix)]
        if word.isascii() and word.isdigit() and len(word) < 4 and int(word) < len(gpus):
            chosen[gpus[int(word)]] = word
        elif len(prefix) > 3 and len(by_uuid) == 1:
            chosen[by_uuid[0]] = str(by_uuid[0].uuid)
    if all(word.isdigit() for word in chosen.values()):
        return ",".join(chosen.values())
    # Indices and UUIDs cannot be mixed.
    return ",".join(str(gpu.uuid) for gpu in chosen)
