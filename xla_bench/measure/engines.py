"""Which engine measures a job."""

from xla_bench.jobs.job import Job
from xla_bench.measure.embedded import measure_embedded
from xla_bench.measure.measurement import Engine


def engine_for(job: Job) -> Engine:
    # Imported late, so that a plain run does not wait for the trace reader and the build store to load.
    if job.runtime.engine == "hlo_runner":
        from xla_bench.measure.hlo_runner import measure_hlo_runner
        from xla_bench.measure.runner_flags import with_runner_files

        return with_runner_files(measure_hlo_runner)
    if job.runtime.runner_flags:
        from xla_bench.measure.runner_flags import measure_embedded_as_asked, with_runner_files

        return with_runner_files(measure_embedded_as_asked)
    return measure_embedded
