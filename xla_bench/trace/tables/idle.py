"""What the host did while the devices were idle, and the functions that it compiled again."""

from collections.abc import Sequence

from xla_bench.results.model import Cell, Table
from xla_bench.results.tables import columns, table
from xla_bench.trace.compilations import CompileSpan, Reasons
from xla_bench.trace.host_work import UNTRACED, Cause, HostWork
from xla_bench.trace.idle import IdleTime
from xla_bench.trace.model import PS_PER_SECOND, Trace


def idle_table(idle: IdleTime, top: int) -> Table:
    """With `top`, the last row holds all the rest, so that the rows still add up."""
    times, whole = list(idle.totals.items()), sum(idle.totals.values())
    if 0 < top < len(times):
        rest = times[top - 1 :]
        times[top - 1 :] = [(HostWork(f"{len(rest):,} more", Cause.OTHER), sum(time for _, time in rest))]
    rows: list[dict[str, Cell]] = [
        {
            "name": work.name,
            "cause": work.cause.value,
            "time": time / PS_PER_SECOND,
            "share": time / whole,
            "source": work.source,
        }
        for work, time in times
    ]
    notes = [
        f"Times are summed over {len(idle.intervals)} devices." if len(idle.intervals) > 1 else None,
        untraced_advice(idle) if UNTRACED in idle.totals and not has_python(idle) else None,
    ]
    heads = columns("name::waiting for", "cause", "time:s", "share:fraction", "source")
    return table("Why the device was idle", heads, rows, " ".join(filter(None, notes)) or None)


def has_python(idle: IdleTime) -> bool:
    return any(host.has_python for host in idle.hosts)


def untraced_advice(idle: IdleTime) -> str:
    remedy = "The Python tracer does not see the function that started the profile: move its work into functions"
    if not has_python(idle):
        setting = "python_tracer_level=1 in jax.profiler.ProfileOptions"
        remedy = f"The Python tracer was off. To name the host's code, set {setting}"
    return f"{remedy}, or wrap it in jax.profiler.TraceAnnotation."


def recompilation_table(trace: Trace, compilations: Sequence[CompileSpan]) -> Table:
    rows: list[dict[str, Cell]] = []
    if repeats := [own for own in compilations if own.is_repeat]:
        reasons = Reasons(trace)
        rows = [
            {
                "name": own.function,
                "reason": reasons.of(own),
                "time": (own.end - own.start) / PS_PER_SECOND,
                "start": own.start / PS_PER_SECOND,
                "source": own.source,
            }
            for own in sorted(repeats, key=lambda own: own.start - own.end)
        ]
    return table("Recompilations", columns("name::function", "reason", "time:s", "start:s", "source"), rows)
