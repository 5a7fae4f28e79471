"""The wordings that checks look for. Declaring them lets a large log be searched for them."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from functools import cache
from typing import NamedTuple

_LETTERS_AND_DIGITS = bytes(byte | 32 if bytes([byte]).isalnum() else 32 for byte in range(256))
_GAP_CHARACTERS = 300


class Sign(NamedTuple):
    """The wordings of one message, or a regular expression with the clues that lead to it."""

    phrases: tuple[str, ...]
    pattern: str = ""
    clues: tuple[str, ...] = ()  # in lower case


def sign(*phrases: str) -> Sign:
    """Declare the wordings of one message, at a module's top level.

    They are matched by their words, so case, punctuation and line breaks do not matter. `…` stands
    for a gap of up to 300 characters. One with other letters than ASCII's, such as Chinese, is
    matched within a line as it is written.
    """
    return Sign(phrases)


def pattern(expression: str, *clues: str) -> Sign:
    """Declare a regular expression for one line, at a module's top level.

    It is tried only on lines that contain one of the `clues`, in any case. They are plain text,
    which a large log can be searched for quickly.
    """
    if not clues:
        raise ValueError(f"the pattern {expression!r} needs at least one clue")
    return Sign((), expression, tuple(clue.lower() for clue in clues))


def patterns_of(sign: Sign) -> list[Sign]:
    """All of a sign that cannot be found by its ASCII words."""
    found = [sign] if sign.pattern else []
    for phrase in sign.phrases:
        if not is_in_words(phrase):
            pieces = [piece.strip() for piece in phrase.split("…")]
            expression = f".{{0,{_GAP_CHARACTERS}}}?".join(map(re.escape, pieces))
            found.append(pattern(f"(?i){expression}", max(pieces, key=len)))
    return found


@cache
def is_in_words(phrase: str) -> bool:
    return not any(char.isalpha() and not char.isascii() for char in phrase)


def blanked(data: bytes) -> bytes:
    """Lower case, with a blank for every byte that is no ASCII letter or digit."""
    return data.translate(_LETTERS_AND_DIGITS)


def words_of(text: str) -> list[bytes]:
    return blanked(text.encode("ascii", "replace")).split()


def spans(phrase: str, words: bytes) -> Iterator[tuple[int, int]]:
    """Where a phrase stands in `words`, which has one blank before and after each word."""
    first, *rest = _pieces(phrase)
    # A progress bar's last digit may run into a message's first word.
    first = first[1:] if first[1:2].isalpha() else first
    start = words.find(first)
    while start >= 0:
        end = _follow(rest, words, start + len(first) - 1)
        if end and not words[start - 1 : start + 1].isalpha():
            yield start, end
        start = words.find(first, start + 1)


@cache
def _pieces(phrase: str) -> tuple[bytes, ...]:
    return tuple(b" " + b" ".join(words_of(piece)) + b" " for piece in phrase.split("…"))


def _follow(pieces: Sequence[bytes], words: bytes, end: int) -> int | None:
    for piece in pieces:
        found = words.find(piece, end, end + _GAP_CHARACTERS + len(piece))
        if found < 0:
            return None
        end = found + len(piece) - 1
    return end
