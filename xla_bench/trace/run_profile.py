"""What `run` takes from the profile of its executions."""

import dataclasses
import statistics
from pathlib import Path

from xla_bench.results.model import Notice, Op
from xla_bench.trace.device_time import memcpy_time, split_time
from xla_bench.trace.grouping import Tally, op_groups, op_records
from xla_bench.trace.load import load_trace
from xla_bench.trace.runs import Run, partition_into_runs


@dataclasses.dataclass(frozen=True)
class RunProfile:
    """Totals cover all the runs. Where the host marked its runs, work between them is left out."""

    ops: list[Op]  # the most self time first
    device_count: int  # those that did work
    busy_time: float | None  # overlaps once, averaged over the devices; None if the trace shows no device's work
    memcpy_time: float | None
    runs: list[Run]
    hidden_by_command_buffers: bool
    truncated: bool
    warnings: list[Notice]


def read_run_profile(xspace: Path, optimized_module: bytes | None = None) -> RunProfile:
    """`optimized_module`, a serialized HloModuleProto, describes the ops if the trace holds no module of its own."""
    trace = load_trace([xspace], optimized_module)
    partition = partition_into_runs(trace)
    if trace.hosts[0].marked_runs:
        run_of_events = iter(partition.run_of_events)
        trace = trace.map_devices(
            lambda own: dataclasses.replace(own, events=own.events.take(next(run_of_events) >= 0))
        )
    busy = [split_time(trace, device).busy for device in trace.devices]
    codes = {warning.code for warning in trace.warnings}
    return RunProfile(
        ops=op_records(trace, op_groups(trace, Tally([own.events for own in trace.devices]))),
        device_count=len(trace.devices),
        busy_time=statistics.fmean(busy) if busy else None,
        memcpy_time=memcpy_time(trace),
        runs=partition.runs,
        hidden_by_command_buffers="command_buffers" in codes,
        truncated="truncated" in codes,
        warnings=trace.warnings,
    )
