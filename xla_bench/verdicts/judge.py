"""Whether a result passes. Every command and report gets its verdicts here."""

import dataclasses
from collections.abc import Iterator
from pathlib import Path

import msgspec

from xla_bench.results.comparison import Comparison, Comparisons
from xla_bench.results.criteria import Criteria
from xla_bench.results.enums import Status, Verdict
from xla_bench.results.model import SCHEMA_VERSION, Notice, Result
from xla_bench.system.units import format_quantity
from xla_bench.verdicts.compare import compare_results
from xla_bench.verdicts.intervals import RunNoise


@dataclasses.dataclass(frozen=True)
class Baseline:
    """Without `result`, a comparison was asked for and could not be made: that must not look like a pass."""

    result: Result | None
    folder: Path | None = None  # that the result's artifacts are relative to
    noise: dict[tuple[str, str], RunNoise] = dataclasses.field(default_factory=dict)  # by benchmark id and metric
    notices: list[Notice] = dataclasses.field(default_factory=list)

    @classmethod
    def unavailable(cls, reason: str, code: str = "not_compared") -> "Baseline":
        return cls(None, notices=[Notice(code=code, message=reason)])


def judge(
    result: Result, baseline: Baseline | None, criteria: Criteria, folder: Path | None = None, by_order: bool = False
) -> Comparisons | None:
    """Judges a result against its baseline and its budgets. Returns None if it has no baseline and is within budget.

    `folder` holds the result's artifacts. Benchmarks are paired by id, or with `by_order` by position.
    """
    overruns = list(budget_overruns(result, criteria))
    if baseline is None and not overruns:
        return None
    found = Comparisons(schema_version=SCHEMA_VERSION, comparisons=[])
    if baseline and baseline.result:
        base = baseline.result if by_order else _within_subset(baseline.result, result, criteria)
        found = compare_results(
            base, result, criteria, noise=baseline.noise, folders=(baseline.folder, folder), by_order=by_order
        )
    return msgspec.structs.replace(
        found,
        comparisons=[*overruns, *found.comparisons],
        warnings=[*(baseline.notices if baseline else []), *found.warnings],
        fail_on=criteria.fail_on,
    )


def budget_overruns(result: Result, criteria: Criteria) -> Iterator[Comparison]:
    """A budget is a maximum, or a minimum for a metric of which more is better."""
    for benchmark in result.benchmarks:
        for name, budget in criteria.limits_of(benchmark.id).budget.items() if benchmark.status == Status.OK else ():
            if (metric := benchmark.metrics.get(name)) is None:
                message = f"It has a budget for {name}, which was not measured."
                yield Comparison(id=benchmark.id, metric=name, verdict=Verdict.MISSING, message=message)
            elif metric.value < budget if metric.better == "higher" else metric.value > budget:
                how = "below its minimum" if metric.better == "higher" else "over its budget"
                yield Comparison(
                    id=benchmark.id,
                    metric=name,
                    verdict=Verdict.REGRESSED,
                    unit=metric.unit,
                    base=budget,
                    head=metric.value,
                    ratio=metric.value / budget if budget else None,
                    message=f"It is {how} of {format_quantity(budget, metric.unit)}.",
                )


def _within_subset(base: Result, head: Result, criteria: Criteria) -> Result:
    """What other shards run, or what a flag left out, is not missing. An interrupted shard may lack anything."""
    if criteria.subset is None or not (head.complete or criteria.subset):
        return base
    ids = {*criteria.subset, *(benchmark.id for benchmark in head.benchmarks)}
    return msgspec.structs.replace(base, benchmarks=[each for each in base.benchmarks if each.id in ids])
