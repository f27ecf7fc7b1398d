"""XLA's own benchmarks turn CUPTI's multi-subscriber mode off: with it, the profiler of CUDA 13.2 can fail to start."""

from __future__ import annotations

import mmap
import os
import sys
from pathlib import Path

_FLAG = "xla_gpu_enable_cupti_multi_subscriber"


def use_single_subscriber(plugin: str | None) -> None:
    """Call it before the plugin starts. `plugin` is the library's path, if it is not the installed one."""
    flags = os.environ.get("XLA_FLAGS", "")
    installed = (path for folder in sys.path for path in Path(folder).glob("jax_plugins/xla_cuda*/xla_cuda_plugin.so"))
    library = plugin or next(installed, None)
    if library and _FLAG not in flags and _has_flag(Path(library)):
        os.environ["XLA_FLAGS"] = f"{flags} --{_FLAG}=false".strip()


def _has_flag(library: Path) -> bool:
    """An older XLA aborts on a flag that it lacks, and a plugin cannot be asked for its flags."""
    with library.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as contents:
        return contents.find(_FLAG.encode()) >= 0
