"""A trace, the same for every backend: devices, each with columns of events that point at activities."""

import dataclasses
import enum
import functools
from collections.abc import Callable
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from xla_bench.hlo.graph import HloGraph
from xla_bench.hlo.op_facts import OpFacts
from xla_bench.results.model import Notice
from xla_bench.trace.arrays import Ints, Mask
from xla_bench.trace.decode import StatValue

PS_PER_SECOND = 1e12


class Role(enum.IntEnum):
    """Where two overlap, the time goes to the lower."""

    COMPUTE = 0
    COLLECTIVE = 1
    COPY = 2
    CONTROL = 3  # a loop or a call, whose events enclose those of its body


@dataclasses.dataclass(frozen=True)
class Activity:
    """What an event does: one kernel of one op."""

    kernel: str
    op: str | None
    program: str
    module: str | None
    category: str
    role: Role
    facts: OpFacts
    direction: str | None = None  # of a copy
    payload_bytes: int | None = None
    in_command_buffer: bool = False  # so that its op is unknown

    @property
    def name(self) -> str:
        return self.op or self.kernel

    @property
    def op_key(self) -> tuple[str, str | None, str]:
        return self.program, self.module, self.name


@dataclasses.dataclass(frozen=True)
class Events:
    """Ordered by start. Times are picoseconds from the start of the profile."""

    start: Ints
    end: Ints
    self_time: Ints
    activity: Ints
    lane: Ints
    run_id: Ints | None = None
    launch: Ints | None = None  # when the host launched it

    def __len__(self) -> int:
        return len(self.start)

    @functools.cached_property
    def duration(self) -> Ints:
        return self.end - self.start

    def take(self, rows: Ints | Mask) -> Self:
        run_id, launch = (None if column is None else column[rows] for column in (self.run_id, self.launch))
        columns = (self.start, self.end, self.self_time, self.activity, self.lane)
        start, end, self_time, activity, lane = (column[rows] for column in columns)
        return type(self)(start, end, self_time, activity, lane, run_id, launch)


NO_EVENTS = Events(*(np.zeros(0, np.int64),) * 5)


@dataclasses.dataclass(frozen=True)
class Spans:
    """Named time intervals, ordered by start."""

    start: Ints
    end: Ints
    names: list[str]


@dataclasses.dataclass(frozen=True)
class StreamTotals:
    """A GPU's figures, by the definitions of XLA's compute_xspace_stats."""

    device_ps: int
    memcpy_ps: int
    wall_ps: int


@dataclasses.dataclass(frozen=True)
class DeviceTrace:
    name: str
    host: int  # an index into the trace's hosts
    backend: str
    stats: dict[str, StatValue]
    lanes: list[str]
    events: Events
    transfers: Events = NO_EVENTS  # a TPU's asynchronous copies and collectives, from start to done
    steps: Spans | None = None
    stream_totals: StreamTotals | None = None
    clock_times: Ints | None = None  # for each activity, the sum of a TPU's device_duration_ps


@dataclasses.dataclass(frozen=True)
class Threads:
    """Events of a host's threads. `events.activity` indexes `names`."""

    lanes: list[str]
    names: list[str]
    events: Events


NO_THREADS = Threads([], [], NO_EVENTS)


@dataclasses.dataclass(frozen=True)
class Host:
    name: str
    threads: Callable[[], Threads]  # every event
    calls: Callable[[], Threads]  # those that can explain a device's gap
    modules: dict[str, HloGraph]  # by program, of those that ran
    marked_runs: Spans | None
    steps: Spans | None
    peak_memory: dict[str, int]  # by allocator
    profile_time: float | None
    summed_event_time: float | None = None  # which counts nested events twice
    used_command_buffers: bool = False


@dataclasses.dataclass(frozen=True)
class Trace:
    hosts: list[Host]
    devices: list[DeviceTrace]  # only those that did work
    activities: list[Activity]
    warnings: list[Notice]

    def column(self, value_of: Callable[[Activity], Any], dtype: type) -> NDArray[Any]:
        """A value for each activity, to be indexed by events."""
        return np.array([value_of(activity) for activity in self.activities], dtype)

    @functools.cached_property
    def roles(self) -> Ints:
        return self.column(lambda activity: activity.role, np.int8)

    def map_devices(self, choose: Callable[[DeviceTrace], DeviceTrace]) -> Self:
        """Applies `choose` to each device, and drops those left with no events."""
        return dataclasses.replace(self, devices=[kept for kept in map(choose, self.devices) if len(kept.events)])
