"""A worker's command, and starting the first one early. That comes before the slow imports, so this file has none."""

import contextlib
import os
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from xla_bench.engines.spawning import CHILD_DEFAULTS, end_early, spawning_early

if TYPE_CHECKING:
    from xla_bench.jobs.schema import OptionValues

_WORKER_SCRIPT = Path(__file__).parents[2] / "worker" / "boot.py"
# With these, the worker's command or variables are known only once the software or the devices are found.
_DECIDED_LATER = ("python", "jax", "plugin", "pjrt_plugin", "launcher", "devices", "autotune_dir")


def worker_command(python: Path | None = None, launcher: Sequence[str] = ()) -> list[str]:
    # -E ignores PYTHONPATH, so that another interpreter sees its own jax and not ours.
    return [*launcher, str(python or sys.executable), "-E", str(_WORKER_SCRIPT.resolve())]


def starting_default_worker() -> contextlib.AbstractContextManager[None]:
    """Has jax load while the flags are parsed. A wrong guess at the first job's worker costs only the head start."""
    return spawning_early(worker_command(), CHILD_DEFAULTS | dict(os.environ))


def starting_worker_for(options: "OptionValues", has_own_worker: bool) -> contextlib.AbstractContextManager[None]:
    """Corrects that guess, once the flags are known."""
    from xla_bench.engines.environment import child_environment
    from xla_bench.jobs.job import Runtime
    from xla_bench.jobs.schema import uses_runner

    if not has_own_worker or uses_runner(options) or any(options.get(name) for name in _DECIDED_LATER):
        end_early()
        return contextlib.nullcontext()
    runtime = Runtime(xla_flags=options.get("xla_flags", ()), environment=options.get("environment", {}))
    return spawning_early(worker_command(), child_environment(runtime))
