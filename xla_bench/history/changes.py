"""Finds the steps in a series of runs, and the level and noise between them.

Windows of several widths propose steps. The weakest is dropped until each that is left stands far out of the
noise, which is taken to be larger where it is autocorrelated. Ratios matter, so it works on logarithms.
"""

import dataclasses
import functools
import itertools
import math
import statistics

import numpy as np
import numpy.typing as npt

from xla_bench.verdicts.intervals import ROUNDING, t_quantile

Values = npt.NDArray[np.float64]

# Two odd runs in a row are a busy machine more often than a change.
MIN_RUNS_AT_A_LEVEL = 3
SMALLEST_STEP = 0.01

_PROPOSE_AT = 3.0  # standard errors
_CONFIRM_AT = 4.2
_ROUNDS = 2
_OUTLIER_AT = 3.0  # standard deviations
_NOISE_FLOOR = 1e-4
_MAD_TO_DEVIATION = 1.4826
_MAX_CORRELATION = 0.9
# A place stays in a step's range while it is at least 1/20 as likely as the best one.
_PLAUSIBLE = 2 * math.log(20)


@dataclasses.dataclass(frozen=True)
class Level:
    """The runs from `start` up to `stop`. The step to it may have come at any run from `earliest` to `latest`."""

    start: int
    stop: int
    earliest: int
    latest: int
    value: float


@dataclasses.dataclass(frozen=True)
class Trend:
    levels: list[Level]
    noise: float | None  # the standard deviation of a run's logarithm about its level; None if it cannot be told


def find_trend(values: Values, exact: bool = False) -> Trend:
    if exact:
        steps = ~np.isclose(values[1:], values[:-1], rtol=ROUNDING, atol=0)
        starts = [0, *(np.flatnonzero(steps) + 1).tolist(), len(values)]
        return Trend([Level(a, b, a, a, float(values[a])) for a, b in itertools.pairwise(starts)], 0.0)
    positive = bool(values.min() > 0)
    series = np.log(values) if positive else values / (np.abs(values).mean() or 1.0)
    edges = [0, len(series)]
    if len(series) >= 2 * MIN_RUNS_AT_A_LEVEL:
        series = _without_outliers(series)
        edges = _confirmed(series, _proposed(series))
    residuals = _residuals(series, edges)
    freedom = len(series) - len(edges) + 1
    noise = math.sqrt(residuals @ residuals / freedom) if freedom >= 2 else None
    sums = _running_sums(series)
    ranges = [(0, 0), *(_plausible_range(sums, *three, noise or 0.0) for three in _triples(edges))]
    levels = [
        Level(start, stop, *places, _median(values[start:stop]))
        for (start, stop), places in zip(itertools.pairwise(edges), ranges, strict=True)
    ]
    return Trend(levels, noise if positive else None)


def _without_outliers(series: Values) -> Values:
    """Pulls lone runs towards their neighbours' median, which follows a step at once."""
    windows = np.lib.stride_tricks.sliding_window_view(series, 2 * MIN_RUNS_AT_A_LEVEL - 1)
    middles = np.sort(windows, axis=1)[:, MIN_RUNS_AT_A_LEVEL - 1]
    around = middles[np.clip(np.arange(len(series)) - MIN_RUNS_AT_A_LEVEL + 1, 0, len(middles) - 1)]
    far = np.abs(series - around) > _OUTLIER_AT * _local_noise(series)
    return np.where(far, around + np.sign(series - around) * _local_noise(series), series)


def _local_noise(series: Values) -> float:
    """From the differences between neighbours, which a step hardly touches."""
    return max(_MAD_TO_DEVIATION * _median(np.abs(np.diff(series))) / math.sqrt(2), _NOISE_FLOOR)


