"""For each op with known work: what bounds it, and how near that limit it runs."""

from xla_bench.hlo.roofline import roofline
from xla_bench.results.model import Cell, Table
from xla_bench.results.tables import columns, ratio, table
from xla_bench.trace.arrays import Mask
from xla_bench.trace.executions import ExecutedOp
from xla_bench.trace.limits import Peaks
from xla_bench.trace.model import Activity, Role

_COLUMNS = columns(
    "name::op",
    "time:s:each",
    "executions:count",
    "bound::bound by",
    "of_limit:fraction",
    "flops_per_second:FLOP/s:compute",
    "bytes_per_second:B/s:memory",
    "intensity:count:FLOP/B",
    "flops:FLOP",
    "bytes_accessed:B:bytes",
    "peak_flops:FLOP/s",
    "peak_bandwidth:B/s",
    "module",
    "program",
)


def roofline_table(ops: list[ExecutedOp], passes: Mask, limits: Peaks) -> Table:
    rows = [_row(op, limits) for op in ops if _does_known_work(op.activity) and passes[op.codes].any()]
    if not (limits.bandwidth and (limits.flops or limits.spec)):
        note = "This device's limits are not known: --peak_flops and --peak_bandwidth say what bounds each op."
    elif any(isinstance(share := row["of_limit"], float) and share > 1 for row in rows):
        note = "An op can pass the memory's limit when its data is in a cache."
    else:
        note = None
    return table(f"Roofline, for {limits.kind}" if limits.kind else "Roofline", _COLUMNS, rows, note)


def _does_known_work(activity: Activity) -> bool:
    facts = activity.facts
    return bool(facts.flops or facts.bytes_accessed) and activity.role == Role.COMPUTE and not facts.is_async_half


def _row(op: ExecutedOp, limits: Peaks) -> dict[str, Cell]:
    activity, facts, time = op.activity, op.activity.facts, op.time
    peak_flops = limits.peak_flops(facts)
    model = roofline(facts.flops, facts.bytes_accessed, peak_flops, limits.bandwidth)
    return {
        "name": activity.name,
        "time": time,
        "executions": op.count,
        "bound": model.bound_by,
        "of_limit": ratio(model.least_time, time) if model.bound_by else None,
        "flops_per_second": ratio(facts.flops, time),
        "bytes_per_second": ratio(facts.bytes_accessed, time),
        "intensity": ratio(facts.flops, facts.bytes_accessed),
        "flops": facts.flops,
        "bytes_accessed": facts.bytes_accessed,
        "peak_flops": peak_flops,
        "peak_bandwidth": limits.bandwidth,
        "module": activity.module,
        "program": activity.program,
    }
