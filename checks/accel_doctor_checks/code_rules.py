"""The rules on a script's use of devices, which `--script` and tickets both raise."""

from __future__ import annotations

from accel_doctor.api import Rule

MASK_SET_LATE = Rule(
    "code.mask-set-late",
    "The script sets CUDA_VISIBLE_DEVICES after CUDA has started",
    symptom="The job runs on GPU 0 whatever the script sets.",
    cause="The driver reads the variable once. torch.cuda.is_available() is enough to start it; "
    "`import torch` and torch.cuda.device_count() are not.",
    fix="Set it at the top of the script, or in the shell.",
    ignore_when="It is meant for a process that the script starts.",
    sources="torch/cuda/__init__.py.",
    explains=("visibility.invalid-ordinal",),
)
DATAPARALLEL_PRIMARY = Rule(
    "code.dataparallel-primary",
    "A DataParallel model is not on device_ids[0]",
    symptom='"module must have its parameters and buffers on device cuda:N (device_ids[0])".',
    cause="DataParallel copies the model from its first device, and .cuda() alone means cuda:0.",
    fix="Move the model to the first of device_ids.",
    sources="torch/nn/parallel/data_parallel.py.",
    listed_after=("code.mask-set-late",),
)
LOAD_WITHOUT_MAP_LOCATION = Rule(
    "code.load-without-map-location",
    "torch.load is called without map_location",
    symptom="Loading fails on a machine with fewer GPUs, or every rank fills GPU 0.",
    cause="Each tensor returns to the device that it was saved from.",
    fix='Pass map_location="cpu". load_state_dict then copies to the model\'s device.',
    ignore_when="The file was saved from the CPU. With a GPU here it is only info.",
    sources="torch/serialization.py.",
    listed_after=("code.mask-set-late",),
)
DEVICE_MISMATCH = Rule(
    "code.device-mismatch",
    "One operation gets tensors from two devices",
    symptom='"Expected all tensors to be on the same device", or "Input type and weight type '
    "should "
    'be the same".',
    cause="A tensor or a layer was left behind. x.to(device) returns a copy and leaves x alone, "
    "and "
    "layers in a plain list are not moved with their model. The environment is not at fault.",
    fix="Write x = x.to(device), and keep layers in nn.ModuleList and constants in buffers.",
    listed_after=("code.mask-set-late",),
)
DEVICE_ASSERT = Rule(
    "code.device-assert",
    "A kernel's assertion failed",
    symptom='"CUDA error: device-side assert triggered", often at an innocent line.',
    cause="A label, token id or index is out of range. Kernels run later than their calls, so "
    "the traceback points elsewhere. The environment is not at fault.",
    fix="Run with CUDA_LAUNCH_BLOCKING=1, or one batch on the CPU, to get the real line.",
    sources="torch's CUDA kernels, and its note on asynchronous execution.",
    listed_after=("code.device-mismatch", "code.mask-set-late"),
)
