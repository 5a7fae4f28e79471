"""The interface that each vendor fills in, and what was seen of a vendor's driver and cards."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any, NamedTuple

from accel_doctor.facts.devices import Device, DeviceProcess
from accel_doctor.facts.host import Node, PciDevice

Run = Callable[..., dict[str, Any]]


class SmiReading(NamedTuple):
    """`driver_version` is as printed, which is not always the real one."""

    layout: str
    driver_version: str | None
    devices: tuple[Device, ...]
    serials: tuple[str, ...] = ()
    rows: tuple[tuple[int, DeviceProcess], ...] = ()  # (device, process), also for unshown devices
    runtime: str | None = None


class Install(NamedTuple):
    """What decides whether a torch can use a vendor's devices."""

    backend: str
    modules: Collection[str]
    machine: str


class Vendor(NamedTuple):
    """All that is particular to one vendor: its tool, driver, variables and builds."""

    name: str
    title: str
    kind: str  # GPU, XPU or NPU
    read: Callable[[str], SmiReading | None]  # None for what is not certainly its tool's output

    named: str = ""  # a pattern for its models, in a ticket that has no table
    # Its driver. `ask(run)` calls `run(*options)` with read-only options, and names each result.
    # It returns nothing for another vendor's tool of the same name.
    ask: Callable[[Run], dict[str, Any]] = lambda run: {}
    is_card: Callable[[PciDevice], bool] = lambda device: False
    card_node: str = ""  # a pattern
    control_nodes: tuple[str, ...] = ()
    modules: tuple[str, ...] = ()
    files: Mapping[str, tuple[str, ...]] = {}  # "loaded", "version" and "probe_error"
    card_files: Mapping[str, str] = {}  # "name", "used" and "total", in a card's sysfs folder
    pretended_driver: str = ""
    container_options: tuple[str, ...] = ()  # beside its nodes
    makes_display_gpus: bool = False  # so one of its cards may only drive a screen
    idle_mib: int = 0  # what its driver uses on an idle card

    # Its variables. `select(indices, values)` gives the visible indices, or None if unknown.
    masks: tuple[str, ...] = ()
    masks_must_agree: bool = False
    masks_by_position: bool = True  # else by the tool's own numbers
    select: Callable[[Sequence[int], Mapping[str, str]], list[int] | None] = lambda ids, _: list(
        ids
    )
    mask_rules: tuple[str, ...] = ()

    # Its torch. `misfit` says why an install cannot use its devices.
    device_prefix: str = "cuda"
    torch_type: str = "cuda"
    misfit: Callable[[Install], str | None] = lambda install: None
    torch_flavour: str = ""  # of the published builds
    torch_plugin: str = ""  # a distribution that has to have torch's own version
    own_torch: str = ""  # how to get it, where none is published

    # Paddle, TensorFlow and JAX: what their builds for it are called, and what to install.
    backend: str = ""
    other_frameworks: Mapping[str, str] = {}


class Stack(NamedTuple):
    """With neither devices nor a stall, `problem` says why the tool gave no reading."""

    vendor: Vendor
    cards: tuple[PciDevice, ...]
    nodes: tuple[Node, ...]
    module_loaded: bool
    probe_error: str
    driver_version: str | None
    devices: tuple[Device, ...]
    problem: str
    stall: str | None
    masks: Mapping[str, str]  # the visibility variables that are set, and apply to these cards

    @property
    def card_nodes(self) -> list[Node]:
        return [node for node in self.nodes if node.is_card]

    @property
    def indices(self) -> list[int]:
        """What a mask calls each device."""
        numbers = [device.number for device in self.devices]
        return list(range(len(numbers))) if self.vendor.masks_by_position else numbers

    @property
    def visible(self) -> list[int] | None:
        return self.vendor.select(self.indices, self.masks)
