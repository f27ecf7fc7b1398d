"""Jobs in, benchmarks out. A job that fails becomes a failed benchmark, and the others go on."""

import contextlib
import dataclasses
import time
from collections.abc import Callable, Sequence
from pathlib import Path

from xla_bench.engines.failures import JobFailed
from xla_bench.jobs.job import Job, JobFiles, Progress, prefixed
from xla_bench.measure.engines import engine_for
from xla_bench.measure.measurement import Measurement, benchmark_of
from xla_bench.results.metrics import MAIN_TIMES
from xla_bench.results.model import Benchmark
from xla_bench.results.writer import ResultWriter


def measure_all(jobs: Sequence[Job], writer: ResultWriter, progress: Progress) -> None:
    for number, job in enumerate(jobs, 1):
        counter = f"[{number}/{len(jobs)}] " if len(jobs) > 1 else ""
        writer.add(measure_job(job, writer.folder, prefixed(progress, f"{counter}{job.id}"), writer.add))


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
    try:
        for number in range(job.sampling.processes):
            left = max(round(deadline - time.monotonic(), 1), 0.1)
            this = job if number == 0 else dataclasses.replace(job, timeout=left, dump_outputs=None)
            prefix = f"process {number + 1} of {job.sampling.processes}" if job.sampling.processes > 1 else ""
            with contextlib.closing(engine_for(job)(this, files, prefixed(progress, prefix))) as stages:
                for known in stages:
                    processes[number:] = [known]
                    if any(name in known.metrics for name in MAIN_TIMES):
                        keep(benchmark_of(job, files, processes, None))
    except JobFailed as failure:
        return benchmark_of(job, files, processes, failure)
    return benchmark_of(job, files, processes, None)
