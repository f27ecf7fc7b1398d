"""Measures a job with hlo_runner_main.

On a GPU the runner times each repeat, so one launch gives all the samples of `runner_time`. On the host it reports 0,
and the only clock is the trace of a launch's last repeat: each launch gives one sample of `device_time`.
"""

import contextlib
import dataclasses
import math
import shutil
import statistics
import time
from collections.abc import Generator, Iterator

from xla_bench.devices.gpu_state import processes_on
from xla_bench.engines.failures import JobFailed
from xla_bench.engines.hlo_runner.dump import Dump
from xla_bench.engines.hlo_runner.flags import XSPACE_FLAG
from xla_bench.engines.hlo_runner.session import Launch, RunnerSession, open_runner
from xla_bench.hlo.graph import read_graph
from xla_bench.hlo.kernels import list_kernels, work_of
from xla_bench.jobs.job import Job, JobFiles, Progress
from xla_bench.measure.measurement import Measurement, OpProfile, exact_metric, sampled_metric
from xla_bench.measure.profile import NO_COMMAND_BUFFERS
from xla_bench.measure.sampling import MOST_SAMPLES, TARGET_PRECISION, precision
from xla_bench.measure.warnings import sample_warnings
from xla_bench.results.model import Metric, Notice
from xla_bench.system.errors import XlaBenchError
from xla_bench.trace.run_profile import RunProfile, read_run_profile

_FIRST_SAMPLES = 10
_LEAST_SECONDS = 0.15
_WARM_UP_SHARE = 0.2
_LEAST_LAUNCHES = 5
# Every launch compiles again, so past this many time budgets we make do with the samples that we have.
_MOST_BUDGETS = 10


def measure_hlo_runner(job: Job, files: JobFiles, progress: Progress) -> Generator[Measurement, None, None]:
    with open_runner(job, files, progress) as session:
        yield _compiled(session)
        if job.compile_only:
            session.compile()
            yield _compiled(session)
            return
        session.load_arguments()
        if job.dump_outputs:
            session.save_outputs(job.dump_outputs)
        session.show_values()
        on_host = session.job.runtime.backend == "cpu"
        if on_host and XSPACE_FLAG not in session.launcher.known_flags:
            raise _no_clock(files)
        session.warnings += _sharing_warnings(session)
        count = 1 if on_host else job.sampling.num_repeats or _FIRST_SAMPLES
        started = time.monotonic()
        first, samples = _launch(session, 1, count, job.profile or on_host)
        if samples:
            yield from _by_runners_clock(session, files, first, samples, time.monotonic() - started)
        else:
            yield from _by_traces(session, files, first, started)


def _launch(session: RunnerSession, warm_up: int, count: int, profile: bool) -> tuple[Launch, list[float]]:
    """Neither the first repeats, which are cold, nor the profiled last one is a sample."""
    launch = session.time(warm_up + count + profile, profile, dump=True, doing="compiling and running")
    return launch, launch.durations[warm_up : warm_up + count]


def _by_runners_clock(
    session: RunnerSession, files: JobFiles, launch: Launch, samples: list[float], launch_seconds: float
) -> Iterator[Measurement]:
    job = session.job
    plan, median = job.sampling, statistics.median(samples)
    count = plan.num_repeats or min(int(plan.time_budget / median), MOST_SAMPLES)
    if job.runtime.ranks and job.runtime.ranks.num_nodes > 1:
        is_enough = True  # a rank that launched again by its own judgement would wait for the others forever
    elif plan.num_repeats:
        is_enough = len(samples) == plan.num_repeats
    else:
        is_precise = sum(samples) >= _LEAST_SECONDS and precision(samples) <= TARGET_PRECISION
        has_time = launch_seconds < _MOST_BUDGETS * plan.time_budget and 2 * count * median + 2 * launch_seconds < (
            session.launcher.time_left()
        )
        is_enough = is_precise or count < 2 * len(samples) or not has_time
    if not is_enough:
        # The first launch only told us how many repeats to ask for. Its samples are another process's.
        launch, samples = _launch(session, math.ceil(_WARM_UP_SHARE * count), count, job.profile)
        if not samples:
            raise _no_clock(files)
    known = _compiled(session)
    timed = dataclasses.replace(
        known,
        metrics={"runner_time": sampled_metric(samples), **known.metrics},
        warnings=known.warnings + sample_warnings(samples),
    )
    yield timed
    if not job.profile:
        return
    try:
        trace = _read_trace(session, files, launch)
    except XlaBenchError as error:
        message = f"there is no op table, though the timings stand: {error.cause} --profile=false skips the attempt."
        yield dataclasses.replace(timed, warnings=[*timed.warnings, Notice(code="profile_failed", message=message)])
        return
    times = {"runner_time": timed.metrics["runner_time"]}
    if trace.busy_time and not trace.truncated:
        times["device_time"] = sampled_metric([trace.busy_time])
    profiled = dataclasses.replace(
        timed,
        metrics=times | timed.metrics,
        profile=OpProfile(trace.ops, None if trace.truncated else 1),
        warnings=timed.warnings + trace.warnings,
    )
    yield profiled
    if trace.hidden_by_command_buffers and not job.runtime.ranks:
        with contextlib.suppress(XlaBenchError):
            yield _with_ops_of_command_buffers(profiled, session, files)


