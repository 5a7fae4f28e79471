"""What a card's sensors and error counters say."""

from __future__ import annotations

from typing import NamedTuple

MOST_GPUS = 64  # of one machine or ticket, whose health is judged


class MemoryErrors(NamedTuple):
    """A card's ECC counts, and what became of its bad memory. None means that it was not read."""

    uncorrected: int | None = None  # since the last reset, or since the driver was loaded
    uncorrected_ever: int | None = None
    remapped_rows: int | None = None  # for uncorrected errors
    retired_pages: int | None = None
    remap_failed: bool | None = None
    sram_limit_exceeded: bool | None = None
    unrepairable: bool | None = None
    remap_pending: bool | None = None  # a row or a page is set aside at the next reset
    repair_pending: bool | None = None  # the same for a channel or a TPC


class Clocks(NamedTuple):
    """`events` has NVML's mask of the reasons for a lower clock, once for each look."""

    events: tuple[int, ...] = ()
    mhz: int | None = None
    max_mhz: int | None = None
    power_limit_w: int | None = None
    default_power_limit_w: int | None = None


class PcieLink(NamedTuple):
    """Each maximum is the least of the card's and the slot's, as far as the driver knows."""

    width: int | None = None
    max_width: int | None = None
    generation: int | None = None
    max_generation: int | None = None


class NvLinks(NamedTuple):
    """The numbers of a card's links. One that sleeps to save power is up."""

    up: tuple[int, ...]
    down: tuple[int, ...]  # empty too where a tool only said that none is up


class FabricState(NamedTuple):
    """A card's place in an NVSwitch fabric."""

    state: str  # "not started", "in progress" or "completed"
    failure: str = ""  # the status of a registration that did not succeed
    complaints: tuple[str, ...] = ()


class Readings(NamedTuple):
    """One card's readings, from a driver or from a tool's output. Any may be missing."""

    utilization: int | None = None  # in percent
    temperature: int | None = None  # in °C
    memory: MemoryErrors = MemoryErrors()
    recovery_action: int | None = None  # as NVML numbers it; 0 is none
    inforom_corrupt: bool = False
    clocks: Clocks = Clocks()
    pcie: PcieLink = PcieLink()
    nvlinks: NvLinks | None = None
    fabric: FabricState | None = None
    condition: str | None = None  # a vendor's own word for the card's health
    # Each subject that the driver has and would not tell, such as "memory", with the reason.
    refused: tuple[tuple[str, str], ...] = ()

    @property
    def is_unsafe(self) -> bool:
        """Whether the card may crash a job or spoil its data, so that no fix may lead to it."""
        memory = self.memory
        lasting = memory.remap_failed or memory.sram_limit_exceeded or memory.unrepairable
        return bool(memory.uncorrected or lasting or self.recovery_action)
