"""Findings about the host: the code that the device waits for, and compilations."""

import collections
import re
from collections.abc import Iterator, Sequence

import numpy as np

from xla_bench.results.model import Table
from xla_bench.system.groups import grouped
from xla_bench.system.units import format_seconds
from xla_bench.trace.arrays import Ints, joined
from xla_bench.trace.compilations import CompileSpan
from xla_bench.trace.host_calls import CallKind
from xla_bench.trace.host_work import LIBRARY_CALL, TO_DEVICE, Cause, HostWork
from xla_bench.trace.idle import IdleTime
from xla_bench.trace.intervals import covered_within
from xla_bench.trace.model import PS_PER_SECOND

# The share of the span that it costs, its code and its text.
Finding = tuple[float, str, str]

MIN_SHARE = 0.1
_MIN_PART = 0.03
_INPUT_WORDS = re.compile(r"load|batch|data|next|iter|fetch|read|input|token|getitem|queue|collate|pre.?proc", re.I)
_OUTPUT_WORDS = re.compile(
    r"(?<![a-z])(log(s|ger|ging)?(?![a-z])|save|checkpoint|ckpt|write|print|metric|eval|valid|report|plot|summar|post)",
    re.I,
)
_BLOCKED = re.compile(r"\$(threading\.py:\d+ (wait|join)|queue\.py:\d+ get)")


def about_host_code(idle: IdleTime, span: float) -> Iterator[Finding]:
    """One finding for the input pipeline, and one for other code. `span` is summed over the devices."""
    times = {work: time / PS_PER_SECOND for work, time in idle.totals.items()}
    without_compiling = span - sum(time for work, time in times.items() if work.cause == Cause.COMPILE)
    costly = (work for work, time in times.items() if time >= _MIN_PART * without_compiling and _is_host_code(work))
    by_code = grouped(costly, lambda work: "input_bound" if _is_input(idle, work) else "host_bound")
    for code, works in by_code.items():
        whole, shares = "a typical step", {work: _share_of_typical_step(idle, work) for work in works}
        if sum(shares.values()) < MIN_SHARE:  # the trace has no steps, or few of them wait
            whole, shares = "the span", {work: times[work] / span for work in works}
        if sum(shares.values()) >= MIN_SHARE:
            first, *others = sorted(works, key=lambda work: -shares[work])
            text = f"{code.replace('_', '-')}: {shares[first]:.0%} of {whole} waits for {first}."
            text += _other_threads(idle, first)
            if more := [f"{shares[work]:.0%} for {work}" for work in others[:3] if shares[work] >= _MIN_PART]:
                text += f" It also waits {', '.join(more)}."
            yield sum(shares.values()), code, text


def about_compilations(compilations: Sequence[CompileSpan], reasons: Table, span: float) -> Iterator[Finding]:
    """`span` is one device's. A recompilation is always reported, and first compilations if they cost enough."""
    by_function = grouped(compilations, lambda own: (own.host, own.function))
    ranked = sorted(by_function.values(), key=lambda group: -_seconds(group))
    repeated = [group for group in ranked if any(own.is_repeat for own in group)]
    first_only = [group for group in ranked if not any(own.is_repeat for own in group)]
    if repeated:
        reason = next(row["reason"] for row in reasons.rows if row["name"] == repeated[0][0].function)
        text = f"{_compiled(repeated[0])} Reason: {reason}.{_and_others(repeated, 'recompiled')}"
        yield max(sum(map(_seconds, repeated)) / span, MIN_SHARE), "recompilation", text
    if (share := sum(map(_seconds, first_only)) / span) >= MIN_SHARE:
        text = f"{_compiled(first_only[0])}{_and_others(first_only, 'compiled')} Warm up before the profile starts."
        yield min(share, 1), "compilation", text


def _seconds(compilations: Sequence[CompileSpan]) -> float:
    return sum(own.end - own.start for own in compilations) / PS_PER_SECOND


