"""The system, the variables and the kernel log in a ticket."""

from __future__ import annotations

import re

from accel_doctor.api import Json, Sign, parser, pattern, sign
from accel_doctor.facts.host import Environment, Host
from accel_doctor.facts.nvidia import KernelLog, PastedKernelLog
from accel_doctor.facts.tickets import Ticket
from accel_doctor.knowledge.variables import KNOWN_NAME
from accel_doctor.parsers import kernel_log

# These mark the lines that a long log's excerpt has to keep.
VARIABLES = sign("VISIBLE_DEVICES", "CUDA_DEVICE_ORDER", "LD_LIBRARY_PATH", "CUDA_HOME")
KERNEL_LOG = sign("NVRM: Xid")
# Error messages suggest settings, as in "consider passing CUDA_LAUNCH_BLOCKING=1".
_NOT_ADVICE = r"(?<!consider passing )(?<!try setting )(?<!\(run with )"
_ASSIGNMENT = (
    rf"""(?P<cmd>\b(?i:set) )?\b{_NOT_ADVICE}(?P<name>{KNOWN_NAME})"""
    r"""(?:['"]\] ?[=:] ?|['"]?: ?| = |=)(?!=)"""
    r"""(?P<value>"[^"\n]*"|'[^'\n]*'|[^\s"'`]*(?:(?<=[\d,，]) \d\b,?)*)"""
)
_ECHO = rf"echo \"?[$%]\{{?({KNOWN_NAME})\W*\n([^\s$]+)$"
WINDOWS = pattern(
    r"\b[A-Za-z]:\\|\bWinError\b|\.dll\b|\bWDDM\b|MSC v\.|win_amd64|(?i:\bwindows|\bwin1[01])",
    *(":\\", "WinError", ".dll", "WDDM", "MSC v.", "win_amd64", "windows", "win1"),
)
WSL = pattern(r"(?i)\bwsl2?\b|microsoft-standard", "wsl", "microsoft-standard")
MAC = pattern(
    r"(?i)\bmac ?os|darwin|macbook|\bApple M\d|/Users/[^/\s]+/\S*site-packages",
    *("macos", "mac os", "darwin", "macbook", "Apple M", "/Users/"),
)
JETSON = pattern(r"(?i)jetson|jetpack|\btegra\b|\bOrin\b", "jetson", "jetpack", "tegra", "orin")
SECURE_BOOT = pattern(
    r"(?i)SecureBoot enabled|Key was rejected by service", "SecureBoot enabled", "Key was rejected"
)
KUBERNETES = pattern(
    r"(?i)kubectl|kubernetes|\bk8s\b|nvidia\.com/gpu:", "kube", "k8s", "nvidia.com/gpu:"
)
APPTAINER = pattern(r"(?i)apptainer|singularity", "apptainer", "singularity")
PODMAN = pattern(r"podman (?:run|exec)", "podman")
DOCKER = pattern(
    r"(?i)docker[ -](?:run|exec|compose)|"
    r"(?<=[\w>…])@[0-9a-f]{12}\b|\(container\)|dockerfile|"
    r"nvcr\.io/|nvidia/cuda:|NVIDIA Driver is present, but|"
    r"(?<!not )\b(?:in|inside) (?:the |a |my |our )?(?:docker|container)|容器",
    *("docker", "@", "container", "nvcr.io/", "nvidia/cuda:", "Driver is present", "容器"),
)
_CONTAINERS = {"kubernetes": KUBERNETES, "apptainer": APPTAINER, "podman": PODMAN, "docker": DOCKER}


def variables_in(ticket: Ticket) -> dict[str, list[str]]:
    """Each variable's values, as the program would get them."""
    found: dict[str, list[str]] = {}
    for match in ticket.matches(_ASSIGNMENT):
        value = match["value"]
        quoted = value[:1] in ("'", '"')
        in_python = "]" in match.group().partition(value or "\n")[0]
        if quoted and not match["cmd"]:  # cmd keeps the quotes
            value = value[1:-1]
        elif not quoted:
            value = value.rstrip(".;。")
        unknown = value == "None" or (in_python and not quoted)
        if not unknown and not ("VISIBLE" in match["name"] and re.search(r"\$(?!0)|[%{<]", value)):
            found.setdefault(match["name"], []).append(value)
            # A shared report ends a value at its first comma, and keeps it if that part was used.
            ticket.use(match.group().partition(",")[0])
    for match in ticket.matches(_ECHO, re.M):
        found.setdefault(match[1], []).append(match[2])
    return found


@parser("ticket", rare=True)
def environment(capture: Json, ticket: Ticket) -> Environment:
    found = variables_in(ticket)
    return Environment({name: values[-1] for name, values in found.items()}, None)


@parser("ticket", rare=True)
def host(capture: Json, ticket: Ticket) -> Host:
    def has(mark: Sign | str) -> bool:
        return bool(ticket.search(mark))

    wsl = has(WSL)
    system = "linux"
    if has(MAC) and not has("C:"):
        system = "darwin"
    elif has(WINDOWS) and not wsl and not has(r"/lib/python\d|\.so\b"):
        system = "windows"
    return Host(
        system=system,
        machine="aarch64" if has("aarch64") else "arm64" if system == "darwin" else "x86_64",
        kernel="",
        distributions=tuple(name for name in ("ubuntu", "debian") if has(f"(?i){name}")),
        glibc=(),
        container=next((kind for kind, marks in _CONTAINERS.items() if has(marks)), None),
        own_pids=False,
        wsl=wsl,
        jetson=has(JETSON),
        user=None,
        is_root=False,
        secure_boot=has(SECURE_BOOT),
        shell="powershell" if has(r"\bPS [A-Z]:|\$[Ee]nv:|PowerShell") else "",
    )


@parser()
def pasted_kernel_log(ticket: Ticket) -> PastedKernelLog:
    lines = [line for line in ticket.lines if "NVRM:" in line]
    log: KernelLog = kernel_log.kernel_log.function({"lines": lines})
    for event in {event.code: event for event in log.xids}.values():
        ticket.use(event.line.partition(",")[0])
    return PastedKernelLog(log)


@parser("ticket", rare=True)
def the_machines_kernel_log(capture: Json, pasted: PastedKernelLog) -> KernelLog:
    return pasted.log
