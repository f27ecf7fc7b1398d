"""Opens whatever a user names as a result or a baseline: a result, a comparison, a trace or a history."""

from collections.abc import Callable
from pathlib import Path

import msgspec

from xla_bench.devices.description import Machine
from xla_bench.history.baseline import load_baseline
from xla_bench.history.store import is_history
from xla_bench.results.comparison import COMPARISON_FILE, Comparisons
from xla_bench.results.model import Result
from xla_bench.results.store import RESULT_FILE, load_record, load_result, result_file
from xla_bench.system.errors import InputError
from xla_bench.verdicts.judge import Baseline
from xla_bench.verdicts.subject import Subject


def open_baseline(path: Path, head: Path | None = None) -> Callable[[Result], Baseline]:
    """Returns a function from head's result to its baseline. A wrong path fails now, before anything runs."""
    if is_history(path):
        return lambda result: load_baseline(path, result)
    side = load_side(path, head)
    return lambda _: Baseline(side.result, side.folder)


def load_side(path: Path, other: Path | None) -> Subject:
    """One side of a comparison. A result's folder is a log folder too, and is read as one if `other` is a trace."""
    if is_trace(path) or (other and path.is_dir() and is_trace(other)):
        return trace_subject(path)
    return Subject(load_result(path), result_file(path).parent)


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
    subject, beside = Subject(result, file.parent), file.with_name(COMPARISON_FILE)
    if file.name != RESULT_FILE or not beside.exists():
        return subject.judged(None)
    # The shell makes the file before `compare > FILE` has had the chance to fail.
    if not beside.stat().st_size:
        warn(f"{beside} is empty, so there are no verdicts.")
        return subject.judged(Baseline.unavailable("The comparison failed. The job's log says why."))
    return subject.with_stored(load_record(beside, Comparisons, "comparison"))


def is_trace(path: Path) -> bool:
    """A trace's file, or a profiler's log folder."""
    if not path.is_dir():
        return path.name.lower().removesuffix(".gz").endswith((".pb", ".xplane", ".xspace"))
    if (path / RESULT_FILE).exists() or (path / COMPARISON_FILE).exists() or is_history(path):
        return False
    from xla_bench.trace.discovery import holds_traces

    return holds_traces(path)


def trace_subject(path: Path) -> Subject:
    from xla_bench.trace.analysis import Query, analyze_trace, select_profiles
    from xla_bench.trace.discovery import find_profiles

    folder, benchmarks = path if path.is_dir() else path.parent, []
    for profile in find_profiles([path]):
        artifacts = {"xspace": str(profile.files[0].relative_to(folder))}
        for name, selection in select_profiles([profile], Query()):
            benchmarks.append(msgspec.structs.replace(analyze_trace(name, selection, Query()), artifacts=artifacts))
    return Subject(Result.new(Machine(), benchmarks, ["xla-bench", "analyze", str(path)]), folder)


def _with_sides(comparisons: Comparisons, file: Path) -> Subject:
    if file.name != COMPARISON_FILE:
        return Subject(comparisons=comparisons)
    base, head = file.with_name("base"), file.with_name("head")
    if (base / RESULT_FILE).exists() and (head / RESULT_FILE).exists():
        return Subject(load_result(head), head, comparisons, load_result(base), base)
    if file.with_name(RESULT_FILE).exists():
        return Subject(load_result(file.parent), file.parent).with_stored(comparisons)
    return Subject(comparisons=comparisons)
