"""What to show of a result."""

import dataclasses
import math
import statistics

import msgspec

from xla_bench.reports.document import Document, Facts, Heading, Paragraph, Verbatim
from xla_bench.reports.trace import for_reading
from xla_bench.results.metrics import MAIN_TIMES
from xla_bench.results.model import Benchmark, Cell, Column, Metric, Op, Result, Table
from xla_bench.system.units import format_quantity
from xla_bench.verdicts.subject import Subject

_MEMORY_PARTS = {"argument_bytes": "arguments", "output_bytes": "outputs", "temp_bytes": "temporary"}
_RATES = {"bytes_accessed": "B/s", "flops": "FLOP/s"}
_OP_COLUMNS = [
    Column(key="name", label="op"),
    Column(key="time", label="time", unit="s"),
    Column(key="share", label="share", unit="fraction"),
    Column(key="count", label="count", unit="count"),
    Column(key="category", label="kind"),
    Column(key="shape", label="shape"),
    Column(key="source", label="source"),
]


def for_people(subject: Subject) -> Subject:
    """A trace's tables have columns that only scripts need."""
    if subject.result and all(benchmark.kind == "analyze" for benchmark in subject.benchmarks):
        return dataclasses.replace(subject, result=for_reading(subject.result))
    return subject


def result_document(result: Result, top: int) -> Document:
    document: Document = []
    if machine := result.machine.one_line():
        document.append(Paragraph(f"Machine: {machine}", "quiet"))
    for benchmark in result.benchmarks:
        document += benchmark_document(benchmark, top)
    if len(result.benchmarks) > 1:
        document.append(ranking_table(result))
    if not result.complete:
        document.append(Paragraph("The run was interrupted: this is what had finished.", "warning"))
    return document


def benchmark_document(benchmark: Benchmark, top: int) -> Document:
    """A benchmark that brings its own table named "ops" is shown with that one."""
    document: Document = [Heading(benchmark.id), Facts(_facts(benchmark))]
    if benchmark.status != "ok":
        document += [Paragraph(f"{benchmark.status}:", "error"), Verbatim(benchmark.error or "")]
    tables = {"ops": op_table(benchmark), **benchmark.tables}
    document += [_first_rows(table, top) for table in tables.values() if table.rows]
    document += [Paragraph(f"finding: {finding.message}") for finding in benchmark.findings]
    document += [Paragraph(f"warning: {warning.message}", "warning") for warning in benchmark.warnings]
    return document


def result_tables(result: Result) -> dict[str, Table]:
    """Every figure of every benchmark, for formats that hold only tables."""
    merged: dict[str, Table] = {}
    for benchmark in result.benchmarks:
        tables = {"metrics": _metric_table(benchmark), "ops": _raw_op_table(benchmark), **benchmark.tables}
        for name, table in {**tables, "notices": _notice_table(benchmark)}.items():
            first = Table(title=table.title, columns=[Column(key="benchmark", label="benchmark")], rows=[])
            whole = merged.setdefault(name, first)
            whole.columns.extend(column for column in table.columns if column not in whole.columns)
            whole.rows.extend({"benchmark": benchmark.id, **row} for row in table.rows)
    return merged


def op_table(benchmark: Benchmark) -> Table:
    """Each op's own time, for one run on one device."""
    devices = benchmark.setup.device_count or 1
    executions = (benchmark.profiled_runs or 1) * devices
    timed: list[tuple[float, dict[str, Cell]]] = [
        (
            op.self_time / executions,
            {
                "name": op.name,
                "count": op.count / executions,
                "category": op.category,
                "shape": op.shape,
                "source": op.source and "/".join(op.source.split("/")[-2:]),
            },
        )
        for op in benchmark.ops
    ]
    if benchmark.time_outside_ops is not None:
        timed.append((benchmark.time_outside_ops, {"name": "(outside any op)", "category": "launch and wait"}))
    timed.sort(key=lambda pair: -pair[0])
    total = sum(time for time, _ in timed)
    rows = [{**row, "time": time, "share": time / total if total else None} for time, row in timed]
    span = "for one run" if benchmark.profiled_runs else "in the part that was traced"
    title = f"Ops, {span}{' on one device' if devices > 1 else ''}"
    return Table(title=title, columns=_OP_COLUMNS, rows=rows, note=_why_ops_exceed_a_run(benchmark, executions))


def _why_ops_exceed_a_run(benchmark: Benchmark, executions: int) -> str | None:
    busy = benchmark.metrics.get("device_time")
    if not busy or not busy.samples or not benchmark.profiled_runs:
        return None
    mean, median = statistics.fmean(busy.samples[-1]), statistics.median(busy.samples[-1])
    overlap = sum(op.self_time for op in benchmark.ops) / executions / (mean or math.inf)
    reasons = []
    if overlap > 1.05:
        reasons.append(f"Ops ran side by side, {overlap:.1f} at a time, so they add up to more than a run.")
    if mean > 1.15 * median > 0:
        reasons.append(f"These are means, and slow runs put them {mean / median - 1:.0%} above the median run's.")
    return " ".join(reasons) or None


