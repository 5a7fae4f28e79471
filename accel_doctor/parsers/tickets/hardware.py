"""The devices and drivers in a ticket: a vendor's table, `collect_env`, or only their names."""

from __future__ import annotations

import re

from accel_doctor.api import Json, Outcome, parser, pattern, sign
from accel_doctor.facts.devices import Device, Inventory, UnnumberedDevices
from accel_doctor.facts.host import Environment
from accel_doctor.facts.masks import read_mask
from accel_doctor.facts.nvidia import CudaPlatform, Visibility
from accel_doctor.facts.processes import Holders, Process
from accel_doctor.facts.tickets import Failure, Listing, Ticket
from accel_doctor.facts.vendors import SmiReading, Stack, Vendor
from accel_doctor.knowledge import cuda, versions
from accel_doctor.knowledge.gpu_models import models_in
from accel_doctor.parsers.tickets.gpu_health import QueriedGpus, unnumbered, with_health
from accel_doctor.parsers.vendors import inventory_of, real_driver
from accel_doctor.vendors import MARKS, NODE_PREFIXES, vendor

TABLES = sign("NVIDIA-SMI", "XPU-SMI", "npu-smi", "AMD-SMI", "GPU models and configuration")
DRIVER = pattern(
    r"(?i)(?:driver|驱动|Kernel Module)(?: ?version|版本| for \w+| is)?[ :=(|*-]{1,6}v?"
    r"([3-9]\d\d\.\d{1,3}(?:\.\d\d)?)\b",
    *("driver", "驱动", "Kernel Module"),
)
DRIVERS_CUDA = pattern(r"found version (\d{4,5})\b", "found version")
GPU_COUNT = pattern(r"Detected (\d{1,2}) CUDA Capable", "CUDA Capable")
CAPABILITY = pattern(r"([^\n:]{1,60}) with CUDA capability sm_(\d{1,2})(\d)", "CUDA capability")
_ENUMERATED = (
    r"(?m)\bGPU ((?:\d{1,2},){0,31}\d{1,2}): ([A-Za-z][^\n(|]{2,60})",
    r"(?m)GPU models and configuration ?:() ((?!GPU \d|Could)[A-Za-z][^\n(|]{2,60})",
)
_NVIDIAS = r"(?i)nvidia|geforce|tesla|quadro|titan|[rg]tx"
ONLY_ONE_GPU = pattern(
    r"(?i)\b(?:one|single|1) (?:gpu|card|graphics card)\b(?! ?\d)|[一单][块张个]?(?:显卡|卡|gpu)",
    *(" gpu", " card", "一", "单"),
)
LSOF_ROW = pattern(
    r"^(?P<name>\S+) (?P<pid>\d{1,8}) (?:\d+ \S+ )?(?P<user>\S+) (?:mem|\d+[urw]\w?) CHR .*"
    r" (?P<node>/dev/\S+)$",
    " CHR ",
)
FUSER_ROW = pattern(
    r"^(?:(?P<node>/dev/\S+): )?(?P<user>\S+) (?P<pid>\d{1,8}) [.Ff][.a-z]{4} (?P<name>\S+)$",
    *(" F.", " f.", " .."),
)


def _others(text: str) -> list[tuple[Vendor, SmiReading]]:
    return [(maker, found) for maker in map(vendor, MARKS) if (found := maker.read(text))]


def _nvidia(ticket: Ticket, queried: QueriedGpus) -> SmiReading | None:
    text = ticket.text
    reading = vendor("nvidia").read(text) or SmiReading("part", None, ())
    if not reading.devices:
        listed = {
            int(number or 0): name.strip(" .")
            for layout in _ENUMERATED
            for numbers, name in re.findall(layout, text)
            for number in numbers.split(",")
            if re.search(_NVIDIAS, name) or models_in(name)
        }
        for match in (m for layout in _ENUMERATED for m in re.finditer(layout, text)):
            ticket.use(match[0] if match[2].strip(" .") in listed.values() else "")
        whole = listed and ticket.search("GPU models and")  # others list what the mask leaves
        devices = tuple(Device(number, name) for number, name in listed.items())
        reading = reading._replace(layout="whole" if whole else "part", devices=devices)
    if queried.are_all and not reading.devices:
        reading = reading._replace(layout="whole")
    in_prose = {match[1] for match in ticket.matches(DRIVER)} if not _others(text) else set()
    driver = reading.driver_version or (in_prose.pop() if len(in_prose) == 1 else None)
    devices = tuple(
        gpu._replace(capability=next(iter(models_in(gpu.name or "")), ()))
        for gpu in with_health(reading.devices, queried, ticket)
    )
    return reading._replace(driver_version=driver, devices=devices) if driver or devices else None


@parser("ticket", rare=True)
def nvidia(capture: Json, ticket: Ticket, queried: QueriedGpus) -> SmiReading | Outcome:
    return _nvidia(ticket, queried) or Outcome.undetermined("the ticket shows no NVIDIA GPU")


