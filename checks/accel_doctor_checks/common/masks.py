"""Reads a visibility variable as its author meant it."""

from __future__ import annotations

import re
import unicodedata

_MAX_RANGE = 64
MASK = "CUDA_VISIBLE_DEVICES"


def seems_to_name(mask: str) -> list[str]:
    """The devices that a person would read in this value."""
    text = unicodedata.normalize("NFKC", mask)
    text = re.sub(r"(?i)cuda:|[\"'“”‘’\[\](){}]", "", text)
    # The older names of MIG instances contain slashes.
    separator = "," if "MIG-GPU" in text else r"[\s,;、|/]+"
    named: list[str] = []
    for word in re.split(separator, text):
        if span := re.fullmatch(r"([0-9]{1,4})(?:[-~–:]|\.\.)([0-9]{1,4})", word):
            low, high = sorted(map(int, span.groups()))
            named += map(str, range(low, min(high, low + _MAX_RANGE) + 1))
        elif re.fullmatch(r"[0-9]{1,4}(\.[0-9]{1,4})+", word):
            named += (str(int(part)) for part in word.split("."))
        elif number := re.fullmatch(r"(\+?[0-9]{1,9}|-0)", word):
            named.append(str(int(number[1])))
        elif word and not re.fullmatch(r"-[0-9]+", word):  # -1 ends a list on purpose
            named.append(word)
    return list(dict.fromkeys(named))