def _compiled(group: Sequence[CompileSpan]) -> str:
    times = {1: "once", 2: "twice"}.get(len(group), f"{len(group)} times")
    return f"{group[0].function} was compiled {times} during the trace, for {format_seconds(_seconds(group))}."


def _and_others(ranked: Sequence[Sequence[CompileSpan]], verb: str) -> str:
    if not (others := [group for group in ranked if group[0].function != ranked[0][0].function]):
        return ""
    count = len({group[0].function for group in others})
    which = f"{others[0][0].function} was" if count == 1 else f"{count} other functions were"
    return f" {which} {verb} too, for {format_seconds(sum(map(_seconds, others)))}."


def _is_host_code(work: HostWork) -> bool:
    return work.cause in (Cause.PYTHON, Cause.ANNOTATION, Cause.TRANSFER) or work.name.startswith(LIBRARY_CALL)


def _is_input(idle: IdleTime, work: HostWork) -> bool:
    """By its name or, where that says nothing, by whether the steps are fed from the host at all."""
    if work.cause == Cause.TRANSFER:
        return work.name == TO_DEVICE.name
    if _OUTPUT_WORDS.search(work.name):
        return False
    if _INPUT_WORDS.search(str(work)):
        return True
    fed = [
        np.diff(np.searchsorted(host.calls.of_kind(CallKind.TO_DEVICE).start, host.step_starts)) for host in idle.hosts
    ]
    return work.cause != Cause.OTHER and 2 * int(np.count_nonzero(joined(fed))) > len(joined(fed))


def _share_of_typical_step(idle: IdleTime, work: HostWork) -> float:
    """The median over the marked steps, or else from one launch of the heaviest program to the next."""
    shares = []
    for device, intervals in zip(idle.trace.devices, idle.intervals, strict=True):
        marked, launches = idle.trace.hosts[device.host].steps, idle.hosts[device.host].step_starts
        start, end = (marked.start, marked.end) if marked else (launches[:-1], launches[1:])
        # Time before the device's first op is not idle time.
        inside = (start >= device.events.start[0]) & (start < device.events.end.max()) & (end > start)
        own = intervals.ordered(intervals.label == idle.labels.index(work))
        waited = covered_within(own.start, own.end, start[inside], end[inside])
        shares += (waited / (end - start)[inside]).tolist()
    return float(np.median(shares)) if len(shares) > len(idle.intervals) else 0.0


def _other_threads(idle: IdleTime, work: HostWork) -> str:
    """Where `work` only waits on a queue or a lock, the user's function that another thread ran meanwhile."""
    host = idle.hosts[idle.trace.devices[0].host]
    own = idle.intervals[0].ordered(idle.intervals[0].label == idle.labels.index(work))
    if not len(own.start):
        return ""

    def is_most(start: Ints, end: Ints) -> bool:
        return bool(2 * covered_within(start, end, own.start, own.end).sum() > (own.end - own.start).sum())

    lane = int(np.bincount(host.launching_lane(own.start, own.end)).argmax())
    calls = host.calls.of_kind(CallKind.PYTHON, lane=lane)
    blocked = calls.take(np.array([bool(_BLOCKED.fullmatch(name)) for name in host.calls.names], bool)[calls.activity])
    if not is_most(blocked.start, blocked.end):
        return ""
    times: collections.Counter[HostWork] = collections.Counter()
    for other in set(host.python_lanes.tolist()) - {lane}:
        timeline = host.timeline(other)
        covered = covered_within(own.start, own.end, timeline.edges[:-1], timeline.edges[1:])
        for code, time in enumerate(np.bincount(timeline.label[1:-1], covered).tolist()):
            if idle.labels[code].cause in (Cause.PYTHON, Cause.ANNOTATION):
                times[idle.labels[code]] += int(time)
    if not times or 2 * max(times.values()) < (own.end - own.start).sum():
        return " That waits for another thread or process."
    return f" That waits for another thread, which is in {times.most_common(1)[0][0]}."
