"""The state of the GPUs that a benchmark ran on."""

import dataclasses
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor

from xla_bench.devices.gpu_state import GpuState, read_states
from xla_bench.devices.gpus import Device
from xla_bench.measure.measurement import Measurement
from xla_bench.results.model import Cell, Column, Notice, Table

_COLUMNS = [
    Column(key="index", label="GPU", unit="count"),
    Column(key="clock_mhz", label="clock", unit="MHz"),
    Column(key="max_clock_mhz", label="highest", unit="MHz"),
    Column(key="memory_clock_mhz", label="memory clock", unit="MHz"),
    Column(key="celsius", label="temperature", unit="°C"),
    Column(key="watts", label="power", unit="W"),
    Column(key="throttled_by", label="throttled by"),
    Column(key="other_processes", label="other processes", unit="count"),
]


def states_under_load(devices: Sequence[Device], keep_busy: Callable[[], object]) -> list[GpuState]:
    """An idle GPU lowers its clocks, and the vendor's tool can disturb a timing. So it gets untimed runs of its own."""
    if not devices or devices[0].backend == "tpu":
        return []
    with ThreadPoolExecutor(1) as pool:
        reading = pool.submit(read_states, devices)
        while not reading.done():
            keep_busy()
        return reading.result()


def with_gpu_states(timed: Measurement, states: list[GpuState], others: dict[int, list[str]]) -> Measurement:
    """`others` are the processes that held each GPU before ours started."""
    rows: list[dict[str, Cell]] = []
    warnings = list(timed.warnings)
    for state in states:
        row: dict[str, Cell] = {**dataclasses.asdict(state), "throttled_by": " and ".join(state.throttled_by) or None}
        row["other_processes"] = len(others[state.index]) if state.index in others else None
        rows.append({key: value for key, value in row.items() if value is not None})
        if state.throttled_by:
            message = (
                f"GPU {state.index} was slowed by {row['throttled_by']}, so its times depend on how warm it is. "
                "Lock its clocks at a speed that it can hold, or cool it better."
            )
            warnings.append(Notice(code="gpu_throttled", message=message))
        if others.get(state.index):
            message = (
                f"GPU {state.index} was also held by process {', '.join(others[state.index])}. "
                "Choose a free one with --devices."
            )
            warnings.append(Notice(code="gpu_shared", message=message))
    tables = {"gpus": Table(title="GPUs, under this load", columns=_COLUMNS, rows=rows)} if rows else {}
    return dataclasses.replace(timed, tables=timed.tables | tables, warnings=warnings)
