"""Joins each device's gaps to what the launching thread did in them."""

import collections
import dataclasses
import functools

import numpy as np

from xla_bench.trace.arrays import ABSENT, Ints, Mask, groups, joined, sums
from xla_bench.trace.compilations import CompileSpan, find_compilations
from xla_bench.trace.host_calls import CallKind, module_name
from xla_bench.trace.host_work import (
    TO_DEVICE,
    TO_HOST,
    WAITING,
    Cause,
    HostCalls,
    HostWork,
    Labels,
    WorkTimeline,
    thread_timeline,
)
from xla_bench.trace.intervals import merged, outermost
from xla_bench.trace.model import NO_EVENTS, DeviceTrace, Trace
from xla_bench.trace.user_code import UserCode

QUEUED = HostWork("between the ops of launched work", Cause.OTHER)
OTHER_DEVICES = HostWork("waiting for other devices", Cause.OTHER)
# A main program has at least this much of the device time of the heaviest one.
_MAIN_PROGRAM_SHARE = 0.25
# A device's clock can lead the host's, so a launch still ends a gap if it seems late by a tenth of the gap.
_SKEW_DIVISOR = 10


@dataclasses.dataclass(frozen=True)
class IdleIntervals:
    """A device's gaps, cut wherever the host's work changed. Times are picoseconds from the start of the profile."""

    start: Ints
    end: Ints
    label: Ints  # an index into `labels`, which all the devices share
    labels: list[HostWork]

    def ordered(self, chosen: Mask | None = None) -> "IdleIntervals":
        rows = np.arange(len(self.start)) if chosen is None else np.flatnonzero(chosen)
        rows = rows[np.argsort(self.start[rows], kind="stable")]
        return IdleIntervals(self.start[rows], self.end[rows], self.label[rows], self.labels)

    def main_work(self, start: int, end: int) -> HostWork:
        """What took the most of one gap."""
        rows = np.flatnonzero((self.start >= start) & (self.start < end))
        return self.labels[int(np.bincount(self.label[rows], self.end[rows] - self.start[rows]).argmax())]


def idle_intervals(trace: Trace) -> list[IdleIntervals]:
    """For each of the trace's devices, ordered by start."""
    return [own.ordered() for own in IdleTime(trace).intervals]


