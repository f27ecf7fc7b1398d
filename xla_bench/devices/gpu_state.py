"""A GPU's current state: its clocks, its throttle reasons and its processes."""

import dataclasses
from collections.abc import Sequence

from xla_bench.devices.gpus import Device, field, query_amd, query_nvidia

_NVIDIA_FIGURES = ["clocks.sm", "clocks.max.sm", "clocks.mem", "temperature.gpu", "power.draw"]
_NVIDIA_THROTTLES = {
    "clocks_throttle_reasons.sw_power_cap": "its power limit",
    "clocks_throttle_reasons.sw_thermal_slowdown": "heat",
    "clocks_throttle_reasons.hw_slowdown": "a hardware slowdown",
}


@dataclasses.dataclass(frozen=True)
class GpuState:
    index: int
    clock_mhz: float | None
    max_clock_mhz: float | None
    memory_clock_mhz: float | None
    celsius: float | None
    watts: float | None
    throttled_by: tuple[str, ...]


def read_states(devices: Sequence[Device]) -> list[GpuState]:
    """Empty where the vendor's tool does not say. The devices are of one vendor."""
    read = {"cuda": _nvidia_states, "rocm": _amd_states}.get(devices[0].backend) if devices else None
    return [state for state in (read() if read else []) if any(state.index == device.index for device in devices)]


def processes_on(devices: Sequence[Device]) -> dict[int, list[str]]:
    """The ids of the processes that hold each device, by its index."""
    if devices and devices[0].backend == "cuda":
        apps, _ = query_nvidia("compute-apps", ["gpu_uuid", "pid"])
        # nvidia-smi does not say which MIG instance a process is on.
        whole = [each for each in devices if not (each.uuid or "").startswith("MIG-")]
        return {each.index: [str(app["pid"]) for app in apps if app["gpu_uuid"] == each.uuid] for each in whole}
    cards = query_amd("process")[0] if devices and devices[0].backend == "rocm" else []
    listed = {field(card, "gpu"): field(card, "process_list") for card in cards}
    return {
        device.index: [str(pid) for each in listed[device.index] if (pid := field(each, "process_info", "pid"))]
        for device in devices
        if isinstance(listed.get(device.index), list)
    }


def _nvidia_states() -> list[GpuState]:
    states = []
    for row in query_nvidia("gpu", ["index", *_NVIDIA_FIGURES, *_NVIDIA_THROTTLES])[0]:
        clock, most, memory, celsius, watts = (_number(row[name]) for name in _NVIDIA_FIGURES)
        reasons = tuple(reason for name, reason in _NVIDIA_THROTTLES.items() if row[name] == "Active")
        states.append(GpuState(int(row["index"] or 0), clock, most, memory, celsius, watts, reasons))
    return states


def _amd_states() -> list[GpuState]:
    return [
        GpuState(
            field(card, "gpu"),
            _number(field(card, "clock", "gfx_0", "clk", "value")),
            _number(field(card, "clock", "gfx_0", "max_clk", "value")),
            _number(field(card, "clock", "mem_0", "clk", "value")),
            _number(field(card, "temperature", "hotspot", "value")),
            _number(field(card, "power", "socket_power", "value")),
            ("power or heat",) if field(card, "power", "throttle_status") == "THROTTLED" else (),
        )
        for card in query_amd("metric", "--clock", "--power", "--temperature")[0]
    ]


def _number(value: object) -> float | None:
    try:
        return float(str(value))
    except ValueError:
        return None
