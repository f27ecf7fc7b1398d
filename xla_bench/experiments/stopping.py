"""When an A/B experiment has measured enough."""

import dataclasses
from collections.abc import Callable, Mapping, Sequence

from xla_bench.results.enums import Verdict
from xla_bench.verdicts.sequential import FEWEST_PAIRS, InterimCheck, final_check, scheduled_check, single_check
from xla_bench.verdicts.thresholds import ChangeThreshold

DEFAULT_MAX_TIME = 60.0
# Room for one more pair that turns out slow, and for the profile after it.
_PAIRS_IN_RESERVE = 2
# "Between 40 and 9,000 times slower" is a verdict, but no figure to quote.
_WIDEST_INTERVAL = 2.0


@dataclasses.dataclass(frozen=True)
class SequentialTest:
    is_known: Callable[[str, InterimCheck], bool]  # given the metric's name
    alpha: float  # for all the metrics together
    max_time: float = DEFAULT_MAX_TIME  # gives way to FEWEST_PAIRS
    pairs: int | None = None  # a fixed number instead
    threshold_ratio: float = 1.0  # the ratio that the question is about

    def final_checks(self, log_ratios: Mapping[str, Sequence[float]], elapsed: float) -> dict[str, InterimCheck] | None:
        """Each metric's interval if it is time to stop, else None. `log_ratios` has a value for each pair so far."""
        if not log_ratios:
            return {}
        alpha, count = self.alpha / len(log_ratios), max(map(len, log_ratios.values()))
        if self.pairs:
            done = count >= self.pairs
            return {name: single_check(values, alpha) for name, values in log_ratios.items()} if done else None
        known = {
            name: check
            for name, values in log_ratios.items()
            if (check := scheduled_check(values, alpha, self.threshold_ratio)) and self.is_known(name, check)
        }
        if len(known) == len(log_ratios):
            return known
        if count >= FEWEST_PAIRS and elapsed * (1 + _PAIRS_IN_RESERVE / count) > self.max_time:
            return {name: known.get(name) or final_check(values, alpha) for name, values in log_ratios.items()}
        return None


def has_verdict(limits: ChangeThreshold, check: InterimCheck) -> bool:
    """A ratio that seems to be beyond the threshold is worth more pairs, even once a large change is ruled out."""
    verdict = limits.verdict(check.low, check.high)
    if verdict == Verdict.UNCHANGED:
        return limits.threshold == 0 or limits.verdict(check.ratio, check.ratio) == Verdict.UNCHANGED
    return verdict != Verdict.INCONCLUSIVE and check.high < _WIDEST_INTERVAL * check.low
