"""RDMA ports, the limit on locked memory, and what stands between two GPUs on the PCI bus."""

from __future__ import annotations

import os
import re
import sys

from accel_doctor.api import Context, Json, Outcome, probe
from accel_doctor.facts.host import SYSTEM_FOLDERS, Environment
from accel_doctor.facts.launch import Launch
from accel_doctor.facts.nvidia import NvidiaKernel
from accel_doctor.probes import processes
from accel_doctor.probes.children import script
from accel_doctor.probes.files import names_in, paths_under, read_bytes, read_text
from accel_doctor.probes.host import PCI
from accel_doctor.probes.nvml_child import pynvml_folder

_ADAPTERS = "/sys/class/infiniband"
_PORT_FIELDS = ("state", "phys_state", "rate", "link_layer")
_CAP_IPC_LOCK = 14
_FIRST_USER_NAMESPACE = "0 0 4294967295"
_EXTENDED_CAPABILITIES, _ACS, _SOURCE_VALIDATION = 0x100, 0x0D, 1


@probe("fabric")
def fabric(context: Context, environment: Environment) -> Json:
    ports = [
        {
            "device": device,
            "number": number,
            "model": read_text(f"{_ADAPTERS}/{device}/hca_type"),
            **{n: read_text(f"{_ADAPTERS}/{device}/ports/{number}/{n}") for n in _PORT_FIELDS},
        }
        for device in names_in(_ADAPTERS)
        for number in names_in(f"{_ADAPTERS}/{device}/ports")
    ]
    if not ports:
        return {"ports": []}
    nodes = paths_under("/dev/infiniband/uverbs")
    in_conda = os.path.join(os.path.dirname(context.target.python), "../lib")
    folders = (*environment.entries("LD_LIBRARY_PATH"), in_conda, *SYSTEM_FOLDERS)
    return {
        "ports": ports,
        "verbs_nodes": any(os.access(node, os.R_OK | os.W_OK) for node in nodes),
        "verbs_library": any(os.path.exists(f"{folder}/libibverbs.so.1") for folder in folders)
        or b"libibverbs.so" in read_bytes("/etc/ld.so.cache", 4_000_000),
        "locked_kib": _locked_kib(context.target.pid or os.getpid()),
    }


def _locked_kib(pid: int) -> list[int | None]:
    """The soft and the hard limit, of which the capability IPC_LOCK frees a process."""
    if sys.platform != "linux":
        return [None, None]
    import psutil

    capabilities = re.search(r"CapEff:\s*(\w+)", read_text(f"/proc/{pid}/status"))
    counts = " ".join(read_text(f"/proc/{pid}/uid_map").split()) == _FIRST_USER_NAMESPACE
    if capabilities and int(capabilities[1], 16) >> _CAP_IPC_LOCK & 1 and counts:
        return [None, None]
    limits = processes.ask(pid, lambda process: process.rlimit(psutil.RLIMIT_MEMLOCK)) or (-1, -1)
    return [limit >> 10 if 0 <= limit < 1 << 60 else None for limit in limits]


@probe("peer_access", patience="unlimited")
def peer_access(context: Context, launch: Launch, kernel: NvidiaKernel) -> Json | Outcome:
    if len(kernel.cards) < 2 or launch.local_ranks == 1 or kernel.nvswitches:
        return Outcome.not_applicable("no two GPUs of the launch talk over PCIe")
    if " hypervisor" in read_text("/proc/cpuinfo", 8000):
        return Outcome.not_applicable("a virtual machine needs its IOMMU and ACS")
    if not (folder := pynvml_folder()):
        return Outcome.undetermined("nvidia-ml-py is not installed beside accel-doctor")
    addresses = [card.address for card in kernel.cards]
    # Above each GPU stand its root port, and then two ports for each switch.
    paths = [os.path.realpath(f"{PCI}/{address}").split("/")[:-1] for address in addresses]
    chains = [
        [part for part in path if re.fullmatch(r"\w{4}:\w\w:\w\w\.\w", part)] for path in paths
    ]
    return {
        "iommu": {address: read_text(f"{PCI}/{address}/iommu_group/type") for address in addresses},
        "acs": {port: _acs_is_on(port) for chain in chains for port in chain[2::2]},
        "nvml": context.run_own(script("peers"), folder),
    }


def _acs_is_on(port: str) -> bool | None:
    """None unless we are root: anyone else gets only the first 64 bytes."""
    config, at = read_bytes(f"{PCI}/{port}/config", 4096), _EXTENDED_CAPABILITIES
    if len(config) < _EXTENDED_CAPABILITIES:
        return None
    for _ in range(64):
        header = int.from_bytes(config[at : at + 4], "little")
        if header & 0xFFFF == _ACS:
            return bool(int.from_bytes(config[at + 6 : at + 8], "little") & _SOURCE_VALIDATION)
        if (at := header >> 20) < _EXTENDED_CAPABILITIES:
            break
    return False
