"""Where the configuration, fetched sources and cached builds live."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import IO

from xla_bench.system import locks
from xla_bench.system.files import writing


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


def cache_lock(name: str, on_wait: Callable[[], None] = lambda: None) -> IO[bytes]:
    path = cache_folder() / "locks" / name
    with writing(path):
        return locks.acquire(path, on_wait=on_wait)
