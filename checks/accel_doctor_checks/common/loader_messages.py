"""What the dynamic loader says when a library fails."""

from __future__ import annotations

from accel_doctor.api import sign

NOT_FOUND = sign(
    "cannot open shared object file",
    "not found in the system path",
    "is not found or cannot be loaded",
    "Could not load dynamic library",
    "Could not load library",
    "Could not locate",
    "Could not find 'cudnn64",
    "Unable to load any of",
    "third-party dynamic library … is not configured correctly",
    "Failed to find dynamic library",
    "Could not find module … dll",
    "dll … is missing",
    "Couldn't open CUDA library",
)
SYMBOL = sign("undefined symbol", "not defined in file … with link time reference")
