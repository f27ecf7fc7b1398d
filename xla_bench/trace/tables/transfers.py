"""Copies and collectives, with their bandwidths."""

import collections

import numpy as np

from xla_bench.results.model import Cell, Table
from xla_bench.results.tables import columns, ratio, table
from xla_bench.trace.arrays import Mask
from xla_bench.trace.executions import ExecutedOp, executed_ops
from xla_bench.trace.grouping import Tally, op_groups
from xla_bench.trace.model import PS_PER_SECOND, DeviceTrace, Events, Role, Trace
from xla_bench.trace.selection import Selection


def copy_table(trace: Trace, passes: Mask) -> Table:
    tally = Tally([_moves(trace, device, passes & (trace.roles == Role.COPY)) for device in trace.devices])
    rows: list[dict[str, Cell]] = []
    for group in tally.by(lambda code: trace.activities[code].direction):
        sized = [code for code in group.codes if trace.activities[code].payload_bytes]
        moved = sum((trace.activities[code].payload_bytes or 0) * tally.counts[code] for code in sized) or None
        rows.append(
            {
                "name": group.key,
                "count": group.timing.count,
                "total_time": group.timing.total_time,
                "bytes": moved,
                "bandwidth": ratio(moved, sum(tally.self_times[code] for code in sized) / PS_PER_SECOND),
                "unsized": group.timing.count - sum(tally.counts[code] for code in sized) or None,
            }
        )
    heads = ("name::direction", "count:count", "total_time:s:total", "bytes:B", "bandwidth:B/s")
    return table("Copies", columns(*heads, "unsized:count:of unrecorded size"), rows, _untimed_note(trace, Role.COPY))


def collective_table(selection: Selection) -> Table:
    trace = selection.full
    parts, inside = (
        [_moves(trace, device, trace.roles == Role.COLLECTIVE) for device in own.devices]
        for own in (trace, selection.uncut)
    )
    tally = Tally(parts)
    participants = collections.Counter(int(code) for own in parts for code in np.flatnonzero(np.bincount(own.activity)))
    ops = executed_ops(trace, tally, op_groups(trace, tally), None if selection.window == (None, None) else inside)

    def row(op: ExecutedOp) -> dict[str, Cell]:
        activity = op.activity
        ranks = activity.facts.group_size or (participants[op.codes[0]] if activity.payload_bytes else None)
        bandwidth = ratio(activity.payload_bytes, op.time)
        return {
            "name": activity.name,
            "category": activity.category,
            "executions": op.count,
            "total_time": op.count * op.time,
            "mean": op.time,
            "bytes": activity.payload_bytes,
            "group_size": ranks,
            "algorithm_bandwidth": bandwidth,
            "bus_bandwidth": bandwidth * _bus_factor(activity.category, ranks) if bandwidth and ranks else None,
            "module": activity.module,
            "program": activity.program,
        }

    rows = [row(op) for op in ops if selection.passes[op.codes].any()]
    heads = ("name::op", "category", "executions:count", "total_time:s:total", "mean:s", "bytes:B", "group_size:count")
    rates = ("algorithm_bandwidth:B/s", "bus_bandwidth:B/s")
    note = f"A collective's time includes waiting for the slowest device. {_untimed_note(trace, Role.COLLECTIVE) or ''}"
    return table("Collectives", columns(*heads, *rates, "module", "program"), rows, note.strip())


def _moves(trace: Trace, device: DeviceTrace, chosen: Mask) -> Events:
    """The events that last as long as the data moves. On a TPU, a start or a done op only launches or waits."""
    if device.backend != "tpu":
        return device.events.take(chosen[device.events.activity])
    is_half = trace.column(lambda own: own.facts.is_async_half, bool)
    own = device.events.take((chosen & ~is_half)[device.events.activity])
    background = device.transfers.take(chosen[device.transfers.activity])
    start, end, activity, lane = (
        np.concatenate([getattr(own, name), getattr(background, name)]) for name in ("start", "end", "activity", "lane")
    )
    return Events(start, end, end - start, activity, lane).take(np.argsort(start, kind="stable"))


def _untimed_note(trace: Trace, role: Role) -> str | None:
    halves = trace.column(lambda own: own.facts.is_async_half and own.role == role, bool)
    untimed = [
        device.name
        for device in trace.devices
        if device.backend == "tpu" and not len(device.transfers) and halves[device.events.activity].any()
    ]
    return f"The trace does not time the asynchronous ones of {', '.join(untimed)}." if untimed else None


def _bus_factor(category: str, ranks: int) -> float:
    """As nccl-tests has it: the traffic on the busiest link, for each byte of the collective."""
    if "reduce-scatter" in category or "all-gather" in category or "all-to-all" in category:
        return (ranks - 1) / ranks
    return 2 * (ranks - 1) / ranks if "all-reduce" in category else 1.0
