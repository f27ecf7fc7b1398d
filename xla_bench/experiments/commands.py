"""The command line that repeats a job, for a report."""

import shlex
from collections.abc import Sequence

from xla_bench.engines.environment import flags_in_force
from xla_bench.jobs.job import Job


def command_for(command: str, job: Job, more: Sequence[str]) -> str:
    """`more` is quoted already. It says which jax or runner to use, where that matters."""
    runtime, arguments = job.runtime, job.arguments
    flags = [
        ("backend", runtime.backend != "auto" and runtime.backend),
        ("xla_flags", shlex.join(flags_in_force(runtime))),
        ("target", job.target and job.target.name),
        ("devices", runtime.devices and ",".join(map(str, runtime.devices))),
        ("cold_cache", job.cold_cache and "true"),
        ("launcher", shlex.join(runtime.launcher)),
        *(("import", name) for name in runtime.imports),
        ("inputs", arguments.inputs),
        ("hlo_argument_mode", arguments.mode),
        ("random_seed", arguments.seed),
        ("num_replicas", job.num_replicas),
        ("num_partitions", job.num_partitions),
        ("run_xla_backend_only", job.backend_only is not None and str(job.backend_only).lower()),
    ]
    words = [flag_word(name, value) for name, value in flags if value]
    return " ".join(["xla-bench", command, shlex.quote(job.program.origin), *more, *words])


def flag_word(name: str, value: object) -> str:
    return f"--{name}={shlex.quote(str(value))}"
