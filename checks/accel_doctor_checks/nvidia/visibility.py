"""CUDA_VISIBLE_DEVICES and CUDA_DEVICE_ORDER that do not do what their author meant."""

from __future__ import annotations

from accel_doctor.api import Fix, Outcome, SetEnv, Verdicts, check
from accel_doctor.facts.host import Environment, Host
from accel_doctor.facts.nvidia import Visibility
from accel_doctor_checks.common.device_fixes import ASK_SLURM_FOR_A_GPU
from accel_doctor_checks.common.masks import MASK, seems_to_name
from accel_doctor_checks.device_rules import HIDES_ALL, ORDER, TRUNCATED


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


def _fixes(visibility: Visibility, environment: Environment) -> list[Fix]:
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


def _evidence(visibility: Visibility, host: Host) -> list[str]:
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


@check(HIDES_ALL, ("run", "triage"))
def hides_all(visibility: Visibility, environment: Environment, host: Host) -> Verdicts:
    mask = visibility.mask
    if mask is None or visibility.visible or not visibility.candidates:
        return
    if not visibility.observed and any(gpu.health != "ok" for gpu in visibility.candidates):
        yield Outcome.undetermined("the mask may name a GPU that does not answer")
        return
    deliberate = " That is the usual way to force the CPU." if mask in ("", "-1") else ""
    fixes = _fixes(visibility, environment)
    if environment.in_slurm_job and mask in ("", "NoDevFiles"):
        fixes.reverse()
    yield HIDES_ALL.error(
        f"{MASK}={mask!r} hides every GPU.{deliberate}", _evidence(visibility, host), *fixes
    )


@check(TRUNCATED, ("run", "triage"))
def truncated(visibility: Visibility, environment: Environment, host: Host) -> Verdicts:
    named, seen = len(seems_to_name(visibility.mask or "")), len(visibility.visible)
    if not 0 < seen < named:
        return
    if not visibility.observed and all((item.text.startswith("MIG-")) for item in visibility.items):
        yield Outcome.undetermined("only the driver can tell how many MIG instances it shows")
        return
    yield TRUNCATED.warning(
        f"{MASK}={visibility.mask!r} seems to name {named} GPUs, but gives {seen}.",
        _evidence(visibility, host),
        *_fixes(visibility, environment),
    )


@check(ORDER)
def order(visibility: Visibility, environment: Environment) -> Verdicts:
    mask, gpus = visibility.mask, visibility.candidates
    mixed = len({gpu.name for gpu in gpus if gpu.name}) > 1
    by_bus = environment.get("CUDA_DEVICE_ORDER") == "PCI_BUS_ID"
    if not mixed or by_bus or (mask or "").startswith(("GPU-", "MIG-")) or not visibility.visible:
        return
    fix = Fix("make CUDA count as nvidia-smi does", [SetEnv("CUDA_DEVICE_ORDER", "PCI_BUS_ID")])
    meant = gpus if mask is None else [item.gpu for item in visibility.items if item.gpu]
    if not visibility.observed:
        yield Outcome.undetermined("the GPUs are mixed models, and CUDA did not show its order")
    elif swapped := [
        f"cuda:{logical} is {actual.label}, not {expected.label}."
        for logical, (actual, expected) in enumerate(zip(visibility.visible, meant))
        if actual and actual != expected
    ]:
        # With no mask nobody has chosen a card by number, and the fastest first is a fine default.
        yield ORDER.found(
            "info" if mask is None else "warning",
            "CUDA counts these mixed GPUs fastest first, unlike nvidia-smi.",
            swapped,
            fix,
        )
