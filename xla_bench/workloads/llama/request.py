"""Calling a function of models/ in a worker, under the jax that will run the benchmark."""

import contextlib
import dataclasses
import shutil
import tempfile
from pathlib import Path
from typing import TypeVar

from xla_bench.engines.embedded.worker_link import WorkerLink
from xla_bench.engines.failures import JobFailed
from xla_bench.engines.watchdog import Watchdog
from xla_bench.jobs.job import Job, Provider
from xla_bench.results.enums import ErrorKind

_OLDEST_JAX = "0.7"

_Reply = TypeVar("_Reply")


def request(job: Job, call: Provider, reply: type[_Reply], step: str, **variables: str) -> _Reply:
    """The child has the job's interpreter, launcher and timeout, and `variables` in its environment."""
    runtime = dataclasses.replace(job.runtime, environment={**job.runtime.environment, **variables})
    log, watchdog = Path(tempfile.mkdtemp(prefix="xla-bench-"), "model.log"), Watchdog(job.timeout)
    watchdog.announce(step)
    try:
        with contextlib.closing(WorkerLink(runtime, log, watchdog)) as link:
            value = link.call("call_model", reply, None, **vars(call))
    except JobFailed as failure:
        if failure.kind != ErrorKind.ERROR:
            raise
        remedy = f"The model needs jax {_OLDEST_JAX} or later. {failure.remedy}"
        raise JobFailed(ErrorKind.SETUP, f"jax failed while {step}: {failure.cause}", remedy) from None
    # Only now, because an error names the log.
    shutil.rmtree(log.parent)
    return value
