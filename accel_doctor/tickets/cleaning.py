"""Undoes what terminals, launchers, mail and web forms do to text."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Collection, Iterator

from accel_doctor.engine.signs import Sign
from accel_doctor.facts.tickets import Ticket, with_rank
from accel_doctor.knowledge.variables import KNOWN_NAME, SECRET_WORDS, is_known

COLOUR_CODES = r"[\x1b␛\ufffd]\[[0-9;?]{0,30}[A-Za-z]|\x1b\][^\x07\n]{0,200}\x07|\[[0-9;]{1,12}m"
_LOOKALIKES = {
    **dict.fromkeys(map(ord, "\ufeff\u200b\u200e\u200f\u2060"), None),
    **dict.fromkeys(map(ord, "│┃"), "|"),
    **str.maketrans("：‘’“”", ":''\"\""),
}
_TIME = r"\d\d:\d\d:\d\d(?:[.,]\d{1,9})?"
_PREFIXES = (
    r">+",
    r"`{3,}\w{0,12}|~{3,}",
    r"\[(?:rank|default|worker|node) ?\d+\]:?",  # torchrun
    r"\[\d+,\d+\]<std\w+>:",  # mpirun
    r"\d{1,8}: ",  # srun --label
    r"[A-Za-z][\w.-]{0,40}[-_]\d+ \|(?= |$)",  # docker compose
    r"(?:node|worker|host|gpu|cn)-?\d+: ",  # pdsh and ClusterShell
    r"\([\w.]{0,60} ?pid=\d+[^)]{0,60}\)",  # Ray and vLLM
    rf"(?:INFO|WARNING|ERROR) \d\d-\d\d {_TIME} (?:\[?[\w./]{{1,80}}:\d+\])?",
    rf"[A-Z][a-z]{{2}} \d\d? {_TIME} \S+ [^\s:]+:",  # syslog
    rf"\[?(?:\d{{4}}[-/]\d\d[-/]\d\d[T ])?{_TIME}(?:Z|[+-]\d\d:?\d\d)?\]?:?(?: std\w+ [FP])?",
    r"#\d+ \d+\.\d+ ",  # docker build
)
_PREFIX = re.compile(rf"(?:(?:{'|'.join(_PREFIXES)}) ?){{0,12}}")
_RANKS = (r"\[rank ?(\d{1,8})\]", r"\[\d+,(\d{1,8})\]<|\[default(\d{1,8})\]|^[> ]*(\d{1,8}): ")
_LINE_CHARACTERS = 1000
_REPEATS_KEPT = 40
_NO_DIGITS = dict.fromkeys(map(ord, "0123456789"))
# Other lines are nobody's business, and do not reach a report.
_RELEVANT = re.compile(
    r"cud[an]|nvi|nvcc|nvml|nvrm|[gx]pu|\bnpu|rocm|hip|amd|radeon|ascend|intel|apple|driver|"
    r"device|card|"
    r"[rg]tx|tesla|titan|quadro|\b[abhklmptv]\d{1,3}[gs]?\b|\b[1-5]0[5-9]0|sm_\d|stubs|compat|"
    r"\brx ?\d|\barc\b|instinct|gfx\d|\bmi\d|910b|"
    r"torch|paddle|jax|tensor|numpy|python|conda|pip|xformers|flash|mmcv|vllm|version|name:|"
    r"error|exception|traceback|file \"|\.py\b|\.so\b|\.dll|key|module\.|_orig_mod|"
    r"[gm]i?b\b|\dg/|worker|loader|fork|process|memory|shm|kill|ctrl|crash|interrupt|shut|stop|"
    r"jetson|jetpack|tegra|\borin\b|aarch64|secureboot|powershell|\$env:|debian|podman|apptainer|singularity|"
    r"docker|container|kube|slurm|wsl|windows|linux|ubuntu|centos|mac|[a-z]:\\|@[0-9a-f]{12}|"
    rf"""\b(?i:{KNOWN_NAME})(?:=|['"]\]? ?[=:])|"""
    r"显卡|驱动|内存|显存|容器|[块张]卡|页面文件|中断|"
    r"^\W*(?:true|false|none|\d[\w.+]*)\W*$|\d\.\d+\+|"  # what a prompt answered
    r"[|{}]|[+=]-?-?[-=]{3}|/dev/|\d{4}:\w\w:\w\w\.\d|\d%|"
    r"(?:total|used|number|usage|mem|memsize) ?:"
)
_ASSIGNMENT = r"""\b([A-Z][A-Z0-9_]{2,60})=("[^"\n]*"|'[^'\n]*'|\S+)"""
# What follows the first "=" in a comparison, or in a requirement of pip or of conda.
_COMPARED_VALUE = r"=.*|\d{1,4}(?:\.(?:\d{1,4}|\*)){1,2}(?:(?:[+=,]|a\d|b\d|rc|\.post|\.dev).*)?\W*"


def cleaned(text: str, keep_ranks: bool = False, rank: int | None = None) -> str:
    """With `keep_ranks`, a line keeps the rank that it names, or else gets the given one."""
    text = re.sub(COLOUR_CODES, "", text).translate(_LOOKALIKES)
    if re.search(r"&(?:gt|lt|quot|nbsp|amp|#x?[\da-f]+);", text):
        from html import unescape

        text = unescape(text)
    pieces = (piece for line in text.splitlines() for piece in _pieces(line))
    if not keep_ranks:
        return "\n".join(piece for _, piece in pieces)
    return "\n".join(with_rank(piece, _rank_in(prefix, rank)) for prefix, piece in pieces)


def _rank_in(prefix: str, default: int | None) -> int | None:
    found = (
        next(filter(None, (re.search(rank, prefix) for rank in _RANKS)), None) if prefix else None
    )
    return int(found[found.lastindex or 1]) if found else default


def unquoted(text: str) -> str:
    """Only what a mail or a web form adds, which leaves a JSON document as it was."""
    return re.sub(r"(?m)^(?:>[ \t]?)+", "", text.replace("\xa0", " "))


def _pieces(line: str) -> Iterator[tuple[str, str]]:
    """Each part of a line, after the prefixes that were taken off it."""
    # A traceback inside a JSON log or a repr has its line ends written out.
    for part in line.split("\\n") if re.search(r"\\n +File ", line) else [line]:
        part = " ".join(part.split())
        prefix = found[0] if (found := _PREFIX.match(part)) else ""
        part, start = part[len(prefix) :], 0
        while start < len(part):
            end = start + _LINE_CHARACTERS
            if end < len(part):
                end = part.rfind(" ", start, end) + 1 or end
            yield prefix, part[start:end].strip()
            start = end


def without_unknown_variables(text: str) -> str:
    """Drops the value of each variable that is not in our table. `MMCV==2.2.0` is no variable."""

    def replaced(match: re.Match[str]) -> str:
        name, value = match.groups()
        if is_known(name):
            return match[0]
        if re.fullmatch(_COMPARED_VALUE, value) and not re.search(SECRET_WORDS, name):
            return match[0]
        return f"{name}=<dropped>"

    return re.sub(_ASSIGNMENT, replaced, text)


def relevant(text: str, signs: list[Sign], needed: Collection[int] = ()) -> str:
    """The lines of a cleaned text that can bear on a diagnosis, without other variables' values."""
    ticket, seen, kept = Ticket(text), Counter[str](), []
    signed = {number for sign in signs for place in ticket.places(sign) for number in place}
    for number, line in enumerate(ticket.lines):
        if number in needed or number in signed or _RELEVANT.search(line.lower()):
            shape = line.translate(_NO_DIGITS)
            seen[shape] += 1
            is_in_a_table = "|" in line or line.startswith("+-")
            if seen[shape] <= _REPEATS_KEPT or is_in_a_table or number in needed:
                kept.append(with_rank(line, ticket.ranks.get(number)))
    return without_unknown_variables("\n".join(kept))
