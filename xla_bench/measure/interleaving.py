"""Sampling two processes that alternate in short blocks, so that drift and load hit both alike."""

import itertools
import math
import statistics
import time
from collections.abc import Callable, Iterator, Sequence

from xla_bench.measure.sampling import Samples

_HALF_BLOCK_SECONDS = 0.001
# A run this long pays nothing worth counting for the caches that the other side has emptied.
_LONG_RUN_SECONDS = 0.05
_LONGEST_HALF_BLOCK = 100
# A longer run spans the scheduler's time slices. Beside a busy process, half of its few ratios can then be wild.
_PREEMPTED_RUN_SECONDS = 0.01
_REWEIGHTINGS = 20
_FEWEST_TO_JUDGE_BY = 24
_SHORTEST_TIME = 1e-9
_COPIED_BYTES_PER_SECOND = 2e9  # into fresh pages; a guess that the first move replaces
_SAMPLING_PER_MOVE = 3  # in times a move's length


def until_ratio_precise(
    samples: Samples, seconds: float, precision: Callable[[float], float], repeats: int | None = None
) -> Iterator[Sequence[int]]:
    """Stops after `seconds`, or when the log ratio has the standard error that `precision` asks for it.

    With `repeats`, each side runs that many times instead.
    """
    counts, (base, head) = _block_lengths(samples.costs), samples.batches
    if repeats:
        for done in range(0, repeats, min(counts)):
            yield [min(*counts, repeats - done)] * 2
        return
    log_ratios: list[float] = []
    next_check = _FEWEST_TO_JUDGE_BY
    while not log_ratios or samples.elapsed < seconds:
        yield counts
        log_ratios += _log_ratios(base[-1], head[-1])
        if len(log_ratios) >= next_check:
            next_check += next_check // 4
            if _error_of_median(log_ratios) < precision(statistics.median(log_ratios)):
                return


def moving_arguments(
    move: Callable[[], object], size: int, clock: Callable[[], float] = time.monotonic
) -> Callable[[Samples], None]:
    """What to call after each round. `move` copies both sides' large arguments, which are `size` bytes together.

    The pages that an argument gets can be worth 1% of a run, and a process would keep that luck through all its runs.
    """
    due = _SAMPLING_PER_MOVE * size / _COPIED_BYTES_PER_SECOND

    def after_round(samples: Samples) -> None:
        nonlocal due
        if size and samples.elapsed >= due:
            started = clock()
            move()
            due = samples.elapsed + (1 + _SAMPLING_PER_MOVE) * (clock() - started)

    return after_round


def paired_log_ratio(samples: Samples) -> float:
    """The centre of the ratios of adjacent blocks. On a busy machine it is far steadier than a ratio of medians."""
    rounds = list(zip(*samples.batches, strict=True))
    if min(statistics.median(samples.times(side)) for side in (0, 1)) > _PREEMPTED_RUN_SECONDS:
        return _cauchy_location([log_ratio(*runs) for blocks in rounds for runs in itertools.product(*blocks)])
    return statistics.median(value for blocks in rounds for value in _log_ratios(*blocks))


def log_ratio(base: float, head: float) -> float:
    return math.log(max(head, _SHORTEST_TIME) / max(base, _SHORTEST_TIME))


def _block_lengths(run_times: Sequence[float]) -> list[int]:
    # A block's first run is slower, so sides of like speed get blocks of the same length.
    if max(run_times) < 2 * min(run_times):
        run_times = (max(run_times), max(run_times))
    return [
        1
        if seconds > _LONG_RUN_SECONDS
        else 2 * min(math.ceil(_HALF_BLOCK_SECONDS / max(seconds, _SHORTEST_TIME)), _LONGEST_HALF_BLOCK)
        for seconds in run_times
    ]


def _log_ratios(base: Sequence[float], head: Sequence[float]) -> list[float]:
    """One for each half of the blocks."""
    median = statistics.median
    if min(len(base), len(head)) < 2:
        return [log_ratio(median(base), median(head))]
    base_half, head_half = len(base) // 2, len(head) // 2
    return [
        log_ratio(median(base[:base_half]), median(head[:head_half])),
        log_ratio(median(base[base_half:]), median(head[head_half:])),
    ]


def _cauchy_location(values: Sequence[float]) -> float:
    """Starts at the median, and gives most weight to the values that agree closely: those of undisturbed runs."""
    centre = statistics.median(values)
    scale = sorted(abs(value - centre) for value in values)[len(values) // 4]
    for _ in range(_REWEIGHTINGS if scale else 0):
        centre = statistics.fmean(values, [1 / (scale**2 + (value - centre) ** 2) for value in values])
    return centre


def _error_of_median(values: list[float]) -> float:
    """From the order statistics one standard error either side of the middle."""
    ordered, middle, reach = sorted(values), len(values) // 2, math.ceil(math.sqrt(len(values)) / 2)
    return (ordered[middle + reach] - ordered[middle - reach]) / 2
