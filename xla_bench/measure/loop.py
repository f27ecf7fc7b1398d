"""Measures jobs on any engine: start, compile, first run, warm-up, samples, and the checks that give warnings.

`run` measures one job here, and `ab` two together. They differ only in their stopping rule.
"""

import concurrent.futures
import contextlib
import dataclasses
import functools
import importlib
import random
from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeVar

from xla_bench.devices.memory import available_memory
from xla_bench.engines.failures import JobFailed
from xla_bench.engines.protocol import Session
from xla_bench.engines.registry import open_engine
from xla_bench.jobs.job import Job, JobFiles, Progress
from xla_bench.measure.gpu_monitor import GpuMonitor
from xla_bench.measure.interleaving import moving_arguments
from xla_bench.measure.launches import by_launches
from xla_bench.measure.measurement import Measurement, Report
from xla_bench.measure.page_faults import page_fault_findings
from xla_bench.measure.ranks import in_lockstep
from xla_bench.measure.sampling import RunBatch, Samples, StoppingRule, take_samples, until_precise, until_warm
from xla_bench.measure.warnings import LoadMark, load_warnings, sample_warnings
from xla_bench.results.model import Metric, Notice

_GPU_LOAD_SECONDS = 0.05
_NEEDED_LATER = ("xla_bench.measure.compiled",)
_NEEDED_TO_PROFILE = ("xla_bench.trace.run_profile", "numpy.ma")  # numpy's median loads numpy.ma
_TIMED_BY_TRACE = Notice(
    code="profiled_time",
    message="hlo_runner_main has no clock here, so each sample is the time that ops were busy in one launch's "
    "profiled run. The profiler slows small ops, and the time between ops is left out.",
)

_Value = TypeVar("_Value")


class SideFailed(JobFailed):
    """`side` is the position of the job that failed, among those measured together."""

    def __init__(self, side: int, failure: JobFailed) -> None:
        super().__init__(failure.kind, failure.cause, failure.remedy)
        self.side = side


@contextlib.contextmanager
def blaming(side: int) -> Iterator[None]:
    try:
        yield
    except JobFailed as failure:
        raise SideFailed(side, failure) from None


class _Side:
    """One job's session, and what is known of the job so far."""

    def __init__(self, session: Session, gpus: GpuMonitor, report: Report) -> None:
        self.session, self._gpus, self._report = session, gpus, report

    def start(self) -> None:
        self._compiled = Measurement(self.session.start(), self.session.description.optimized)
        self._update(self._compiled)

    def compile(self, is_timed: bool) -> None:
        session = self.session
        session.compile()
        if session.compilation and not is_timed:
            session.compilation = dataclasses.replace(session.compilation, compile_time=None)
        self._update(self._with_compilation())

    def warm_up(self) -> float:
        """Returns roughly the seconds that a run then takes."""
        session = self.session
        session.load_arguments()
        self._first_run = session.first_run()
        if not session.is_persistent:
            return 0.0
        session.watchdog.announce("warming up")
        plan = session.job.sampling
        rule = in_lockstep(session, until_warm(plan.time_budget, session.watchdog.seconds_left(), plan.trivial_time))
        cost = take_samples([session.run], rule, [self._first_run["first_run_time"].value]).costs[0]
        session.usage = []
        session.watchdog.announce("timing")
        return cost

    def record(self, batches: list[list[float]], load: Sequence[Notice] = ()) -> None:
        session, times = self.session, [seconds for batch in batches for seconds in batch]
        compiled, by_trace = self._with_compilation(), session.time_metric == "device_time"
        time = Metric.of_times([times] if session.is_persistent else batches)
        # Where each sample is a launch, the job's other processes add to them.
        noise = [] if by_trace and session.job.sampling.processes > 1 else sample_warnings(times)
        self._update(
            compiled,
            metrics={session.time_metric: time, **self._first_run, **compiled.metrics},
            findings=compiled.findings + [_TIMED_BY_TRACE] * by_trace + page_fault_findings(session.usage, time.value),
            warnings=[*compiled.warnings, *noise, *load],
        )

    def check_gpus(self) -> None:
        session, known = self.session, self.known
        if known.setup.backend == "cpu":
            return
        session.watchdog.allow(session.job.timeout)
        session.watchdog.announce("reading the GPU's clocks")
        count = max(1, min(int(_GPU_LOAD_SECONDS / known.metrics[session.time_metric].value), 500))
        can_run = session.is_persistent and not session.job.runtime.ranks
        keep_busy = functools.partial(session.run, count) if can_run else None
        tables, warnings = self._gpus.check(session.description.devices, keep_busy)
        self._update(known, tables=known.tables | tables, warnings=known.warnings + warnings)

    def _with_compilation(self) -> Measurement:
        from xla_bench.measure.compiled import compiled_measurement

        if self.session.compilation and not self._compiled.metrics:
            self._compiled = compiled_measurement(self.session, self._compiled.setup)
        return dataclasses.replace(self._compiled, warnings=list(self.session.warnings))

    def _update(self, known: Measurement, **changes: Any) -> None:
        self.known = dataclasses.replace(known, **changes)
        self._report(self.known)


