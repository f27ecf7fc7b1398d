"""The variables that a child runs under, and the `setup` that a result records.

The first worker waits for this file to load, so what only some functions need is imported in them.
"""

import os
import re
from typing import TYPE_CHECKING, Any

from xla_bench.devices.libtpu import compiler_environment
from xla_bench.engines.spawning import CHILD_DEFAULTS
from xla_bench.jobs.job import Job, Runtime
from xla_bench.jobs.values import split_flags

if TYPE_CHECKING:
    from xla_bench.results.model import Notice, Setup

_TUNING = re.compile(
    r"(XLA|JAX|TF|NCCL|RCCL|TPU|LIBTPU|CUDA|HIP|ROCR|HSA|OMP|MKL|OPENBLAS|ONEDNN|MALLOC)_\w+|LD_PRELOAD|GLIBC_TUNABLES"
)
_NOT_RECORDED = re.compile(
    r"XLA_FLAGS$|XLA_BENCH_|TF_(VAR|CLI)_|.*(TOKEN|SECRET|PASSW|KEY|CREDENTIAL|AUTH|URL|WEBHOOK)"
)
_COMPILE_CACHES = ("--xla_gpu_kernel_cache_file=", "--xla_gpu_per_fusion_autotune_cache_dir=")


def flags_in_force(runtime: Runtime) -> list[str]:
    """XLA_FLAGS and then the job's own. Where a flag repeats, XLA takes the last."""
    inherited = runtime.environment.get("XLA_FLAGS", os.environ.get("XLA_FLAGS", ""))
    return [*split_flags(inherited, "XLA_FLAGS"), *runtime.xla_flags]


def child_environment(runtime: Runtime) -> dict[str, str]:
    environment = CHILD_DEFAULTS | variables_of(runtime)
    environment["XLA_FLAGS"] = " ".join(map(_quoted, flags_in_force(runtime)))
    return environment


def recorded_environment(runtime: Runtime) -> dict[str, str]:
    """Those that the user set for this job, and the inherited ones that can change a timing."""
    variables = variables_of(runtime)
    relevant = (name for name in sorted(variables) if name in runtime.environment or _TUNING.fullmatch(name))
    names = (name for name in relevant if not _NOT_RECORDED.match(name.upper()))
    return {name: variables[name].encode(errors="replace").decode() for name in names}


def setup_of(job: Job, device_count: int, **found: Any) -> "Setup":
    """`found` is what only the engine can tell."""
    from xla_bench.engines.arguments import real_argument_source
    from xla_bench.results.model import Setup

    runtime, arguments = job.runtime, job.arguments
    generator = "the runner's " if runtime.engine == "hlo_runner" else ""
    source = real_argument_source(job) or f"{generator}{arguments.mode_or_default}, seed {arguments.seed}"
    return Setup(
        engine=runtime.engine,
        device_count=device_count,
        xla_flags=flags_in_force(runtime),
        environment=recorded_environment(runtime),
        launcher=list(runtime.launcher),
        arguments=None if job.compile_only else source,
        target=job.target.name if job.target else None,
        cold_cache=job.cold_cache,
        **found,
    )


def cache_warnings(runtime: Runtime) -> list["Notice"]:
    from xla_bench.results.model import Notice

    caches = [flag for flag in flags_in_force(runtime) if flag.startswith(_COMPILE_CACHES) and not flag.endswith("=")]
    message = "lets XLA reuse earlier work, so the compile time may be too low. Drop it to time a cold compile."
    return [Notice(code="compile_cache", message=f"{flag.partition('=')[0]} {message}") for flag in caches]


def variables_of(runtime: Runtime) -> dict[str, str]:
    variables = {**os.environ, **runtime.environment}
    if runtime.devices is not None:
        from xla_bench.devices.visibility import selection_variables

        variables |= selection_variables(runtime.devices, runtime.backend, variables)
    return compiler_environment(variables) if runtime.compiles_for_tpu else variables


def _quoted(flag: str) -> str:
    """As XLA's own parser of XLA_FLAGS wants it."""
    name, equals, value = flag.partition("=")
    if not re.search(r"""[\s'"]""", value):
        return flag
    return name + equals + '"' + re.sub(r'["\\]', r"\\\g<0>", value) + '"'
