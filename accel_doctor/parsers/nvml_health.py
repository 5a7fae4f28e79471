"""The health readings in what NVML said of one GPU."""

from __future__ import annotations

from accel_doctor.api import Json
from accel_doctor.facts.health import Clocks, FabricState, MemoryErrors, NvLinks, PcieLink, Readings
from accel_doctor.knowledge import health
from accel_doctor.knowledge.error_codes import NvmlError, nvml_error

_SUBJECTS = {
    "memory": ("ecc_volatile", "remapped_rows", "sram_limit_exceeded", "unrepairable"),
    "reset": ("recovery_action", "remapped_rows", "retirement_pending", "repair_pending"),
    "clocks": ("clock_events", "utilization"),
    "pcie": ("pcie_width", "pcie_generation", "pcie_max_width", "pcie_max_generation"),
    "nvlinks": ("nvlinks",),
    "fabric": ("fabric",),
}
# Invalid argument is how an old driver answers a field that it does not know, and 26 is deprecated.
_UNSUPPORTED = (2, 3, NvmlError.FUNCTION_NOT_FOUND, 25, 26)
_CORRUPT_INFOROM = 14


def readings(seen: Json) -> Readings:
    errors: dict[str, int] = dict(seen.get("errors", {}))
    # This needs root, but a card that has never had an uncorrected error is not over the limit.
    if seen.get("ecc_aggregate") == 0:
        errors.pop("sram_limit_exceeded", None)
    action = seen.get("recovery_action")
    if NvmlError.RESET_REQUIRED in errors.values():
        action = action or health.RESET
    limits = (seen.get(name) for name in ("power_limit_mw", "default_power_limit_mw"))
    return Readings(
        utilization=seen.get("utilization"),
        temperature=seen.get("temperature"),
        memory=_memory(seen),
        recovery_action=action,
        inforom_corrupt=_CORRUPT_INFOROM in errors.values(),
        clocks=Clocks(
            tuple(seen.get("clock_events", ())),
            seen.get("clock_mhz"),
            seen.get("max_clock_mhz"),
            *(limit and limit // 1000 for limit in limits),
        ),
        pcie=PcieLink(*(seen.get(f"pcie_{name}") for name in PcieLink._fields)),
        nvlinks=_nvlinks(seen.get("nvlinks", [])),
        fabric=_fabric(seen.get("fabric", {})),
        refused=tuple(
            (subject, _reason(errors[query]))
            for subject, queries in _SUBJECTS.items()
            for query in queries
            if query in errors and errors[query] not in _UNSUPPORTED
        ),
    )


def _reason(code: int) -> str:
    return "it needs root" if code == NvmlError.NO_PERMISSION else f"NVML gives {nvml_error(code)}"


def _flag(value: int | None) -> bool | None:
    return None if value is None else bool(value)


def _memory(seen: Json) -> MemoryErrors:
    _, rows, pending, failed = seen.get("remapped_rows") or [None] * 4
    return MemoryErrors(
        uncorrected=seen.get("ecc_volatile"),
        uncorrected_ever=seen.get("ecc_aggregate"),
        remapped_rows=rows,
        retired_pages=seen.get("retired_pages"),
        remap_failed=_flag(failed),
        sram_limit_exceeded=_flag(seen.get("sram_limit_exceeded")),
        unrepairable=_flag(seen.get("unrepairable")),
        remap_pending=_flag(seen.get("retirement_pending", pending)),
        repair_pending=any(seen["repair_pending"]) if "repair_pending" in seen else None,
    )


def _nvlinks(states: list[int | None]) -> NvLinks | None:
    up = tuple(link for link, state in enumerate(states) if state)
    down = tuple(link for link, state in enumerate(states) if state == 0)
    return NvLinks(up, down) if up or down else None


def _fabric(info: Json) -> FabricState | None:
    if not (state := health.FABRIC_STATES.get(info.get("state", 0))):
        return None
    if state != "completed":  # Until then the other members mean nothing.
        return FabricState(state)
    mask = info.get("healthMask", 0)
    complaints = [text for n, text in enumerate(health.FABRIC_COMPLAINTS) if mask >> 2 * n & 3 == 1]
    if summary := health.FABRIC_SUMMARIES.get(info.get("healthSummary", 0)):
        complaints = complaints or [summary]
    return FabricState(state, nvml_error(info["status"]) if info["status"] else "", (*complaints,))
