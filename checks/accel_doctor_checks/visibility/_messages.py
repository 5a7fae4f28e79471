"""What a log tells of the number of GPUs."""

from __future__ import annotations

from accel_doctor.facts.devices import Device

ANY_MACHINE = tuple(map(Device, range(64)))
COUNT = r"(?:Detected (?=\d+ CUDA)|device_count\(\)\W{1,6}(?:is )?)(\d{1,2})\b"
