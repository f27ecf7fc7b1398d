"""What `bisect` searches through: jax releases, or XLA commits."""

import contextlib
import dataclasses
import shlex
from collections.abc import Callable, Mapping

from packaging.version import Version

from xla_bench.engines.resolve import install_jax
from xla_bench.installs.jax_releases import UnavailableRelease, releases_between
from xla_bench.jobs.job import Job, Progress, Runtime
from xla_bench.system.errors import InputError
from xla_bench.toolchain.bazel_command import BuildOptions
from xla_bench.toolchain.bazel_run import BuildFailed
from xla_bench.toolchain.build import build_ref
from xla_bench.toolchain.configuration import require_configuration
from xla_bench.toolchain.sources import commits_between

# The candidate is at fault, not the network or the disk.
UNUSABLE = (UnavailableRelease, BuildFailed)


@dataclasses.dataclass(frozen=True)
class Candidates:
    project: str  # jax or XLA
    names: list[str]  # from the good end to the bad
    runtime_for: Callable[[str], Runtime]  # installs or builds it; may raise one of UNUSABLE
    flag_for: Callable[[str, str], str]  # given "base_", "head_" or "" and a name, the shell word that selects it
    subjects: Mapping[str, str] = dataclasses.field(default_factory=dict)


def jax_releases(good: str, bad: str, job: Job, progress: Progress) -> Candidates:
    progress("listing jax's releases")
    names = _at_least_two(releases_between(good, bad))

    def runtime_for(name: str) -> Runtime:
        newest = None
        with contextlib.suppress(UnavailableRelease):
            newest = install_jax(job, max(names, key=Version), progress)
        return dataclasses.replace(job.runtime, python=install_jax(job, name, progress, beside=newest))

    return Candidates("jax", names, runtime_for, lambda side, name: f"--{side}jax={name}")


def xla_commits(
    good: str, bad: str, runtime: Runtime, options: BuildOptions, progress: Progress, warn: Progress
) -> Candidates:
    configuration = require_configuration()
    progress("listing XLA's commits")
    commits = commits_between(configuration.repository, good, bad, warn)

    def runtime_for(name: str) -> Runtime:
        build = build_ref(configuration, name, progress, warn, options)
        if options.plugin:
            return dataclasses.replace(runtime, pjrt_plugin=build.path)
        return dataclasses.replace(runtime, engine="hlo_runner", hlo_runner=build.path)

    def flag_for(side: str, name: str) -> str:
        build = ["xla-bench", "build", *["--plugin"] * options.plugin, f"--xla_ref={name}"]
        return f'--{side}{"pjrt_plugin" if options.plugin else "hlo_runner"}="$({shlex.join(build)})"'

    return Candidates("XLA", _at_least_two(list(commits)), runtime_for, flag_for, commits)


def _at_least_two(names: list[str]) -> list[str]:
    if len(names) < 2:
        raise InputError(f"the good and the bad end are both {names[0]}.", "Name two that differ.")
    return names
