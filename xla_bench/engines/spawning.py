"""Starting and ending a child's process. One can be started early, while this process still loads its own code."""

import contextlib
import contextvars
import os
import signal
import subprocess
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

# The driver's cache of compiled PTX would hide part of the compile time.
CHILD_DEFAULTS = {"CUDA_CACHE_DISABLE": "1", "XLA_FLAGS": ""}


class _Early(NamedTuple):
    command: list[str]
    environment: dict[str, str]
    process: subprocess.Popen[bytes]


_EARLY: contextvars.ContextVar[_Early | None] = contextvars.ContextVar("early_process", default=None)


def spawn(command: Sequence[str], environment: Mapping[str, str]) -> subprocess.Popen[bytes]:
    """An early process serves only if it is exactly this one. Any other is ended, so that it disturbs no timing."""
    early = _take_early()
    if early and (early.command, early.environment) == (list(command), environment):
        return early.process
    if early:
        end(early.process)
    pipe = subprocess.PIPE
    return subprocess.Popen(
        command, stdin=pipe, stdout=pipe, stderr=pipe, env=environment, start_new_session=True, bufsize=0
    )


@contextlib.contextmanager
def spawning_early(command: Sequence[str], environment: Mapping[str, str]) -> Iterator[None]:
    """For the next `spawn` in the block, which is also the one to report a failure to start."""
    try:
        with contextlib.suppress(OSError):
            _EARLY.set(_Early(list(command), dict(environment), spawn(command, environment)))
        yield
    finally:
        end_early()


def end_early() -> None:
    if unused := _take_early():
        end(unused.process)


def end(process: subprocess.Popen[bytes]) -> None:
    """With its whole process group."""
    with contextlib.suppress(ProcessLookupError, PermissionError):
        os.killpg(process.pid, signal.SIGKILL)
    for stream in (process.stdin, process.stdout, process.stderr):
        if stream:
            stream.close()
    process.wait()


def _take_early() -> _Early | None:
    early = _EARLY.get()
    _EARLY.set(None)
    return early