def _with_ops_of_command_buffers(known: Measurement, session: RunnerSession, files: JobFiles) -> Measurement:
    xspace = dataclasses.replace(files, stem=f"{files.stem}.without_command_buffers").xspace
    session.profile_with(NO_COMMAND_BUFFERS, xspace)
    trace = read_run_profile(xspace)
    message = f"command buffers hid the ops, so the op table alone is from another launch, with {NO_COMMAND_BUFFERS}"
    return dataclasses.replace(
        known,
        profile=OpProfile(trace.ops, None if trace.truncated else 1),
        findings=[*known.findings, Notice(code="ops_without_command_buffers", message=message)],
        warnings=[notice for notice in known.warnings if notice.code != "command_buffers"],
        artifacts=files.artifacts(xspace_without_command_buffers=xspace),
    )


def _sharing_warnings(session: RunnerSession) -> list[Notice]:
    holders = {} if session.job.runtime.ranks else processes_on(session.gpus())
    taken = "; ".join(f"GPU {index} by {', '.join(others)}" for index, others in holders.items() if others)
    message = f"other processes held the GPUs ({taken}). Choose free ones with --devices."
    return [Notice(code="gpu_shared", message=message)] if taken else []


def _by_traces(session: RunnerSession, files: JobFiles, launch: Launch, started: float) -> Iterator[Measurement]:
    job, samples, known = session.job, [], _compiled(session)
    if job.runtime.backend != "cpu" and not launch.xspace:
        launch = session.time(3, profile=True, dump=False, doing="profiling")
    while True:
        try:
            trace = _read_trace(session, files, launch)
        except XlaBenchError as error:
            raise _no_clock(files, error.cause) from None
        if not trace.busy_time or trace.truncated:
            shows = "only part of the run" if trace.truncated else "no op at work"
            raise _no_clock(files, " ".join([f"It shows {shows}.", *(each.message for each in trace.warnings)]))
        samples.append(trace.busy_time)
        message = (
            "hlo_runner_main has no clock here, so each sample is the time that ops were busy in one launch's "
            "profiled run. The profiler slows small ops, and the time between ops is left out."
        )
        yield dataclasses.replace(
            known,
            metrics={"device_time": Metric.of_times([[sample] for sample in samples]), **known.metrics},
            profile=OpProfile(trace.ops, 1) if job.profile else None,
            findings=[Notice(code="profiled_time", message=message)],
            warnings=known.warnings
            + trace.warnings
            + (sample_warnings(samples) if job.sampling.processes == 1 else []),
        )
        if _has_enough_launches(session, samples, time.monotonic() - started):
            return
        launch = session.time(3, profile=True, dump=False, doing=f"timing launch {len(samples) + 1}")


def _has_enough_launches(session: RunnerSession, samples: list[float], elapsed: float) -> bool:
    plan, count = session.job.sampling, len(samples)
    if plan.num_repeats:
        return count >= plan.num_repeats
    if elapsed > _MOST_BUDGETS * plan.time_budget or 2 * elapsed / count > session.launcher.time_left():
        return True
    is_precise = count >= _FIRST_SAMPLES and precision(samples) <= TARGET_PRECISION
    return count * plan.processes >= _LEAST_LAUNCHES and (elapsed >= plan.time_budget or is_precise)


def _read_trace(session: RunnerSession, files: JobFiles, launch: Launch) -> RunProfile:
    if launch.xspace is None:
        raise XlaBenchError("The runner wrote no trace.")
    trace = read_run_profile(launch.xspace, session.dump.module if session.dump else None)
    if session.job.profile:
        files.xspace.parent.mkdir(parents=True, exist_ok=True)
        shutil.move(launch.xspace, files.xspace)
    return trace


def _compiled(session: RunnerSession) -> Measurement:
    metrics = _exact_metrics(session.dump, session.description.devices) if session.dump else {}
    return Measurement(session.setup(), session.description.optimized, metrics, warnings=list(session.warnings))


def _exact_metrics(dump: Dump, devices: int) -> dict[str, Metric]:
    kernels = list_kernels(read_graph(dump.module))
    work = work_of(kernels)
    figures = [
        *((name, size, "B") for name, size in dump.memory.items()),
        ("kernel_count", len(kernels), "count"),
        ("bytes_accessed", work.bytes_accessed and work.bytes_accessed * devices, "B"),
        ("flops", work.flops and work.flops * devices, "FLOP"),
    ]
    return {name: exact_metric(value, unit) for name, value, unit in figures if value is not None}


def _no_clock(files: JobFiles, about_trace: str = "This runner is too old to write one.") -> JobFailed:
    return JobFailed(
        "unsupported",
        f"hlo_runner_main reported no time, and there is no trace to take one from. {about_trace}",
        f"Use --engine=embedded, which has a clock of its own. The log is {files.log}",
    )
