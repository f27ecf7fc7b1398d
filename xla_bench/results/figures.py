"""Figures that follow from a benchmark's stored ones."""

import math
import statistics

from xla_bench.results.model import Benchmark, Cell, Metric


def quartiles(metric: Metric) -> tuple[float, float] | None:
    """The first and third, over all processes' samples. Returns None for fewer than two samples."""
    samples = [sample for process in metric.samples for sample in process]
    if len(samples) < 2:
        return None
    low, _, high = statistics.quantiles(samples, method="inclusive")
    return low, high


def achieved_rate(benchmark: Benchmark, work: str) -> float | None:
    """The metric `work`, such as flops, for each second of the benchmark's time."""
    time = benchmark.main_time()
    return benchmark.metrics[work].value / time.value if time and time.value else None


def executions(benchmark: Benchmark) -> int:
    """What an op's totals are divided by, to be those of one run on one device."""
    return (benchmark.profiled_runs or 1) * (benchmark.setup.device_count or 1)


def op_rows(benchmark: Benchmark) -> list[dict[str, Cell]]:
    """Each op's self time and its share, for one run on one device, slowest first."""
    count = executions(benchmark)
    timed: list[tuple[float, dict[str, Cell]]] = [
        (
            op.self_time / count,
            {
                "name": op.name,
                "count": op.count / count,
                "category": op.category,
                "shape": op.shape,
                "source": op.source and "/".join(op.source.split("/")[-2:]),
            },
        )
        for op in benchmark.ops
    ]
    if benchmark.time_outside_ops is not None:
        timed.append((benchmark.time_outside_ops, {"name": "(outside any op)", "category": "launch and wait"}))
    timed.sort(key=lambda pair: -pair[0])
    total = sum(time for time, _ in timed)
    return [{**row, "time": time, "share": time / total if total else None} for time, row in timed]


def why_ops_exceed_a_run(benchmark: Benchmark) -> str | None:
    busy = benchmark.metrics.get("device_time")
    if not busy or not busy.samples or not benchmark.profiled_runs:
        return None
    mean, median = statistics.fmean(busy.samples[-1]), statistics.median(busy.samples[-1])
    overlap = sum(op.self_time for op in benchmark.ops) / executions(benchmark) / (mean or math.inf)
    reasons = []
    if overlap > 1.05:
        reasons.append(f"Ops ran side by side, {overlap:.1f} at a time, so they add up to more than a run.")
    if mean > 1.15 * median > 0:
        reasons.append(f"These are means, and slow runs put them {mean / median - 1:.0%} above the median run's.")
    return " ".join(reasons) or None
