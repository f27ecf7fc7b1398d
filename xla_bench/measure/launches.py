"""The stopping rule for an engine whose every batch is a launch that compiles again."""

import statistics
from collections.abc import Iterator, Sequence

from xla_bench.engines.protocol import Session
from xla_bench.measure.sampling import LEAST_SAMPLES, LEAST_SECONDS, MOST_SAMPLES, TARGET_PRECISION, Samples, precision

_LEAST_LAUNCHES = 5
_MOST_BUDGETS = 10  # past this many time budgets, the samples so far must do


def by_launches(session: Session, samples: Samples) -> Iterator[Sequence[int]]:
    yield [session.job.sampling.num_repeats or LEAST_SAMPLES]
    if session.time_metric == "device_time":
        while not _has_enough_launches(session, samples.times(), samples.elapsed):
            yield [1]
    elif count := _repeats_for_second_launch(session, samples.times(), samples.elapsed):
        yield [count]
        # The first launch only told how many repeats to ask for, and counts only if the second ran out of time.
        first, second = samples.batches[0]
        samples.batches[0][:] = [second or first]


def _repeats_for_second_launch(session: Session, times: list[float], launch_seconds: float) -> int | None:
    plan, ranks, median = session.job.sampling, session.job.runtime.ranks, statistics.median(times)
    if ranks and ranks.num_nodes > 1:
        return None  # a rank that decided to launch again would wait for the others forever
    if plan.num_repeats:
        return None if len(times) == plan.num_repeats else plan.num_repeats
    if median < plan.trivial_time:
        return None
    cost = median + session.time_between_runs
    count = min(int(plan.time_budget / cost), MOST_SAMPLES)
    is_precise = sum(times) >= LEAST_SECONDS and precision(times) <= TARGET_PRECISION
    needed = 2 * (count * cost + launch_seconds)
    has_time = launch_seconds < _MOST_BUDGETS * plan.time_budget and needed < session.watchdog.seconds_left()
    return count if has_time and count >= 2 * len(times) and not is_precise else None


def _has_enough_launches(session: Session, times: list[float], elapsed: float) -> bool:
    plan, count = session.job.sampling, len(times)
    if plan.num_repeats:
        return count >= plan.num_repeats
    if statistics.median(times) < plan.trivial_time:
        return True
    if elapsed > _MOST_BUDGETS * plan.time_budget or 2 * elapsed / count > session.watchdog.seconds_left():
        return True
    is_precise = count >= LEAST_SAMPLES and precision(times) <= TARGET_PRECISION
    return count * plan.processes >= _LEAST_LAUNCHES and (elapsed >= plan.time_budget or is_precise)
