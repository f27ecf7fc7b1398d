"""The engines, by the names that --engine takes."""

from contextlib import AbstractContextManager

from xla_bench.engines.embedded.session import open_session
from xla_bench.engines.protocol import Session
from xla_bench.jobs.job import Job, JobFiles, Progress


def open_engine(job: Job, files: JobFiles, progress: Progress) -> AbstractContextManager[Session]:
    if job.runtime.engine == "embedded":
        return open_session(job, files, progress)
    # Imported late, so that a plain run does not wait for the build cache to load.
    from xla_bench.engines.hlo_runner.session import open_runner

    return open_runner(job, files, progress)
