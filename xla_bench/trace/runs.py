"""Divides a trace into runs or steps."""

import collections
import dataclasses
import statistics
from collections.abc import Hashable, Iterator

import numpy as np

from xla_bench.trace.arrays import ABSENT, Ints, changes, factorize, groups, stable_order, sums
from xla_bench.trace.intervals import non_overlapping_time
from xla_bench.trace.model import PS_PER_SECOND, DeviceTrace, Events, Spans, Trace

# For a device: each event's part (or -1), and for each part a key that is the same on every device, and its name.
_Parts = tuple[Ints, list[tuple[Hashable, str]]]


@dataclasses.dataclass(frozen=True)
class TracedRun:
    """One execution or step. Its times are averaged over the devices that took part."""

    name: str
    start: float
    busy_time: float | None  # None if no device did anything in it
    span: float | None  # from a device's first event to its last
    duration: float | None  # on the host's clock, where the host marked it


@dataclasses.dataclass(frozen=True)
class RunPartition:
    basis: str
    runs: list[TracedRun]  # in order of time
    run_of_events: list[Ints]  # for each device; -1 for an event in no run


def partition_into_runs(trace: Trace) -> RunPartition:
    """By the runs that xla-bench marked, or else by executions of modules, or else by steps."""
    if any(host.marked_runs for host in trace.hosts):
        marks = [host.marked_runs for host in trace.hosts]
        parts = [_in_marked_runs(trace, device, marks[device.host]) for device in trace.devices]
        return _combine(trace, "by the marks of xla-bench run", parts, next(filter(None, marks)))
    inferred = any(device.events.run_id is None for device in trace.devices)
    basis = "by the kernels that recur in each execution" if inferred else "by run id"
    partition = _combine(trace, basis, [_in_executions(trace, device) for device in trace.devices])
    return partition if partition.runs else partition_into_steps(trace)


def partition_into_steps(trace: Trace) -> RunPartition:
    parts = [_in_steps(device, trace.hosts[device.host].steps) for device in trace.devices]
    return _combine(trace, "by step", parts)


def restricted_to(partition: RunPartition, trace: Trace, rows: list[Ints]) -> RunPartition:
    """The same runs, timed by the events of `trace`, which are `rows` of those that were divided."""
    keys: list[tuple[Hashable, str]] = [(index, run.name) for index, run in enumerate(partition.runs)]
    parts = [(run_of_events[own], keys) for run_of_events, own in zip(partition.run_of_events, rows, strict=True)]
    return _combine(trace, partition.basis, parts)