class IdleTime:
    def __init__(self, trace: Trace) -> None:
        self.trace, self._labels = trace, Labels()
        self.labels = self._labels.works
        self._any_busy: dict[int, WorkTimeline] = {}
        user_code = UserCode(activity.facts.stack for activity in trace.activities)
        self.hosts = [
            HostThreads(index, HostCalls(host.calls(), user_code), self._module_times(index), self._labels)
            for index, host in enumerate(trace.hosts)
        ]
        self.intervals = [self._join(device, self.hosts[device.host]) for device in trace.devices]  # in no order

    @functools.cached_property
    def totals(self) -> dict[HostWork, int]:
        """Picoseconds on all devices, the most first."""
        each = [sums(own.label, own.end - own.start, len(self.labels)) for own in self.intervals]
        times = zip(self.labels, np.sum(each, axis=0).tolist(), strict=True) if each else ()
        return dict(sorted(((work, time) for work, time in times if time), key=lambda entry: -entry[1]))

    def _module_times(self, host: int) -> dict[str, int]:
        times: collections.Counter[str] = collections.Counter()
        for events in (device.events for device in self.trace.devices if device.host == host):
            own = sums(events.activity, events.self_time, len(self.trace.activities))
            for activity, time in zip(self.trace.activities, own.tolist(), strict=True):
                times[activity.module or ""] += time
        return times

    def _join(self, device: DeviceTrace, host: "HostThreads") -> IdleIntervals:
        events = device.events
        reach = np.maximum.accumulate(events.end)
        rows = np.flatnonzero(events.start[1:] > reach[:-1])
        start, end = reach[rows], events.start[1:][rows]
        # The host is to blame only until it has asked for the work that ends the gap.
        asked = host.asked_until(start, end)
        if events.run_id is not None and (events.run_id != events.run_id[0]).any():
            within_run = (events.run_id[rows] == events.run_id[1:][rows]) & (events.run_id[rows] != ABSENT)
            asked[within_run] = start[within_run]
        waited, queued = np.flatnonzero(asked > start), np.flatnonzero(asked < end)
        parts = [_cut(asked[queued], end[queued], host.queued_timeline)]
        for lane, own in groups(host.launching_lane(start[waited], end[waited])):
            parts.append(_cut(start[waited[own]], asked[waited[own]], host.timeline(lane)))
        starts, ends, label = (joined([part[column] for part in parts]) for column in range(3))
        return self._with_other_devices(device, IdleIntervals(starts, ends, label, self.labels))

    def _with_other_devices(self, device: DeviceTrace, own: IdleIntervals) -> IdleIntervals:
        """A host that fetches or awaits a result is waiting for whichever device still works."""
        if len(peers := [peer.events for peer in self.trace.devices if peer.host == device.host]) == 1:
            return own
        awaits = np.array([work.name in (TO_HOST.name, WAITING.name) for work in self.labels])[own.label]
        if not awaits.any():
            return own
        if device.host not in self._any_busy:
            # What intervals cover does not depend on which end goes with which start.
            start, end = np.sort(joined([peer.start for peer in peers])), np.sort(joined([peer.end for peer in peers]))
            self._any_busy[device.host] = _alternating(start, end, -1, self._labels.code(OTHER_DEVICES))
        start, end, label, whole = _cut(own.start[awaits], own.end[awaits], self._any_busy[device.host])
        label = np.where(label < 0, own.label[awaits][whole], label)
        kept = ((own.start, start), (own.end, end), (own.label, label))
        start, end, label = (np.concatenate([old[~awaits], new]) for old, new in kept)
        return IdleIntervals(start, end, label, self.labels)


