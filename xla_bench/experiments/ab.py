"""Measures two setups now, until it is known how they compare."""

import contextlib
import dataclasses
import math
import tempfile
import time
from collections.abc import Iterator, Sequence
from pathlib import Path

import msgspec

from xla_bench.experiments.duel import Duel
from xla_bench.experiments.pairs import SIDES, Pair, SideFailed
from xla_bench.experiments.stopping import DEFAULT_MAX_TIME, StoppingRule, has_verdict
from xla_bench.experiments.terms import Terms, equal_terms
from xla_bench.jobs.job import Job, Progress, prefixed
from xla_bench.results.comparison import COMPARISON_FILE, Comparison, Comparisons
from xla_bench.results.model import SCHEMA_VERSION, Benchmark, Notice
from xla_bench.results.store import to_json
from xla_bench.results.writer import ResultWriter
from xla_bench.system.files import write_whole
from xla_bench.verdicts.compare import geometric_means
from xla_bench.verdicts.differences import setup_differences
from xla_bench.verdicts.explain import explained
from xla_bench.verdicts.metrics import judge_exactly
from xla_bench.verdicts.sequential import Look
from xla_bench.verdicts.thresholds import Thresholds


@dataclasses.dataclass(frozen=True)
class Plan:
    thresholds: Thresholds = dataclasses.field(default_factory=Thresholds)
    max_time: float = DEFAULT_MAX_TIME  # for each module
    pairs: int | None = None  # a fixed number of pairs of processes instead
    check_outputs: bool = True
    tolerance: float | None = None  # None takes each type's own


@dataclasses.dataclass(frozen=True)
class Outcome:
    benchmarks: list[Benchmark]  # base, head
    comparisons: list[Comparison]
    notices: list[Notice]
    failure: SideFailed | None = None


def compare_now(
    contests: Sequence[tuple[Job, Job]], plan: Plan, writers: Sequence[ResultWriter], progress: Progress
) -> Comparisons:
    """The writers are for base/ and head/ of one folder. The comparison is saved beside them after each contest."""
    folder = writers[0].folder.parent
    outcomes: list[Outcome] = []
    for number, (base, head) in enumerate(contests, 1):
        prefix = (f"[{number}/{len(contests)}] " if len(contests) > 1 else "") + head.id
        report = prefixed(progress, prefix)
        started = time.monotonic()
        with on_equal_terms(base, head, plan, folder, report) as terms:
            left = dataclasses.replace(plan, max_time=plan.max_time - (time.monotonic() - started))
            outcomes.append(settle(terms, left, folder, report, share=1 / len(contests)))
        for writer, benchmark in zip(writers, outcomes[-1].benchmarks, strict=True):
            writer.add(benchmark)
        found = comparisons_of(outcomes, plan.thresholds, writers[0].result(complete=False).command)
        write_whole(folder / COMPARISON_FILE, to_json(found))
    return found


@contextlib.contextmanager
def on_equal_terms(base: Job, head: Job, plan: Plan, folder: Path, progress: Progress) -> Iterator[Terms]:
    with tempfile.TemporaryDirectory(prefix=".scratch-", dir=folder, ignore_cleanup_errors=True) as scratch:
        yield equal_terms(
            base, head, Path(scratch).absolute(), progress, check_outputs=plan.check_outputs, tolerance=plan.tolerance
        )


def settle(
    terms: Terms,
    plan: Plan,
    folder: Path,
    progress: Progress,
    share: float = 1.0,
    line: float | None = None,
) -> Outcome:
    """`share` is this contest's part of the risk.

    The measuring ends once each metric has a verdict, or with `line`, once its ratio is known to be on one side.
    """
    thresholds, started = plan.thresholds, time.monotonic()
    duel = Duel(terms, folder, thresholds.metrics, progress, line or 1.0)

    def is_known(name: str, look: Look) -> bool:
        return not look.low <= line <= look.high if line else has_verdict(thresholds.limits(name), look)

    rule = StoppingRule(is_known, (1 - thresholds.confidence) * share, plan.max_time, plan.pairs, line or 1.0)
    looks: dict[str, Look] | None = None

    def decide(pair: Pair) -> None:
        nonlocal looks
        if duel.outputs.is_settled or duel.log_ratios:
            looks = rule.final_looks(duel.log_ratios, time.monotonic() - started)
        if looks is not None and terms.jobs[0].profile:
            verdicts = {thresholds.limits(name).verdict(look.low, look.high) for name, look in looks.items()}
            duel.profile(pair, thoroughly=verdicts != {"unchanged"})

    try:
        while looks is None:
            duel.add_pair(decide)
    except SideFailed as error:
        return _failed(duel, error, terms)
    elapsed = time.monotonic() - started
    duel.look_inside_command_buffers()
    rows = [_row(duel, name, looks.get(name), plan) for name in duel.metrics]
    base, head = duel.benchmarks_to_explain(looks["wall_time"].ratio if "wall_time" in looks else None)
    if duel.outputs.mismatch:
        rows[0] = _wrong(rows[0], duel.outputs.mismatch)
    rows = explained(rows, base, head, *(folder / side for side in SIDES))
    notices = [*terms.notices, *duel.outputs.notices, *_warnings_of(duel), _how_measured(duel, elapsed)]
    return Outcome(duel.benchmarks(), rows, notices)


