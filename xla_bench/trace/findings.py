"""The few things about a trace that matter most, ranked by the share of the span that each costs."""

import statistics
from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from xla_bench.results.model import Notice, Table
from xla_bench.system.units import format_seconds
from xla_bench.trace.compilations import CompileSpan
from xla_bench.trace.device_time import TimeSplit
from xla_bench.trace.grouping import OpGroup
from xla_bench.trace.host_findings import MIN_SHARE, Finding, about_compilations, about_host_code
from xla_bench.trace.host_work import UNTRACED
from xla_bench.trace.idle import IdleTime
from xla_bench.trace.model import Role, Trace
from xla_bench.trace.tables.devices import slowest_device
from xla_bench.trace.tables.idle import untraced_advice

_MAX_FINDINGS = 5
_SHORT_KERNEL_PS = 5_000_000
_LONGEST_NAME = 80


def findings(
    idle: IdleTime,
    splits: Mapping[str, TimeSplit],
    ops: list[OpGroup],
    compilations: Sequence[CompileSpan],
    tables: Mapping[str, Table],
) -> list[Notice]:
    span = sum(split.span for split in splits.values())
    if not span:
        return []
    busy_share = sum(split.busy for split in splits.values()) / span
    ranked = [
        *_about_communication(splits, span),
        *_about_balance(splits),
        *((share * busy_share, code, text) for share, code, text in _about_ops(idle.trace, ops, tables["roofline"])),
    ]
    # Between the runs that xla-bench marked, the device waits for xla-bench and not for the user's program.
    if not any(host.marked_runs for host in idle.trace.hosts):
        ranked += _about_idle_time(idle, 1 - busy_share, tables["gaps"])
        ranked += about_host_code(idle, span)
        ranked += about_compilations(compilations, tables["recompilations"], span / len(splits))
    return [Notice(code=code, message=text) for _, code, text in sorted(ranked, reverse=True)[:_MAX_FINDINGS]]


def _about_idle_time(idle: IdleTime, share: float, gaps: Table) -> Iterator[Finding]:
    if share < MIN_SHARE or not gaps.rows:
        return
    text, whole = f"{share:.0%} of the span is idle between launches.", sum(idle.totals.values())
    if parts := [(work, time / whole) for work, time in idle.totals.items() if time >= MIN_SHARE * whole][:3]:
        text += f" Of that: {', '.join(f'{part:.0%} {_short(work)}' for work, part in parts)}."
    gap = gaps.rows[0]
    longest = f"{format_seconds(float(gap['duration'] or 0))} on {gap['name']}, before {_short(gap.get('before'))}"
    advice = untraced_advice(idle) if UNTRACED in dict(parts) else ""
    yield share, "idle", f"{text} The longest gap is {longest}. {advice}".strip()


def _about_communication(splits: Mapping[str, TimeSplit], span: float) -> Iterator[Finding]:
    collectives = sum(split.collectives for split in splits.values()) / span
    copies = sum(split.copies for split in splits.values()) / span
    if collectives >= MIN_SHARE:
        yield collectives, "collectives", f"{collectives:.0%} of the span is collectives not overlapped with compute."
    if copies >= MIN_SHARE:
        yield copies, "copies", f"{copies:.0%} of the span is copies not overlapped with other work."


def _about_balance(splits: Mapping[str, TimeSplit]) -> Iterator[Finding]:
    slowest = slowest_device(splits)
    work = {name: split.busy - split.collectives for name, split in splits.items()}
    most = work.pop(slowest)
    if work and most > (usual := statistics.median_high(work.values())) * (1 + MIN_SHARE):
        against = f"{format_seconds(most)} of work outside collectives, against {format_seconds(usual)} for the others"
        yield (most - usual) / splits[slowest].span, "slow_device", f"{slowest} is the slowest device: {against}."


def _about_ops(trace: Trace, ops: list[OpGroup], roofline: Table) -> Iterator[Finding]:
    total = sum(group.timing.self_time for group in ops)
    if not total:
        return
    top = trace.activities[ops[0].codes[0]]
    if (share := ops[0].timing.self_time / total) >= MIN_SHARE:
        where = f" ({top.facts.source})" if top.facts.source else ""
        verb = "spends, between the ops of its body," if top.role == Role.CONTROL else "takes"
        text = f"{_short(top.name)}{where} {verb} {share:.0%} of the op time."
        row = next(iter(roofline.rows), {})
        if (row.get("name"), row.get("program", "")) == (top.name, top.program) and "bound" in row:
            text += f" It is bound by {row['bound']}, and runs at {row['of_limit']:.0%} of that limit."
        yield share, "top_op", text
    gpus = [device.events for device in trace.devices if device.backend in ("cuda", "rocm")]
    count = sum(map(len, gpus))
    short = sum(int(np.count_nonzero(events.self_time < _SHORT_KERNEL_PS)) for events in gpus)
    if count >= 1000 and short > count / 2:
        text = f"{short / count:.0%} of the kernels run for less than 5 µs, about what it costs to launch one."
        yield MIN_SHARE, "short_kernels", text


def _short(name: object) -> str:
    text = str(name)
    return text if len(text) <= _LONGEST_NAME else text[: _LONGEST_NAME - 1] + "…"