def _proposed(series: Values) -> list[int]:
    size, sums, noise = len(series), _running_sums(series), _local_noise(series)
    places = np.arange(MIN_RUNS_AT_A_LEVEL, size - MIN_RUNS_AT_A_LEVEL + 1)
    strength = np.zeros(len(places))
    width = MIN_RUNS_AT_A_LEVEL
    while width < size:
        window = _contrast(sums, np.maximum(places - width, 0), places, np.minimum(places + width, size))
        blocks = np.zeros(-(-len(places) // width) * width)
        blocks[: len(places)] = window
        peaks = blocks.reshape(-1, width).argmax(axis=1) + np.arange(0, len(places), width)
        strength[peaks] = np.maximum(strength[peaks], window[peaks])
        width *= 2
    strong = np.flatnonzero(strength > _PROPOSE_AT * noise)
    chosen: set[int] = set()
    for place in places[strong[np.argsort(-strength[strong])]].tolist():
        if chosen.isdisjoint(range(place - MIN_RUNS_AT_A_LEVEL + 1, place + MIN_RUNS_AT_A_LEVEL)):
            chosen.add(place)
    return [0, *sorted(chosen), size]


def _confirmed(series: Values, edges: list[int]) -> list[int]:
    sums = _running_sums(series)
    edges = _without_weak(sums, edges, _PROPOSE_AT * _local_noise(series))
    # With more rounds, each true step that was dropped would pass for drift and raise the bar for the rest.
    for _ in range(_ROUNDS):
        edges = _best_placed(sums, edges)
        edges = _without_weak(sums, edges, _bar(series, edges))
    return _best_placed(sums, edges)


def _best_placed(sums: Values, edges: list[int]) -> list[int]:
    edges = list(edges)
    for i in range(1, len(edges) - 1):
        places = np.arange(edges[i - 1] + MIN_RUNS_AT_A_LEVEL, edges[i + 1] - MIN_RUNS_AT_A_LEVEL + 1)
        edges[i] = int(places[_contrast(sums, edges[i - 1], places, edges[i + 1]).argmax()])
    return edges


def _bar(series: Values, edges: list[int]) -> float:
    """The contrast that a step must reach."""
    residuals = _residuals(series, edges)
    squares, steps = float(residuals @ residuals), len(edges) - 2
    freedom = len(series) - steps - 1
    # Fitting a level takes away some of the correlation that it is to be judged against.
    correlation = float(residuals[1:] @ residuals[:-1]) / squares + (steps + 1) / len(series) if squares else 0.0
    correlation = min(max(correlation - 1 / math.sqrt(len(series)), 0.0), _MAX_CORRELATION)
    return _quantile(freedom) * math.sqrt(squares / freedom * (1 + correlation) / (1 - correlation))


@functools.cache
def _quantile(freedom: int) -> float:
    """Few runs say little about their noise, but they also offer few places for a false step."""
    chance = statistics.NormalDist().cdf(-_CONFIRM_AT) * max(1.0, 100 / freedom)
    return t_quantile(1 - chance, freedom)


def _without_weak(sums: Values, edges: list[int], bar: float) -> list[int]:
    def strength(start: int, place: int, stop: int) -> float:
        step = abs((sums[stop] - sums[place]) / (stop - place) - (sums[place] - sums[start]) / (place - start))
        contrast = step * math.sqrt((place - start) * (stop - place) / (stop - start))
        return float(contrast if step >= SMALLEST_STEP else min(contrast, bar) - SMALLEST_STEP * 1e-6)

    edges = list(edges)
    strengths = [math.inf, *itertools.starmap(strength, _triples(edges)), math.inf]
    while (weakest := min(strengths)) < bar:
        i = strengths.index(weakest)
        del edges[i], strengths[i]
        for neighbour in (i - 1, i):
            if 0 < neighbour < len(edges) - 1:
                strengths[neighbour] = strength(*edges[neighbour - 1 : neighbour + 2])
    return edges


def _plausible_range(sums: Values, start: int, place: int, stop: int, noise: float) -> tuple[int, int]:
    places = np.arange(start + 1, stop)
    fit = _contrast(sums, start, places, stop) ** 2
    plausible = places[fit >= fit[place - start - 1] - _PLAUSIBLE * noise**2]
    return int(plausible[0]), int(plausible[-1])


def _contrast(
    sums: Values, start: int | npt.NDArray[np.int_], place: npt.NDArray[np.int_], stop: int | npt.NDArray[np.int_]
) -> Values:
    """The difference of the means on both sides of `place`, scaled to vary as much as one run does."""
    before, after, middle = place - start, stop - place, sums[place]
    step = (sums[stop] - middle) / after - (middle - sums[start]) / before
    return np.asarray(np.abs(step) * np.sqrt(before * after / (before + after)))


def _residuals(series: Values, edges: list[int]) -> Values:
    lengths = np.diff(edges)
    return np.asarray(series - np.repeat(np.add.reduceat(series, edges[:-1]) / lengths, lengths))


def _running_sums(series: Values) -> Values:
    return np.concatenate(([0.0], np.cumsum(series - series[0])))


def _triples(edges: list[int]) -> list[tuple[int, int, int]]:
    return list(zip(edges, edges[1:], edges[2:], strict=False))


def _median(values: Values) -> float:
    """Several times quicker than numpy's on short arrays."""
    ordered = np.sort(values)
    return float(ordered[len(values) // 2] + ordered[(len(values) - 1) // 2]) / 2
