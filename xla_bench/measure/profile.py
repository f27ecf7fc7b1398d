"""The op table, from runs of their own after the timing. Whatever goes wrong here is only a warning."""

import dataclasses
import statistics

from xla_bench.engines.embedded.session import Session, open_session
from xla_bench.engines.failures import JobFailed
from xla_bench.jobs.job import Job, JobFiles, Progress
from xla_bench.measure.measurement import Measurement, OpProfile, sampled_metric
from xla_bench.results.model import Notice, Op
from xla_bench.system.errors import XlaBenchError
from xla_bench.system.units import format_seconds

NO_COMMAND_BUFFERS = "--xla_gpu_enable_command_buffer="
_MOST_RUNS = 10
_PROFILED_SECONDS = 1.0
_SPARE_SECONDS = 60.0
_MOST_SLOWDOWN = 10
_DISTORTION = 1.25
_LEAST_DISTORTION_SECONDS = 100e-6


def with_profile(timed: Measurement, session: Session, files: JobFiles) -> Measurement:
    """`timed` has the wall time. The session may be of no further use afterwards."""
    from xla_bench.trace.run_profile import read_run_profile

    wall_time = timed.metrics["wall_time"].value
    runs = max(1, min(_MOST_RUNS, int(_PROFILED_SECONDS / wall_time)))
    session.link.allow(_SPARE_SECONDS + _MOST_SLOWDOWN * runs * wall_time)
    try:
        times = session.profile(runs, files.xspace, _distorted_above(wall_time))
        trace = read_run_profile(files.xspace, session.optimized_proto())
    except XlaBenchError as error:
        message = f"there is no op table, though the timings stand: {error.cause} --profile=false skips the attempt."
        return dataclasses.replace(timed, warnings=[*timed.warnings, Notice(code="profile_failed", message=message)])
    doubts = _doubts(times, wall_time)
    metrics = dict(timed.metrics)
    profile = OpProfile(trace.ops, None)
    if times:
        outside = None if trace.busy_time is None else _outside_ops(times, trace.busy_time / len(times), wall_time)
        profile = OpProfile(trace.ops, len(times), outside)
    busy_times = [run.busy_time for run in trace.runs if run.busy_time is not None]
    # A device's own clock is not slowed by the profiler; a CPU's ops are.
    if not trace.truncated and len(busy_times) == len(times) > 0 and not (doubts and timed.setup.backend == "cpu"):
        device_time = sampled_metric(busy_times)
        metrics = {"wall_time": metrics["wall_time"], "device_time": device_time, **metrics}
    return dataclasses.replace(
        timed,
        metrics=metrics,
        profile=profile,
        findings=[*timed.findings, *_closed_loops(trace.ops)],
        warnings=[*timed.warnings, *trace.warnings, *doubts],
    )


def with_ops_of_command_buffers(known: Measurement, job: Job, files: JobFiles, progress: Progress) -> Measurement:
    """Where a GPU's command buffers hid the ops, takes the op table from a second worker that does without them."""
    if not any(notice.code == "command_buffers" for notice in known.warnings):
        return known
    runtime = dataclasses.replace(job.runtime, xla_flags=(*job.runtime.xla_flags, NO_COMMAND_BUFFERS))
    second_files = dataclasses.replace(files, stem=f"{files.stem}.without_command_buffers")
    try:
        with open_session(dataclasses.replace(job, runtime=runtime), second_files, progress) as session:
            session.prepare()
            session.run(1)
            bare = Measurement(known.setup, metrics={"wall_time": sampled_metric(session.run(1))})
            second = with_profile(bare, session, second_files)
    except JobFailed:
        return known
    if second.profile is None:
        return known
    message = (
        f"command buffers hid the ops, so the op table is from a second run with {NO_COMMAND_BUFFERS} "
        "and its launches cost more. The times above are with XLA's defaults."
    )
    return dataclasses.replace(
        known,
        profile=second.profile,
        findings=[*known.findings, Notice(code="ops_without_command_buffers", message=message)],
        warnings=[notice for notice in known.warnings if notice.code != "command_buffers"],
        artifacts=known.artifacts | files.artifacts(xspace_without_command_buffers=second_files.xspace),
    )


def _outside_ops(profiled_times: list[float], busy_time: float, wall_time: float) -> float:
    """The profiler adds tens of microseconds to a launch. Where launching is most of a run, the timed runs say more."""
    profiled = max(statistics.fmean(profiled_times) - busy_time, 0.0)
    return min(profiled, wall_time - busy_time) if busy_time < wall_time / 2 else profiled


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


def _doubts(profiled_times: list[float], wall_time: float) -> list[Notice]:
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
        f"a profiled run took {format_seconds(profiled)} against {format_seconds(wall_time)} without the profiler. "
        "Trust the wall time, and read the op table for its shares only."
    )
    return [Notice(code="profile_distorted", message=message)]