def ranking_table(result: Result) -> Table:
    def row(benchmark: Benchmark) -> dict[str, Cell]:
        values = {name: metric.value for name, metric in benchmark.metrics.items()}
        return {"id": benchmark.id, "status": benchmark.status, **values}

    def slowest_first(benchmark: Benchmark) -> float:
        time = _main_time(benchmark)
        return -time.value if time else 1.0

    times = [Column(key=name, label=_label(name), unit="s") for name in (*MAIN_TIMES, "compile_time")]
    return Table(
        title="All benchmarks" + (", slowest first" if any(map(_main_time, result.benchmarks)) else ""),
        columns=[
            Column(key="id", label="benchmark"),
            Column(key="status", label="status"),
            *times,
            Column(key="kernel_count", label="kernels", unit="count"),
            Column(key="planned_memory", label="planned memory", unit="B"),
        ],
        rows=[row(benchmark) for benchmark in sorted(result.benchmarks, key=slowest_first)],
    )


def _facts(benchmark: Benchmark) -> list[tuple[str, str]]:
    metrics = benchmark.metrics
    facts = [("setup", _setup_line(benchmark)), ("XLA flags", " ".join(benchmark.setup.xla_flags))]
    parts = [f"{word} {_value(metrics[name])}" for name, word in _MEMORY_PARTS.items() if name in metrics]
    for name, metric in metrics.items():
        if name == "planned_memory" and parts:
            facts.append((_label(name), f"{_value(metric)} ({', '.join(parts)})"))
        elif name in _RATES:
            facts.append((_label(name), _work_and_rate(benchmark, name)))
        elif name not in _MEMORY_PARTS or "planned_memory" not in metrics:
            facts.append((_label(name), _value(metric) + _spread(metric)))
    return [(label, value) for label, value in facts if value]


def _setup_line(benchmark: Benchmark) -> str:
    setup = benchmark.setup
    count = setup.device_count
    parts = [
        setup.engine and f"{setup.engine} engine",
        setup.build,
        f"jax {setup.versions['jax']}" if "jax" in setup.versions else None,
        f"{count} {setup.backend} device{'' if count == 1 else 's'}" if count and setup.backend else setup.backend,
        "cold cache" if setup.cold_cache else None,
        setup.device_kind if setup.device_kind != setup.backend else None,
    ]
    return ", ".join(part for part in parts if part)


def _work_and_rate(benchmark: Benchmark, name: str) -> str:
    work, time = benchmark.metrics[name], _main_time(benchmark)
    if not (time and time.value):
        return _value(work)
    return f"{_value(work)}, achieving {format_quantity(work.value / time.value, _RATES[name])}"


def _main_time(benchmark: Benchmark) -> Metric | None:
    return next((benchmark.metrics[name] for name in MAIN_TIMES if name in benchmark.metrics), None)


def _spread(metric: Metric) -> str:
    samples = [sample for process in metric.samples for sample in process]
    if len(samples) < 2:
        return ""
    low, _, high = (format_quantity(q, metric.unit) for q in statistics.quantiles(samples, method="inclusive"))
    processes = f" in {len(metric.samples)} processes" if len(metric.samples) > 1 else ""
    return f" (median of {len(samples):,}{processes}; the middle half from {low} to {high})"


def _first_rows(table: Table, top: int) -> Table:
    hidden = len(table.rows) - top
    if not top or hidden <= 0:
        return table
    note = f"{hidden:,} more row{'s' * (hidden > 1)}: --top=0 shows all. {table.note or ''}".strip()
    return msgspec.structs.replace(table, rows=table.rows[:top], note=note)


def _metric_table(benchmark: Benchmark) -> Table:
    rows: list[dict[str, Cell]] = [
        {"status": benchmark.status, "name": name, "value": metric.value, "unit": metric.unit}
        for name, metric in benchmark.metrics.items()
    ]
    columns = [Column(key=key, label=key) for key in ("status", "name", "value", "unit")]
    return Table(title="Metrics", columns=columns, rows=rows or [{"status": benchmark.status}])


def _raw_op_table(benchmark: Benchmark) -> Table:
    columns = [Column(key=key, label=key) for key in (*Op.__struct_fields__, "profiled_runs")]
    rows = [{**msgspec.structs.asdict(op), "profiled_runs": benchmark.profiled_runs} for op in benchmark.ops]
    return Table(title="Ops", columns=columns, rows=rows)


def _notice_table(benchmark: Benchmark) -> Table:
    rows: list[dict[str, Cell]] = [
        {"name": notice.code, "message": notice.message} for notice in (*benchmark.findings, *benchmark.warnings)
    ]
    if benchmark.error:
        rows.append({"name": "error", "message": benchmark.error})
    return Table(title="Notices", columns=[Column(key=key, label=key) for key in ("name", "message")], rows=rows)


def _label(name: str) -> str:
    return name.replace("_", " ")


def _value(metric: Metric) -> str:
    return format_quantity(metric.value, metric.unit)