@parser("ticket", rare=True)
def without_an_index(
    capture: Json, ticket: Ticket, queried: QueriedGpus, reading: SmiReading | None
) -> UnnumberedDevices:
    return unnumbered(reading.devices if reading else (), queried, ticket)


@parser("ticket", rare=True)
def listing(capture: Json, reading: SmiReading | None) -> Listing:
    numbers = [gpu.number for gpu in reading.devices] if reading else []
    whole = bool(reading and reading.layout == "whole")
    return Listing(whole and numbers == list(range(len(numbers))))


@parser("ticket", rare=True)
def stacks(
    capture: Json, ticket: Ticket, environment: Environment, reading: SmiReading | None
) -> list[Stack]:
    text = ticket.text
    found = _others(text)
    if not found and not reading and not models_in(text):
        named = (
            maker for maker in map(vendor, MARKS) if maker.named and re.search(maker.named, text)
        )
        found = [(maker, SmiReading("name", None, ())) for maker in named]
    return [
        Stack(
            vendor=maker,
            cards=(),
            nodes=(),
            module_loaded=True,
            probe_error="",
            driver_version=real_driver(maker, table.driver_version),
            devices=tuple(device._replace(kind=maker.kind) for device in table.devices),
            problem="" if table.devices else "the ticket has no table of them",
            stall=None,
            masks={k: v for k in maker.masks if (v := environment.get(k)) is not None},
        )
        for maker, table in found
    ]


@parser("ticket", rare=True)
def visibility(
    capture: Json,
    ticket: Ticket,
    reading: SmiReading | None,
    listing: Listing,
    environment: Environment,
    failure: Failure,
) -> Visibility | Outcome:
    gpus = reading.devices if reading and listing.whole else ()
    counted = ticket.search(GPU_COUNT)
    if not gpus and (counted or (failure.no_device and ticket.search(ONLY_ONE_GPU))):
        gpus = tuple(map(Device, range(int(counted[1]) if counted else 1)))
    mask = environment.get("CUDA_VISIBLE_DEVICES")
    if not gpus or mask is None or mask.startswith(("GPU-", "MIG-")):
        return Outcome.undetermined("the ticket does not show both a mask and all of the GPUs")
    items = tuple(read_mask(mask, gpus))
    visible = tuple(item.gpu for item in items if item.gpu)
    if failure.is_elsewhere or (failure.device_works and not visible):
        return Outcome.not_applicable("the job did not fail for want of a GPU")
    return Visibility(mask, items, gpus, visible, observed=False)


@parser("ticket", rare=True)
def platform(
    capture: Json, ticket: Ticket, reading: SmiReading | None, failure: Failure
) -> CudaPlatform | Outcome:
    named, drivers_cuda = models_in(ticket.text), ticket.search(DRIVERS_CUDA)
    for model in named.values():
        ticket.use(model)
    if not (reading or named or drivers_cuda):
        return Outcome.undetermined("the ticket shows no NVIDIA GPU")
    if failure.is_elsewhere and not drivers_cuda:
        return Outcome.not_applicable("the job did not fail for want of a GPU")
    capability, name = next(iter(named.items())) if len(named) == 1 else ((), "NVIDIA GPU")
    if stated := ticket.search(CAPABILITY):
        capability, name = (int(stated[2]), int(stated[3])), stated[1].strip()
    gpus = (reading.devices if reading else ()) or (Device(0, name, capability=capability),)
    driver = reading.driver_version if reading else None
    newest = versions.parse(reading.runtime if reading else None) or cuda.newest_cuda(driver or "")
    if drivers_cuda:
        newest = cuda.decode_version(int(drivers_cuda[1]))
    elif failure.device_works:  # then a compat library may outrun the driver that is shown
        newest = ()
    return CudaPlatform(driver, newest, gpus, bool(failure.device_works))


@parser()
def inventory(reading: SmiReading, visibility: Visibility | None) -> Inventory:
    order = [gpu.number for gpu in (visibility.visible if visibility else ()) if gpu]
    devices = tuple(
        gpu._replace(logical=order.index(gpu.number)) if gpu.number in order else gpu
        for gpu in reading.devices
    )
    found = inventory_of(vendor("nvidia"), reading.driver_version, devices, None)
    runtime = f"CUDA {reading.runtime}" if reading.runtime else ""
    return found._replace(node_prefix=NODE_PREFIXES[0], runtime=runtime)


@parser("ticket", rare=True)
def holders(capture: Json, ticket: Ticket) -> Holders:
    processes: dict[int, Process] = {}
    node = ""
    for row in (*ticket.matches(LSOF_ROW), *ticket.matches(FUSER_ROW)):
        node, pid = row["node"] or node, int(row["pid"])  # fuser names a node once
        if node.startswith(NODE_PREFIXES):
            known = processes.get(pid) or Process(pid, 0, 0, 0, -1, row["user"], row["name"], 0)
            processes[pid] = known._replace(nodes=tuple({*(known.nodes or ()), node}))
    return Holders(processes, (), scanned=bool(processes), denied=0, hidden=True)
