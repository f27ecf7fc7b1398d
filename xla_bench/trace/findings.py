"""The few things about a trace that matter most, in words. Each is weighed by the share of the span that it costs."""

import statistics
from collections.abc import Iterator, Mapping

import numpy as np

from xla_bench.results.model import Notice, Table
from xla_bench.system.units import format_seconds
from xla_bench.trace.device_time import TimeSplit
from xla_bench.trace.grouping import OpGroup
from xla_bench.trace.model import Role, Trace
from xla_bench.trace.tables.devices import slowest_device

_MOST_FINDINGS = 5
_WORTH_SAYING = 0.1
_SHORT_KERNEL_PS = 5_000_000
_LONGEST_NAME = 80

_Weighed = tuple[float, str, str]


def findings(
    trace: Trace, splits: Mapping[str, TimeSplit], ops: list[OpGroup], gaps: Table, roofline: Table
) -> list[Notice]:
    span = sum(split.span for split in splits.values())
    if not span:
        return []
    busy_share = sum(split.busy for split in splits.values()) / span
    # Between the runs that xla-bench marked, the device waits for xla-bench and not for the user's program.
    is_ours = any(host.marked_runs for host in trace.hosts)
    weighed = [
        *(each for each in _about_the_span(splits, span, gaps) if not (is_ours and each[1] == "idle")),
        *_about_balance(splits),
        *((share * busy_share, code, text) for share, code, text in _about_ops(trace, ops, roofline)),
    ]
    return [Notice(code=code, message=text) for _, code, text in sorted(weighed, reverse=True)[:_MOST_FINDINGS]]


def _about_the_span(splits: Mapping[str, TimeSplit], span: float, gaps: Table) -> Iterator[_Weighed]:
    idle, collectives, copies = (
        sum(getattr(split, part) for split in splits.values()) / span for part in ("idle", "collectives", "copies")
    )
    if idle >= _WORTH_SAYING and gaps.rows:
        gap = gaps.rows[0]
        longest = f"{format_seconds(float(gap['duration'] or 0))} on {gap['name']}, before {_short(gap.get('before'))}"
        yield idle, "idle", f"{idle:.0%} of the span is idle between launches. The longest gap is {longest}."
    if collectives >= _WORTH_SAYING:
        yield collectives, "collectives", f"{collectives:.0%} of the span is collectives that no compute hides."
    if copies >= _WORTH_SAYING:
        yield copies, "copies", f"{copies:.0%} of the span is copies that nothing hides."


def _about_balance(splits: Mapping[str, TimeSplit]) -> Iterator[_Weighed]:
    slowest = slowest_device(splits)
    work = {name: split.busy - split.collectives for name, split in splits.items()}
    most = work.pop(slowest)
    if work and most > (usual := statistics.median_high(work.values())) * (1 + _WORTH_SAYING):
        against = f"{format_seconds(most)} of work outside collectives, against {format_seconds(usual)} for the others"
        yield (most - usual) / splits[slowest].span, "slow_device", f"{slowest} is the slowest device: {against}."


def _about_ops(trace: Trace, ops: list[OpGroup], roofline: Table) -> Iterator[_Weighed]:
    total = sum(group.timing.self_time for group in ops)
    if not total:
        return
    top = trace.activities[ops[0].codes[0]]
    if (share := ops[0].timing.self_time / total) >= _WORTH_SAYING:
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
        yield _WORTH_SAYING, "short_kernels", text


def _short(name: object) -> str:
    text = str(name)
    return text if len(text) <= _LONGEST_NAME else text[: _LONGEST_NAME - 1] + "…"
