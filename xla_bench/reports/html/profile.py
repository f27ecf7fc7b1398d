"""The data of a benchmark's timeline and roofline."""

import collections
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from xla_bench.history.loading import trace_result
from xla_bench.history.store import artifact_path
from xla_bench.results.model import Benchmark, Cell
from xla_bench.system.errors import XlaBenchError
from xla_bench.trace.timeline import Timeline, read_timeline

Chart = dict[str, Any]

# Reading traces is the slow part of a page, so a large suite has timelines for its first benchmarks only.
MAX_TRACES = 20
_SPANS_IN_ALL, _MOST_SPANS = 8_000, 2_000
_MAX_ROOFLINE_OPS = 100
_MAX_CATEGORIES = 5
_MAX_ROOFS = 3
_MAX_NAME = 120


def profile_charts(benchmarks: Sequence[Benchmark], folder: Path | None) -> dict[str, list[Chart]]:
    """By benchmark id. A chart that cannot be drawn has the type "absent", and says why."""
    traced = sum("xspace" in benchmark.artifacts for benchmark in benchmarks)
    max_spans = min(_SPANS_IN_ALL // min(traced or 1, MAX_TRACES), _MOST_SPANS)
    charts, left = {}, MAX_TRACES
    for benchmark in benchmarks:
        timeline, table = None, benchmark.tables.get("roofline")
        name = benchmark.artifacts.get("xspace")
        xspace = artifact_path(folder, name) if folder and name else None
        if name and not xspace:
            timeline = _no_timeline(f"{name} is not in the result's folder.")
        elif xspace and not left:
            timeline = _no_timeline("xla-bench report --benchmark=ID draws it for one benchmark.")
        elif xspace:
            left -= 1
            try:
                timeline = _timeline(benchmark, read_timeline(xspace, max_spans))
                if benchmark.kind == "run" and benchmark.setup.backend != "cpu":
                    table = table or trace_result(xspace).benchmarks[0].tables.get("roofline")
            except XlaBenchError:
                timeline = _no_timeline(f"{name} cannot be read. xla-bench analyze says why.")
        roofline = _roofline(table.rows if table else _rows_of_cpu_ops(benchmark))
        charts[benchmark.id] = [chart for chart in (timeline, roofline) if chart]
    return charts


def _timeline(benchmark: Benchmark, timeline: Timeline) -> Chart | None:
    placed = [(place, span) for place, lane in enumerate(timeline.lanes) for span in lane.spans]
    if not placed:
        return None
    busy: collections.Counter[str] = collections.Counter()
    for _, span in placed:
        busy[span.category] += round((span.end - span.start) * 1e12)
    shown = [category for category, _ in busy.most_common(_MAX_CATEGORIES)]
    names = {name: place for place, name in enumerate(dict.fromkeys(span.name for _, span in placed))}
    groups: dict[str, list[tuple[int, float, float, int, int]]] = {category: [] for category in shown}
    for lane, span in placed:
        times = round(span.start - timeline.start, 9), round(span.end - span.start, 9)
        group = groups.setdefault(span.category if span.category in shown else "all others", [])
        group.append((lane, *times, names[span.name], span.count))
    about = [
        f"{timeline.event_count:,} events" + (f" of {benchmark.profiled_runs} runs." if _several(benchmark) else "."),
        "Short neighbours are merged, with the gaps between them." if any(s.count > 1 for _, s in placed) else "",
        f"The {timeline.omitted_lanes} least busy lanes are left out." if timeline.omitted_lanes else "",
        "Drag to zoom, double-click to go back.",
    ]
    return {
        "type": "timeline",
        "title": "Timeline",
        "about": " ".join(filter(None, about)),
        "length": timeline.end - timeline.start,
        "lanes": [lane.name for lane in timeline.lanes],
        "names": [name[:_MAX_NAME] for name in names],
        "groups": list(groups.items()),
    }


def _several(benchmark: Benchmark) -> bool:
    return (benchmark.profiled_runs or 1) > 1


def _no_timeline(reason: str) -> Chart:
    return {"type": "absent", "about": f"No timeline: {reason}"}


def _roofline(rows: list[dict[str, Cell]]) -> Chart | None:
    ops = []
    for row in rows:
        flops, moved, time, runs = (
            _positive(row.get(key)) for key in ("flops", "bytes_accessed", "time", "executions")
        )
        if flops and moved and time:
            ops.append((str(row.get("name"))[:_MAX_NAME], flops / moved, flops / time, time * (runs or 1)))
    if not ops:
        return None
    # The peak depends on an op's type, so there can be several.
    peaks = collections.Counter(peak for row in rows if row.get("flops") and (peak := _positive(row.get("peak_flops"))))
    bandwidth = next((peak for row in rows if (peak := _positive(row.get("peak_bandwidth")))), None)
    about = [
        "A larger dot took more time.",
        f"These are the {_MAX_ROOFLINE_OPS} slowest ops." if len(ops) > _MAX_ROOFLINE_OPS else "",
        "Ops that only move data are left out." if len(ops) < len(rows) else "",
        "" if bandwidth else "This device's limits are not known, so there is no roof.",
    ]
    ops = sorted(ops, key=lambda op: -op[3])[:_MAX_ROOFLINE_OPS]
    return {
        "type": "roofline",
        "title": "Roofline",
        "about": " ".join(filter(None, about)),
        "ops": [(name, *(float(f"{figure:.4g}") for figure in rest)) for name, *rest in ops],
        "bandwidth": bandwidth,
        "roofs": [peak for peak, _ in peaks.most_common(_MAX_ROOFS)],
    }


def _rows_of_cpu_ops(benchmark: Benchmark) -> list[dict[str, Cell]]:
    """On a GPU an op's count is of its kernels, and only the trace says how often the op itself ran."""
    return [
        {
            "name": op.name,
            "flops": op.flops,
            "bytes_accessed": op.bytes_accessed,
            "time": op.total_time / op.count,
            "executions": op.count,
        }
        for op in benchmark.ops
        if benchmark.setup.backend == "cpu" and op.count and (op.flops or op.bytes_accessed)
    ]


def _positive(cell: Cell) -> float | None:
    return float(cell) if isinstance(cell, int | float) and cell > 0 else None
