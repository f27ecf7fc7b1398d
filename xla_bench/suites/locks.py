"""Locks that keep two xla-bench processes, of any users, off one device."""

import contextlib
import os
import random
from collections.abc import Iterable
from pathlib import Path

from xla_bench.system import locks
from xla_bench.system.errors import XlaBenchError

LOCK_FOLDER_VARIABLE = "XLA_BENCH_LOCK_DIR"
# Not TMPDIR, which differs between users and between jobs.
_LOCK_FOLDER = "/tmp/xla-bench-locks"


def try_locks(names: Iterable[str]) -> contextlib.ExitStack | None:
    """All of them, until the stack is closed, or none."""
    folder = Path(os.environ.get(LOCK_FOLDER_VARIABLE) or _LOCK_FOLDER)
    with contextlib.ExitStack() as held:
        try:
            with contextlib.suppress(FileExistsError):
                folder.mkdir(parents=True)
                folder.chmod(0o1777)
            for name in names:
                held.enter_context(locks.acquire(folder / name, timeout=0, any_user=True))
        except BlockingIOError:
            return None
        except OSError as error:
            raise XlaBenchError(
                f"cannot lock a device in {folder}: {error.strerror}.",
                f"Set {LOCK_FOLDER_VARIABLE} to a local folder that all who benchmark here may write to.",
            ) from None
        return held.pop_all()


def retry_pause() -> float:
    # Two processes that retried in step could each keep catching half of what the other needs.
    return random.uniform(0.25, 0.5)
