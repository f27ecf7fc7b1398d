"""An A/B experiment: measures two setups in pairs of processes until the sequential test decides."""

import contextlib
import dataclasses
import math
import tempfile
import time
from collections.abc import Callable, Collection, Iterator, Sequence
from pathlib import Path

import msgspec

from xla_bench.experiments.paired_run import PairedRun
from xla_bench.experiments.pairs import SIDES, Pair, forking_pairs
from xla_bench.experiments.shared_inputs import SharedInputs, share_inputs
from xla_bench.experiments.stopping import DEFAULT_MAX_TIME, SequentialTest, has_verdict
from xla_bench.jobs.job import Job, Progress, prefixed
from xla_bench.measure.loop import SideFailed
from xla_bench.results.comparison import COMPARISON_FILE, Comparison, Comparisons
from xla_bench.results.enums import ErrorKind, Status, Verdict
from xla_bench.results.model import SCHEMA_VERSION, Benchmark, Notice
from xla_bench.results.store import to_json
from xla_bench.results.writer import ResultWriter
from xla_bench.system.files import write_whole
from xla_bench.verdicts.compare import geometric_means
from xla_bench.verdicts.differences import setup_differences
from xla_bench.verdicts.explain import explained
from xla_bench.verdicts.fitting import fit_verdicts
from xla_bench.verdicts.metrics import judge_exactly
from xla_bench.verdicts.sequential import InterimCheck
from xla_bench.verdicts.thresholds import Thresholds


@dataclasses.dataclass(frozen=True)
class AbOptions:
    thresholds: Thresholds = dataclasses.field(default_factory=Thresholds)
    max_time: float = DEFAULT_MAX_TIME  # for each module
    pairs: int | None = None  # a fixed number of pairs of processes instead
    check_outputs: bool = True
    tolerance: float | None = None  # None takes each type's own
    same_code: bool = True  # otherwise outputs that differ are a warning, and no verdict
    own_arguments: bool = False  # each side's program holds what it takes of the same arguments
    unlike_arguments: Collection[str] = ()  # the programs, by name, whose sides have different ones after all


@dataclasses.dataclass(frozen=True)
class AbOutcome:
    benchmarks: list[Benchmark]  # base, head
    comparisons: list[Comparison]
    notices: list[Notice]
    failure: SideFailed | None = None


def run_ab(
    job_pairs: Sequence[tuple[Job, Job]],
    options: AbOptions,
    writers: Sequence[ResultWriter],
    progress: Progress,
    amend: Callable[[Comparisons], Comparisons] = lambda found: found,
) -> Comparisons:
    """The writers are for base/ and head/ of one folder. The comparison is saved beside them after each module."""
    folder = writers[0].folder.parent
    outcomes: list[AbOutcome] = []

    def save() -> Comparisons:
        found = amend(comparisons_of(outcomes, options.thresholds, writers[0].result(complete=False).command))
        write_whole(folder / COMPARISON_FILE, to_json(found))
        return found

    if not job_pairs:
        return save()
    with forking_pairs(job_pairs):
        for number, (base, head) in enumerate(job_pairs, 1):
            prefix = (f"[{number}/{len(job_pairs)}] " if len(job_pairs) > 1 else "") + head.id
            report = prefixed(progress, prefix)
            started = time.monotonic()
            with sharing_inputs(base, head, options, folder, report) as shared:
                left = dataclasses.replace(options, max_time=options.max_time - (time.monotonic() - started))
                outcomes.append(compare_jobs(shared, left, folder, report, share=1 / len(job_pairs)))
            for writer, benchmark in zip(writers, outcomes[-1].benchmarks, strict=True):
                writer.add(benchmark)
            found = save()
    return found


@contextlib.contextmanager
def sharing_inputs(
    base: Job, head: Job, options: AbOptions, folder: Path, progress: Progress
) -> Iterator[SharedInputs]:
    with tempfile.TemporaryDirectory(prefix=".scratch-", dir=folder, ignore_cleanup_errors=True) as scratch:
        checks = options.check_outputs, options.tolerance
        shared = share_inputs(base, head, Path(scratch).absolute(), progress, *checks, options.own_arguments)
        if shared.check_outputs and head.program.name in options.unlike_arguments:
            message = f"{head.id}: the program gave it other inputs on each side, so the outputs were not compared."
            notices = [*shared.notices, Notice(code="inputs_differ", message=message)]
            shared = dataclasses.replace(shared, check_outputs=False, notices=notices)
        yield shared


