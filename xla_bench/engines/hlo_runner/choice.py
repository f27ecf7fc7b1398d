"""Which engine runs: the one that was asked for, or else the runner that was configured and built."""

import contextlib
import dataclasses
from collections.abc import Callable
from pathlib import Path

from xla_bench.engines.hlo_runner.binary import backend_for, find_runner, host_gpu_backend, identify
from xla_bench.jobs.job import Runtime
from xla_bench.results.model import Notice
from xla_bench.system.errors import InputError
from xla_bench.toolchain.build import CurrentRunner, current_runner
from xla_bench.toolchain.build_cache import build_of
from xla_bench.toolchain.configuration import Configuration, saved_configuration

Say = Callable[[str], None]

_HOW_TO_BUILD = "xla-bench build (or bazel run //xla_bench:build)"


def choose_engine(runtime: Runtime, engine: str | None, say: Say) -> Runtime:
    """`engine` is the user's choice, if they made one. Whatever decides it is said in one line."""
    if runtime.hlo_runner or engine == "hlo_runner":
        return _on_runner(runtime if runtime.hlo_runner else _with_built_runner(runtime, say), say)
    configuration = None if runtime.imports else saved_configuration()
    if configuration is None:
        return runtime
    if engine == "embedded":
        return _on_embedded(runtime, configuration)
    if runtime.backend not in ("auto", "cpu", configuration.backend):
        say(f"XLA is configured for {configuration.backend}, so the embedded engine runs on {runtime.backend}.")
        return runtime
    if built := _built_runner(runtime, configuration, say):
        return _on_runner(built, say)
    say(f"XLA is configured but not built, so the embedded engine runs. To build it: {_HOW_TO_BUILD}")
    return _on_embedded(runtime, configuration)


def gpu_backend(runner_name: str | None) -> str:
    """What the runner's --device_type=gpu means here."""
    built_for = identify(find_runner(runner_name, must_exist=False)).backend if runner_name else None
    configuration = None if runner_name else saved_configuration()
    known = (built_for, host_gpu_backend(), configuration and configuration.backend)
    return next((backend for backend in known if backend in ("cuda", "rocm") and backend), "cuda")


def staleness(runner: Path) -> list[Notice]:
    """For the result, if `runner` is the configured one and its checkout has moved on."""
    with contextlib.suppress(InputError):
        configuration = saved_configuration() if build_of(runner) else None
        current = current_runner(configuration) if configuration else None
        if current and current.change and current.build.path == runner:
            return [Notice(code="stale_build", message=_stale_message(current))]
    return []


def _with_built_runner(runtime: Runtime, say: Say) -> Runtime:
    configuration = saved_configuration()
    if built := configuration and _built_runner(runtime, configuration, say):
        return built
    state, steps = (
        ("configured but not built", "") if configuration else ("not configured", "xla-bench configure, then ")
    )
    raise InputError(
        f"--engine=hlo_runner has no runner: XLA is {state}.",
        f"Run {steps}{_HOW_TO_BUILD}, or name a runner with --hlo_runner=PATH.",
    )


def _built_runner(runtime: Runtime, configuration: Configuration, say: Say) -> Runtime | None:
    current = current_runner(configuration)
    if current is None:
        return None
    if current.change:
        say(f"warning: {_stale_message(current)}")
    return dataclasses.replace(runtime, hlo_runner=current.build.path)


def _stale_message(current: CurrentRunner) -> str:
    return f"{current.change} since build {current.build.id} was made. To build first: xla-bench run --build"


def _on_runner(runtime: Runtime, say: Say) -> Runtime:
    assert runtime.hlo_runner
    binary = identify(runtime.hlo_runner)
    backend = backend_for(binary, runtime.backend)
    lack = f", since this host has no {binary.backend} GPU" if runtime.backend == "auto" else ""
    why = lack if binary.backend not in (None, backend) else ""
    say(f"The hlo_runner engine runs {binary.label} on {backend}{why}.")
    return dataclasses.replace(runtime, engine="hlo_runner", backend=backend)


def _on_embedded(runtime: Runtime, configuration: Configuration) -> Runtime:
    if runtime.backend == "auto" and configuration.backend in ("cpu", host_gpu_backend()):
        return dataclasses.replace(runtime, backend=configuration.backend)
    return runtime
