"""One pair of fresh processes, base and head: both alive and taking turns, or one after the other."""

import concurrent.futures
import contextlib
import dataclasses
import random
import threading
import time
from collections.abc import Callable, Iterator
from typing import TypeVar

from xla_bench.engines.embedded.session import Session, open_session
from xla_bench.engines.failures import JobFailed
from xla_bench.jobs.job import Job, JobFiles, Progress, Sampling
from xla_bench.measure.compiled import compiled_measurement
from xla_bench.measure.engines import engine_for
from xla_bench.measure.interleaving import interleave
from xla_bench.measure.measurement import Measurement, sampled_metric
from xla_bench.measure.profile import with_profile
from xla_bench.measure.sampling import Sampler

SIDES = ("base", "head")
# Timing for less than it took to start the pair wastes the start; timing for much longer cannot undo its layout.
_LEAST_SECONDS = 0.5
_MOST_SECONDS = 5.0
_WARM_UP = Sampling(time_budget=1.0)

_Value = TypeVar("_Value")


class SideFailed(Exception):
    def __init__(self, side: int, failure: JobFailed) -> None:
        super().__init__(side, failure)
        self.side, self.failure = side, failure


@dataclasses.dataclass(frozen=True)
class Pair:
    measurements: list[Measurement]  # base, head
    # Of the wall time, where the sides took turns.
    log_ratio: float | None = None
    # Profiles a side and gives its measurement with that added, for as long as the processes are alive.
    profile: Callable[[int], Measurement] | None = None


@contextlib.contextmanager
def live_pair(
    jobs: list[Job],
    files: list[JobFiles],
    order: random.Random,
    time_compiling: bool,
    precision: Callable[[float], float],
    progress: Progress,
) -> Iterator[Pair]:
    """Unless `time_compiling`, the sides may compile at once, and then have no compile time."""
    started = time.monotonic()
    turns = order.sample((0, 1), 2)  # whichever starts first may get the better memory
    # The workers end before the threads are waited for, so that an interruption does not wait for a compilation.
    with concurrent.futures.ThreadPoolExecutor(2) as threads, contextlib.ExitStack() as workers:

        def each(step: Callable[[int], _Value], at_once: bool = False) -> list[_Value]:
            futures = {side: threads.submit(_as_side, side, step) for side in turns if at_once}
            concurrent.futures.wait(futures.values())
            values = {side: futures[side].result() if at_once else _as_side(side, step) for side in turns}
            return [values[0], values[1]]

        def session(side: int) -> Session:
            sessions[side].link.allow(jobs[side].timeout)
            return sessions[side]

        progress("starting both sides")
        opening = each(lambda side: workers.enter_context(_opening(jobs[side], files[side])))
        concurrent.futures.wait(opening)
        sessions = each(lambda side: opening[side].result())
        setups = each(lambda side: session(side).start(), at_once=True)
        progress("compiling")
        # A GPU's autotuner times kernels, and would choose others if it had to share the device.
        at_once = not time_compiling and all(setup.backend == "cpu" for setup in setups)
        compilations = each(lambda side: session(side).compile(), at_once)
        progress("warming up")
        each(lambda side: session(side).load_arguments())
        firsts = each(lambda side: session(side).first_run(jobs[side].dump_outputs))
        costs = each(lambda side: Sampler(session(side).run, time.monotonic, _WARM_UP).warm_up(firsts[side].time))
        progress("timing")
        timed = interleave(
            lambda count: _as_side(0, lambda side: session(side).run(count)),
            lambda count: _as_side(1, lambda side: session(side).run(count)),
            run_times=(costs[0], costs[1]),
            seconds=min(max(time.monotonic() - started, _LEAST_SECONDS), _MOST_SECONDS),
            precision=precision,
            order=order,
            repeats=jobs[0].sampling.num_repeats,
        )

        def measured(side: int) -> Measurement:
            known = compiled_measurement(sessions[side], setups[side], compilations[side])
            metrics = {
                "wall_time": sampled_metric((timed.base, timed.head)[side]),
                "first_run_time": sampled_metric([firsts[side].time]),
                **({"peak_memory": sampled_metric([peak], "B")} if (peak := firsts[side].peak_memory) else {}),
                **{name: metric for name, metric in known.metrics.items() if not (at_once and name == "compile_time")},
            }
            return dataclasses.replace(known, metrics=metrics)

        measurements = each(measured)
        yield Pair(
            measurements, timed.log_ratio, lambda side: with_profile(measurements[side], sessions[side], files[side])
        )


@contextlib.contextmanager
def pair_in_turn(jobs: list[Job], files: list[JobFiles], order: random.Random, progress: Progress) -> Iterator[Pair]:
    def measure(side: int) -> Measurement:
        stages = engine_for(jobs[side])(jobs[side], files[side], lambda step: progress(f"{SIDES[side]}: {step}"))
        with contextlib.closing(stages):
            return list(stages)[-1]

    measurements = {side: _as_side(side, measure) for side in order.sample((0, 1), 2)}
    yield Pair([measurements[0], measurements[1]])


@contextlib.contextmanager
def _opening(job: Job, files: JobFiles) -> Iterator[concurrent.futures.Future[Session]]:
    """Opens a session without waiting for it. An interruption does not wait either: the worker ends with us."""
    opened, released = concurrent.futures.Future[Session](), threading.Event()

    def hold() -> None:
        try:
            with open_session(job, files) as session:
                opened.set_result(session)
                released.wait()
        except Exception as error:
            if not opened.done():
                opened.set_exception(error)

    holder = threading.Thread(target=hold, daemon=True)
    holder.start()
    try:
        yield opened
    finally:
        released.set()
        if opened.done():
            holder.join()


def _as_side(side: int, step: Callable[[int], _Value]) -> _Value:
    try:
        return step(side)
    except JobFailed as failure:
        raise SideFailed(side, failure) from None
