"""What the measuring loop asks of an engine."""

import dataclasses
from typing import TYPE_CHECKING, Protocol

import msgspec

from xla_bench.engines.watchdog import Watchdog
from xla_bench.jobs.job import Job, JobFiles
from xla_bench.results.model import Metric, Notice, Setup

if TYPE_CHECKING:
    from xla_bench.trace.run_profile import RunProfile


class Description(msgspec.Struct, frozen=True):
    """What parsing tells of a module."""

    name: str
    replicas: int
    partitions: int
    shardy: bool
    optimized: bool
    partitioned: bool  # its shapes are one device's already
    arguments: list[str]  # flattened shapes, such as f32[2,3]
    outputs: list[str]  # the same, without tokens
    warnings: list[Notice]
    meshes: list[list[tuple[str, int]]] = []  # each one's axes, by name and size

    @property
    def devices(self) -> int:
        return self.replicas * self.partitions


@dataclasses.dataclass(frozen=True)
class Compilation:
    module: bytes  # the optimized HloModuleProto
    memory: dict[str, int]  # by metric, for one device
    compile_time: float | None = None
    hlo_proto: bytes = b""  # an HloProto with the buffer assignment; it has a module only if that came with it
    trace: bytes | None = None  # the xspace of compiling, if it was asked for; empty if it could not be taken


@dataclasses.dataclass(frozen=True)
class ProfiledRuns:
    trace: "RunProfile"
    count: int | None  # None if the trace covers only part of one run
    device_times: list[float]  # empty unless the trace gives one for every run
    wall_times: list[float] | None = None  # None if the engine has no wall clock
    findings: list[Notice] = dataclasses.field(default_factory=list)


class Usage(msgspec.Struct, frozen=True, array_like=True):
    """What one timed run took of the host, on all threads."""

    user_time: float
    system_time: float
    page_faults: int


class Session(Protocol):
    """One job, open on an engine. Call the methods in this order. Each may raise JobFailed."""

    job: Job
    files: JobFiles
    watchdog: Watchdog
    warnings: list[Notice]
    # Whether one process holds the executable between calls of `run`. If not, each call compiles in a new process.
    is_persistent: bool
    compilation: Compilation | None  # known after `compile` if persistent, else after `run` at the latest
    time_metric: str  # what `run` measures; certain once it has been called
    time_between_runs: float  # that each run is known to cost beyond its sample
    cpu_time: float | None  # that the children have used in `run`, if it can be told
    usage: list[Usage]  # of the runs on a CPU that are long enough to be counted singly

    @property
    def description(self) -> Description: ...

    def start(self) -> Setup: ...

    def compile(self) -> None: ...

    def load_arguments(self) -> None: ...

    def first_run(self) -> dict[str, Metric]:
        """Saves the outputs if the job asks for them. Returns what a first run measures."""

    def run(self, count: int) -> list[float]:
        """Returns the seconds of `count` runs. An engine that has to time by a trace returns one.

        A launch that is not the first returns none if it runs out of time.
        """

    def movable_bytes(self) -> int:
        """How much `move_arguments` would copy."""

    def move_arguments(self) -> None:
        """Between runs, puts large arguments elsewhere in the host's memory, with the same values."""

    def profile(self, most_runs: int, too_slow: float) -> ProfiledRuns:
        """Leaves the trace in `files.xspace`. Runs that take `too_slow` seconds may be recorded again."""
