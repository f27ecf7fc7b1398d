"""Finds the first bad jax release or XLA commit."""

import contextlib
import math
from collections.abc import Sequence

import msgspec

from xla_bench.devices.probe import describe_machine
from xla_bench.experiments.ab import AbOutcome, comparisons_of
from xla_bench.experiments.bisect_record import Bisection, Journal, Step
from xla_bench.experiments.bisection import Boundary, find_boundary
from xla_bench.experiments.commands import command_for, flag_word
from xla_bench.experiments.probes import METRIC_FOR, Prober, Skip
from xla_bench.jobs.job import Progress
from xla_bench.results.model import SCHEMA_VERSION


def bisect(
    prober: Prober, journal: Journal, threshold_ratio: float | None, say: Progress, command: Sequence[str]
) -> Bisection:
    """A candidate is bad above `threshold_ratio` times the good end's value; by default, halfway between the ends."""
    names = prober.candidates.names
    good, bad = names[0], names[-1]
    record = Bisection(
        schema_version=SCHEMA_VERSION,
        id=prober.job.id,
        project=prober.candidates.project,
        look_for=prober.look_for,
        status="not_reproduced",
        steps=[],
        machine=describe_machine(journal.folder),
        command=list(command),
    )
    outcome = None
    if journal.steps:
        say(f"resuming: {len(journal.steps)} steps were done already")
    else:
        ends, outcome = _try_ends(prober, good, bad)
        if reason := _why_not_confirmed(ends, threshold_ratio):
            return _with_evidence(msgspec.structs.replace(record, message=reason, steps=ends), prober, outcome)
        journal.add(*ends)
        say(f"confirmed: {good} is good and {bad} is bad")
    bad_end = journal.steps[bad]
    threshold_ratio = threshold_ratio or (math.sqrt(bad_end.ratio) if bad_end.ratio else None)

    def judge(name: str) -> str:
        if name not in journal.steps:
            journal.add(step := _try_candidate(prober, good, name, threshold_ratio, bad_end))
            say(f"{name}: {step.verdict}" + (f" ({step.message.splitlines()[0]})" if step.message else ""))
        return journal.steps[name].verdict

    boundary = find_boundary(names, judge)
    if outcome is None or (boundary.last_good, boundary.first_bad) != (good, bad):
        outcome = None
        if prober.look_for != "crash":
            with contextlib.suppress(Skip):
                outcome = prober.compare(boundary.last_good, boundary.first_bad)
    status, message = _conclusion(prober, boundary, outcome, journal.steps)
    found = msgspec.structs.replace(
        record,
        status=status,
        message=message,
        first_bad=boundary.first_bad,
        last_good=boundary.last_good,
        subject=prober.candidates.subjects.get(boundary.first_bad),
        skipped=boundary.skipped,
        steps=[journal.steps[name] for name in names if name in journal.steps],
        reproduce=_reproducer(prober, boundary),
    )
    return _with_evidence(found, prober, outcome)


def _try_ends(prober: Prober, good: str, bad: str) -> tuple[list[Step], AbOutcome | None]:
    if prober.look_for == "crash":
        return [_try_candidate(prober, good, name, None, None) for name in (good, bad)], None
    outcome = None
    try:
        outcome = prober.compare(good, bad)
        bad_end = prober.step_of(bad, outcome)
        return [Step(name=good, verdict="good", ratio=bad_end.ratio and 1.0), bad_end], outcome
    except Skip as reason:
        blamed = good if outcome and outcome.failure and outcome.failure.side == 0 else reason.candidate or bad
        return [Step(name=blamed, verdict="skip", message=str(reason))], outcome


def _why_not_confirmed(ends: list[Step], threshold_ratio: float | None) -> str | None:
    if skipped := next((step for step in ends if step.verdict == "skip"), None):
        return f"{skipped.name} cannot be an end of the search: {skipped.message}"
    good, bad = ends
    if good.verdict != "good":
        return f"{good.name} is not good: {good.message}"
    value = f": it takes {bad.ratio:.3f} times what {good.name} does" if bad.ratio else ""
    if bad.verdict != "bad" or (threshold_ratio and bad.ratio and bad.ratio <= threshold_ratio):
        return f"{bad.name} could not be shown to be bad here{value}. There is nothing to search for."
    return None


def _try_candidate(prober: Prober, good: str, name: str, threshold_ratio: float | None, bad_end: Step | None) -> Step:
    try:
        if prober.look_for == "crash":
            return prober.run_alone(name, bad_end.error_kind if bad_end else None)
        # The good end is measured again each time: a value from an hour ago says little of the machine now.
        return prober.step_of(name, prober.compare(good, name, threshold_ratio), threshold_ratio)
    except Skip as reason:
        return Step(name=name, verdict="skip", message=str(reason))


def _conclusion(
    prober: Prober, boundary: Boundary, outcome: AbOutcome | None, steps: dict[str, Step]
) -> tuple[str, str | None]:
    if prober.look_for == "crash":
        return "found", steps[boundary.first_bad].message
    last = None
    with contextlib.suppress(Skip):
        last = prober.step_of(boundary.first_bad, outcome) if outcome else None
    if last is None or last.verdict != "bad":
        return "unconfirmed", (
            f"On fresh samples, {boundary.first_bad} could not be shown to be worse than {boundary.last_good}. "
            "The change may have come in small steps, or noise may have misled the search: see the steps."
        )
    whole = steps[prober.candidates.names[-1]].ratio
    if whole and last.ratio and last.ratio < whole**0.75:
        return "found", f"This step is a factor of {last.ratio:.3g}, of {whole:.3g} between the ends: there are others."
    return "found", None


def _with_evidence(record: Bisection, prober: Prober, outcome: AbOutcome | None) -> Bisection:
    comparison = comparisons_of([outcome], prober.options.thresholds) if outcome else None
    return msgspec.structs.replace(record, comparison=comparison)


def _reproducer(prober: Prober, boundary: Boundary) -> str:
    flag_for = prober.candidates.flag_for
    if prober.look_for == "crash":
        return command_for("run", prober.job, [flag_for("", boundary.first_bad)])
    words = [flag_for("base_", boundary.last_good), flag_for("head_", boundary.first_bad)]
    if prober.look_for not in ("time", "outputs"):
        words.append(flag_word("metrics", METRIC_FOR.get(prober.look_for, prober.look_for)))
    if prober.options.tolerance is not None:
        words.append(flag_word("tolerance", prober.options.tolerance))
    return command_for("ab", prober.job, words)
