"""When XLA's asynchronous CPU ops really end.

Such an op's event covers only its launch, and an "end: NAME" event on the thread that finishes it marks the end.
But that thread first runs the ops that were waiting, so the mark can come as late as the end of the whole program,
or later still if the thread loses its core.
"""

import dataclasses
from collections.abc import Sequence

import numpy as np

from xla_bench.trace.arrays import ABSENT, Ints, groups, stable_order
from xla_bench.trace.model import Activity, Events, Role
from xla_bench.trace.planes import TimedEvents
from xla_bench.trace.self_time import loop_bodies

_NEVER = np.iinfo(np.int64).max
_WAIT_FOR_RUN = "ThunkExecutor::Execute (wait for completion)"
_LONGEST_HANDOVER_PS = 2_000_000


@dataclasses.dataclass(frozen=True)
class Marks:
    """For each op: the time and the thread of its end mark, and when that thread's task began. ABSENT if unknown."""

    time: Ints
    lane: Ints
    task_start: Ints

    def take(self, rows: Ints) -> "Marks":
        return Marks(self.time[rows], self.lane[rows], self.task_start[rows])


def end_marks(timed: TimedEvents, rows: Ints) -> Marks:
    found = Marks(*(np.full(len(rows), ABSENT) for _ in range(3)))
    marks = timed.where([metadata.name.startswith("end: ") for metadata in timed.metadata])
    marks = marks[timed.having("_c")[marks]]
    if not len(marks) or "_p" not in timed.numbers:
        return found
    marks = marks[np.argsort(timed.numbers["_c"][marks], kind="stable")]
    consumers, producers = timed.numbers["_c"][marks], timed.numbers["_p"][rows]
    nearest = np.minimum(np.searchsorted(consumers, producers), len(marks) - 1)
    # A mark inside the op's own event only confirms it.
    late = np.flatnonzero((consumers[nearest] == producers) & (timed.start[marks[nearest]] > timed.end[rows]))
    found.time[late], found.lane[late] = timed.start[marks[nearest[late]]], timed.lane[marks[nearest[late]]]
    if "run_id" in timed.numbers:
        found.time[late] = np.minimum(found.time[late], _run_ends(timed, rows[late]))
    tasks = timed.by_start(timed.where([own.name == "ThreadpoolListener::StartRegion" for own in timed.metadata]))
    task_starts = {lane: timed.start[tasks[own]] for lane, own in groups(timed.lane[tasks])}
    for lane, own in groups(found.lane[late]):
        if lane in task_starts:
            starts = np.append(ABSENT, task_starts[lane])
            found.task_start[late[own]] = starts[np.searchsorted(starts, found.time[late[own]], "right") - 1]
    return found


def _run_ends(timed: TimedEvents, rows: Ints) -> Ints:
    """When the last device of each op's execution stopped waiting for it."""
    waits = timed.where([metadata.name == _WAIT_FOR_RUN for metadata in timed.metadata])
    waits, ids = waits[timed.having("run_id")[waits]], timed.numbers["run_id"]
    if not len(waits):
        return np.full(len(rows), _NEVER)
    waits = waits[np.lexsort((timed.end[waits], ids[waits]))]
    last = waits[np.searchsorted(ids[waits], ids[rows], "right") - 1]
    return np.where((ids[last] == ids[rows]) & (timed.end[last] >= timed.end[rows]), timed.end[last], _NEVER)


def with_real_ends(events: Events, marks: Marks, activities: Sequence[Activity]) -> Events:
    """For the events of one device."""
    is_late = marks.time != ABSENT
    if not is_late.any():
        return events
    end = np.maximum(events.end, marks.time)
    is_loop = np.array([activity.role == Role.CONTROL for activity in activities])[events.activity]
    # An op has ended by the time that it is launched again.
    by_op = stable_order(events.activity)
    earlier, later = by_op[:-1], by_op[1:]
    again = is_late[earlier] & (events.activity[earlier] == events.activity[later])
    earlier, later = earlier[again], later[again]
    end[earlier] = np.clip(events.start[later], events.end[earlier], end[earlier])
    # The task that finishes an op runs no other op until it has.
    late = np.flatnonzero(is_late & ~is_loop & (marks.task_start != ABSENT))
    late = late[(marks.task_start[late] > events.start[late]) | (marks.lane[late] != events.lane[late])]
    on_lane = dict(groups(events.lane))
    for lane, own in groups(marks.lane[late]):
        rows, starts = late[own], np.append(events.start[on_lane.get(lane, own[:0])], _NEVER)
        following = starts[np.searchsorted(starts, np.maximum(marks.task_start[rows], events.end[rows]))]
        end[rows] = np.minimum(end[rows], following)
    # A loop ends with the last op of its body. Inner loops come first, because they are such ops.
    for rows, body in loop_bodies(events, activities):
        next_launch = np.append(events.start[rows[1:]], _NEVER)
        reach = np.append(ABSENT, np.maximum.accumulate(end[body]))
        last = reach[np.searchsorted(events.start[body], np.minimum(end[rows], next_launch))]
        end[rows] = np.where(is_late[rows], np.clip(last, events.end[rows], end[rows]), end[rows])
    return dataclasses.replace(events, end=end)


def with_whole_sorts(events: Events, activities: Sequence[Activity]) -> Events:
    """A sort first copies its operands to its result, and each copy is an event under the sort's own name."""
    rows = np.flatnonzero(np.array([activity.category == "sort" for activity in activities])[events.activity])
    if not len(rows):
        return events
    rows, by_lane = rows[stable_order(events.activity[rows])], stable_order(events.lane)
    before_on_lane = np.full(len(events), -1)
    before_on_lane[by_lane[1:]] = np.where(events.lane[by_lane[1:]] == events.lane[by_lane[:-1]], by_lane[:-1], -1)
    earlier, later = rows[:-1], rows[1:]
    goes_on = (events.activity[earlier] == events.activity[later]) & (before_on_lane[later] <= earlier)
    goes_on &= events.start[later] - events.end[earlier] < _LONGEST_HANDOVER_PS
    if events.run_id is not None:
        goes_on &= events.run_id[earlier] == events.run_id[later]
    firsts = np.flatnonzero(np.append(True, ~goes_on))
    end, kept = events.end.copy(), np.ones(len(events), bool)
    end[rows[firsts]] = np.maximum.reduceat(end[rows], firsts)
    kept[later[goes_on]] = False
    return dataclasses.replace(events, end=end).take(kept)
