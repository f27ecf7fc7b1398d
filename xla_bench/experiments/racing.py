"""Races settings of flags against the default. It is handed a function that measures one pair of processes.

A race only chooses. The best of many noisy ratios is biased low, so the winner must be measured again.
"""

import dataclasses
import itertools
import math
import statistics
from collections.abc import Callable, Mapping, Sequence

Setting = tuple[str, ...]  # such as ("--xla_cpu_enable_fast_math=true",)

LARGEST_GRID = 12
_MOST_ROUNDS = 5
_FEWEST_ROUNDS_TO_HALVE = 2
# Until a second round shows how noisy a pair is, it is taken to be this noisy.
_FIRST_ROUND_NOISE = 0.05
_LEAST_NOISE = 0.003
_MARGIN = 2.0  # standard errors


class Disqualified(Exception):
    """The setting fails or changes the outputs."""

    def __init__(self, outcome: str, message: str) -> None:
        super().__init__(outcome, message)
        self.outcome, self.message = outcome, message


@dataclasses.dataclass
class Contender:
    setting: Setting
    log_ratios: list[float] = dataclasses.field(default_factory=list)
    outcome: str = "racing"  # then chosen, beaten, no_gain, failed or wrong_output
    message: str | None = None

    @property
    def mean(self) -> float:
        return statistics.fmean(self.log_ratios)


Measure = Callable[[Setting], float]  # the log of the setting's value over the default's; may raise Disqualified


def search(values: Mapping[str, Sequence[str]], measure: Measure, threshold: float) -> list[Contender]:
    """Every setting that was tried. At most one is `chosen`.

    A small grid is raced whole. Otherwise each flag races alone, and then those that helped race together.
    """
    gain = math.log1p(threshold)
    options = [[f"--{name}={value}" for value in choices] for name, choices in values.items()]
    whole = math.prod(len(choices) + 1 for choices in options) - 1 <= LARGEST_GRID
    entries = [Contender(setting) for setting in (_grid(options) if whole else zip(itertools.chain(*options)))]
    _race(entries, entries, measure, gain)
    if not whole and (together := [Contender(setting) for setting in _combinations(entries, gain)]):
        finalists = [*(entry for entry in entries if entry.outcome == "racing"), *together]
        entries += together
        _race(finalists, entries, measure, gain)
    left = [entry for entry in entries if entry.outcome == "racing"]
    for entry in left:
        entry.outcome = "beaten" if entry.mean < -gain else "no_gain"
    if winners := [entry for entry in left if entry.outcome == "beaten"]:
        _simplest_of_the_best(winners, gain, _noise(entries)).outcome = "chosen"
    return entries


def _grid(options: list[list[str]]) -> list[Setting]:
    cells = itertools.product(*(["", *choices] for choices in options))
    return sorted((setting for cell in cells if (setting := tuple(filter(None, cell)))), key=len)


def _race(racing: list[Contender], everyone: list[Contender], measure: Measure, gain: float) -> None:
    for rounds in range(1, _MOST_ROUNDS + 1):
        for entry in racing:
            try:
                if len(entry.log_ratios) < rounds:
                    entry.log_ratios.append(measure(entry.setting))
            except Disqualified as reason:
                entry.outcome, entry.message = reason.outcome, reason.message
        racing = _survivors([entry for entry in racing if entry.outcome == "racing"], _noise(everyone), gain, rounds)
        if len(racing) <= 1 and rounds >= _FEWEST_ROUNDS_TO_HALVE:
            return


def _survivors(racing: list[Contender], noise: float, gain: float, rounds: int) -> list[Contender]:
    def margin(entry: Contender) -> float:
        return _MARGIN * noise / math.sqrt(len(entry.log_ratios))

    ranked = sorted(racing, key=lambda entry: entry.mean)
    for place, entry in enumerate(ranked):
        if entry.mean - margin(entry) > -gain:
            entry.outcome = "no_gain"
        elif entry is ranked[0] or entry is _simplest_of_the_best(ranked, gain, noise):
            continue
        elif entry.mean - margin(entry) > ranked[0].mean + margin(ranked[0]) + gain or (
            rounds >= _FEWEST_ROUNDS_TO_HALVE and place >= math.ceil(len(ranked) / 2)
        ):
            entry.outcome = "beaten" if entry.mean < -gain else "no_gain"
    return [entry for entry in racing if entry.outcome == "racing"]


def _simplest_of_the_best(entries: list[Contender], gain: float, noise: float) -> Contender:
    """A flag that gains less than the threshold, or than noise could, is left out."""
    penalty = max(gain, noise * math.sqrt(2 / min(len(entry.log_ratios) for entry in entries)))
    return min(entries, key=lambda entry: entry.mean + penalty * len(entry.setting))


def _combinations(entries: list[Contender], gain: float) -> list[Setting]:
    """The best two flags together, the best three, and so on, each with its best value."""
    noise = _noise(entries)
    best: dict[str, str] = {}
    for entry in sorted((entry for entry in entries if entry.outcome in ("racing", "beaten")), key=lambda e: e.mean):
        if entry.mean + noise / math.sqrt(len(entry.log_ratios)) < -gain:
            best.setdefault(entry.setting[0].partition("=")[0], entry.setting[0])
    flags = tuple(best.values())
    return [flags[:count] for count in range(2, len(flags) + 1)]


def _noise(entries: list[Contender]) -> float:
    """The standard deviation of one pair's log ratio, pooled over the settings."""
    repeated = [entry.log_ratios for entry in entries if len(entry.log_ratios) > 1]
    if not repeated:
        return _FIRST_ROUND_NOISE
    squares = sum(statistics.variance(values) * (len(values) - 1) for values in repeated)
    return max(math.sqrt(squares / sum(len(values) - 1 for values in repeated)), _LEAST_NOISE)
