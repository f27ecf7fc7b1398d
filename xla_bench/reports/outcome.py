"""The one thing to know about a run, and what went wrong in it: the top of a page, a comment or a message."""

import dataclasses
import math
from collections.abc import Iterable

from xla_bench.reports.subject import Subject
from xla_bench.results.comparison import Comparison
from xla_bench.results.metrics import MAIN_TIMES
from xla_bench.system.units import format_quantity

SYMBOLS = {"good": "✓", "warning": "?", "error": "✕"}
_PROBLEMS = {"wrong_output": "gave wrong outputs", "regressed": "regressed", "failed": "failed", "missing": "missing"}
_VERDICTS = (*_PROBLEMS, "improved", "inconclusive", "unchanged")
_MAX_DETAIL = 300


@dataclasses.dataclass(frozen=True)
class Problem:
    id: str
    kind: str  # wrong_output, regressed, failed or missing
    detail: str


@dataclasses.dataclass(frozen=True)
class Outcome:
    tone: str  # good, warning or error
    headline: str  # holds no text of the user's
    problems: list[Problem] = dataclasses.field(default_factory=list)  # worst first


def outcome_of(subject: Subject) -> Outcome:
    if subject.result is None and subject.comparisons is None:
        return Outcome("error", "The job left no result")
    problems = _problems(subject)
    counts = {kind: len({problem.id for problem in problems if problem.kind == kind}) for kind in _PROBLEMS}
    parts = [(count, _PROBLEMS[kind]) for kind, count in counts.items() if count]
    phrases = [f"{_benchmarks(count) if place == 0 else count} {verb}" for place, (count, verb) in enumerate(parts)]
    if subject.result and not subject.result.complete:
        phrases.append("the run was interrupted")
    if phrases:
        return Outcome("error", ", ".join(phrases).capitalize(), problems)
    ran = sum(benchmark.status == "ok" for benchmark in subject.benchmarks)
    if subject.result and not ran:
        return Outcome("error", "No benchmark ran")
    if subject.comparisons is not None:
        return _outcome_without_problems(subject.comparisons.comparisons)
    kinds = {benchmark.kind for benchmark in subject.benchmarks}
    skipped = len(subject.benchmarks) - ran
    if kinds == {"analyze"}:
        return Outcome("good", f"{ran:,} trace{'' if ran == 1 else 's'} analyzed")
    verb = "compiled" if kinds == {"compile"} else "ran"
    return Outcome("good", f"{_benchmarks(ran)} {verb}" + (f", {skipped:,} skipped" if skipped else ""))


def describe_change(row: Comparison) -> str:
    """Such as "wall time +8.0% (+6.1% to +9.9%), 10.0 ms → 10.8 ms"."""
    text = row.metric.replace("_", " ")
    if row.ratio is not None:
        text += f" {percent(row.ratio)}"
    if row.interval and row.confidence != 1:
        text += f" ({percent(row.interval[0])} to {percent(row.interval[1])})"
    if row.base is not None and row.head is not None:
        text += f", {format_quantity(row.base, row.unit or '')} → {format_quantity(row.head, row.unit or '')}"
    return text


def worst_first(rows: Iterable[Comparison]) -> list[Comparison]:
    """By verdict, and within one by the size of the change."""

    def rank(row: Comparison) -> tuple[int, float]:
        size = max(row.ratio, 1 / row.ratio) if row.ratio else math.inf
        return _VERDICTS.index(row.verdict) if row.verdict in _VERDICTS else len(_PROBLEMS), -size

    return sorted(rows, key=rank)


def percent(ratio: float) -> str:
    change = 100 * (ratio - 1)
    return f"{change:+.1g}%" if 0 < abs(change) < 0.05 else f"{change:+,.1f}%"


def _outcome_without_problems(rows: list[Comparison]) -> Outcome:
    if not rows:
        return Outcome("warning", "Nothing was compared")
    improved = len({row.id for row in rows if row.verdict == "improved"})
    open_rows = [row for row in rows if row.verdict not in ("improved", "unchanged")]
    gain = f", {_benchmarks(improved)} improved" if improved else ""
    if not open_rows:
        return Outcome("good", f"No regression{gain}")
    if any(row.metric in MAIN_TIMES for row in open_rows) or len(open_rows) == len(rows):
        return Outcome("warning", f"No regression found, but the noise could hide one{gain}")
    figures = "1 other figure is" if len(open_rows) == 1 else f"{len(open_rows):,} other figures are"
    return Outcome("good", f"No regression found{gain}; {figures} inconclusive")


def _problems(subject: Subject) -> list[Problem]:
    broken = {
        benchmark.id: Problem(benchmark.id, "failed", _first_line(benchmark.error or benchmark.status))
        for benchmark in subject.benchmarks
        if benchmark.status not in ("ok", "skipped")
    }
    rows = subject.comparisons.comparisons if subject.comparisons else []
    judged = [
        Problem(row.id, row.verdict, _detail(row))
        for row in worst_first(rows)
        if row.verdict in _PROBLEMS and not (row.verdict == "failed" and row.id in broken)
    ]
    return sorted([*judged, *broken.values()], key=lambda problem: list(_PROBLEMS).index(problem.kind))


def _detail(row: Comparison) -> str:
    if row.verdict != "regressed":
        return _first_line(row.message or "")
    culprit = next((op for op in row.ops if op.change in ("grew", "appeared")), None)
    return describe_change(row) + (f"; the op {culprit.name[:80]} {culprit.change}" if culprit else "")


def _first_line(message: str) -> str:
    line = message.strip().partition("\n")[0]
    return line if len(line) <= _MAX_DETAIL else line[:_MAX_DETAIL] + "…"


def _benchmarks(count: int) -> str:
    return f"{count:,} benchmark{'' if count == 1 else 's'}"
