"""Where the configuration, fetched sources and kept builds live."""

import contextlib
import fcntl
import os
from collections.abc import Callable, Iterator
from pathlib import Path

from xla_bench.system.files import write_error


def configuration_folder() -> Path:
    """A clone keeps its own configuration, beside its `configure.py`. An installed package has one for each user."""
    if chosen := os.environ.get("XLA_BENCH_CONFIG_DIR"):
        return Path(chosen).absolute()
    root = Path(__file__).resolve().parents[2]
    # As another workspace's dependency we sit in Bazel's output, which `bazel clean` empties.
    if (root / "configure.py").is_file() and root.parent.name != "external":
        return root
    return Path(os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config").absolute() / "xla-bench"


def cache_folder() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache").absolute() / "xla-bench" / "xla"


@contextlib.contextmanager
def locked(name: str, on_wait: Callable[[], None] = lambda: None) -> Iterator[None]:
    """One process at a time. The kernel lets go when the holder dies, so no lock is ever stale."""
    path = cache_folder() / "locks" / name
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        handle = path.open("a")
    except OSError as error:
        raise write_error(path, error) from None
    with handle:
        try:
            fcntl.flock(handle, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            on_wait()
            fcntl.flock(handle, fcntl.LOCK_EX)
        yield
