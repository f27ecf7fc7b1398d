"""The one loop that takes samples, and the stopping rules of a single process."""

import dataclasses
import math
import random
import statistics
import time
from collections.abc import Callable, Iterator, Sequence

from xla_bench.jobs.job import Sampling

TARGET_PRECISION = 0.01  # half the width of the median's 95% interval, as a share of the median
MOST_SAMPLES = 5_000
LEAST_SAMPLES = 10
LEAST_SECONDS = 0.15

_MANY_SAMPLES = 300  # past this, the machine's drift is a larger error than their number
_LEAST_SAMPLES_OVER_BUDGET = 3
_BATCH_SECONDS = 0.02
_STEADY_RATIO = 0.97
_WARM_UP_SHARE = 0.3  # of the budget


@dataclasses.dataclass
class Samples:
    """What the loop has taken so far. Each list has an entry for each side: one for `run`, base and head for `ab`."""

    costs: list[float]  # of one run in the last batch, with the renewal of donated arguments, which no sample includes
    batches: list[list[list[float]]]
    elapsed: float = 0.0

    def times(self, side: int = 0) -> list[float]:
        return [seconds for batch in self.batches[side] for seconds in batch]


RunBatch = Callable[[int], list[float]]  # runs so many times, and returns each run's seconds
# Yields the size of each side's next batch, reads the samples again, and ends when there are enough.
StoppingRule = Callable[[Samples], Iterator[Sequence[int]]]


def take_samples(
    runs: Sequence[RunBatch],
    rule: StoppingRule,
    costs: Sequence[float],
    order: random.Random | None = None,
    clock: Callable[[], float] = time.monotonic,
    after_round: Callable[[Samples], None] = lambda _: None,
) -> Samples:
    """In each round every side runs one batch, in random order. `costs` are rough times of one run."""
    samples, order, started = Samples(list(costs), [[] for _ in runs]), order or random.Random(), clock()
    for counts in rule(samples):
        for side in order.sample(range(len(runs)), len(runs)):
            before = clock()
            samples.batches[side].append(runs[side](counts[side]))
            samples.costs[side] = (clock() - before) / counts[side]
        samples.elapsed = clock() - started
        after_round(samples)
    return samples


def until_warm(time_budget: float, seconds_left: float = math.inf, trivial_time: float = 0.0) -> StoppingRule:
    """Stops when a batch is no faster than the one before, or shows that the module is trivial."""

    def rule(samples: Samples) -> Iterator[Sequence[int]]:
        previous = math.inf
        while samples.elapsed + samples.costs[0] < min(_WARM_UP_SHARE * time_budget, seconds_left):
            yield [_batch_size(samples.costs[0])]
            median = statistics.median(samples.batches[0][-1])
            if median >= _STEADY_RATIO * previous or median < trivial_time:
                return
            previous = median

    return rule


def until_precise(plan: Sampling, seconds_left: float = math.inf) -> StoppingRule:
    """Stops when the median is known well enough, or the time budget is spent."""

    def is_enough(times: list[float], elapsed: float, cost: float) -> bool:
        if plan.num_repeats:
            return len(times) >= plan.num_repeats
        if len(times) >= MOST_SAMPLES or elapsed + 2 * cost > seconds_left:
            return True
        if len(times) >= LEAST_SAMPLES and plan.trivial_time and statistics.median(times) < plan.trivial_time:
            return True
        if elapsed >= plan.time_budget:
            return len(times) >= _LEAST_SAMPLES_OVER_BUDGET
        target = TARGET_PRECISION * (2 if len(times) >= _MANY_SAMPLES else 1)
        return len(times) >= LEAST_SAMPLES and elapsed >= LEAST_SECONDS and precision(times) <= target

    def rule(samples: Samples) -> Iterator[Sequence[int]]:
        times: list[float] = []
        while not (times and is_enough(times, samples.elapsed, samples.costs[0])):
            yield [min(_batch_size(samples.costs[0]), (plan.num_repeats or MOST_SAMPLES) - len(times))]
            times += samples.batches[0][-1]

    return rule


def median_interval(samples: Sequence[float]) -> tuple[float, float]:
    """95%, from order statistics, so it assumes no distribution. Under six samples it is their whole range."""
    ordered = sorted(samples)
    outside = max(math.floor((len(ordered) + 1) / 2 - 0.98 * math.sqrt(len(ordered))) - 1, 0)
    return ordered[outside], ordered[-1 - outside]


def precision(samples: Sequence[float]) -> float:
    low, high = median_interval(samples)
    return (high - low) / 2 / statistics.median(samples) if high > low else 0.0


def _batch_size(cost: float) -> int:
    """Long enough that the pause between batches does not matter, and short enough to stop in time."""
    return max(1, min(int(_BATCH_SECONDS / max(cost, 1e-9)), MOST_SAMPLES // 10))
