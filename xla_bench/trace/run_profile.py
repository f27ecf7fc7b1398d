"""What `run` takes from the profile of its executions."""

import dataclasses
import statistics
from pathlib import Path

import numpy as np

from xla_bench.results.model import Notice, Op
from xla_bench.trace.arrays import Ints
from xla_bench.trace.device_time import memcpy_time, split_time
from xla_bench.trace.grouping import OpGroup, Tally, op_groups, op_records
from xla_bench.trace.load import load_trace
from xla_bench.trace.model import PS_PER_SECOND, Trace
from xla_bench.trace.runs import TracedRun, partition_into_runs


@dataclasses.dataclass(frozen=True)
class MedianRun:
    """On one device."""

    op_times: list[float]  # in the order of `RunProfile.ops`
    busy_time: float

    @property
    def overlap_time(self) -> float:
        return max(sum(self.op_times) - self.busy_time, 0.0)


@dataclasses.dataclass(frozen=True)
class RunProfile:
    """Totals cover all the runs. Where the host marked its runs, work between them is left out."""

    ops: list[Op]  # the most self time first
    device_count: int  # those that did work
    busy_time: float | None  # overlaps once, averaged over the devices; None if the trace shows no device's work
    memcpy_time: float | None
    runs: list[TracedRun]
    median_run: MedianRun  # a trace with no marked runs is one run
    hidden_by_command_buffers: bool
    truncated: bool
    warnings: list[Notice]


def read_run_profile(xspace: Path, optimized_module: bytes | None = None) -> RunProfile:
    """`optimized_module`, a serialized HloModuleProto, describes the ops if the trace holds no module of its own."""
    trace = load_trace([xspace], optimized_module)
    partition = partition_into_runs(trace)
    run_numbers = [np.zeros(len(own.events), np.int64) for own in trace.devices]
    if is_marked := bool(trace.hosts[0].marked_runs):
        run_numbers = [kept for numbers in partition.run_of_events if len(kept := numbers[numbers >= 0])]
        run_of_events = iter(partition.run_of_events)
        trace = trace.map_devices(
            lambda own: dataclasses.replace(own, events=own.events.take(next(run_of_events) >= 0))
        )
    busy = [split_time(trace, device).busy for device in trace.devices]
    codes = {warning.code for warning in trace.warnings}
    groups = op_groups(trace, Tally([own.events for own in trace.devices]))
    busy_in_runs = [run.busy_time or 0.0 for run in partition.runs] if is_marked else [statistics.fmean(busy or [0.0])]
    return RunProfile(
        ops=op_records(trace, groups),
        device_count=len(trace.devices),
        busy_time=statistics.fmean(busy) if busy else None,
        memcpy_time=memcpy_time(trace),
        runs=partition.runs,
        median_run=_median_run(trace, groups, run_numbers, busy_in_runs),
        hidden_by_command_buffers="command_buffers" in codes,
        truncated="truncated" in codes,
        warnings=trace.warnings,
    )


def _median_run(trace: Trace, groups: list[OpGroup], run_numbers: list[Ints], busy_times: list[float]) -> MedianRun:
    """`run_numbers` has each device's events' runs, and `busy_times` an entry for each run."""
    op_of_activity = np.zeros(len(trace.activities), np.int64)
    for index, group in enumerate(groups):
        op_of_activity[group.codes] = index
    seconds = np.zeros((len(groups), len(busy_times)))
    for device, numbers in zip(trace.devices, run_numbers, strict=True):
        events = device.events
        np.add.at(seconds, (op_of_activity[events.activity], numbers), events.self_time / PS_PER_SECOND)
    seconds /= len(trace.devices) or 1
    medians = np.median(seconds, axis=1)
    # Medians do not add up to the median of the sums, and the difference must not pass for overlap.
    medians *= np.median(seconds.sum(axis=0)) / (medians.sum() or 1.0)
    return MedianRun(medians.tolist(), statistics.median(busy_times))
