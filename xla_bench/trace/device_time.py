"""Where each device's span went."""

import dataclasses
import statistics

import numpy as np

from xla_bench.trace.intervals import covered_time
from xla_bench.trace.model import PS_PER_SECOND, DeviceTrace, Role, Trace


@dataclasses.dataclass(frozen=True)
class TimeSplit:
    """Compute, collectives, copies and idle add up to the span."""

    span: float
    busy: float
    compute: float
    collectives: float  # that compute does not hide
    copies: float  # that neither hides
    idle: float


def split_time(trace: Trace, device: DeviceTrace) -> TimeSplit:
    events = device.events
    roles = trace.roles[events.activity]
    busy = covered_time(events.start, events.end)
    covered = []
    for role in (Role.COMPUTE, Role.COLLECTIVE, Role.COPY):
        chosen = roles <= role
        covered.append(busy if chosen.all() else covered_time(events.start[chosen], events.end[chosen]))
    span = int(events.end.max() - events.start[0])
    collectives, copies = covered[1] - covered[0], covered[2] - covered[1]
    # What a loop spends between its body's ops counts as compute.
    times = (span, busy, busy - collectives - copies, collectives, copies, span - busy)
    return TimeSplit(*(time / PS_PER_SECOND for time in times))


def memcpy_time(trace: Trace) -> float | None:
    """The sum of the copies' times, averaged over the active devices."""
    if not trace.devices:
        return None
    is_copy = trace.roles == Role.COPY
    each = [int(np.sum(own.events.self_time, where=is_copy[own.events.activity])) for own in trace.devices]
    return statistics.fmean(each) / PS_PER_SECOND
