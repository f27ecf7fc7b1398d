"""A suite's [slurm] table."""

import re

from xla_bench.jobs import values
from xla_bench.suites.validation import Reader

# xla-bench sets these itself, and relies on them to collect the results.
_OURS = ("array", "job_name", "output", "error", "nodes", "ntasks", "wrap", "chdir")


def _sbatch_options(value: object) -> dict[str, str | bool]:
    if not isinstance(value, dict):
        raise ValueError('it must be a table such as { reservation = "perf" }.')
    options: dict[str, str | bool] = {}
    for spelled, entry in value.items():
        name = spelled.lstrip("-").replace("-", "_")
        if not re.fullmatch(r"\w+", name) or name in _OURS:
            raise ValueError(f"{spelled!r} is not an option of sbatch that a suite may set.")
        if entry is not False:
            options[name] = True if entry is True else values.word(str(entry) if isinstance(entry, int) else entry)
    return options


SLURM_KEYS: dict[str, Reader] = {
    **dict.fromkeys(("partition", "account", "qos", "constraint", "mem", "gpu_type"), values.word),
    **dict.fromkeys(("cpus_per_task", "array_parallelism"), values.integer(1)),
    "time": values.seconds,
    "exclusive": values.boolean,
    "setup": lambda value: list(values.words(value)),
    "options": _sbatch_options,
}
