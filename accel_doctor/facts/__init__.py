"""The typed facts that checks ask for. Named tuples: they cost start-up a fifth of dataclasses.

Each can be imported from here, or with its full type from its own module.
"""

from __future__ import annotations

import pkgutil
from importlib import import_module
from typing import Any


def __getattr__(name: str) -> Any:
    if name[:1].isupper():
        for module in pkgutil.iter_modules(__path__):
            fact = getattr(import_module(f"{__name__}.{module.name}"), name, None)
            if fact is not None and getattr(fact, "__module__", "").startswith(__name__):
                return fact
    raise AttributeError(f"there is no fact named {name!r}")
