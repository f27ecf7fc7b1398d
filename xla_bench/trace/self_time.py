"""An event's own time: its duration, less what the events inside it cover. A GPU's kernels enclose nothing."""

import dataclasses
from collections.abc import Sequence

import numpy as np

from xla_bench.trace.arrays import Ints, Mask, groups, nesting_order
from xla_bench.trace.intervals import covered_within, outermost, parents
from xla_bench.trace.model import Activity, Events, Role


def with_self_times(events: Events, activities: Sequence[Activity], backend: str) -> Events:
    self_time = events.duration
    if backend == "tpu":
        self_time = nested_self_times(events.start, events.end)
    elif backend == "cpu":
        self_time = _cpu_self_times(events, activities)
    return dataclasses.replace(events, self_time=self_time)


def nested_self_times(start: Ints, end: Ints) -> Ints:
    """For one thread or core, where an event that lies within another is its child."""
    self_time: Ints = end - start
    if outermost(end).all():
        return self_time
    order = nesting_order(start, end)
    start, end = start[order], end[order]
    parent = parents(end)
    children = np.flatnonzero(parent >= 0)
    np.subtract.at(self_time, order[parent[children]], (end - start)[children])
    return np.maximum(self_time, 0)


def loop_bodies(events: Events, activities: Sequence[Activity]) -> list[tuple[Ints, Ints]]:
    """For each loop or call on a CPU, innermost first: the rows of its own events, and of those directly inside it.

    A body's ops run on any thread, beside ops from outside the loop, so only the module can say whose they are.
    """
    present = np.flatnonzero(np.bincount(events.activity)).tolist()
    loops = {activities[code].op_key: code for code in present if activities[code].role == Role.CONTROL}
    if not loops:
        return []
    owner, own = np.full(len(activities), -1), np.full(len(activities), -1)
    for code in present:
        activity = activities[code]
        callers = [(activity.program, activity.module, name) for name in activity.facts.callers or ()]
        owner[code] = next((loops[key] for key in callers if key in loops), -1)
        own[code] = loops.get(activity.op_key, -1)
    bodies, launches = dict(groups(owner[events.activity])), dict(groups(own[events.activity]))
    inner_first = sorted(loops.values(), key=lambda code: -len(activities[code].facts.callers or ()))
    return [(launches[code], bodies[code]) for code in inner_first if code in bodies]


def _cpu_self_times(events: Events, activities: Sequence[Activity]) -> Ints:
    start, end, self_time = events.start, events.end, events.duration.copy()
    for rows, body in loop_bodies(events, activities):
        self_time[rows] -= covered_within(start[body], end[body], start[rows], end[rows])
    rows = np.flatnonzero(np.array([activity.facts.callers is None for activity in activities])[events.activity])
    is_loop = np.array([activity.role == Role.CONTROL for activity in activities])[events.activity[rows]]
    if is_loop.any():
        self_time[rows] = _by_containment(start[rows], end[rows], is_loop)
    return self_time


def _by_containment(start: Ints, end: Ints, is_container: Mask) -> Ints:
    """With no module, a loop's body is whatever ran while it did."""
    self_time: Ints = end - start
    containers, leaves = np.flatnonzero(is_container), np.flatnonzero(~is_container)
    # With the leaves' time cut out of the clock, only the containers' own nesting is left.
    lag = covered_within(start[leaves], end[leaves], np.zeros(len(containers), np.int64) + start[0], start[containers])
    bare = self_time[containers] - covered_within(start[leaves], end[leaves], start[containers], end[containers])
    self_time[containers] = nested_self_times(start[containers] - lag, start[containers] - lag + bare)
    return self_time
