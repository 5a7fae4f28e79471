"""Recognises accel-doctor's own terminal and Markdown output in a ticket.

It names every fault that was looked for, so read as a log it would show them all. It counts for the
findings that it shows, and for nothing else.
"""

from __future__ import annotations

import re
from collections.abc import Iterator

from accel_doctor.engine.model import Json
from accel_doctor.tickets.cleaning import COLOUR_CODES, unquoted

_ID = r"[a-z][\w-]{0,40}\.[\w.-]{1,60}"
_HEADING = rf"(?:### (error|warning|info): `({_ID})`|(error|warning|info) ({_ID}))(?: \((.*)\))?"
_CHECK_ROW = (
    rf"(?:\| )?(?:(?:passed|failed|not-applicable|undetermined) {_ID}|{_ID} \| [a-z-]+ \|)(?: .*)?"
)
_TITLE = r"## accel-doctor: \w+"
_TALLY = (
    r"(?:No problems found|Nothing could be checked|\d+ errors?|\d+ warnings?)(?:, \d+ [a-z ]+)*"
    r"(?:\.(?: Add.*| More: accel-doctor explain \S+)?|,(?: \d+)?)"  # a narrow screen wraps it
)
# The first line of `run`, `ps`, `checkpoint` and `triage`.
_HEADER = (
    r"Python 3\.\d+\.\d+ (?:/|[A-Za-z]:\\).*|(?:.* )?(?:linux|windows|darwin) \w+(?: \(\w+\))?|"
    r"Device Name Total Used Reserved .*|The ticket shows .*"
)


def split_own_output(text: str) -> tuple[str, list[Json] | None]:
    """The rest of the text, and the findings shown. None where there is no such output."""
    if not re.search(
        r"accel-doctor|checks? passed|could be checked|(?:Fix|Or):|not-applicable", text
    ):
        return text, None
    raw = text.splitlines()
    lines = [" ".join(unquoted(re.sub(COLOUR_CODES, "", line)).split()) for line in raw]
    own = {number for block in _blocks(lines) for number in block}
    if not own:
        return text, None
    headings = filter(None, (re.fullmatch(_HEADING, lines[number]) for number in sorted(own)))
    shown = {
        found[2] or found[4]: found[1] or found[3]
        for found in headings
        if "ignored" not in (found[5] or "")
    }
    rest = "\n".join(line for number, line in enumerate(raw) if number not in own)
    return rest, [{"id": id_, "severity": severity} for id_, severity in shown.items()]


def _blocks(lines: list[str]) -> Iterator[range]:
    header, number = None, 0
    while number < len(lines):
        line, end = lines[number], None
        if re.fullmatch(_TITLE, line) or (line.startswith("###") and re.fullmatch(_HEADING, line)):
            header, end = None, _markdown_end(lines, number)
        elif re.fullmatch(_TALLY, line) and ("check" in line or "accel-doctor" in line):
            end = number + 1
        elif re.fullmatch(_CHECK_ROW, line) or _starts_a_finding(lines, number):
            end = _paragraph_end(lines, number)
        elif header is None and re.fullmatch(_HEADER, line):
            header = number
        elif re.search(r"Traceback \(most|\wError:|^\S*\$ ", line):
            header = None  # we print none of these above our findings
        if end:
            yield range(number if header is None else header, end)
            header = None
        number = end or number + 1


def _starts_a_finding(lines: list[str], number: int) -> bool:
    """A log may have a line such as `error app.main` too, but no fix or tally of ours after it."""
    after = lines[number + 1 : number + 400]
    return bool(re.fullmatch(_HEADING, lines[number])) and any(
        line.startswith("Fix: ") or re.fullmatch(_TALLY, line) for line in after
    )


def _paragraph_end(lines: list[str], start: int) -> int:
    return next((n for n in range(start, len(lines)) if not lines[n]), len(lines))


def _markdown_end(lines: list[str], start: int) -> int:
    """It ends with its table of checks. A reply has none, and ends with its last finding."""
    end, fence, expects_summary = start + 1, "", False
    for number in range(start, len(lines)):
        line = lines[number]
        if fence:
            fence, end = "" if line == fence else fence, number + 1
        elif line == "</details>":
            return number + 1
        elif number > start and re.fullmatch(_TITLE, line):
            break
        elif (opening := re.match("`{3,}", line)) and not any(lines[end:number]):
            fence = opening[0]
        elif line and (expects_summary or _is_our_markdown(line)):
            end, expects_summary = number + 1, line.startswith("###")
    return end


def _is_our_markdown(line: str) -> bool:
    return bool(re.match(r"\*\*(?:Fix|Or):\*\*|<details><summary>All", line)) or any(
        re.fullmatch(pattern, line) for pattern in (_HEADING, _CHECK_ROW, _TALLY)
    )
