"""The JSON that github-action-benchmark reads as `customSmallerIsBetter` or `customBiggerIsBetter`."""

import functools

from xla_bench.results.enums import Status
from xla_bench.results.figures import quartiles
from xla_bench.results.store import to_json
from xla_bench.system.errors import InputError
from xla_bench.verdicts.subject import Subject


def render_costs(subject: Subject, _top: int | None, better: str = "lower") -> str:
    """One file holds one direction, or the action would take a faster run for a regression."""
    entries = [
        {
            "name": f"{benchmark.id} / {name}",
            # Always the same unit: the action compares the bare numbers from run to run.
            "unit": metric.unit,
            "value": metric.value,
            **({"range": f"± {(ends[1] - ends[0]) / 2:.3g}"} if (ends := quartiles(metric)) else {}),
            "extra": ", ".join(f"{package} {version}" for package, version in benchmark.setup.versions.items()),
        }
        for benchmark in subject.require_result().benchmarks
        if benchmark.status == Status.OK
        for name, metric in benchmark.metrics.items()
        if metric.better == better
    ]
    if not entries:
        raise InputError(
            f"the result has no figure of which {better} is better.",
            "Times and sizes are in --format=github_action_benchmark, rates in github_action_benchmark_bigger.",
        )
    return to_json(entries)


render_rates = functools.partial(render_costs, better="higher")
