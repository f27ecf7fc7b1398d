"""Times two live processes in short blocks that take turns, so that whatever the machine does hits both alike."""

import dataclasses
import math
import random
import statistics
import time
from collections.abc import Callable, Sequence

# Runs that many times, and gives the seconds that each took.
Run = Callable[[int], Sequence[float]]

_HALF_BLOCK_SECONDS = 0.001
# A run this long pays nothing worth counting for the caches that the other side has emptied.
_LONG_RUN_SECONDS = 0.05
_LONGEST_HALF_BLOCK = 100
_FEWEST_TO_JUDGE_BY = 24
_SHORTEST_TIME = 1e-9


@dataclasses.dataclass(frozen=True)
class Interleaved:
    base: list[float]
    head: list[float]
    # The median over neighbouring runs. On a busy machine it is several times steadier than a ratio of medians.
    log_ratio: float


def interleave(
    base: Run,
    head: Run,
    *,
    run_times: tuple[float, float],
    seconds: float,
    order: random.Random,
    precision: Callable[[float], float] = lambda _: 0.0,
    repeats: int | None = None,
    clock: Callable[[], float] = time.monotonic,
) -> Interleaved:
    """Goes on for `seconds`, or until the log ratio has the standard error that `precision` asks for it.

    With `repeats`, each side runs that many times instead. `run_times` need only be rough.
    """
    runs, counts = (base, head), _block_lengths(run_times)
    samples: tuple[list[float], list[float]] = ([], [])
    differences: list[float] = []
    deadline = clock() + seconds
    next_check = _FEWEST_TO_JUDGE_BY
    while True:
        if repeats:
            counts = [min(*counts, repeats - len(samples[0]))] * 2
        blocks = {side: runs[side](counts[side]) for side in order.sample((0, 1), 2)}
        for side, block in blocks.items():
            samples[side].extend(block)
        differences += _differences(blocks[0], blocks[1])
        if len(samples[0]) >= repeats if repeats else clock() >= deadline:
            break
        if not repeats and len(differences) >= next_check:
            next_check += next_check // 4
            if _error_of_median(differences) < precision(statistics.median(differences)):
                break
    return Interleaved(*samples, statistics.median(differences))


def log_ratio(base: float, head: float) -> float:
    return math.log(max(head, _SHORTEST_TIME) / max(base, _SHORTEST_TIME))


def _block_lengths(run_times: tuple[float, float]) -> list[int]:
    # A block's first run is slower, so sides of like speed get blocks of the same length.
    if max(run_times) < 2 * min(run_times):
        run_times = (max(run_times), max(run_times))
    return [
        1
        if seconds > _LONG_RUN_SECONDS
        else 2 * min(math.ceil(_HALF_BLOCK_SECONDS / max(seconds, _SHORTEST_TIME)), _LONGEST_HALF_BLOCK)
        for seconds in run_times
    ]


def _differences(base: Sequence[float], head: Sequence[float]) -> list[float]:
    """One for each half of the blocks."""
    median = statistics.median
    if min(len(base), len(head)) < 2:
        return [log_ratio(median(base), median(head))]
    base_half, head_half = len(base) // 2, len(head) // 2
    return [
        log_ratio(median(base[:base_half]), median(head[:head_half])),
        log_ratio(median(base[base_half:]), median(head[head_half:])),
    ]


def _error_of_median(values: list[float]) -> float:
    """From the order statistics one standard error either side of the middle."""
    ordered, middle, reach = sorted(values), len(values) // 2, math.ceil(math.sqrt(len(values)) / 2)
    return (ordered[middle + reach] - ordered[middle - reach]) / 2
