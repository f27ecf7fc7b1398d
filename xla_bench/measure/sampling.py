"""When to stop warming up, and when to stop sampling."""

import dataclasses
import math
import statistics
from collections.abc import Callable, Sequence

from xla_bench.jobs.job import Sampling

TARGET_PRECISION = 0.01  # half the width of the median's 95% interval, as a share of the median
MOST_SAMPLES = 5_000

_MANY_SAMPLES = 300  # past this, the machine's drift is a larger error than their number
_LEAST_SAMPLES = 10
_LEAST_SAMPLES_OVER_BUDGET = 3
_LEAST_SECONDS = 0.15
_BATCH_SECONDS = 0.02
_STEADY_RATIO = 0.97
_WARM_UP_SHARE = 0.3  # of the budget


@dataclasses.dataclass(frozen=True)
class Sampler:
    run: Callable[[int], list[float]]  # runs so many times, and gives each one's seconds
    clock: Callable[[], float]
    plan: Sampling
    deadline: float = math.inf  # by the same clock

    def warm_up(self, first_run_time: float) -> float:
        """Runs until a batch is no faster than the one before. Gives the seconds that a run then takes, all told."""
        end = min(self.clock() + _WARM_UP_SHARE * self.plan.time_budget, self.deadline)
        previous, cost = math.inf, first_run_time
        while self.clock() + cost < end:
            times, cost = self._batch(_batch_size(cost))
            if statistics.median(times) >= _STEADY_RATIO * previous:
                break
            previous = statistics.median(times)
        return cost

    def sample(self, cost: float, report: Callable[[int], None] = lambda _: None) -> list[float]:
        started = self.clock()
        samples: list[float] = []
        while not (samples and self._is_enough(samples, self.clock() - started, cost)):
            report(len(samples))
            times, cost = self._batch(min(_batch_size(cost), (self.plan.num_repeats or MOST_SAMPLES) - len(samples)))
            samples += times
        return samples

    def _batch(self, count: int) -> tuple[list[float], float]:
        # Renewing donated arguments is no part of a sample, but it does use up the budget.
        started = self.clock()
        return self.run(count), (self.clock() - started) / count

    def _is_enough(self, samples: list[float], elapsed: float, cost: float) -> bool:
        if self.plan.num_repeats:
            return len(samples) >= self.plan.num_repeats
        if len(samples) >= MOST_SAMPLES or self.clock() + 2 * cost > self.deadline:
            return True
        if elapsed >= self.plan.time_budget:
            return len(samples) >= _LEAST_SAMPLES_OVER_BUDGET
        target = TARGET_PRECISION * (2 if len(samples) >= _MANY_SAMPLES else 1)
        return len(samples) >= _LEAST_SAMPLES and elapsed >= _LEAST_SECONDS and precision(samples) <= target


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
