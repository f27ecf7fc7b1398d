"""From a job's settings to what runs it: an interpreter, installed if need be, or a runner."""

import dataclasses
import importlib.metadata
import shutil
import sys
from pathlib import Path

from xla_bench.engines.hlo_runner.binary import find_runner
from xla_bench.engines.hlo_runner.choice import choose_engine
from xla_bench.installs import require_extra
from xla_bench.installs.jax_releases import python_for_jax
from xla_bench.jobs.job import Progress, Runtime
from xla_bench.suites.settings import Settings, is_python_version
from xla_bench.system.errors import XlaBenchError


@dataclasses.dataclass(frozen=True)
class Toolset:
    """The settings that choose the software. Many jobs share one."""

    backend: str
    uses_runner: bool
    python: str | None
    jax: str | None
    plugin: str | None
    hlo_runner: str | None
    compile_only: bool
    has_launcher: bool  # inside its container, a path need not exist on this host

    @classmethod
    def of(cls, settings: Settings, backend: str) -> "Toolset":
        return cls(
            backend,
            settings.uses_runner,
            settings.python,
            settings.jax,
            settings.plugin,
            settings.hlo_runner,
            bool(settings.target),
            bool(settings.launcher),
        )


def runtime_of(tools: Toolset, progress: Progress) -> tuple[Runtime, list[str]]:
    """With it comes a stamp that changes when its software is replaced."""
    if tools.uses_runner:
        named = find_runner(tools.hlo_runner, must_exist=not tools.has_launcher) if tools.hlo_runner else None
        runtime = choose_engine(Runtime(backend=tools.backend, hlo_runner=named), "hlo_runner", progress)
        return runtime, [file_stamp(runtime.hlo_runner or Path())]
    python = _interpreter(tools, progress)
    folders = python.parent.parent.glob("lib/python*/*-packages") if python else map(Path, sys.path)
    packages = [each for folder in folders for name in ("jax", "libtpu") for each in folder.glob(f"{name}*.dist-info")]
    return Runtime(python=python), [str(python or sys.version), *sorted({_package_stamp(each) for each in packages})]


def file_stamp(path: Path) -> str:
    try:
        status = path.stat()
    except OSError:
        return str(path)
    return f"{path} {status.st_size} {status.st_mtime_ns}"


def _package_stamp(folder: Path) -> str:
    # A wheel that was built here keeps its version when it is built again.
    return file_stamp(folder / "RECORD") if (folder / "direct_url.json").exists() else folder.name


def _interpreter(tools: Toolset, progress: Progress) -> Path | None:
    if tools.python and not is_python_version(tools.python):
        found = shutil.which(Path(tools.python, "bin", "python")) or shutil.which(tools.python)
        if tools.has_launcher and not (found and Path(tools.python).is_dir()):
            return Path(tools.python)
        if not found:
            remedy = "Name one that has jax, or its virtual environment."
            raise XlaBenchError(f"{tools.python} is not a Python interpreter.", remedy)
        return Path(found).absolute()
    if tools.python or tools.jax or tools.plugin:
        jax = tools.jax or importlib.metadata.version("jax")
        plugin = tools.plugin or ("cuda-compile" if tools.compile_only and tools.backend == "cuda" else None)
        return python_for_jax(jax, python_version=tools.python, backend=tools.backend, plugin=plugin, progress=progress)
    # Now, and not in the first job: that would change the stamp, and a cluster's node may have no network.
    if tools.backend != "cpu":
        require_extra("cuda-compile" if tools.compile_only and tools.backend == "cuda" else tools.backend)
    return None
