"""The module as the runner needs to be told of it. A worker reads it, and converts arguments and outputs."""

import contextlib
import dataclasses
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any, TypeVar

from xla_bench.engines.embedded.session import EmbeddedSession, open_session
from xla_bench.engines.failures import JobFailed
from xla_bench.engines.protocol import Description
from xla_bench.jobs.job import Job, JobFiles, Progress, Runtime
from xla_bench.results.enums import ErrorKind
from xla_bench.results.model import Notice

_Reply = TypeVar("_Reply")


@dataclasses.dataclass(frozen=True)
class Reader:
    description: Description
    session: EmbeddedSession | None  # None if jaxlib cannot read the module
    failure: JobFailed | None  # and then, why not

    def exchange(self, step: str, reply: type[_Reply], **arguments: Any) -> _Reply:
        if self.session is None:
            assert self.failure
            remedy = "Real arguments and saved outputs need a module that jaxlib can read too."
            raise JobFailed(self.failure.kind, self.failure.cause, remedy)
        return self.session.link.call("exchange", reply, step=step, **arguments)


@contextlib.contextmanager
def open_reader(job: Job, files: JobFiles, progress: Progress) -> Iterator[Reader]:
    # The job's XLA flags and launcher are the runner's: this jaxlib may not know the flags, and needs no device.
    plain = Runtime(backend="cpu", environment={"XLA_FLAGS": "", "JAX_PLATFORMS": "cpu"})
    reading = dataclasses.replace(job, runtime=plain)
    with contextlib.ExitStack() as stack:
        try:
            session = stack.enter_context(open_session(reading, files, lambda _: progress("reading the module")))
            reader = Reader(session.description, session, None)
        except JobFailed as failure:
            if failure.kind != ErrorKind.UNREADABLE or job.program.format == "jax_export":
                raise
            reader = Reader(_from_header(job), None, failure)
        yield reader


def _from_header(job: Job) -> Description:
    """A checkout can be ahead of jaxlib, and have ops that only its own parser knows."""
    text = job.program.data.decode(errors="replace")

    def count(names: str) -> int:
        stated = re.search(rf"\b(?:{names}) ?= ?(\d{{1,9}})", text)
        return int(stated.group(1)) if stated else 1

    replicas = job.num_replicas or count("replica_count|num_replicas")
    partitions = job.num_partitions or count("num_partitions")
    scheduled = "is_scheduled=true" in text
    message = (
        f"jaxlib cannot read this module, so its device counts (replicas: {replicas}, partitions: {partitions}) "
        "come from its header alone. If it needs more, give --num_replicas or --num_partitions."
    )
    return Description(
        name="",
        replicas=replicas,
        partitions=partitions,
        shardy="sdy." in text,
        optimized=scheduled if job.backend_only is None else job.backend_only,
        partitioned=scheduled and partitions > 1,
        arguments=[],
        outputs=[],
        warnings=[Notice(code="unread_module", message=message)],
    )


def literal_files(prefix: Path, devices: int) -> list[list[str]]:
    """What --dump_output_literal_to=PREFIX.txt wrote, for each device."""

    def number(path: Path) -> int:
        return int(path.stem.rpartition("_")[2])

    patterns = (f"{prefix.name}.task_*.device_{device}.literal_*.txt" for device in range(devices))
    return [list(map(str, sorted(prefix.parent.glob(pattern), key=number))) for pattern in patterns]
