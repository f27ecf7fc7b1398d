"""Jobs in, benchmarks out. A job that fails becomes a failed benchmark, and the others go on."""

import dataclasses
import shutil
import time
from collections.abc import Callable, Sequence
from pathlib import Path

from xla_bench.engines.embedded.fork_server import sharing_startup
from xla_bench.engines.failures import JobFailed
from xla_bench.engines.hlo_runner.flags import XSPACE_FLAG, flag_values, flag_words, passed_on
from xla_bench.jobs.job import Job, JobFiles, Progress, Sampling, prefixed
from xla_bench.measure.loop import measuring
from xla_bench.measure.measurement import Measurement, Report, benchmark_of
from xla_bench.measure.profile import with_profile
from xla_bench.measure.ranks import gathered
from xla_bench.measure.trivial import is_trivial, marked_if_trivial, with_trivial_time
from xla_bench.results.metrics import MAIN_TIMES
from xla_bench.results.model import Benchmark, Notice
from xla_bench.results.writer import ResultWriter
from xla_bench.system.files import replacing

_NO_COMMAND_BUFFERS = "--xla_gpu_enable_command_buffer="


def measure_all(jobs: Sequence[Job], writer: ResultWriter, progress: Progress) -> None:
    slowest = 0.0
    with sharing_startup():
        for number, planned in enumerate(jobs, 1):
            job = with_trivial_time(planned, slowest)
            counter = f"[{number}/{len(jobs)}] " if len(jobs) > 1 else ""
            benchmark = measure_job(job, writer.folder, prefixed(progress, f"{counter}{job.id}"), writer.add)
            writer.add(marked_if_trivial(benchmark, job))
            if main_time := benchmark.main_time():
                slowest = max(slowest, main_time.value)


def measure_job(
    job: Job,
    result_folder: Path,
    progress: Progress = lambda _: None,
    keep: Callable[[Benchmark], None] = lambda _: None,
) -> Benchmark:
    """`keep` gets the benchmark so far whenever it has timings, so that an interruption does not lose them."""
    files = JobFiles.of(job, result_folder)
    deadline = time.monotonic() + job.timeout
    processes: list[Measurement] = []

    def report(known: Measurement) -> None:
        processes[number:] = [known]
        if any(name in known.metrics for name in MAIN_TIMES):
            keep(benchmark_of(job, files, processes, None))

    try:
        for number in range(job.sampling.processes):
            left = max(round(deadline - time.monotonic(), 1), 0.1)
            this = job if number == 0 else dataclasses.replace(job, timeout=left, dump_outputs=None)
            prefix = f"process {number + 1} of {job.sampling.processes}" if job.sampling.processes > 1 else ""
            report(measure_process(this, files, prefixed(progress, prefix), report))
    except JobFailed as failure:
        return benchmark_of(job, files, processes, failure)
    return benchmark_of(job, files, processes, None)


def measure_process(job: Job, files: JobFiles, progress: Progress, report: Report = lambda _: None) -> Measurement:
    """Measures the job alone, in one fresh process. Raises JobFailed."""
    if job.compile_only and job.runtime.engine == "embedded":
        from xla_bench.measure.compiled import measure_compiled

        known = measure_compiled(job, files, progress, report)
    else:
        known = with_ops_of_command_buffers(_timed_and_profiled(job, files, progress, report), job, files, progress)
    return _with_xspace_copied(known, job, files)


def with_ops_of_command_buffers(known: Measurement, job: Job, files: JobFiles, progress: Progress) -> Measurement:
    """Where a GPU's command buffers hid the ops, takes the op table from a second process that does without them."""
    if job.runtime.ranks or not job.profile or not any(notice.code == "command_buffers" for notice in known.warnings):
        return known
    runner_flags = tuple(flag_words(passed_on(job.runtime.runner_flags)))
    once = dataclasses.replace(job, sampling=Sampling(num_repeats=1, time_budget=0), dump_outputs=None)
    once = once.with_runtime(runner_flags=runner_flags).with_xla_flags(_NO_COMMAND_BUFFERS)
    second_files = dataclasses.replace(files, stem=f"{files.stem}.without_command_buffers")
    try:
        profile = _timed_and_profiled(once, second_files, progress, lambda _: None).profile
    except JobFailed:
        return known
    if profile is None:
        return known
    message = (
        f"command buffers hid the ops, so the op table is from a second run with {_NO_COMMAND_BUFFERS} "
        "and its launches cost more. The times above are with XLA's defaults."
    )
    return dataclasses.replace(
        known,
        profile=profile,
        findings=[*known.findings, Notice(code="ops_without_command_buffers", message=message)],
        warnings=[notice for notice in known.warnings if notice.code != "command_buffers"],
        artifacts=known.artifacts | files.artifacts(xspace_without_command_buffers=second_files.xspace),
    )


def _timed_and_profiled(job: Job, files: JobFiles, progress: Progress, report: Report) -> Measurement:
    with measuring([job], [files], [progress], report=report) as measured:
        (session,), (known,) = measured.sessions, measured.measurements
        # With several ranks all must profile or none, and each has its own times.
        is_hidden = not job.runtime.ranks and is_trivial(job, known.metrics.get("wall_time"), known.warnings)
        if job.profile and measured.samples and not is_hidden:
            known = with_profile(known, session)
        known = gathered(known, session)
        report(known)
        return known


def _with_xspace_copied(known: Measurement, job: Job, files: JobFiles) -> Measurement:
    """To where hlo_runner_main's --xla_gpu_dump_xspace_to wants it, on either engine."""
    target = flag_values(job.runtime.runner_flags).get(XSPACE_FLAG)
    if target and not files.xspace.is_file():
        notice = Notice(code="no_xspace", message=f"there is no trace, so {target} was not written.")
        return dataclasses.replace(known, warnings=[*known.warnings, notice])
    if target:
        with replacing(Path(target)) as scratch:
            shutil.copyfile(files.xspace, scratch)
    return known
