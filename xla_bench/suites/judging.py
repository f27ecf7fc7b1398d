"""A suite's verdicts: against a baseline, by each benchmark's own thresholds, and against its budgets."""

import collections
import dataclasses
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path

import msgspec

from xla_bench.history.baseline import Baseline, NoBaseline, load_baseline
from xla_bench.history.store import is_history
from xla_bench.results.comparison import Comparison, Comparisons, Difference
from xla_bench.results.model import SCHEMA_VERSION, Benchmark, Notice, Result
from xla_bench.results.store import load_result, result_file
from xla_bench.suites.manifest import Limits, Manifest
from xla_bench.system.units import format_quantity
from xla_bench.verdicts.compare import compare_results, geometric_means
from xla_bench.verdicts.thresholds import Thresholds


@dataclasses.dataclass(frozen=True)
class Standard:
    """What the flags say to judge by."""

    baseline: Baseline | Path | None  # a path is a history's
    thresholds: Thresholds = dataclasses.field(default_factory=Thresholds)
    sets_time: bool = False  # so its threshold for times goes before the suite's
    command: Sequence[str] = ()


def open_baseline(path: Path) -> Baseline | Path:
    """Call it before the run, so that a wrong path costs no night."""
    return path if is_history(path) else Baseline(load_result(path), result_file(path).parent, noise={}, notices=[])


def judge(result: Result, folder: Path, manifest: Manifest, standard: Standard) -> Comparisons | None:
    """None if there is no baseline and every budget is kept."""
    overruns = [row for each in result.benchmarks for row in _overruns(each, manifest.limits_of(each.id))]
    found = Comparisons(schema_version=SCHEMA_VERSION, comparisons=[], command=list(standard.command))
    if standard.baseline is None and not overruns:
        return None
    try:
        base = standard.baseline
        if base := load_baseline(base, result) if isinstance(base, Path) else base:
            found = _compared(base, result, folder, manifest, standard)
    except NoBaseline as error:
        found.warnings.append(Notice(code="no_baseline", message=f"{error.cause} {error.remedy}"))
    return msgspec.structs.replace(found, comparisons=[*overruns, *found.comparisons])


def _overruns(benchmark: Benchmark, limits: Limits) -> Iterator[Comparison]:
    for name, budget in limits.budget.items() if benchmark.status == "ok" else ():
        if (metric := benchmark.metrics.get(name)) is None:
            message = f"It has a budget for {name}, which was not measured."
            yield Comparison(id=benchmark.id, metric=name, verdict="missing", message=message)
        elif metric.value > budget:
            yield Comparison(
                id=benchmark.id,
                metric=name,
                verdict="regressed",
                unit=metric.unit,
                base=budget,
                head=metric.value,
                ratio=metric.value / budget if budget else None,
                message=f"It is over its budget of {format_quantity(budget, metric.unit)}.",
            )


def _compared(base: Baseline, head: Result, folder: Path, manifest: Manifest, standard: Standard) -> Comparisons:
    # What other shards run, or what a flag left out, is not missing.
    is_all = manifest.is_whole_suite and manifest.shard is None and manifest.cell is None
    expected = manifest.planned if manifest.is_merged else []
    ids = dict.fromkeys([*expected, *(each.id for each in (*head.benchmarks, *(base.result.benchmarks * is_all)))])
    groups: dict[tuple[tuple[str, float], ...], set[str]] = collections.defaultdict(set)
    for id in ids:
        groups[tuple(sorted(manifest.limits_of(id).threshold.items()))].add(id)
    given = standard.thresholds
    parts = []
    for own, members in groups.items():
        by_metric = dict(own)
        time = by_metric.pop("time", given.time)
        thresholds = dataclasses.replace(
            given,
            time=given.time if standard.sets_time else time,
            by_metric={**by_metric, **given.by_metric},
            # The groups share the risk, so that all their intervals still hold at once.
            confidence=1 - (1 - given.confidence) * len(members) / len(ids),
        )
        old, new = _only(base.result, members), _only(head, members)
        parts.append(
            compare_results(old, new, thresholds, noise=base.noise, base_folder=base.folder, head_folder=folder)
        )
    rows = [
        msgspec.structs.replace(row, confidence=given.confidence) if row.confidence not in (None, 1.0) else row
        for found in parts
        for row in found.comparisons
    ]
    return Comparisons(
        schema_version=SCHEMA_VERSION,
        comparisons=rows,
        differences=_differences(parts),
        geometric_mean=geometric_means(rows),
        warnings=list(dict.fromkeys([*base.notices, *(each for found in parts for each in found.warnings)])),
        command=list(standard.command),
    )


def _only(result: Result, ids: Collection[str]) -> Result:
    return msgspec.structs.replace(result, benchmarks=[each for each in result.benchmarks if each.id in ids])


def _differences(groups: Sequence[Comparisons]) -> list[Difference]:
    """One without an id holds for every benchmark, so it keeps that form only if every group has it."""
    groups = [group for group in groups if group.geometric_mean] or groups
    counts = collections.Counter(difference for group in groups for difference in group.differences)
    spread = (
        msgspec.structs.replace(difference, id=id)
        for group in groups
        for difference in group.differences
        for id in (
            [difference.id]
            if difference.id or counts[difference] == len(groups)
            else [row.id for row in group.comparisons if row.ratio]
        )
    )
    return list(dict.fromkeys(spread))