def compare_jobs(
    shared: SharedInputs,
    options: AbOptions,
    folder: Path,
    progress: Progress,
    share: float = 1.0,
    threshold_ratio: float | None = None,
) -> AbOutcome:
    """`share` is this module's part of alpha.

    It stops once each metric has a verdict or, with `threshold_ratio`, an interval on one side of that.
    """
    thresholds, started = options.thresholds, time.monotonic()
    paired = PairedRun(shared, folder, thresholds.metrics, progress, threshold_ratio or 1.0)

    def is_known(name: str, check: InterimCheck) -> bool:
        if threshold_ratio:
            return not check.low <= threshold_ratio <= check.high
        return has_verdict(thresholds.limits(name), check)

    rule = SequentialTest(
        is_known, (1 - thresholds.confidence) * share, options.max_time, options.pairs, threshold_ratio or 1.0
    )
    checks: dict[str, InterimCheck] | None = None

    def decide(pair: Pair) -> None:
        nonlocal checks
        if paired.outputs.is_done or paired.log_ratios:
            checks = rule.final_checks(paired.log_ratios, time.monotonic() - started)
        if checks is not None and shared.jobs[0].profile:
            verdicts = {thresholds.limits(name).verdict(check.low, check.high) for name, check in checks.items()}
            paired.profile(pair, thoroughly=verdicts != {Verdict.UNCHANGED})

    try:
        while checks is None:
            paired.add_pair(decide)
    except SideFailed as error:
        return _failed(paired, error, shared)
    elapsed = time.monotonic() - started
    paired.look_inside_command_buffers()
    base, head = paired.benchmarks()
    rows = fit_verdicts(base, head) or [_row(paired, name, checks.get(name), options) for name in paired.metrics]
    notices = [*shared.notices, *paired.warnings(), _how_measured(paired, elapsed)]
    if (mismatch := paired.outputs.mismatch) and options.same_code:
        rows[0] = _wrong(rows[0], mismatch)
    elif mismatch:
        notices.insert(0, Notice(code="outputs_differ", message=f"{head.id}: the outputs differ: {mismatch}."))
    rows = explained(rows, base, head, *(folder / side for side in SIDES))
    return AbOutcome([base, head], rows, notices)


def comparisons_of(outcomes: Sequence[AbOutcome], thresholds: Thresholds, command: Sequence[str] = ()) -> Comparisons:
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
        fail_on=thresholds.fail_on,
    )


def _row(paired: PairedRun, name: str, check: InterimCheck | None, options: AbOptions) -> Comparison:
    base, head = paired.benchmarks()
    if name not in base.metrics or name not in head.metrics:
        shared = ", ".join(metric for metric in base.metrics if metric in head.metrics)
        return Comparison(
            id=head.id, metric=name, verdict=Verdict.MISSING, message=f"The sides both measure only: {shared}."
        )
    before, after = base.metrics[name], head.metrics[name]
    row = Comparison(id=head.id, metric=name, verdict="", unit=before.unit, base=before.value, head=after.value)
    if check is None:
        return judge_exactly(row, before.value, after.value, options.thresholds.limits(name, before.better, exact=True))
    verdict = options.thresholds.limits(name, before.better).verdict(check.low, check.high)
    more = f"--processes={max(4 * options.pairs, 10)}" if options.pairs else "a longer --max_time"
    advice = f"For a verdict, run again with {more}, or on a quieter machine."
    if name == "wall_time":  # faults are noisy, and leave time for fewer runs
        advice += "".join(f" In head, {each.message}" for each in head.findings if each.code == "page_faults")
    # Each side's own median carries noise that the pairing cancels, so the two are shown around their common level.
    level = math.sqrt(before.value * after.value)
    return msgspec.structs.replace(
        row,
        verdict=verdict,
        base=level / math.sqrt(check.ratio),
        head=level * math.sqrt(check.ratio),
        ratio=check.ratio,
        interval=(check.low, check.high),
        confidence=options.thresholds.confidence,
        message=advice if verdict == Verdict.INCONCLUSIVE else None,
    )


def _wrong(row: Comparison, mismatch: str) -> Comparison:
    speeds: dict[str, str] = {Verdict.IMPROVED: "faster, but ", Verdict.REGRESSED: "slower, and "}
    speed = speeds.get(row.verdict, "") if row.unit == "s" else ""
    message = f"Head is {speed}wrong: {mismatch}. If that is acceptable, give a wider --tolerance."
    return msgspec.structs.replace(row, verdict=Verdict.WRONG_OUTPUT, message=message)


def _failed(paired: PairedRun, error: SideFailed, shared: SharedInputs) -> AbOutcome:
    benchmarks = paired.benchmarks(error)
    side, other = SIDES[error.side], benchmarks[1 - error.side]
    if not other.metrics:
        benchmarks[1 - error.side] = msgspec.structs.replace(
            other, status=Status.SKIPPED, error=f"The {side} side failed."
        )
    verdict, message = Verdict.FAILED, f"{side}: {error}"
    # Some other jax could read the module, so this release is only too old or too new for it.
    if error.kind == ErrorKind.UNREADABLE and (shared.argument_types or shared.output_types):
        verdict, message = Verdict.MISSING, f"{side} was skipped, as it cannot read the module: {error.cause}"
        benchmarks[error.side] = msgspec.structs.replace(benchmarks[error.side], status=Status.SKIPPED, error_kind=None)
    metric = next(iter(paired.metrics), "planned_memory" if paired.jobs[0].compile_only else "wall_time")
    row = Comparison(id=benchmarks[1].id, metric=metric, verdict=verdict, message=message)
    return AbOutcome(benchmarks, [row], [], error)


def _how_measured(paired: PairedRun, elapsed: float) -> Notice:
    done = f"{paired.jobs[1].id}: {paired.pairs} pair{'s' * (paired.pairs > 1)} of processes in {elapsed:.0f} s"
    if paired.is_interleaved:
        return Notice(code="measured", message=f"{done}, interleaved in short blocks.")
    if paired.why_not_interleaved and paired.log_ratios and not paired.jobs[0].compile_only:
        message = f"{done}. They alternated as whole processes, which is noisier, because {paired.why_not_interleaved}."
        return Notice(code="whole_processes", message=message)
    return Notice(code="measured", message=f"{done}, one after the other.")
