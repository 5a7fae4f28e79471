"""The rules on drivers, devices and masks. Each vendor's checks raise them in its own terms."""

from __future__ import annotations

from accel_doctor.api import Rule
from accel_doctor_checks.common.symptoms import OF_AN_UNUSABLE_DEVICE

UNRESPONSIVE = Rule(
    "driver.unresponsive",
    "A driver call hung or crashed",
    symptom="nvidia-smi or torch.cuda.is_available() never returns, or dies with a signal.",
    cause="A GPU or its firmware is wedged, and every caller waits on it inside the kernel. Such a "
    "process can survive SIGKILL.",
    fix="Try once with a longer --timeout. If it still does not answer, read the kernel log for "
    "Xid lines, then reset the GPU or reboot.",
    ignore_when="It answers with more time. With many GPUs and no persistence mode, the first call "
    "can take over 25 seconds; `nvidia-smi -pm 1` cures that.",
    sources="leptonai/gpud, on callers left in state D; Azure/AgentBaker#2829.",
    explains=OF_AN_UNUSABLE_DEVICE,
    listed_after=("device.lost",),
)
NOT_LOADED = Rule(
    "driver.not-loaded",
    "A card is present, but its driver is not",
    symptom='"Found no NVIDIA driver on your system", or nvidia-smi "couldn\'t communicate with '
    'the NVIDIA driver".',
    cause="The driver was never installed, was not rebuilt for a new kernel, is refused by Secure "
    "Boot, lost the card to nouveau, or lacks its libraries or has them off the loader path. The "
    "CUDA in pip's torch is no driver.",
    fix="Load the module if it is on disk; otherwise install the driver and reboot. In a container "
    "this is done on the host, under WSL in Windows, and on a Jetson by JetPack.",
    ignore_when="You do not mean to compute on this card.",
    sources="NVIDIA's nvml.h and cuda.h.",
    explains=OF_AN_UNUSABLE_DEVICE,
    listed_after=(
        "driver.stub-library",
        "driver.version-mismatch",
        "driver.unresponsive",
        "container",
        "device.lost",
        "device.permission",
    ),
)
VERSION_MISMATCH = Rule(
    "driver.version-mismatch",
    "The kernel module and the driver's libraries differ",
    symptom='"Failed to initialize NVML: Driver/library version mismatch", or CUDA error 803.',
    cause="The driver's packages were upgraded, often unattended, while the old module stayed "
    "loaded. Less often, a copy of another driver's library is on the loader path.",
    fix="Reboot, or take the stray copy off the path. In a container, remove driver packages from "
    "the image: the runtime supplies the host's.",
    sources="NVIDIA's nvml.h and cuda.h.",
    explains=OF_AN_UNUSABLE_DEVICE,
)
COMPAT_LIBRARY = Rule(
    "driver.compat-library",
    "A forward-compatibility libcuda loads where it cannot work",
    symptom="CUDA error 803 or 804, while nvidia-smi works.",
    cause="A cuda-compat package supplies its own libcuda. That fails when it is older than the "
    "kernel driver (803), or when the GPU is not a data-centre model (804).",
    fix="Take the compat folder off LD_LIBRARY_PATH, or out of /etc/ld.so.conf.d.",
    sources="NVIDIA's CUDA forward-compatibility guide.",
    explains=OF_AN_UNUSABLE_DEVICE,
)
STUB_LIBRARY = Rule(
    "driver.stub-library",
    "A toolkit's stub loads in place of the driver",
    symptom='CUDA error 34, "CUDA driver is a stub library".',
    cause="The toolkit's stubs folder holds empty libraries for linking. It was left on the loader "
    "path, usually after a build.",
    fix="Take the stubs folder off LD_LIBRARY_PATH, or remove the link to it.",
    sources="NVIDIA's nvml.h and cuda.h.",
    explains=OF_AN_UNUSABLE_DEVICE,
)
FABRIC_MANAGER = Rule(
    "driver.fabric-manager",
    "The NVSwitch fabric is not ready",
    symptom='CUDA error 802, "system not yet initialized", while nvidia-smi works.',
    cause="On HGX and DGX hosts CUDA waits for nvidia-fabricmanager, which must run at exactly the "
    "driver's version.",
    fix="Install the fabric manager of the driver's version on the host, and start it. A "
    "virtual machine that has no NVSwitch on its bus needs it on the hypervisor.",
    sources="dstackai/dstack#2348; leptonai/gpud; NVIDIA/gpu-operator#610.",
    explains=OF_AN_UNUSABLE_DEVICE,
    listed_after=("driver", "container", "device.lost", "device.permission"),
)
INIT_FAILED = Rule(
    "driver.init-failed",
    "CUDA does not start, for no more specific reason",
    symptom='"CUDA unknown error" or "CUDA driver initialization failed", often while '
    "nvidia-smi works.",
    cause="Most often nvidia_uvm is missing, or stale after a suspend. Others: MIG is on with no "
    "instance, the compute mode forbids it, or the MPS daemon is gone.",
    fix="Follow the fix for the code shown, and reboot only if that fails.",
    sources="NVIDIA's nvml.h and cuda.h.",
    explains=OF_AN_UNUSABLE_DEVICE[1:],
    last_resort=True,
)
NO_CONTAINER_DEVICE = Rule(
    "container.no-device",
    "This container was not given the host's accelerators",
    symptom="The host has GPUs, but inside there is no nvidia-smi, no libcuda or no device node.",
    cause="A container gets GPUs only on request, through the vendor's container toolkit. A "
    "running one can also lose them when systemd reloads on the host. GKE and Colab put the "
    "driver's libraries in a folder that has to be on LD_LIBRARY_PATH.",
    fix="Start it again with the GPU option, or add that folder. Never install a driver inside the "
    "image.",
    ignore_when="The container is meant to run on the CPU.",
    sources="NVIDIA/nvidia-container-toolkit, and its issue 48.",
    explains=OF_AN_UNUSABLE_DEVICE,
)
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
