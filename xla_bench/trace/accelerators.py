"""Reads the plane of a GPU or a TPU. Only its streams, or its "XLA Ops", are work: other lines are derived."""

import dataclasses
import re

import numpy as np

from xla_bench.trace.activities import (
    DEVICE_LABELS,
    NAME_AND_PROGRAM,
    UNKNOWN_DIRECTION,
    Catalog,
    Modules,
    direction_in,
    program_text,
)
from xla_bench.trace.arrays import ABSENT, Ints, groups, sums
from xla_bench.trace.model import DeviceTrace, Events, StreamTotals
from xla_bench.trace.planes import TimedEvents, timed_events
from xla_bench.trace.self_time import with_self_times
from xla_bench.trace.xspace import Line, Plane

# XLA's GPU timer starts this kernel, which spins until the host has launched the work that is to be timed.
_DELAY_KERNEL = re.compile(r"(void |_ZN15)?stream_executor.*DelayKernel|DelayKernel\b")


def is_accelerator(plane: Plane) -> bool:
    return bool(re.fullmatch(r"/device:GPU.*|/device:TPU:\d+", plane.name))


def is_derived(plane: Plane, line: Line) -> bool:
    """Whether xprof made the line from a GPU's streams, so that we never read it."""
    return plane.name.startswith("/device:GPU") and not line.name.startswith(("Stream #", "Steps", "XLA Modules"))


def work_lines(plane: Plane) -> list[Line]:
    if plane.name.startswith("/device:TPU"):
        return _named(plane, "XLA Ops")
    return [line for line in plane.lines if line.name.startswith("Stream #") and len(line.starts)]


