"""The rules on checkpoints, which files and tickets both raise."""

from __future__ import annotations

from accel_doctor.api import Rule

CORRUPT = Rule(
    "checkpoint.corrupt",
    "The file is not a whole checkpoint",
    symptom='"failed finding central directory", "Ran out of input", "invalid load key", or a '
    'misleading "Weights only load failed".',
    cause="A save, copy or download was cut short or restarted, Git LFS left its pointer, or a web "
    "page was saved in its place. Only --verify reads the tensors' bytes.",
    fix="Fetch it again. Save to a temporary name, from one rank, and rename it afterwards.",
    sources="torch/serialization.py; measured with torch 2.13.",
    listed_after=("checkpoint.weights-only",),
)
DEVICE_UNAVAILABLE = Rule(
    "checkpoint.device-unavailable",
    "A checkpoint was saved on a device that is absent, hidden or too full",
    symptom='"Attempting to deserialize object on a CUDA device", or out of memory in torch.load.',
    cause="Each tensor is restored to the device that it was saved from, before any model sees it. "
    'model.to("cpu") does not affect torch.load.',
    fix='Pass map_location="cpu", or write a copy with `accel-doctor checkpoint FILE --write OUT`.',
    ignore_when="Your code already passes map_location.",
    explains=("visibility.invalid-ordinal", "memory.workload-too-large", "memory.held-by-others"),
    sources="torch/serialization.py; measured with torch 2.13.",
    listed_after=("checkpoint.key-prefix", "checkpoint.weights-only"),
)
KEY_PREFIX = Rule(
    "checkpoint.key-prefix",
    "A state dict's keys carry a wrapper's prefix",
    symptom='"Missing key(s) in state_dict", and the same keys as unexpected with "module." or '
    '"_orig_mod." in them. With strict=False nothing is loaded, silently.',
    cause="It was saved from DataParallel, DistributedDataParallel or torch.compile. The popular "
    "k[7:] corrupts keys that have no prefix, and building a new dict drops its _metadata.",
    fix="Write a copy with `accel-doctor checkpoint FILE --write OUT`, and load it before "
    "wrapping.",
    ignore_when="You load it into a model that is wrapped the same way, or the model's only child "
    "is really named `module`: the keys cannot tell.",
    sources="torch/serialization.py; measured with torch 2.13.",
    listed_after=("checkpoint.weights-only",),
)
WEIGHTS_ONLY = Rule(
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
