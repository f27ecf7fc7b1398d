"""Starting a job's worker. A folder's modules share a fork server: importing jax is most of what many cost."""

import contextlib
import contextvars
import sys
from collections.abc import Iterator
from pathlib import Path

from xla_bench.engines.embedded.worker_link import WorkerLink
from xla_bench.engines.watchdog import Watchdog
from xla_bench.jobs.job import Job, Runtime
from xla_bench.programs.sizes import FolderProgram


class _ForkServer:
    """Starts when it is first needed, and again after a crash or a hang, or for another runtime."""

    def __init__(self) -> None:
        self._link: WorkerLink | None = None
        self._runtime: Runtime | None = None

    @contextlib.contextmanager
    def worker(self, runtime: Runtime, log: Path, watchdog: Watchdog) -> Iterator[WorkerLink]:
        if self._link and runtime == self._runtime:
            self._link.child.hand_over(log, watchdog)
        else:
            self.close()
            self._link, self._runtime = WorkerLink(runtime, log, watchdog, forking=True), runtime
        try:
            yield self._link
        finally:
            if not self._link.next_worker():
                self.close()

    def close(self) -> None:
        link, self._link = self._link, None
        if link:
            link.close()


_SERVER: contextvars.ContextVar[_ForkServer | None] = contextvars.ContextVar("fork_server", default=None)


@contextlib.contextmanager
def sharing_startup() -> Iterator[None]:
    """For jobs that are measured one after another."""
    with contextlib.closing(_ForkServer()) as server:
        token = _SERVER.set(server)
        try:
            yield
        finally:
            _SERVER.reset(token)


def open_worker(
    job: Job, runtime: Runtime, log: Path, watchdog: Watchdog
) -> contextlib.AbstractContextManager[WorkerLink]:
    server = _SERVER.get()
    # A launcher may be a profiler of one process. Forks share their address layout, which --processes is there to vary.
    needs_own_start = runtime.launcher or runtime.ranks or job.sampling.processes > 1 or sys.platform != "linux"
    if server and isinstance(job.program, FolderProgram) and not needs_own_start:
        return server.worker(runtime, log, watchdog)
    return contextlib.closing(WorkerLink(runtime, log, watchdog))
