"""Reads a file of this package, on disk or in a zipapp, without the cost of importlib.resources."""

from __future__ import annotations

import os
from typing import Any

import accel_doctor


def resource(name: str) -> str:
    loader: Any = accel_doctor.__loader__
    path = os.path.join(os.path.dirname(accel_doctor.__file__), *name.split("/"))
    return bytes(loader.get_data(path)).decode()
