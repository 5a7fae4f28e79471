"""The rules on drivers, devices and masks. Each vendor's checks raise them in its own terms."""

from __future__ import annotations

from accel_doctor.api import Rule
from accel_doctor_checks.common.symptoms import OF_AN_UNUSABLE_DEVICE

HIDES_ALL = Rule(
    "visibility.hides-all",
    "A visibility variable hides every device",
    symptom='torch.cuda.is_available() is False, or "No CUDA GPUs are available", while '
    "nvidia-smi works.",
    cause="The mask is empty, starts with an item that selects nothing, or repeats an item.",
    fix="Correct or unset the variable. In a Slurm job, ask for GPUs instead of setting it.",
    ignore_when="You set it to an empty value or -1 in order to run on the CPU.",
    sources="CUDA Programming Guide, environment variables; torch's own parser.",
    explains=OF_AN_UNUSABLE_DEVICE,
    listed_after=("torch.cpu-build", "torch.wrong-vendor"),
)
TRUNCATED = Rule(
    "visibility.truncated",
    "A mask selects fewer devices than it seems to name",
    symptom='Fewer GPUs than expected, or "invalid device ordinal" on the higher ranks.',
    cause="The driver reads digits up to a plain comma and stops at the first bad item, silently. "
    "So 0-3, 0 1 and a full-width comma all give GPU 0 alone.",
    fix="Write valid indices with plain commas between them.",
    ignore_when="One script serves machines with different numbers of GPUs.",
    sources="CUDA Programming Guide, environment variables; torch's own parser.",
    explains=("device.too-few", "visibility.invalid-ordinal"),
)
ORDER = Rule(
    "visibility.order",
    "CUDA numbers the GPUs differently from nvidia-smi",
    symptom="The job runs on another card than the one that you chose.",
    cause="CUDA counts the fastest GPU first, and nvidia-smi counts by PCI bus. With mixed models "
    "the two differ.",
    fix="Set CUDA_DEVICE_ORDER=PCI_BUS_ID, or select by UUID.",
    ignore_when="You chose the indices in CUDA's order on purpose.",
    sources="CUDA Programming Guide, environment variables; Slurm's GRES guide.",
    listed_after=("visibility.truncated",),
)
CONFLICT = Rule(
    "visibility.conflict",
    "Two visibility variables select different devices",
    symptom="The job runs on other cards than you chose, or frameworks disagree about them.",
    cause="On Kunlunxin both XPU_VISIBLE_DEVICES and CUDA_VISIBLE_DEVICES select cards, and "
    "which one wins is not documented.",
    fix="Give both the same value.",
    ignore_when="You have seen that your framework picks the cards that you mean.",
    sources="baidu/vLLM-Kunlun; PaddlePaddle's xpu_info.cc.",
    listed_after=("visibility",),
)
