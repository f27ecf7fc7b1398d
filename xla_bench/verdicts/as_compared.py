"""A benchmark with the figures that its verdicts are about, so that one report has one time for it and for each op."""

import math
from collections.abc import Sequence

from msgspec.structs import asdict, replace

from xla_bench.results.comparison import Comparison
from xla_bench.results.enums import Kind
from xla_bench.results.figures import ComparedMetric
from xla_bench.results.median_run import busy_time, has_whole_runs, with_median_run, with_ops_scaled
from xla_bench.results.model import Benchmark, Metric

# Beyond this, a side's timed runs spend time that its profile does not show, and no op is to blame for it.
_MOST_DRIFT = 1.25
_UNSEEN = 5e-4  # in a figure of three digits


def as_compared(base: Benchmark, head: Benchmark, rows: Sequence[Comparison]) -> tuple[Benchmark, Benchmark]:
    """A comparison estimates the sides together, so its base and head are not quite their own medians.

    A CPU's speed drifts between profiles by more than the change that is looked for, but an op's share of the run does
    not. So the shares are kept, and each side's profiled run is given the length of its timed ones.
    """
    rows = [row for row in rows if row.interval]  # one with none is of a budget
    if not rows or Kind.ANALYZE in (base.kind, head.kind):
        return base, head
    base = with_median_run(_with_values(base, {row.metric: row.base for row in rows}))
    head = with_median_run(_with_values(head, {row.metric: row.head for row in rows}))
    of_base, of_head = _timed_over_profiled(base), _timed_over_profiled(head)
    return _scaled(base, _without_outlier(of_base, of_head)), _scaled(head, _without_outlier(of_head, of_base))


def _with_values(benchmark: Benchmark, values: dict[str, float | None]) -> Benchmark:
    metrics = {name: _with_value(own, values.get(name)) for name, own in benchmark.metrics.items()}
    return replace(benchmark, metrics=metrics)


def _with_value(metric: Metric, value: float | None) -> Metric:
    if value is None or not any(metric.samples):
        return metric
    is_median = math.isclose(value, Metric.of_times(metric.samples).value, rel_tol=_UNSEEN)
    return (Metric if is_median else ComparedMetric)(**{**asdict(metric), "value": value})


def _timed_over_profiled(benchmark: Benchmark) -> float:
    time, busy = benchmark.main_time(), busy_time(benchmark)
    if time is None or not has_whole_runs(benchmark) or busy <= 0:
        return 1.0
    if benchmark.setup.backend != "cpu":  # the profiler slows only the launching of a device's kernels
        return min(time.value / busy, 1.0)
    return time.value / (busy + (benchmark.time_outside_ops or 0.0))


def _without_outlier(factor: float, other: float) -> float:
    usual = max(other, 1.0)
    return usual if factor > _MOST_DRIFT * usual else factor


def _scaled(benchmark: Benchmark, factor: float) -> Benchmark:
    outside = benchmark.time_outside_ops
    return replace(with_ops_scaled(benchmark, factor), time_outside_ops=outside and outside * factor)
