"""The totals of XLA's compute_xspace_stats, by its definitions and under its names."""

import statistics

from xla_bench.results.model import Cell, Table
from xla_bench.results.tables import columns, table
from xla_bench.trace.model import Trace
from xla_bench.trace.tables.devices import peak_device_memory

# Microseconds, or bytes for the peak; None for what the trace does not record.
Totals = dict[str, float | None]
_PEAK = "Peak Memory"


def xla_stats(trace: Trace) -> Totals:
    """Its five for a GPU's trace, and else its two for a CPU's."""
    wall = max((host.profile_time * 1e6 for host in trace.hosts if host.profile_time is not None), default=None)
    gpus = [device.stream_totals for device in trace.devices if device.stream_totals]
    if not gpus:
        sums = [host.summed_event_time * 1e6 for host in trace.hosts if host.summed_event_time is not None]
        return {"CPU Time": sum(sums) if sums else None, "Wall Time": wall}
    return {
        "Device Time": statistics.fmean(gpu.device_ps for gpu in gpus) / 1e6,
        "Device Memcpy Time": statistics.fmean(gpu.memcpy_ps for gpu in gpus) / 1e6,
        _PEAK: peak_device_memory(trace),
        "Host Wall Time": wall,
        "GPU Wall Time": statistics.fmean(gpu.wall_ps for gpu in gpus) / 1e6,
    }


def xla_stats_table(totals: Totals) -> Table:
    rows: list[dict[str, Cell]] = [
        {"name": name, "bytes": value} if name == _PEAK else {"name": name, "time": value / 1e6}
        for name, value in totals.items()
        if value is not None
    ]
    heads = columns("name::total", "time:s", "bytes:B")
    return table("Totals of XLA's compute_xspace_stats", heads, rows, unrecorded_note(totals))


def xla_stats_text(totals: Totals) -> str:
    """As XLA's tool does, this gives 0 for a time that was not recorded, and no line for such a peak."""
    return "".join(
        f"{name}: {value} bytes\n" if name == _PEAK else f"{name}: {value or 0:.2f} us\n"
        for name, value in totals.items()
        if name != _PEAK or value is not None
    )


def unrecorded_note(totals: Totals) -> str | None:
    missing = [name for name, value in totals.items() if value is None]
    return f"The trace does not record: {', '.join(missing)}." if missing else None
