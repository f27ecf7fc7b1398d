"""The data of a benchmark's timeline, roofline and op details."""

import collections
import dataclasses
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from xla_bench.hlo.op_text import PrintedOps
from xla_bench.hlo.text import read_module
from xla_bench.reports.html.ops import OpIndex, Row
from xla_bench.results.folder import artifact_path
from xla_bench.results.model import Benchmark
from xla_bench.system.errors import XlaBenchError
from xla_bench.system.text import printable
from xla_bench.trace.benchmark_roofline import roofline_rows
from xla_bench.trace.host_work import HostWork
from xla_bench.trace.load import load_trace
from xla_bench.trace.model import Activity, Trace
from xla_bench.trace.timeline import Timeline, build_timeline
from xla_bench.verdicts.explain import optimized_hlo

_MAX_ROOFLINE_OPS = 300
_MAX_ROOFS = 3
_MAX_NAME = 200
_MAX_OP_TEXT = 10_000
_ONE_BENCHMARK = "xla-bench report --benchmark=ID gives one benchmark the whole page."


@dataclasses.dataclass(frozen=True)
class Figure:
    about: str
    type: str | None = None  # of the chart; None if there is only the reason why it is absent
    title: str = ""


@dataclasses.dataclass(frozen=True)
class ProfileView:
    data: dict[str, Any]  # for the page's scripts
    figures: list[Figure]


@dataclasses.dataclass(frozen=True)
class Artifacts:
    """What was read of one benchmark's files."""

    trace: Trace | None = None
    why_no_trace: str | None = None
    head_hlo: PrintedOps | None = None
    base_hlo: PrintedOps | None = None
    why_no_hlo: str = "Neither the result's folder nor the trace has this op's module."


def unread_artifacts(head: Benchmark | None) -> Artifacts:
    has_trace = head is not None and "xspace" in head.artifacts
    return Artifacts(why_no_trace=_ONE_BENCHMARK if has_trace else None, why_no_hlo=f"Left out. {_ONE_BENCHMARK}")


def read_artifacts(ops: OpIndex, folder: Path | None, base_folder: Path | None) -> Artifacts:
    found = Artifacts(
        head_hlo=_printed_ops(ops.head, folder) if ops.listed else None,
        base_hlo=_printed_ops(ops.base, base_folder) if any(listed.vanished for listed in ops.listed) else None,
    )
    if not (name := ops.head and ops.head.artifacts.get("xspace")):
        return found
    if not (xspace := artifact_path(folder, name)):
        return dataclasses.replace(found, why_no_trace=f"{name} is not in the result's folder.")
    try:
        return dataclasses.replace(found, trace=load_trace([xspace]))
    except XlaBenchError:
        return dataclasses.replace(found, why_no_trace=f"{name} cannot be read. xla-bench analyze says why.")


def _printed_ops(benchmark: Benchmark | None, folder: Path | None) -> PrintedOps | None:
    text = optimized_hlo(benchmark, folder) if benchmark else None
    try:
        return PrintedOps(read_module(text)) if text else None
    except (LookupError, ValueError):  # cut short, or not XLA's own text
        return None


def profile_view(
    ops: OpIndex, artifacts: Artifacts, named: list[int], max_events: int, max_hlo_text: int
) -> ProfileView | None:
    """`named` are the ops that the page's text mentions. The roofline labels them, or says why it cannot."""
    trace = artifacts.trace
    activities = ops.add_kernels(trace.activities if trace else [])
    rows = ops.by_op(roofline_rows(ops.head, trace) if ops.head else [])
    data: dict[str, Any] = {"ops": ops.details(rows, activities), "named": named}
    _add_hlo_text(data["ops"], ops, artifacts, activities, named, max_hlo_text)
    figures = [Figure(f"No timeline: {artifacts.why_no_trace}")] if artifacts.why_no_trace else []
    if trace and ops.head and (timeline := build_timeline(trace, max_events)).lanes:
        data["timeline"] = _timeline_data(timeline, ops)
        figures.append(Figure(_about_timeline(timeline, trace, ops.head), "timeline", "Timeline"))
    if drawable := [index for index, row in rows.items() if row.get("bytes_per_second")]:
        data["roofline"] = _roofline_data({index: rows[index] for index in drawable}, named)
        undrawn = [ops.listed[index] for index in named if index not in drawable]
        absent = sorted({listed.op.name[:_MAX_NAME] for listed in undrawn if not listed.vanished})
        figures += _roofline_figures(data["roofline"], len(drawable), absent)
    return ProfileView(data, figures) if ops.listed or figures else None


