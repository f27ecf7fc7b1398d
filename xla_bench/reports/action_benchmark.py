"""The JSON that github-action-benchmark reads as `customSmallerIsBetter` or `customBiggerIsBetter`."""

import statistics

from xla_bench.results.model import Metric, Result
from xla_bench.results.store import to_json
from xla_bench.system.errors import InputError


def render_action_benchmark(result: Result, better: str) -> str:
    """One file holds one direction, or the action would take a faster run for a regression."""
    entries = [
        {
            "name": f"{benchmark.id} / {name}",
            # Always the same unit: the action compares the bare numbers from run to run.
            "unit": metric.unit,
            "value": metric.value,
            **_range(metric),
            "extra": ", ".join(f"{package} {version}" for package, version in benchmark.setup.versions.items()),
        }
        for benchmark in result.benchmarks
        if benchmark.status == "ok"
        for name, metric in benchmark.metrics.items()
        if metric.better == better
    ]
    if not entries:
        raise InputError(
            f"the result has no figure of which {better} is better.",
            "Times and sizes are in --format=github_action_benchmark, rates in github_action_benchmark_bigger.",
        )
    return to_json(entries)


def _range(metric: Metric) -> dict[str, str]:
    samples = [sample for process in metric.samples for sample in process]
    if len(samples) < 2:
        return {}
    low, _, high = statistics.quantiles(samples, method="inclusive")
    return {"range": f"± {(high - low) / 2:.3g}"}