@dataclasses.dataclass(frozen=True)
class AcceleratorReader:
    """Reads the device planes of one xspace."""

    host: int
    origin_ns: int
    catalog: Catalog
    modules: Modules
    host_events: TimedEvents | None

    def read(self, plane: Plane) -> tuple[DeviceTrace, int]:
        """The device, and how many of its events had no possible time."""
        backend, lines = _backend(plane), work_lines(plane)
        executions = timed_events(plane, _named(plane, "XLA Modules"), self.origin_ns, numbers=["run_id"])
        for metadata in executions.metadata:
            if match := NAME_AND_PROGRAM.fullmatch(metadata.name):
                self.modules.names.setdefault(program_text(int(match[2])), match[1])
        numbers = ["run_id", "device_duration_ps"]
        if backend == "rocm" or self._host_marks_steps():
            numbers.append("correlation_id")
        timed = timed_events(plane, lines, self.origin_ns, DEVICE_LABELS, numbers)
        stream_totals = None if backend == "tpu" else _stream_totals(timed)
        timed = timed.without(timed.where([bool(_DELAY_KERNEL.match(own.name)) for own in timed.metadata]))
        clock_times = self._clock_times(timed) if backend == "tpu" else None
        events = self._events(timed, backend)
        if backend == "tpu":
            events = _with_run_ids(with_self_times(events, self.catalog.activities, backend), executions)
        background = timed_events(plane, _named(plane, "Async XLA Ops"), self.origin_ns, DEVICE_LABELS)
        steps = timed_events(plane, _named(plane, "Steps"), self.origin_ns)
        device = DeviceTrace(
            name=plane.name.removeprefix("/device:"),
            host=self.host,
            backend=backend,
            stats=plane.stats,
            lanes=[line.display_name for line in lines],
            events=events,
            transfers=self._events(background, backend),
            steps=steps.spans(np.arange(len(steps.start))),
            stream_totals=stream_totals,
            clock_times=clock_times,
        )
        return device, timed.unplaced

    def _codes(self, timed: TimedEvents, backend: str) -> list[int]:
        described = zip(timed.metadata, timed.signatures, strict=True)
        return [self.catalog.code(own, signature.labels, self.modules, backend) for own, signature in described]

    def _clock_times(self, timed: TimedEvents) -> Ints | None:
        if not (has := timed.having("device_duration_ps")).any():
            return None
        times = np.where(has, timed.numbers["device_duration_ps"], timed.end - timed.start)
        return sums(np.array(self._codes(timed, "tpu"))[timed.signature], times, len(self.catalog.activities))

    def _events(self, timed: TimedEvents, backend: str) -> Events:
        """Sorts the columns of `timed` in place, which is of no use afterwards."""
        codes = self._codes(timed, backend)
        start, end, activity, lane = timed.start, timed.end, np.array(codes, np.int32).take(timed.signature), timed.lane
        undirected = [self.catalog.activities[code].direction == UNKNOWN_DIRECTION for code in codes]
        if "correlation_id" in timed.numbers and len(rows := timed.where(undirected)):
            self._direct_copies(activity, rows, timed.numbers["correlation_id"][rows])
        run_id, launch = timed.numbers.get("run_id"), self._launch_times(timed)
        if (start[1:] < start[:-1]).any():
            order = np.argsort(start, kind="stable")
            for column in (start, end, activity, lane, run_id, launch):
                if column is not None:
                    column[:] = column.take(order)
        return Events(start, end, end - start, activity, lane, run_id, launch)

    def _host_marks_steps(self) -> bool:
        return self.host_events is not None and "step_num" in self.host_events.numbers

    def _launch_times(self, timed: TimedEvents) -> Ints | None:
        """A GPU runs behind the host, so a kernel belongs to the step that launched it."""
        calls, wanted = self.host_events, timed.numbers.get("correlation_id")
        if calls is None or wanted is None or not self._host_marks_steps():
            return None
        if not len(rows := np.flatnonzero(calls.having("correlation_id"))):
            return None
        known = calls.numbers["correlation_id"]
        rows = rows[np.argsort(known[rows], kind="stable")]
        nearest = rows[np.minimum(np.searchsorted(known[rows], wanted), len(rows) - 1)]
        return np.where(known[nearest] == wanted, calls.start[nearest], timed.start)

    def _direct_copies(self, activity: Ints, rows: Ints, correlation_ids: Ints) -> None:
        """On ROCm a copy can be a plain kernel. The name of the call that launched it says which way it went."""
        if (calls := self.host_events) is None or "correlation_id" not in calls.numbers:
            return
        directions = [direction_in(own.name) if own.name.startswith("hipMemcpy") else None for own in calls.metadata]
        for direction in sorted(set(filter(None, directions))):
            launched = calls.numbers["correlation_id"][calls.where([own == direction for own in directions])]
            if not len(launched := np.sort(launched[launched != ABSENT])):
                continue
            directed = rows[launched.take(launched.searchsorted(correlation_ids), mode="clip") == correlation_ids]
            for code, own in groups(activity[directed]):
                activity[directed[own]] = self.catalog.with_direction(code, direction)


def _stream_totals(timed: TimedEvents) -> StreamTotals | None:
    if not (lines := [line for line in timed.line_totals if line.duration_ps > 0]):
        return None
    copies = timed.where(["memcpy_details" in signature.labels for signature in timed.signatures])
    return StreamTotals(
        device_ps=sum(line.duration_ps for line in lines),
        memcpy_ps=int((timed.end[copies] - timed.start[copies]).sum()),
        wall_ps=max(line.last_ps for line in lines) - min(line.first_ps for line in lines),
    )


def _named(plane: Plane, name: str) -> list[Line]:
    return [line for line in plane.lines if line.name == name and len(line.starts)]


def _backend(plane: Plane) -> str:
    if plane.name.startswith("/device:TPU"):
        return "tpu"
    return "rocm" if str(plane.stats.get("device_vendor")).upper() == "AMD" else "cuda"


def _with_run_ids(events: Events, executions: TimedEvents) -> Events:
    """Each event takes the number of the module execution that it began in."""
    if not len(executions.start):
        return events
    order = executions.by_start(np.arange(len(executions.start)))
    ids = executions.numbers.get("run_id", np.argsort(order))[order]
    latest = np.searchsorted(executions.start[order], events.start, "right") - 1
    inside = (latest >= 0) & (events.start <= executions.end[order][latest])
    return dataclasses.replace(events, run_id=np.where(inside, ids[latest], ABSENT))
