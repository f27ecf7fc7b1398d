"""How large a change must be to count, and the verdict that an interval earns."""

import dataclasses
from collections.abc import Mapping

from xla_bench.results.criteria import Criteria
from xla_bench.results.enums import Verdict
from xla_bench.results.metrics import spec_of
from xla_bench.results.model import Metric

_MARGIN_IN_THRESHOLDS = 3


@dataclasses.dataclass(frozen=True)
class ChangeThreshold:
    """A change counts beyond `threshold`; `unchanged` needs an interval inside `margin`. Both are fractions."""

    threshold: float
    margin: float
    better: str = "lower"

    def verdict(self, low: float, high: float) -> Verdict:
        """`low` and `high` bound head / base. Twice as much and half as much are changes of the same size."""
        if low > 1 + self.threshold:
            return Verdict.IMPROVED if self.better == "higher" else Verdict.REGRESSED
        if high < 1 / (1 + self.threshold):
            return Verdict.REGRESSED if self.better == "higher" else Verdict.IMPROVED
        return Verdict.UNCHANGED if low >= 1 / (1 + self.margin) and high <= 1 + self.margin else Verdict.INCONCLUSIVE


@dataclasses.dataclass(frozen=True)
class Thresholds:
    time: float = 0.01  # for sampled times and rates
    by_metric: Mapping[str, float] = dataclasses.field(default_factory=dict)
    confidence: float = 0.99  # that all the intervals of one comparison hold at once
    metrics: tuple[str, ...] = ()  # those to judge; by default, all
    fail_on: str | None = None

    @classmethod
    def of(cls, criteria: Criteria, id: str = "") -> "Thresholds":
        """For the benchmark `id`."""
        by_metric = criteria.limits_of(id).threshold | criteria.threshold
        time = by_metric.pop("time", cls.time)
        return cls(time, by_metric, criteria.confidence or cls.confidence, tuple(criteria.metrics), criteria.fail_on)

    def judges(self, name: str) -> bool:
        if self.metrics:
            return name in self.metrics
        return spec_of(name).judged_by_default or name in self.by_metric

    def limits(self, name: str, better: str = "lower", exact: bool = False) -> ChangeThreshold:
        default = 0.0 if exact else max(self.time, spec_of(name).min_threshold)
        threshold = self.by_metric.get(name, default)
        # With a threshold of zero there must still be room for a noisy figure to be unchanged.
        return ChangeThreshold(threshold, _MARGIN_IN_THRESHOLDS * threshold or (0.0 if exact else 0.01), better)


def is_exact(name: str, metric: Metric) -> bool:
    """Autotuning can make even the compiler's figures differ from one process to the next."""
    samples = (sample for process in metric.samples for sample in process)
    return metric.exact or (spec_of(name).exact and len(set(samples)) < 2)
