"""`explain CUDA_VISIBLE_DEVICES`: the rules, then their effect on this shell's value."""

from __future__ import annotations

from collections.abc import Iterator

from accel_doctor.api import Section, SetEnv, shown_commands, topic
from accel_doctor.facts.devices import Device
from accel_doctor.facts.host import Environment, Host
from accel_doctor.facts.nvidia import MaskItem, Visibility
from accel_doctor_checks.common.masks import MASK

_RULES = (
    f"{MASK} chooses the GPUs that a process sees, and numbers them again from cuda:0.",
    "- Unset shows every GPU. Empty or -1 shows none.",
    "- Items are indices or GPU- UUIDs, not both, with plain commas. Order counts: with 2,1, "
    "cuda:0 is GPU 2.",
    "- The first bad item silently ends the list. A repeated item voids all of it.",
    "- There are no ranges: 0-3 is GPU 0 alone. Quotes that reach the value make it invalid.",
    "- Indices match nvidia-smi's on identical GPUs, or with CUDA_DEVICE_ORDER=PCI_BUS_ID.",
    "- It is read once, when CUDA starts. nvidia-smi ignores it.",
)
_EXAMPLE_GPUS = tuple(Device(number) for number in range(4))
_EXAMPLE = Visibility(
    "2,0,7,1",
    (
        MaskItem("2", _EXAMPLE_GPUS[2]),
        MaskItem("0", _EXAMPLE_GPUS[0]),
        MaskItem("7", None, "there is no index 7"),
        MaskItem("1", None, "it follows an item that ends the list"),
    ),
    _EXAMPLE_GPUS,
    (_EXAMPLE_GPUS[2], _EXAMPLE_GPUS[0]),
    observed=False,
)


@topic(MASK)
def mask(
    name: str, host: Host, environment: Environment, visibility: Visibility | None
) -> Iterator[Section]:
    yield Section(_RULES)
    value = environment.get(MASK)
    here = f"Here it is {'not set' if value is None else repr(value)}"
    if visibility:
        source = "as the driver reports"
        if not visibility.observed:
            source = "predicted, since CUDA does not start"
        yield _effect(f"{here}. The effect, {source}:", visibility)
    else:
        yield _effect(
            f"{here}, and no GPU answers. For example, {_EXAMPLE.mask} on four GPUs:", _EXAMPLE
        )
    if environment.in_slurm_job:
        yield Section(["Slurm sets it for this job. Leave it alone, and choose with --gres=gpu:N."])
    else:
        yield _how_to_set("0" if visibility and len(visibility.candidates) < 2 else "0,1", host)


def _how_to_set(choice: str, host: Host) -> Section:
    if host.windows:
        for_one_command, permanently = [], f'setx {MASK} "{choice}"'
    else:
        profile = "~/.zshrc" if host.system == "darwin" else "~/.bashrc"
        for_one_command = ["For one command:", f"  {MASK}={choice} python train.py"]
        permanently = f"echo 'export {MASK}={choice}' >> {profile}"
    return Section(
        [
            *for_one_command,
            "For this shell:",
            *shown_commands([SetEnv(MASK, choice)], host.shells),
            "Permanently:",
            f"  {permanently}",
            "From Python, before the first use of CUDA:",
            f'  import os; os.environ["{MASK}"] = "{choice}"',
        ]
    )


def _effect(heading: str, visibility: Visibility) -> Section:
    kept = [item for item in visibility.items if item.gpu]
    rows = []
    for logical, gpu in enumerate(visibility.visible):
        item = kept[logical] if logical < len(kept) else MaskItem("", gpu)
        card = gpu.label if gpu else "unknown: CUDA counts the fastest first"
        rows.append([repr(item.text) if item.text else "-", f"cuda:{logical}", card, item.note])
    for item in visibility.items[len(visibility.visible) :]:
        rows.append([repr(item.text), "dropped", "-", item.note or "the driver does not show it"])
    if None not in visibility.visible:
        hidden = (gpu for gpu in visibility.candidates if gpu not in visibility.visible)
        rows += (["-", "hidden", gpu.label, ""] for gpu in hidden)
    return Section([heading], ["Item", "Seen as", "Physical card", "Note"], rows)
