"""A trace's lanes of events, few enough for a page. Times are picoseconds from the start of the profile."""

import dataclasses
from collections.abc import Sequence

import numpy as np

from xla_bench.trace.arrays import Ints, changes, groups
from xla_bench.trace.host_work import HostWork
from xla_bench.trace.idle import idle_intervals
from xla_bench.trace.model import Activity, DeviceTrace, Role, Trace

_MIN_EVENTS_IN_A_LANE = 8


@dataclasses.dataclass(frozen=True)
class Lane:
    """A stream or a thread of a device, or what the host did while the device was idle. Ordered by start."""

    name: str
    is_host: bool
    labels: Sequence[Activity | HostWork]
    start: Ints
    end: Ints
    label: Ints
    count: Ints  # above 1 for neighbours that were merged, whose label is only the first one's


@dataclasses.dataclass(frozen=True)
class Timeline:
    lanes: list[Lane]
    event_count: int  # of the devices, before any is merged or left out
    omitted_lanes: int


def build_timeline(trace: Trace, max_events: int, max_lanes: int = 16) -> Timeline:
    """The busiest streams or threads of the devices. Loops and calls are left out, so that their bodies show."""
    by_device = [_device_lanes(trace, device) for device in trace.devices]
    everything = [lane for own in by_device for lane in own]
    busiest = sorted(everything, key=lambda lane: -int((lane.end - lane.start).sum()))[:max_lanes]
    lanes = []
    for device, own, idle in zip(trace.devices, by_device, idle_intervals(trace), strict=True):
        lanes += (shown := [lane for lane in own if any(lane is other for other in busiest)])
        if shown and len(idle.start):
            lanes.append(
                _lane(f"host, while {device.name} is idle", True, idle.labels, idle.start, idle.end, idle.label)
            )
    share = max_events / max(sum(len(lane.start) for lane in lanes), 1)
    return Timeline(
        lanes=[_merged(lane, max(round(share * len(lane.start)), _MIN_EVENTS_IN_A_LANE)) for lane in lanes],
        event_count=sum(len(lane.start) for lane in everything),
        omitted_lanes=len(everything) - len(busiest),
    )


def _device_lanes(trace: Trace, device: DeviceTrace) -> list[Lane]:
    events = device.events.take(trace.roles[device.events.activity] != Role.CONTROL)
    lanes = []
    for number, (lane, rows) in enumerate(groups(events.lane), 1):
        name = f"{device.name} {f'thread {number}' if device.backend == 'cpu' else device.lanes[lane]}"
        lanes.append(_lane(name, False, trace.activities, events.start[rows], events.end[rows], events.activity[rows]))
    return lanes


def _lane(name: str, is_host: bool, labels: Sequence[Activity | HostWork], start: Ints, end: Ints, label: Ints) -> Lane:
    return Lane(name, is_host, labels, start, end, label, np.ones(len(start), np.int64))


def _merged(lane: Lane, room: int) -> Lane:
    """The first events stay single, so that some steps are whole, and so do the longest. Neighbours share the rest."""
    if len(lane.start) <= room:
        return lane
    part = room // 6
    single = np.arange(len(lane.start)) < room // 2 - 1
    single[np.argpartition(lane.end - lane.start, -part)[-part:]] = True
    opens = single | changes((lane.start - lane.start[0]) // ((lane.start[-1] - lane.start[0]) // part + 1))
    opens[1:] |= single[:-1]
    firsts = np.flatnonzero(opens)
    end, count = np.maximum.reduceat(lane.end, firsts), np.add.reduceat(lane.count, firsts)
    return dataclasses.replace(lane, start=lane.start[firsts], end=end, label=lane.label[firsts], count=count)