@dataclasses.dataclass(frozen=True)
class Measured:
    sessions: list[Session]
    measurements: list[Measurement]
    samples: Samples | None  # None if the jobs only compile


@contextlib.contextmanager
def measuring(
    jobs: Sequence[Job],
    files: Sequence[JobFiles],
    progress: Sequence[Progress],
    rule: StoppingRule | None = None,
    report: Report = lambda _: None,
    time_compiling: bool = True,
) -> Iterator[Measured]:
    """Measures the jobs together, and keeps their sessions open for a profile. Raises SideFailed.

    A single job needs no `rule`. Unless `time_compiling`, the jobs may compile at once, and have no compile time.
    """
    # Whichever starts first may get the better memory.
    turns = random.sample(range(len(jobs)), len(jobs))
    monitors = [GpuMonitor(job.runtime) for job in jobs]
    # The children end before the threads are waited for, so that an interruption does not wait for a compilation.
    with concurrent.futures.ThreadPoolExecutor(len(jobs)) as threads, contextlib.ExitStack() as children:
        sides: dict[int, _Side] = {}

        def on_side(at: int, step: Callable[[_Side], _Value]) -> _Value:
            if len(jobs) > 1:  # waiting for another side must not use up this one's time
                sides[at].session.watchdog.allow(jobs[at].timeout)
            with blaming(at):
                return step(sides[at])

        def each(step: Callable[[_Side], _Value], at_once: bool = False) -> list[_Value]:
            futures = {at: threads.submit(on_side, at, step) for at in turns if at_once and len(jobs) > 1}
            concurrent.futures.wait(futures.values())
            values = {at: futures[at].result() if futures else on_side(at, step) for at in turns}
            return [values[at] for at in sorted(values)]

        def run(at: int, count: int) -> list[float]:
            return on_side(at, lambda side: side.session.run(count))

        for at in turns:
            with blaming(at):
                session = children.enter_context(open_engine(jobs[at], files[at], progress[at]))
            sides[at] = _Side(session, monitors[at], report)
        # numpy and protobuf load here while jax loads in the children.
        for module in (*_NEEDED_LATER, *(_NEEDED_TO_PROFILE if jobs[0].profile else ())):
            importlib.import_module(module)
        each(_Side.start, at_once=True)
        # A GPU's autotuner times kernels, and would choose others if it had to share the device.
        at_once = not time_compiling and all(side.known.setup.backend == "cpu" for side in sides.values())
        each(lambda side: side.compile(is_timed=not at_once), at_once)
        samples, ordered = None, [sides[at] for at in sorted(sides)]
        if not jobs[0].compile_only:
            costs = each(_Side.warm_up)
            movable = sum(each(lambda side: side.session.movable_bytes())) if len(jobs) > 1 else 0
            moving = moving_arguments(
                lambda: each(lambda side: side.session.move_arguments(), at_once=True),
                movable if movable and 2 * movable < available_memory() else 0,
            )
            samples = _sample(ordered, [functools.partial(run, at) for at in sorted(sides)], costs, rule, moving)
            each(_Side.check_gpus)
        yield Measured([side.session for side in ordered], [side.known for side in ordered], samples)


def _sample(
    sides: list[_Side],
    runs: list[RunBatch],
    costs: list[float],
    rule: StoppingRule | None,
    moving: Callable[[Samples], None],
) -> Samples:
    session = sides[0].session

    def after_round(samples: Samples) -> None:
        if not session.is_persistent:
            sides[0].record(samples.batches[0])
        elif len(sides) == 1:
            session.watchdog.announce(f"timing run {sum(map(len, samples.batches[0])) + 1:,}")
        else:
            moving(samples)

    if rule is None and session.is_persistent:
        rule = in_lockstep(session, until_precise(session.job.sampling, session.watchdog.seconds_left()))
    before = LoadMark.now([side.session.cpu_time for side in sides])
    samples = take_samples(runs, rule or functools.partial(by_launches, session), costs, after_round=after_round)
    after = LoadMark.now([side.session.cpu_time for side in sides])
    # Other ranks on this host would count as other programs.
    load = [] if session.job.runtime.ranks else load_warnings(before, after)
    for side, batches in zip(sides, samples.batches, strict=True):
        side.record(batches, load)
    return samples
