"""What a report is about: a result, a comparison, or a result with its verdicts."""

import dataclasses
from collections.abc import Callable
from pathlib import Path

import msgspec

from xla_bench.devices.description import Machine
from xla_bench.history.baseline import Baseline, load_baseline
from xla_bench.history.store import is_history
from xla_bench.reports.trace import for_reading
from xla_bench.results.comparison import COMPARISON_FILE, Comparisons
from xla_bench.results.model import SCHEMA_VERSION, Benchmark, Notice, Result
from xla_bench.results.store import RESULT_FILE, load_record, load_result, result_file
from xla_bench.system.errors import InputError
from xla_bench.trace.analysis import Query, analyze_trace, select_profiles
from xla_bench.trace.discovery import find_profiles
from xla_bench.verdicts.compare import compare_results


@dataclasses.dataclass(frozen=True)
class Subject:
    result: Result | None = None  # head, in a comparison
    folder: Path | None = None  # that the result's artifacts are relative to
    comparisons: Comparisons | None = None
    base: Result | None = None

    def for_people(self) -> "Subject":
        """A trace's tables have columns that only scripts need."""
        if self.result and all(benchmark.kind == "analyze" for benchmark in self.benchmarks):
            return dataclasses.replace(self, result=for_reading(self.result))
        return self

    def without_verdicts(self, reason: str) -> "Subject":
        """A comparison that was asked for and could not be made must not look like a pass."""
        warnings = [Notice(code="not_compared", message=reason)]
        nothing = Comparisons(schema_version=SCHEMA_VERSION, comparisons=[], warnings=warnings)
        return dataclasses.replace(self, comparisons=nothing)

    @property
    def benchmarks(self) -> list[Benchmark]:
        return self.result.benchmarks if self.result else []


def load_subject(path: Path, warn: Callable[[str], None]) -> Subject:
    """From a result's folder or file, a comparison's file, or the folder that `ab` wrote."""
    if is_history(path):
        raise InputError(f"{path} is a history, not one result.", f"Open {path / 'index.html'}, or name a result.")
    if path.is_dir() and not (path / RESULT_FILE).exists() and (path / COMPARISON_FILE).exists():
        path /= COMPARISON_FILE
    file = result_file(path)
    if is_trace(file):
        raise InputError(f"{file} is a trace, not a result.", f"First: xla-bench analyze {file} --output_dir=DIR")
    try:
        result = load_result(file)
    except InputError as not_a_result:
        if not file.is_file():
            raise
        try:
            return _with_sides(load_record(file, Comparisons, "comparison"), file)
        except InputError:
            raise not_a_result from None
    beside = file.with_name(COMPARISON_FILE)
    if file.name != RESULT_FILE or not beside.exists():
        return Subject(result, file.parent)
    # The shell makes the file before `compare > FILE` has had the chance to fail.
    if not beside.stat().st_size:
        warn(f"{beside} is empty, so there are no verdicts.")
        return Subject(result, file.parent).without_verdicts("The comparison failed. The job's log says why.")
    return Subject(result, file.parent, load_record(beside, Comparisons, "comparison"))


def is_trace(path: Path) -> bool:
    """A trace's file, or a profiler's log folder."""
    if not path.is_dir():
        return path.name.lower().removesuffix(".gz").endswith((".pb", ".xplane", ".xspace"))
    is_ours = (path / RESULT_FILE).exists() or (path / COMPARISON_FILE).exists() or is_history(path)
    return not is_ours and any(path.rglob("*.xplane.pb*"))


def trace_subject(path: Path) -> Subject:
    return Subject(trace_result(path), _folder_of(path))


def trace_result(path: Path) -> Result:
    benchmarks = []
    for profile in find_profiles([path]):
        artifacts = {"xspace": str(profile.files[0].relative_to(_folder_of(path)))}
        for name, selection in select_profiles([profile], Query()):
            benchmarks.append(msgspec.structs.replace(analyze_trace(name, selection, Query()), artifacts=artifacts))
    return Result.new(Machine(), benchmarks, ["xla-bench", "analyze", str(path)])


def _folder_of(trace: Path) -> Path:
    return trace if trace.is_dir() else trace.parent


def compared_with(subject: Subject, baseline: Path) -> Subject:
    """`baseline` is a result or a history, and the thresholds are the default ones."""
    if subject.result is None:
        raise InputError("a comparison cannot have another baseline.", "Name the result, or leave out --baseline.")
    if is_history(baseline):
        return judged_by(subject, load_baseline(baseline, subject.result))
    return judged_by(subject, Baseline(load_result(baseline), result_file(baseline).parent, noise={}, notices=[]))


def judged_by(subject: Subject, baseline: Baseline) -> Subject:
    assert subject.result
    verdicts = compare_results(
        baseline.result, subject.result, noise=baseline.noise, base_folder=baseline.folder, head_folder=subject.folder
    )
    verdicts = msgspec.structs.replace(verdicts, warnings=[*baseline.notices, *verdicts.warnings])
    return dataclasses.replace(subject, comparisons=verdicts, base=baseline.result)


def _with_sides(comparisons: Comparisons, file: Path) -> Subject:
    if file.name != COMPARISON_FILE:
        return Subject(comparisons=comparisons)
    base, head = file.with_name("base"), file.with_name("head")
    if (base / RESULT_FILE).exists() and (head / RESULT_FILE).exists():
        return Subject(load_result(head), head, comparisons, load_result(base))
    if file.with_name(RESULT_FILE).exists():
        return Subject(load_result(file.parent), file.parent, comparisons)
    return Subject(comparisons=comparisons)