def comparisons_of(outcomes: Sequence[Outcome], thresholds: Thresholds, command: Sequence[str] = ()) -> Comparisons:
    rows = [row for outcome in outcomes for row in outcome.comparisons]
    measured = [(outcome.benchmarks[0], outcome.benchmarks[1]) for outcome in outcomes if not outcome.failure]
    judged = dataclasses.replace(thresholds, metrics=tuple(row.metric for row in rows))
    return Comparisons(
        schema_version=SCHEMA_VERSION,
        comparisons=rows,
        differences=setup_differences(measured, judged),
        geometric_mean=geometric_means(rows),
        warnings=list(dict.fromkeys(notice for outcome in outcomes for notice in outcome.notices)),
        command=list(command),
    )


def _row(duel: Duel, name: str, look: Look | None, plan: Plan) -> Comparison:
    base, head = duel.benchmarks()
    if name not in base.metrics or name not in head.metrics:
        shared = ", ".join(metric for metric in base.metrics if metric in head.metrics)
        return Comparison(id=head.id, metric=name, verdict="missing", message=f"The sides both measure only: {shared}.")
    before, after = base.metrics[name], head.metrics[name]
    row = Comparison(id=head.id, metric=name, verdict="", unit=before.unit, base=before.value, head=after.value)
    if look is None:
        return judge_exactly(row, before.value, after.value, plan.thresholds.limits(name, before.better, exact=True))
    verdict = plan.thresholds.limits(name, before.better).verdict(look.low, look.high)
    more = f"--processes={max(4 * plan.pairs, 10)}" if plan.pairs else "a longer --max_time"
    # Each side's own median carries noise that the pairing cancels, so the two are shown around their common level.
    level = math.sqrt(before.value * after.value)
    return msgspec.structs.replace(
        row,
        verdict=verdict,
        base=level / math.sqrt(look.ratio),
        head=level * math.sqrt(look.ratio),
        ratio=look.ratio,
        interval=(look.low, look.high),
        confidence=plan.thresholds.confidence,
        message=f"To settle it, run again with {more}, or on a quieter machine." if verdict == "inconclusive" else None,
    )


def _wrong(row: Comparison, mismatch: str) -> Comparison:
    speed = {"improved": "faster, but", "regressed": "slower, and"}.get(row.verdict, "") if row.unit == "s" else ""
    message = f"Head is {speed}{' ' * bool(speed)}wrong: {mismatch}. If that is acceptable, give a wider --tolerance."
    return msgspec.structs.replace(row, verdict="wrong_output", message=message)


def _failed(duel: Duel, error: SideFailed, terms: Terms) -> Outcome:
    benchmarks = duel.benchmarks(error)
    side, other = SIDES[error.side], benchmarks[1 - error.side]
    if not other.metrics:
        benchmarks[1 - error.side] = msgspec.structs.replace(other, status="skipped", error=f"The {side} side failed.")
    verdict, message = "failed", f"{side}: {error.failure}"
    # Some other jax could read the module, so this release is only too old or too new for it.
    if error.failure.kind == "unreadable" and (terms.argument_types or terms.output_types):
        verdict, message = "missing", f"{side} was skipped, as it cannot read the module: {error.failure.cause}"
        benchmarks[error.side] = msgspec.structs.replace(benchmarks[error.side], status="skipped", error_kind=None)
    metric = next(iter(duel.metrics), "planned_memory" if duel.jobs[0].compile_only else "wall_time")
    row = Comparison(id=benchmarks[1].id, metric=metric, verdict=verdict, message=message)
    return Outcome(benchmarks, [row], [], error)


def _warnings_of(duel: Duel) -> Iterator[Notice]:
    """Those about one process's samples are left out: the interval already answers for the noise."""
    for benchmark in duel.benchmarks():
        for notice in benchmark.warnings:
            if notice.code not in ("few_samples", "noisy", "drift", "busy_machine", "profile_distorted"):
                yield Notice(code=notice.code, message=f"{benchmark.id}: {notice.message}")


def _how_measured(duel: Duel, elapsed: float) -> Notice:
    done = f"{duel.jobs[1].id}: {duel.pairs} pair{'s' * (duel.pairs > 1)} of processes in {elapsed:.0f} s"
    if duel.took_turns:
        return Notice(code="measured", message=f"{done}, taking turns in short blocks.")
    if duel.why_in_turn and duel.log_ratios and not duel.jobs[0].compile_only:
        message = f"{done}. They alternated as whole processes, which is noisier, because {duel.why_in_turn}."
        return Notice(code="whole_processes", message=message)
    return Notice(code="measured", message=f"{done}, one after the other.")
