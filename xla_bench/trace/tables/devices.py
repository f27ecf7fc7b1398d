"""Each device's split of its span, its longest gaps, and peak memory."""

import dataclasses
from collections.abc import Mapping

import numpy as np

from xla_bench.results.model import Cell, Table
from xla_bench.results.tables import columns, ratio, table
from xla_bench.trace.device_time import TimeSplit
from xla_bench.trace.idle import IdleTime
from xla_bench.trace.model import PS_PER_SECOND, Trace

_GAPS_SHOWN = 5


def slowest_device(splits: Mapping[str, TimeSplit]) -> str:
    """The one with the most work of its own. The others wait for it inside collectives, so those do not count."""
    return max(splits, key=lambda name: splits[name].busy - splits[name].collectives)


def time_split_table(splits: Mapping[str, TimeSplit]) -> Table:
    slowest = slowest_device(splits) if len(splits) > 1 else None
    rows = [
        {
            "name": name,
            **dataclasses.asdict(split),
            "idle_share": ratio(split.idle, split.span),
            "slowest": True if name == slowest else None,
        }
        for name, split in splits.items()
    ]
    times = ("span:s", "compute:s", "collectives:s:exposed collectives", "copies:s:exposed copies", "idle:s")
    return table(
        "Device time breakdown", columns("name::device", *times, "idle_share:fraction", "busy:s", "slowest"), rows
    )


def gap_table(idle: IdleTime) -> Table:
    trace = idle.trace
    gaps: list[tuple[int, dict[str, Cell]]] = []
    for device, intervals in zip(trace.devices, idle.intervals, strict=True):
        events = device.events
        reach = np.maximum.accumulate(events.end)
        lengths = events.start[1:] - reach[:-1]
        if not len(lengths):
            continue
        shown = min(_GAPS_SHOWN, len(lengths))
        longest = np.sort(np.argpartition(lengths, -shown)[-shown:])
        for row in longest[lengths[longest] > 0].tolist():
            cells: dict[str, Cell] = {
                "name": device.name,
                "duration": int(lengths[row]) / PS_PER_SECOND,
                "start": int(reach[row]) / PS_PER_SECOND,
                "after": trace.activities[events.activity[np.searchsorted(reach, reach[row])]].name,
                "before": trace.activities[events.activity[row + 1]].name,
                "waiting_for": intervals.main_work(int(reach[row]), int(events.start[row + 1])).name,
            }
            gaps.append((int(lengths[row]), cells))
    rows = [cells for _, cells in sorted(gaps, key=lambda gap: -gap[0])[:_GAPS_SHOWN]]
    heads = columns("name::device", "duration:s", "start:s", "waiting_for::mostly waiting for", "after", "before")
    return table("Longest gaps", heads, rows, "A start is counted from the start of the profile.")


def memory_table(trace: Trace) -> Table:
    rows: list[dict[str, Cell]] = [
        {"name": name, "host": host.name if len(trace.hosts) > 1 else None, "peak_memory": peak}
        for host in trace.hosts
        for name, peak in sorted(host.peak_memory.items(), key=lambda entry: (-entry[1], entry[0]))
    ]
    note = "An allocator's peak is since its process began."
    return table("Peak memory", columns("name::allocator", "host", "peak_memory:B:peak"), rows, note)


def peak_device_memory(trace: Trace) -> int | None:
    peaks = [(name.lower(), peak) for host in trace.hosts for name, peak in host.peak_memory.items()]
    on_device = [
        peak for name, peak in peaks if ("gpu" in name or "tpu" in name) and "host" not in name and "cpu" not in name
    ]
    return max(on_device, default=None)
