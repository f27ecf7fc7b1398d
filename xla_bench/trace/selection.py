"""The part of a trace that a time window and a name filter leave."""

import dataclasses
import re

import numpy as np

from xla_bench.trace.arrays import Ints, Mask
from xla_bench.trace.model import PS_PER_SECOND, Activity, Events, Trace
from xla_bench.trace.planes import LONGEST_PS
from xla_bench.trace.self_time import with_self_times

Window = tuple[float | None, float | None]


@dataclasses.dataclass(frozen=True)
class Selection:
    """Its traces have the same devices in the same order, though some may be left with no events."""

    full: Trace
    windowed: Trace  # events are cut at the window's edges
    uncut: Trace  # only the events wholly inside the window, because a cut one would give too high a rate
    filtered: Trace  # those of `windowed` that the filter passes
    rows: list[Ints] | None  # which events of `full` those are; None for all
    passes: Mask  # for each activity
    window: Window
    pattern: re.Pattern[str] | None


def select(trace: Trace, window: Window, pattern: re.Pattern[str] | None) -> Selection:
    passes = trace.column(lambda activity: pattern is None or _matches(pattern, activity), bool)
    if window == (None, None) and pattern is None:
        return Selection(trace, trace, trace, trace, None, passes, window, pattern)
    windowed, uncut, filtered, rows = [], [], [], []
    for device in trace.devices:
        events, kept = cut_to(device.events, window)
        events = with_self_times(events, trace.activities, device.backend) if len(events) else events
        transfers = cut_to(device.transfers, window)[0]
        windowed.append(dataclasses.replace(device, events=events, transfers=transfers))
        uncut.append(
            dataclasses.replace(
                device, events=_inside(device.events, window), transfers=_inside(device.transfers, window)
            )
        )
        passing = passes[events.activity]
        transfers = transfers.take(passes[transfers.activity])
        filtered.append(dataclasses.replace(device, events=events.take(passing), transfers=transfers))
        rows.append(kept[passing])
    cut, whole, chosen = (dataclasses.replace(trace, devices=devices) for devices in (windowed, uncut, filtered))
    return Selection(trace, cut, whole, chosen, rows, passes, window, pattern)


def cut_to(events: Events, window: Window) -> tuple[Events, Ints]:
    """The events that reach into the window, and which they were. Their self times are their durations."""
    low, high = bounds_ps(window)
    rows = np.flatnonzero(((events.end > low) | (events.start >= low)) & (events.start < high))
    kept = events.take(rows)
    start, end = np.maximum(kept.start, low), np.minimum(kept.end, high)
    return dataclasses.replace(kept, start=start, end=end, self_time=end - start), rows


def _inside(events: Events, window: Window) -> Events:
    low, high = bounds_ps(window)
    return events.take((events.start >= low) & (events.end <= high))


def bounds_ps(window: Window) -> tuple[int, int]:
    farthest = 3 * LONGEST_PS
    low, high = (
        default if edge is None else round(max(-farthest, min(edge * PS_PER_SECOND, farthest)))
        for edge, default in zip(window, (-farthest, farthest), strict=True)
    )
    return low, high


def _matches(pattern: re.Pattern[str], activity: Activity) -> bool:
    return any(name and pattern.search(name) for name in (activity.op, activity.kernel, activity.facts.scope))
