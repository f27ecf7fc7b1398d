"""The roofline of a stored benchmark. Only `analyze` stores one, so a run's comes from its ops or its trace."""

import numpy as np

from xla_bench.results.median_run import ops_of_median_runs
from xla_bench.results.model import Benchmark, Cell, Op
from xla_bench.results.tables import ratio
from xla_bench.trace.executions import executed_ops
from xla_bench.trace.grouping import Tally, op_groups
from xla_bench.trace.limits import device_limits
from xla_bench.trace.model import Trace
from xla_bench.trace.tables.roofline import roofline_table


def roofline_rows(benchmark: Benchmark, trace: Trace | None) -> list[dict[str, Cell]]:
    """With the keys of the table `roofline`."""
    if stored := benchmark.tables.get("roofline"):
        return stored.rows
    if benchmark.setup.backend == "cpu":
        return [_cpu_row(op) for op in ops_of_median_runs(benchmark) if op.count and (op.flops or op.bytes_accessed)]
    if trace is None:
        return []
    # On a GPU an op's count is of its kernels, and only the trace says how often the op itself ran.
    tally = Tally([device.events for device in trace.devices])
    ops = executed_ops(trace, tally, op_groups(trace, tally), None)
    return roofline_table(ops, np.ones(len(trace.activities), bool), device_limits(trace, None, None)).rows


def _cpu_row(op: Op) -> dict[str, Cell]:
    time = op.total_time / op.count
    return {
        "name": op.name,
        "module": op.module,
        "program": op.program,
        "time": time,
        "executions": op.count,
        "flops": op.flops,
        "bytes_accessed": op.bytes_accessed,
        "flops_per_second": ratio(op.flops, time),
        "bytes_per_second": ratio(op.bytes_accessed, time),
        "intensity": ratio(op.flops, op.bytes_accessed),
    }