class HostThreads:
    """A host's launches, and the timelines of its threads, each worked out when it is first needed."""

    def __init__(self, index: int, calls: HostCalls, module_times: dict[str, int], labels: Labels) -> None:
        self.calls, self._labels = calls, labels
        self.compilations: list[CompileSpan] = find_compilations(index, calls)
        self.has_python = bool(np.isin(calls.kind_of_name, (CallKind.PYTHON, CallKind.BUILTIN)).any())
        self._timelines: dict[int, WorkTimeline] = {}
        # PJRT's own threads only pass on what a Python thread launched.
        launches = calls.of_kind(CallKind.JIT_CALL, CallKind.EXECUTE, CallKind.PJRT_EXECUTE)
        from_python = calls.kind_of_name[launches.activity] != CallKind.PJRT_EXECUTE
        if from_python.any():
            launches = launches.take(np.isin(launches.lane, np.flatnonzero(np.bincount(launches.lane[from_python]))))
        self._launches = launches
        weights = np.zeros(len(calls.names))
        for code in np.flatnonzero(calls.kind_of_name == CallKind.JIT_CALL).tolist():
            weights[code] = module_times.get(module_name(calls.jitted_function(code)), 0)
        weight = weights[launches.activity]
        self._main_launches = launches.start[weight >= _MAIN_PROGRAM_SHARE * weight.max(initial=0)]
        heaviest = launches.take(weight == weight.max()) if weight.any() else NO_EVENTS
        self.step_starts: Ints = heaviest.start[outermost(heaviest.end)]

    def asked_until(self, start: Ints, end: Ints) -> Ints:
        """For each gap, the last moment in it at which a launch or a transfer was still being issued."""
        if not len(self._launches):
            return end.copy()
        begins, reach = self._requests
        return np.clip(reach[np.searchsorted(begins, _with_skew(start, end), "right")], start, end)

    @functools.cached_property
    def _requests(self) -> tuple[Ints, Ints]:
        """When each launch or transfer began, and for each number of them when the last had been issued."""
        to_device, to_host = (self.calls.of_kind(kind) for kind in (CallKind.TO_DEVICE, CallKind.TO_HOST))
        to_device = to_device.take(np.isin(to_device.lane, self.python_lanes))
        begins = np.concatenate([self._launches.start, to_device.start, to_host.start])
        # Fetching a result first waits for the device, so only its start asks for anything.
        ends = np.concatenate([self._launches.end, to_device.end, to_host.start])
        order = np.argsort(begins, kind="stable")
        return begins[order], np.append(ABSENT, np.maximum.accumulate(ends[order]))

    @functools.cached_property
    def python_lanes(self) -> Ints:
        return np.flatnonzero(np.bincount(joined([self._launches.lane, self.calls.of_kind(CallKind.PYTHON).lane])))

    def launching_lane(self, start: Ints, end: Ints) -> Ints:
        """For each gap, the thread whose launch ended it. With no launches, the thread with the most calls."""
        if not len(self._launches):
            lanes = self.calls.of_kind(CallKind.PYTHON, CallKind.ANNOTATION).lane
            return np.full(len(start), np.bincount(lanes, minlength=1).argmax())
        latest = np.searchsorted(self._launches.start, end, "right") - 1
        late = np.minimum(latest + 1, len(self._launches) - 1)
        is_skewed = (self._launches.end[latest] <= start) & (self._launches.start[late] <= _with_skew(start, end))
        return self._launches.lane[np.where(is_skewed | (latest < 0), late, latest)]

    def timeline(self, lane: int) -> WorkTimeline:
        if lane not in self._timelines:
            compiling = [(own.start, own.end, own.function) for own in self.compilations if own.lane == lane]
            self._timelines[lane] = thread_timeline(self.calls, lane, self._main_launches, compiling, self._labels)
        return self._timelines[lane]

    @functools.cached_property
    def queued_timeline(self) -> WorkTimeline:
        """Launched work can still wait for its inputs, which the runtime's threads are copying."""
        copies = self.calls.of_kind(CallKind.TO_DEVICE)
        copies = copies.take(~np.isin(copies.lane, self.python_lanes))
        return _alternating(copies.start, copies.end, self._labels.code(QUEUED), self._labels.code(TO_DEVICE))


def _alternating(start: Ints, end: Ints, outside: int, inside: int) -> WorkTimeline:
    edges = np.column_stack(merged(start, end)).ravel()
    return WorkTimeline(edges, np.where(np.arange(len(edges) + 1) % 2, inside, outside))


def _with_skew(start: Ints, end: Ints) -> Ints:
    return end + (end - start) // _SKEW_DIVISOR


def _cut(start: Ints, end: Ints, timeline: WorkTimeline) -> tuple[Ints, Ints, Ints, Ints]:
    """The intervals' parts between the timeline's edges, with their labels and the intervals they are of."""
    edges = np.append(timeline.edges, np.iinfo(np.int64).max)
    first = np.searchsorted(edges, start, "right")
    first_end, rows = np.minimum(end, edges[first]), np.arange(len(start))
    if not len(crossing := np.flatnonzero(first_end < end)):
        return start, end, timeline.label[first], rows
    # Most intervals cross no edge, so only the further parts of the others are listed.
    counts = np.searchsorted(edges, end[crossing]) - first[crossing]
    whole = np.repeat(crossing, counts)
    edge = np.arange(len(whole)) - np.repeat(np.cumsum(counts) - counts - first[crossing], counts)
    return (
        np.concatenate([start, edges[edge]]),
        np.concatenate([first_end, np.minimum(end[whole], edges[edge + 1])]),
        timeline.label[np.concatenate([first, edge + 1])],
        np.concatenate([rows, whole]),
    )
