"""Changes for the worse that came before a run and still hold in it. Against its baseline, that run is unchanged."""

from collections.abc import Iterator

from xla_bench.history.entry import Entry
from xla_bench.history.series import RECENT_RUNS, RUNS_FOR_NOISE, BenchmarkHistory, by_benchmark
from xla_bench.results.comparison import EARLIER_SLOWDOWN
from xla_bench.results.metrics import label_of
from xla_bench.results.model import Notice
from xla_bench.system.units import format_change, format_quantity


def earlier_slowdowns(earlier: list[Entry], run: Entry) -> list[Notice]:
    """One notice for each benchmark of `run` that has any. `earlier` are the runs before it on its track."""
    histories = by_benchmark([*earlier[-RUNS_FOR_NOISE:], run]).values()
    return [
        Notice(code=EARLIER_SLOWDOWN, message=f"{history.id}: an earlier slowdown still stands: {changes}.")
        for history in histories
        if (changes := "; ".join(_standing(history)))
    ]


def _standing(history: BenchmarkHistory) -> Iterator[str]:
    newest = len(history.entries) - 1
    for name, series in history.series().items() if newest in history.figures else ():
        if len(series.trend.levels) < 2 or series.runs[-1] != newest:
            continue
        change = history.change(series, len(series.trend.levels) - 1)
        before, after, first = change.before.value, change.after.value, series.runs[change.after.start]
        recovered = abs(series.values[-1] - before) < abs(series.values[-1] - after)
        if change.worse and newest - RECENT_RUNS < first < newest and not recovered:
            entry = history.entries[first]
            commit = f", commit {entry.origin.commit[:10]}" if entry.origin.commit else ""
            levels = " → ".join(format_quantity(value, series.scale.unit) for value in (before, after))
            size = f" {format_change(after / before)}" if before else ""
            yield f"{label_of(name)}{size} ({levels}) since the run of {entry.created[:10]}{commit}"
