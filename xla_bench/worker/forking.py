"""A fork server: it imports jax once, and forks a worker for one module after another.

It never starts a backend. So each worker has its own devices, heap and compiler, as one that was started anew has.
"""

from __future__ import annotations

import contextlib
import importlib
import os
import signal
from typing import NoReturn

_MAKE_WAY = 75  # the exit status of a worker that is done with its module


def fork_workers() -> bool:
    """Returns only in a worker: whether another came before it. A worker that ends in any other way ends the server."""
    with contextlib.suppress(Exception):  # the worker reports it
        importlib.import_module(".session", __package__)
    is_successor = False
    while worker := os.fork():
        status = os.waitstatus_to_exitcode(os.waitpid(worker, 0)[1])
        if status != _MAKE_WAY:
            _end_with(status)
        is_successor = True
    return is_successor


def make_way() -> NoReturn:
    os._exit(_MAKE_WAY)


def _end_with(status: int) -> NoReturn:
    """The parent explains a crash by how its own child ended."""
    if status < 0:
        with contextlib.suppress(OSError):  # SIGKILL has no handler to reset
            signal.signal(-status, signal.SIG_DFL)
        os.kill(os.getpid(), -status)
    os._exit(status)
