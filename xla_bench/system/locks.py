"""File locks between processes. The kernel releases one when its holder dies, so none is stale. Runs on Python 3.8."""

from __future__ import annotations

import fcntl
import math
import os
import time
from collections.abc import Callable
from pathlib import Path
from typing import IO

_POLL_SECONDS = 0.05


def acquire(
    path: Path,
    *,
    timeout: float = math.inf,
    on_wait: Callable[[], None] = lambda: None,
    any_user: bool = False,
    best_effort: bool = False,
) -> IO[bytes]:
    """Returns an open file that holds the lock until it is closed. Raises BlockingIOError after `timeout`.

    `any_user` lets all users take this lock. `best_effort` goes on unlocked on a file system that has no locks.
    """
    path.parent.mkdir(parents=True, exist_ok=True)
    file = os.fdopen(_open_for_any_user(path), "rb") if any_user else path.open("ab")
    deadline, is_waiting = time.monotonic() + timeout, False
    while True:
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            return file
        except OSError as error:
            is_held = isinstance(error, BlockingIOError)
            if best_effort and not is_held:
                return file
            if not is_held or time.monotonic() >= deadline:
                file.close()
                raise
        if not is_waiting:
            on_wait()
        is_waiting = True
        time.sleep(_POLL_SECONDS)


def _open_for_any_user(path: Path) -> int:
    # Another user's file in a sticky folder can be opened, but not with O_CREAT.
    flags = os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK
    try:
        descriptor = os.open(path, flags | os.O_CREAT | os.O_EXCL)
    except FileExistsError:
        return os.open(path, flags)
    os.fchmod(descriptor, 0o444)
    return descriptor
