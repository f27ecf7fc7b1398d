"""hlo_runner_main's flags on the embedded engine, and those that mean the same on both."""

import contextlib
import dataclasses
import shutil
import tempfile
from collections.abc import Generator
from pathlib import Path

from xla_bench.engines.embedded.session import Description, Session, open_session
from xla_bench.engines.failures import JobFailed
from xla_bench.engines.hlo_runner.flags import VALUES_LOG, XSPACE_FLAG, flag_values
from xla_bench.engines.log import Log
from xla_bench.jobs.job import Job, JobFiles, Progress
from xla_bench.measure.embedded import measure_embedded
from xla_bench.measure.measurement import Engine, Measurement
from xla_bench.results.model import Notice
from xla_bench.system.files import replacing

_MOST_SHOWN = 10_000  # of a larger array, only the edges


def measure_embedded_as_asked(job: Job, files: JobFiles, progress: Progress) -> Generator[Measurement, None, None]:
    """The flags that this engine can never honour were refused before; these depend on the module."""
    asked = flag_values(job.runtime.runner_flags)
    logs_values = "log_output" in asked and not (job.compile_only or (files.folder / VALUES_LOG).exists())
    is_in_doubt = asked.get("use_spmd_partitioning") == "false" or "use_shardy_partitioner" in asked
    if logs_values or is_in_doubt:
        with open_session(job, files, progress) as session:
            _check_partitioner(asked, session.description)
            if logs_values:
                _log_values(session, files)
    yield from measure_embedded(job, files, progress)


def with_runner_files(engine: Engine) -> Engine:
    """Adds the log of values to the result, and copies the trace to where --xla_gpu_dump_xspace_to wants it."""

    def measure(job: Job, files: JobFiles, progress: Progress) -> Generator[Measurement, None, None]:
        known = None
        with contextlib.closing(engine(job, files, progress)) as stages:
            for stage in stages:
                values = files.artifacts(values=files.folder / VALUES_LOG)
                known = dataclasses.replace(stage, artifacts=stage.artifacts | values)
                yield known
        target = flag_values(job.runtime.runner_flags).get(XSPACE_FLAG)
        if target and files.xspace.is_file():
            with replacing(Path(target)) as scratch:
                shutil.copyfile(files.xspace, scratch)
        elif target and known:
            notice = Notice(code="no_xspace", message=f"there is no trace, so {target} was not written.")
            yield dataclasses.replace(known, warnings=[*known.warnings, notice])

    return measure


def _check_partitioner(asked: dict[str, str], module: Description) -> None:
    needed = {"use_spmd_partitioning": "true", "use_shardy_partitioner": str(module.shardy).lower()}
    for name, value in needed.items():
        if module.partitions > 1 and asked.get(name, value) != value:
            cause = f"the embedded engine cannot honour --{name}={asked[name]}: it follows the module."
            raise JobFailed("input", cause, "Leave the flag out, or use --engine=hlo_runner.")


def _log_values(session: Session, files: JobFiles) -> None:
    import numpy as np

    session.prepare()
    with (
        tempfile.TemporaryDirectory(prefix=".scratch-", dir=files.folder) as scratch,
        contextlib.closing(Log(files.folder / VALUES_LOG, session.job.runtime.verbose)) as log,
    ):
        paths = {kind: Path(scratch, f"{kind}.npz") for kind in ("input", "output")}
        session.dump_inputs(paths["input"])
        session.first_run(paths["output"])
        for kind, path in paths.items():
            with np.load(path) as arrays:
                for number, array in enumerate(arrays.values()):
                    values = np.array2string(array, separator=", ", floatmode="unique", threshold=_MOST_SHOWN)
                    log.write(f"{kind}[{number}]: {array.dtype}{list(array.shape)} {values}\n".encode())