def _in_marked_runs(trace: Trace, device: DeviceTrace, marks: Spans | None) -> _Parts:
    events = device.events
    if marks is None:
        return np.full(len(events), -1), []
    # A device's clock can be a little off the host's, so an event just outside goes to the nearest run...
    nearest = np.searchsorted(marks.end[:-1] + (marks.start[1:] - marks.end[:-1]) // 2, events.start)
    inside = (events.end >= marks.start[nearest]) & (events.start <= marks.end[nearest])
    # ...if its program is one that the runs execute. Preparing arguments between runs is not.
    programs = _program_codes(trace)[events.activity]
    usually_inside = 2 * np.bincount(programs, inside) >= np.bincount(programs)
    usually_inside[0] = False
    keys: list[tuple[Hashable, str]] = [(index, f"run {index + 1}") for index in range(len(marks.start))]
    return np.where(inside | usually_inside[programs], nearest, -1), keys


def _in_steps(device: DeviceTrace, host_steps: Spans | None) -> _Parts:
    events, steps = device.events, device.steps or host_steps
    if steps is None:
        return np.full(len(events), -1), []
    moments = events.start if device.steps or events.launch is None else events.launch
    latest = np.searchsorted(steps.start, moments, "right") - 1
    seen: collections.Counter[str] = collections.Counter()
    keys: list[tuple[Hashable, str]] = []
    for name in steps.names:
        seen[name] += 1
        keys.append(((name, seen[name]), name))
    return np.where(moments <= steps.end[latest], latest, -1), keys


def _in_executions(trace: Trace, device: DeviceTrace) -> _Parts:
    events = device.events
    part = np.full(len(events), -1)
    keys: list[tuple[Hashable, str]] = []
    for program, rows in groups(_program_codes(trace)[events.activity]):
        if program == 0:
            continue
        activity = trace.activities[events.activity[rows[0]]]
        ids = np.full(len(rows), ABSENT) if events.run_id is None else events.run_id[rows]
        if (ids == ids[0]).all() and (ids[0] == ABSENT or activity.facts.callers is not None):
            ids = _by_recurrence(trace, events.activity[rows])
        rows, ids = rows[ids != ABSENT], ids[ids != ABSENT]
        if device.backend == "tpu":  # where each chip has its own run ids
            ids = np.cumsum(changes(ids))
        codes, examples = factorize([ids])
        part[rows] = codes + len(keys)
        name = activity.module or f"program {activity.program}"
        keys += [((program, run_id), name) for run_id in ids[examples].tolist()]
    return part, keys


def _by_recurrence(trace: Trace, activities: Ints) -> Ints:
    """Numbers a program's executions by its first or last kernel, whichever runs equally often in each."""
    counts = np.bincount(activities)
    present = np.flatnonzero(counts).tolist()
    outside_loops = [code for code in present if trace.activities[code].facts.callers == ()]
    runs = min(statistics.multimode(counts[outside_loops].tolist()) or counts[present].tolist())
    for edge in (0, -1):
        code = activities[edge]
        callers = trace.activities[code].facts.callers
        each = max(counts[code] // runs, 1) if callers == () else 1
        # A profile that starts or stops in mid-run leaves the counts one apart.
        if not callers and abs(counts[code] - each * runs) <= (runs > 1 and each == 1):
            is_edge = activities == code
            numbers: Ints = (np.cumsum(is_edge) - (1 if edge == 0 else is_edge)) // each
            return numbers
    return np.full(len(activities), ABSENT)


def _program_codes(trace: Trace) -> Ints:
    """0 for an activity of no program."""
    codes: dict[tuple[str, str | None], int] = {("", None): 0}
    return trace.column(lambda own: codes.setdefault((own.program, own.module), len(codes)), np.int32)


def _combine(trace: Trace, basis: str, parts: list[_Parts], marks: Spans | None = None) -> RunPartition:
    figures: dict[Hashable, list[tuple[int, int, int]]] = {}
    names: dict[Hashable, str] = {}
    for device, (part, keys) in zip(trace.devices, parts, strict=True):
        for index, *times in _part_times(device.events, part):
            key, names[key] = keys[index]
            figures.setdefault(key, []).append((times[0], times[1], times[2]))
    runs: dict[Hashable, TracedRun] = {}
    for key, shares in figures.items():
        starts, busy, spans = zip(*shares, strict=True)
        scale = len(shares) * PS_PER_SECOND
        runs[key] = TracedRun(names[key], min(starts) / PS_PER_SECOND, sum(busy) / scale, sum(spans) / scale, None)
    for index, (start, end) in enumerate(zip(marks.start.tolist(), marks.end.tolist(), strict=True) if marks else ()):
        run = runs.get(index, TracedRun(f"run {index + 1}", 0, None, None, None))
        runs[index] = dataclasses.replace(run, start=start / PS_PER_SECOND, duration=(end - start) / PS_PER_SECOND)
    rank = {key: index for index, key in enumerate(sorted(runs, key=lambda key: runs[key].start))}
    ranks = [np.array([*(rank.get(key, -1) for key, _ in keys), -1], np.int32)[part] for part, keys in parts]
    return RunPartition(basis, [runs[key] for key in rank], ranks)


def _part_times(events: Events, part: Ints) -> Iterator[tuple[int, ...]]:
    """Each part with its start, busy time and span."""
    rows = stable_order(part)
    rows = rows[np.count_nonzero(part < 0) :]
    if not len(rows):
        return iter(())
    part, start, end = part[rows], events.start[rows], events.end[rows]
    fresh = changes(part)
    firsts, rank = np.flatnonzero(fresh), np.cumsum(fresh) - 1
    begins = start[firsts]
    spans = np.maximum.reduceat(end, firsts) - begins
    # Laid end to end, parts that ran at the same time do not hide each other.
    shift = (np.cumsum(spans) - spans - begins)[rank]
    busy = sums(rank, non_overlapping_time(start + shift, end + shift), len(firsts))
    return zip(part[firsts].tolist(), begins.tolist(), busy.tolist(), spans.tolist(), strict=True)
