"""The part of the NVML script that asks about one GPU's health. It only reads."""

import ctypes
import time

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, Callable, Dict, List, Optional

    from accel_doctor.probes.children.nvml import (
        INVALID_ARGUMENT,
        NOT_SUPPORTED,
        ask,
        nvml,
        with_fallback,
    )

UNCORRECTED, VOLATILE, AGGREGATE = 1, 0, 1
RETIRED_SINGLE_BIT, RETIRED_DOUBLE_BIT, LINK_STATE, RECOVERY_ACTION = 29, 30, 165, 230
VALUE_MEMBERS = ("dVal", "uiVal", "ulVal", "ullVal", "sllVal", "siVal", "usVal")
SM_CLOCK, POWER_CAP, SLOWDOWNS = 1, 0x4, 0xE8
MOST_LINKS = 36
LOOKS, SECONDS_BETWEEN_LOOKS = 4, 0.25


def field(gpu: "Any", number: int, link: int = 0) -> int:
    """A field has its own result and its own type."""
    answer = nvml.nvmlDeviceGetFieldValues(gpu, [(number, link)])[0]
    if answer.nvmlReturn:
        raise nvml.NVMLError(answer.nvmlReturn)
    return int(getattr(answer.value, VALUE_MEMBERS[answer.valueType]))


def filled_in(gpu: "Any", call: str, structure: str) -> "Any":
    result = getattr(nvml, structure)()
    getattr(nvml, call)(gpu, ctypes.byref(result))
    return result


def sram_limit_exceeded(gpu: "Any") -> int:
    status = filled_in(gpu, "nvmlDeviceGetSramEccErrorStatus", "c_nvmlEccSramErrorStatus_v1_t")
    return int(status.bThresholdExceeded)


def clock_events(gpu: "Any") -> "List[int]":
    """A slowdown bit is also set for a moment while the clock changes, so it is read again."""

    def look() -> int:
        return int(
            with_fallback(
                lambda: nvml.nvmlDeviceGetCurrentClocksEventReasons(gpu),
                lambda: nvml.nvmlDeviceGetCurrentClocksThrottleReasons(gpu),
            )
        )

    masks = [look()]
    while masks[-1] & SLOWDOWNS and len(masks) < LOOKS:
        time.sleep(SECONDS_BETWEEN_LOOKS)
        masks.append(look())
    return masks


def nvlinks(gpu: "Any") -> "List[Optional[int]]":
    """The state of each link: 0 is inactive, and None is a link that this model lacks."""
    states = []  # type: List[Optional[int]]
    for link in range(MOST_LINKS):
        try:
            states.append(nvml.nvmlDeviceGetNvLinkState(gpu, link) or sleeping(gpu, link))
        except nvml.NVMLError as error:
            if error.value == INVALID_ARGUMENT:
                break
            if error.value != NOT_SUPPORTED:
                raise
            states.append(None)
    while states and states[-1] is None:
        states.pop()
    return states


def sleeping(gpu: "Any", link: int) -> int:
    """Only this field tells a link that saves power from one that is down."""
    try:
        return field(gpu, LINK_STATE, link)
    except nvml.NVMLError:
        return 0


def fabric(gpu: "Any") -> "Dict[str, int]":
    def versioned(version: int) -> "Any":
        return filled_in(gpu, "nvmlDeviceGetGpuFabricInfoV", "c_nvmlGpuFabricInfo_v%d_t" % version)

    def unversioned() -> "Any":
        return filled_in(gpu, "nvmlDeviceGetGpuFabricInfo", "c_nvmlGpuFabricInfo_t")

    info = with_fallback(
        lambda: versioned(3), lambda: with_fallback(lambda: versioned(2), unversioned)
    )
    names = ("state", "status", "healthMask", "healthSummary")
    return {name: getattr(info, name) for name in names if hasattr(info, name)}


def examine_health(scope: str, gpu: "Any") -> None:
    def read(name: str, call: str, *arguments: int) -> "Any":
        return ask(scope, name, lambda: getattr(nvml, "nvmlDeviceGet" + call)(gpu, *arguments))

    def work_out(name: str, query: "Callable[[Any], Any]") -> "Any":
        return ask(scope, name, lambda: query(gpu))

    read("ecc_volatile", "TotalEccErrors", UNCORRECTED, VOLATILE)
    read("ecc_aggregate", "TotalEccErrors", UNCORRECTED, AGGREGATE)
    work_out("sram_limit_exceeded", sram_limit_exceeded)
    if read("remapped_rows", "RemappedRows"):
        read("repair_pending", "RepairStatus")
        read("unrepairable", "UnrepairableMemoryFlag_v1")
    elif read("retirement_pending", "RetiredPagesPendingStatus") is not None:
        kinds = (RETIRED_SINGLE_BIT, RETIRED_DOUBLE_BIT)
        ask(scope, "retired_pages", lambda: sum(field(gpu, kind) for kind in kinds))
    ask(scope, "recovery_action", lambda: field(gpu, RECOVERY_ACTION))
    # Before the link, which a card leaves at a low speed until it has work.
    ask(scope, "utilization", lambda: nvml.nvmlDeviceGetUtilizationRates(gpu).gpu)
    read("pcie_width", "CurrPcieLinkWidth")
    read("pcie_generation", "CurrPcieLinkGeneration")
    read("pcie_max_width", "MaxPcieLinkWidth")
    read("pcie_max_generation", "MaxPcieLinkGeneration")
    ask(
        scope,
        "temperature",
        lambda: with_fallback(
            lambda: nvml.nvmlDeviceGetTemperatureV(gpu, 0),
            lambda: nvml.nvmlDeviceGetTemperature(gpu, 0),
        ),
    )
    work_out("nvlinks", nvlinks)
    work_out("fabric", fabric)
    events = (work_out("clock_events", clock_events) or [0])[-1]
    if events & SLOWDOWNS:
        read("clock_mhz", "ClockInfo", SM_CLOCK)
        read("max_clock_mhz", "MaxClockInfo", SM_CLOCK)
    if events & POWER_CAP:
        read("power_limit_mw", "EnforcedPowerLimit")
        read("default_power_limit_mw", "PowerManagementDefaultLimit")