def _add_hlo_text(
    details: list[dict[str, Any]],
    ops: OpIndex,
    artifacts: Artifacts,
    activities: Mapping[int, Activity],
    named: list[int],
    room: int,
) -> None:
    """XLA's own text, or else the trace's, for as many ops as there is room for."""
    for index in dict.fromkeys([*named, *range(len(details))]):
        if room <= 0:
            details[index]["whyNoHlo"] = f"Left out, to keep the page small. {_ONE_BENCHMARK}"
            continue
        printed = artifacts.base_hlo if ops.listed[index].vanished else artifacts.head_hlo
        traced = activities[index].facts.hlo_text if index in activities else None
        text = (printed and printed.text(ops.listed[index].op.name)) or (traced and traced())
        if not text:
            details[index]["whyNoHlo"] = artifacts.why_no_hlo
            continue
        cut = f"\n... {len(text) - _MAX_OP_TEXT:,} more characters" if len(text) > _MAX_OP_TEXT else ""
        details[index]["hlo"] = printable(text[:_MAX_OP_TEXT]) + cut
        room -= min(len(text), _MAX_OP_TEXT)


def _timeline_data(timeline: Timeline, ops: OpIndex) -> dict[str, Any]:
    labels: dict[tuple[str, str, str | None, int | None], int] = {}
    lanes = []
    for lane in timeline.lanes:
        used, positions = np.unique(lane.label, return_inverse=True)
        codes = [labels.setdefault(_label(lane.labels[code], ops), len(labels)) for code in used.tolist()]
        lanes.append(
            {
                "name": printable(lane.name),
                "isHost": lane.is_host,
                "steps": np.diff(lane.start, prepend=0).tolist(),
                "durations": (lane.end - lane.start).tolist(),
                "labels": np.array(codes)[positions].tolist(),
                "counts": lane.count.tolist(),
            }
        )
    keys = ("name", "category", "detail", "op")
    return {"lanes": lanes, "labels": [dict(zip(keys, label, strict=True)) for label in labels]}


def _label(work: Activity | HostWork, ops: OpIndex) -> tuple[str, str, str | None, int | None]:
    if isinstance(work, HostWork):
        return printable(work.name[:_MAX_NAME]), work.cause, work.source and printable(work.source), None
    kernel = printable(work.kernel[:_MAX_NAME]) if work.kernel != work.name else None
    return printable(work.name[:_MAX_NAME]), work.category, kernel, ops.of_activity(work)


def _about_timeline(timeline: Timeline, trace: Trace, benchmark: Benchmark) -> str:
    runs = f" of {benchmark.profiled_runs} runs" if (benchmark.profiled_runs or 1) > 1 else ""
    merged = any(lane.count.max() > 1 for lane in timeline.lanes)
    about = [f"{timeline.event_count:,} events{runs}, in time from the start of the profile."]
    if merged:
        about.append("All but the first and the longest are merged: analyze --format=perfetto has each one.")
    if len(trace.devices) < (benchmark.setup.device_count or 0):
        about.append(f"It shows {len(trace.devices)} of the {benchmark.setup.device_count} devices.")
    if timeline.omitted_lanes:
        about.append(f"The {timeline.omitted_lanes} least busy lanes are left out.")
    return " ".join([*about, "Drag to zoom, and click a bar for its detail."])


def _roofline_data(rows: Mapping[int, Row], named: list[int]) -> dict[str, Any]:
    """Ops are listed slowest first, so a smaller dot is drawn over a larger one."""

    def figure(index: int, key: str) -> float:
        return float(f"{rows[index].get(key) or 0:.4g}")

    points = [
        {
            "op": index,
            "intensity": figure(index, "intensity"),
            "flopRate": figure(index, "flops_per_second"),
            "byteRate": figure(index, "bytes_per_second"),
            "time": figure(index, "time") * (figure(index, "executions") or 1),
        }
        for rank, index in enumerate(sorted(rows))
        if rank < _MAX_ROOFLINE_OPS or index in named
    ]
    # The peak depends on an op's type, so there can be several.
    peaks = collections.Counter(row["peak_flops"] for row in rows.values() if row.get("flops") and "peak_flops" in row)
    bandwidth = next((row["peak_bandwidth"] for row in rows.values() if "peak_bandwidth" in row), None)
    return {"points": points, "bandwidth": bandwidth, "roofs": [peak for peak, _ in peaks.most_common(_MAX_ROOFS)]}


def _roofline_figures(roofline: dict[str, Any], op_count: int, absent: list[str]) -> list[Figure]:
    computes = [bool(point["flopRate"]) for point in roofline["points"]]
    about = "A larger dot took more time. Click one for its detail."
    if op_count > len(computes):
        about += f" These are the {_MAX_ROOFLINE_OPS} slowest ops."
    if not roofline["bandwidth"]:
        about += " This device's peaks are not known, so there is no roof."
    if absent:
        about += f" Not drawn, as a copy, a wait or an op of unknown cost: {', '.join(absent)}."
    figures = [Figure(about, "roofline", "Roofline")] if any(computes) else []
    if not all(computes):
        figures.append(Figure("" if figures else about, "bandwidth", "Memory bandwidth of the ops with no FLOP count"))
    return figures
