"""The op table, from runs of their own after the timing. Whatever goes wrong here is only a warning."""

import dataclasses
import statistics

import msgspec

from xla_bench.engines.protocol import ProfiledRuns, Session
from xla_bench.measure.measurement import Measurement, OpProfile
from xla_bench.results.model import Notice, Op, metrics_of
from xla_bench.system.errors import XlaBenchError

_MOST_RUNS = 10
_PROFILED_SECONDS = 1.0
_SPARE_SECONDS = 60.0
_MOST_SLOWDOWN = 10
_DISTORTION = 1.25
_LEAST_DISTORTION_SECONDS = 100e-6


def with_profile(timed: Measurement, session: Session) -> Measurement:
    """The session may be of no further use afterwards."""
    time = timed.metrics[session.time_metric]
    runs = max(1, min(_MOST_RUNS, int(_PROFILED_SECONDS / time.value)))
    session.watchdog.allow(_SPARE_SECONDS + _MOST_SLOWDOWN * runs * time.value)
    try:
        profiled = session.profile(runs, _distorted_above(time.value))
    except XlaBenchError as error:
        message = f"there is no op table, though the timings stand: {error.cause} --profile=false skips the attempt."
        return dataclasses.replace(timed, warnings=[*timed.warnings, Notice(code="profile_failed", message=message)])
    trace, times = profiled.trace, profiled.wall_times
    warnings = [] if times is None else _profile_warnings(times, time.value)
    # A device's own clock is not slowed by the profiler; a CPU's ops are.
    device_times = [] if warnings and timed.setup.backend == "cpu" else profiled.device_times
    return dataclasses.replace(
        timed,
        metrics={session.time_metric: time} | metrics_of(device_time=device_times or None) | timed.metrics,
        profile=_op_profile(profiled, time.value),
        findings=[*timed.findings, *profiled.findings, *_closed_loops(trace.ops)],
        warnings=[*timed.warnings, *trace.warnings, *warnings],
    )


def _op_profile(profiled: ProfiledRuns, wall_time: float) -> OpProfile:
    trace, median = profiled.trace, profiled.trace.median_run
    if not profiled.count or trace.busy_time is None:
        return OpProfile(trace.ops, profiled.count)
    outside = None
    if profiled.wall_times:
        outside = max(statistics.median(profiled.wall_times) - median.busy_time, 0.0)
        # The profiler adds tens of microseconds to a launch. Where launching is most of a run, the timed runs say more.
        if (mean_busy_time := trace.busy_time / profiled.count) < wall_time / 2:
            outside = min(outside, wall_time - mean_busy_time)
    ops = [msgspec.structs.replace(op, median_time=time) for op, time in zip(trace.ops, median.op_times, strict=True)]
    return OpProfile(ops, profiled.count, outside, median.overlap_time)


def _closed_loops(ops: list[Op]) -> list[Notice]:
    if not ops or ops[0].category != "call" or ops[0].self_time < ops[0].total_time:
        return []
    message = (
        f"{ops[0].name} is a loop that XLA compiled into one kernel. To see the ops inside, at a cost in speed: "
        "--xla_backend_extra_options=xla_cpu_small_while_loop_byte_threshold=0"
    )
    return [Notice(code="loop_in_one_kernel", message=message)]


def _distorted_above(wall_time: float) -> float:
    return max(_DISTORTION * wall_time, wall_time + _LEAST_DISTORTION_SECONDS)


def _profile_warnings(profiled_times: list[float], wall_time: float) -> list[Notice]:
    if not profiled_times:
        message = (
            "one run executes too many ops to trace, so the op table covers only its start. "
            "For a whole run, give the loop fewer steps."
        )
        return [Notice(code="profile_partial", message=message)]
    profiled = statistics.median(profiled_times)
    if profiled < _distorted_above(wall_time):
        return []
    message = (
        f"a profiled run took {profiled / wall_time:.1f} times as long as one without the profiler. "
        "Trust the wall time, and read the op table for its shares only."
    )
    return [Notice(code="profile_distorted", message=message)]
