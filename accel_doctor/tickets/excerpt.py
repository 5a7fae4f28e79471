"""Keeps of a large log its start, its end, and the surroundings of each known message."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator

from accel_doctor.engine.signs import Sign, blanked, is_in_words, patterns_of, words_of
from accel_doctor.tickets.cleaning import COLOUR_CODES, cleaned
from accel_doctor.tickets.listings import Listings
from accel_doctor.tickets.waiting_lines import WaitingLines

_END_BYTES = 96 << 10
_BEFORE_BYTES, _AFTER_BYTES = 3 << 10, 9 << 10
_MOST_WINDOWS = 150
_WORDINGS_KEPT, _TRIED_IN_A_BLOCK = 4, 50
_LINES_TRIED_IN_A_BLOCK, _NEAR_BYTES = 200, 1000
_DIGITS, _HEX_DIGITS = b"0123456789", b"0123456789abcdef"


def excerpt(blocks: Iterable[str], signs: list[Sign]) -> str:
    """Linear in the log: a block is searched only for the signs whose words or clues it has."""
    finder, waiting, kept, tail = _Finder(signs), WaitingLines(), [], b""
    listings = Listings()
    for number, block in enumerate(blocks):
        block = re.sub(COLOUR_CODES, "", block) if "\x1b" in block else block
        data = tail[-_AFTER_BYTES:] + block.encode(errors="replace")
        windows = [(0, _END_BYTES)] if number == 0 else []
        windows += [(at - _BEFORE_BYTES, at + _AFTER_BYTES) for at in finder.phrases_in(data)]
        windows += [(at - _NEAR_BYTES, at + 3 * _NEAR_BYTES) for at in finder.patterns_in(data)]
        windows += [*waiting.spans_in(data), *listings.spans_in(data)]
        kept += [data[start:end] for start, end in _merged(windows)]
        tail = (tail + block[-_END_BYTES:].encode(errors="replace"))[-_END_BYTES:]
    return b"\n".join([*kept, tail]).decode(errors="replace")


def _merged(windows: list[tuple[int, int]]) -> list[tuple[int, int]]:
    merged: list[tuple[int, int]] = []
    for start, end in sorted(windows):
        if merged and start <= merged[-1][1]:
            merged[-1] = merged[-1][0], max(end, merged[-1][1])
        else:
            merged.append((max(start, 0), end))
    return merged


class _Finder:
    """Tells where a phrase or a pattern stands in a wording that has not been kept yet."""

    def __init__(self, signs: list[Sign]) -> None:
        phrases = {phrase for sign in signs for phrase in sign.phrases if is_in_words(phrase)}
        self._patterns = list(dict.fromkeys(p for sign in signs for p in patterns_of(sign)))
        self._needs = {phrase: set(words_of(phrase)) for phrase in sorted(phrases)}
        self._seen: dict[str, set[bytes]] = {}
        self._windows = 0

    def _wants_more(self, name: str) -> bool:
        most = _WORDINGS_KEPT if self._windows < _MOST_WINDOWS else 1
        return len(self._seen.setdefault(name, set())) < most

    def _keeps(self, name: str, line: bytes) -> bool:
        shape = line.translate(None, _DIGITS)
        if shape in self._seen[name] or not self._wants_more(name):
            return False
        self._seen[name].add(shape)
        return True

    def patterns_in(self, data: bytes) -> Iterator[int]:
        data = b"\n%b\n" % data.replace(b"\r", b"\n")
        # Most of a long log repeats a few lines with other numbers, so one of each is searched.
        by_shape = dict(zip(data.translate(None, _HEX_DIGITS).split(b"\n"), data.split(b"\n")))
        distinct = b"\n%b\n" % b"\n".join(by_shape.values())
        lowered = distinct.lower()
        vocabulary = b" ".join(set(blanked(distinct).split()))
        for declared in self._patterns:
            name = declared.pattern
            for clue in declared.clues:
                if not self._wants_more(name) or not all(w in vocabulary for w in words_of(clue)):
                    continue
                for line in _lines_with(clue.encode(), distinct, lowered):
                    text = cleaned(line.decode(errors="replace"))
                    if re.search(declared.pattern, text, re.M) and self._keeps(name, line):
                        yield data.find(line)

    def phrases_in(self, data: bytes) -> Iterator[int]:
        blank = blanked(data)
        words = set(blank.split())
        for phrase, needs in self._needs.items():
            if not self._wants_more(phrase) or not needs <= words:
                continue
            longest = max((words_of(piece) for piece in phrase.split("…")), key=len)
            anchor = b" {1,200}".join(longest)
            for match, _ in zip(re.finditer(anchor, blank), range(_TRIED_IN_A_BLOCK)):
                line = data[match.start() : match.end() + 100].partition(b"\n")[0]
                if self._keeps(phrase, line):
                    self._windows += 1
                    yield match.start()


def _lines_with(clue: bytes, data: bytes, lowered: bytes) -> Iterator[bytes]:
    """The last lines that have the clue, with their line ends. Of a long one, the part near it."""
    end = len(data)
    for _ in range(_LINES_TRIED_IN_A_BLOCK):
        if (at := lowered.rfind(clue, 0, end)) < 0:
            return
        end = max(data.rfind(b"\n", 0, at), at - _NEAR_BYTES)
        yield data[end : min(data.find(b"\n", at) + 1, at + _NEAR_BYTES)]
