"""The rules on drivers, devices and masks. Each vendor's checks raise them in its own terms."""

from __future__ import annotations

from accel_doctor.api import Rule
from accel_doctor_checks.common.symptoms import OF_AN_UNUSABLE_DEVICE

PERMISSION = Rule(
    "device.permission",
    "This user may not open the device nodes",
    symptom='"Insufficient Permissions" from nvidia-smi, or a job that works only as root.',
    cause="The nodes in /dev belong to a group that you are not in, or a scheduler's cgroup keeps "
    "you from GPUs that you did not ask for.",
    fix="Join the nodes' group and log in again, or ask the scheduler for a GPU.",
    sources="NVIDIA's nvml.h and cuda.h.",
    explains=OF_AN_UNUSABLE_DEVICE,
)
LOST = Rule(
    "device.lost",
    "A device has dropped out",
    symptom='"Unable to determine the device handle", "GPU is lost", or one GPU fewer than before.',
    cause="The card fell off the PCIe bus or hit a fatal fault. Power, heat and a loose riser are "
    "the usual reasons.",
    fix="Reboot the host. Until then, select the other GPUs by UUID, since indices can shift.",
    sources="NVIDIA's nvml.h and Xid catalogue.",
    explains=(*OF_AN_UNUSABLE_DEVICE, "device.xid"),
)
COMPUTE_MODE = Rule(
    "device.compute-mode",
    "The GPU's compute mode lets no new job start",
    symptom='"CUDA-capable device(s) is/are busy or unavailable" at the first tensor.',
    cause="The mode is Prohibited, or it is Exclusive_Process and a process has the GPU.",
    fix="Choose another GPU, or have the mode set to Default.",
    ignore_when="The process is your own job, or an MPS server. So that case is only info.",
    sources="NVIDIA's nvml.h and cuda.h.",
    explains=("torch.smoke-failed",),
    listed_after=("device.lost", "device.permission"),
)
XID = Rule(
    "device.xid",
    "The driver logged a GPU fault",
    symptom="A job died with an unspecified launch failure, an ECC error or a hang.",
    cause="An Xid is the driver's record of a fault. Some are a job's own bug, and some mean that "
    "the GPU needs a reset. Only the second kind, within a day, is a warning.",
    fix="`accel-doctor explain xid N` gives the action for each code.",
    ignore_when="The GPU was reset since, and works.",
    sources="NVIDIA's Xid catalogue, as carried by leptonai/gpud.",
)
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
TOO_FEW = Rule(
    "device.too-few",
    "Fewer devices are usable than the job or --expect-devices asks for",
    symptom='"invalid device ordinal" on the higher ranks, or a job that waits for a missing one.',
    cause="A mask, a scheduler or a container hides some, or a card has failed.",
    fix="Mend the finding above it, if there is one. Otherwise compare with the PCI bus.",
    ignore_when="The expected number is wrong for this node.",
    listed_after=("device", "visibility", "python", "cuda", "cudnn", "torch"),
)
