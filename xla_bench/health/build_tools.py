"""What a build of XLA needs. Running modules needs none of it, so nothing here is an error."""

import re
import shutil
from collections.abc import Iterator

from xla_bench.devices.cpu import usable_cores
from xla_bench.devices.memory import total_memory
from xla_bench.health.model import Finding, Software, warning
from xla_bench.system.errors import XlaBenchError
from xla_bench.system.processes import capture
from xla_bench.system.units import format_bytes
from xla_bench.toolchain import bazel, bazel_command
from xla_bench.toolchain.build import current_runner
from xla_bench.toolchain.compilers import OLDEST_SUPPORTED, find_compiler
from xla_bench.toolchain.configuration import Configuration, saved_configuration
from xla_bench.toolchain.rocm import find_rocm
from xla_bench.toolchain.sources import PINNED_BAZEL_VERSION


def check_build_tools() -> Iterator[Software | Finding]:
    configuration = None
    try:
        if configuration := saved_configuration():
            yield from _runner(configuration)
    except XlaBenchError as problem:
        yield warning("configuration", problem.cause, problem.remedy)
    yield from _bazel(configuration)
    yield from _compilers()
    if rocm := find_rocm():
        yield Software(name="rocm", version=rocm.version, path=str(rocm.path))
    for name in ("nvcc", "git"):
        if path := shutil.which(name):
            version = re.search(r"\d+\.\d+\.\d+", capture(path, "--version").stdout)
            yield Software(name=name, version=version.group() if version else None, path=path)
    if not shutil.which("git"):
        yield warning("no_git", "git is not on PATH, and a build needs it.", "Install the package git.")
    yield from _build_resources(configuration.backend if configuration else "cpu")


def _runner(configuration: Configuration) -> Iterator[Software | Finding]:
    runner = current_runner(configuration)
    if not runner:
        yield warning("not_built", f"XLA is configured for {configuration.backend}, but not built.", "xla-bench build")
        return
    yield Software(name="hlo_runner_main", version=runner.build.label, path=str(runner.build.path))
    if runner.change:
        yield warning("stale_build", f"since the runner was built, {runner.change}.", "xla-bench build")


def _bazel(configuration: Configuration | None) -> Iterator[Software | Finding]:
    for found in bazel.installed_bazels():
        yield Software(name="bazel" if found.version else "bazelisk", version=found.version, path=found.path)
    checkout = configuration.checkout if configuration else None
    wanted = bazel.pinned_version(checkout) if checkout else PINNED_BAZEL_VERSION
    if not bazel.find_bazel(wanted):
        yield warning(
            "no_bazel",
            f"XLA builds with Bazel{f' {wanted}' if wanted else ''}, which is not on PATH.",
            "With a network, xla-bench build downloads it. Without one, install it first.",
        )


def _compilers() -> Iterator[Software | Finding]:
    compilers = [compiler for kind in OLDEST_SUPPORTED if (compiler := find_compiler(kind))]
    for compiler in compilers:
        version = str(compiler.major_version) if compiler.major_version else None
        yield Software(name=compiler.kind, version=version, path=compiler.path)
    if not any((compiler.major_version or 0) >= OLDEST_SUPPORTED[compiler.kind] for compiler in compilers):
        wanted = " or ".join(f"{kind} {version}" for kind, version in OLDEST_SUPPORTED.items())
        yield warning(
            "no_compiler",
            f"PATH has no C++ compiler that can build XLA: {', '.join(map(str, compilers)) or 'none at all'}.",
            f"Install at least {wanted}.",
        )


def _build_resources(backend: str) -> Iterator[Finding]:
    shortages: list[str] = []
    try:
        bazel_output = bazel_command.output_root([], [])
        bazel_command.check_disk(bazel_output, backend, bazel_command.DEFAULT_MIN_FREE_BYTES, shortages.append)
    except XlaBenchError as problem:
        shortages.append(str(problem))
    for shortage in shortages:
        seen, remedy, *_ = shortage.split("\n  ")
        yield warning("low_disk", seen, remedy)
    cores, memory = usable_cores(), total_memory()
    if (jobs := bazel_command.fitting_jobs(cores, memory)) < cores / 2:
        yield warning(
            "build_memory",
            f"{format_bytes(memory)} of memory lets a build use only {jobs} of {cores:g} cores.",
            "Build on a machine with more memory, or share a cache with one through --remote_cache.",
        )
