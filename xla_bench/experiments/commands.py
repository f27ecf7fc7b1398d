"""The command line that repeats a job, for a report."""

import shlex
from collections.abc import Sequence

from xla_bench.engines.environment import flags_in_force
from xla_bench.jobs.job import Job
from xla_bench.jobs.option import Changes
from xla_bench.jobs.schema import flag_texts

# A job holds what these were resolved to on this machine, so the caller supplies them.
SOFTWARE_CHOICES = ("python", "jax", "engine", "hlo_runner")


def command_for(command: str, job: Job, more: Sequence[str]) -> str:
    """`more` is quoted already. It says which jax or runner to use, where that matters."""
    return " ".join(["xla-bench", command, shlex.quote(job.program.origin), *more, *setup_flags(job)])


def setup_flags(job: Job) -> list[str]:
    """Quoted flags for the options that change what is measured, with XLA_FLAGS among the XLA flags."""
    return [
        flag_word(option.name, text)
        for option, texts in flag_texts(job.with_runtime(xla_flags=tuple(flags_in_force(job.runtime)))).items()
        if option.changes != Changes.NOTHING and option.name not in SOFTWARE_CHOICES
        for text in texts
    ]


def flag_word(name: str, value: object) -> str:
    return f"--{name}={shlex.quote(str(value))}"
