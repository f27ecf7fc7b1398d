"""A runner binary: which build it is, which backend it is for, and which flags it has."""

import dataclasses
import functools
import hashlib
import re
import shutil
import tempfile
from pathlib import Path

from xla_bench.devices.gpus import find_accelerators
from xla_bench.engines.child import Child
from xla_bench.engines.environment import child_environment
from xla_bench.engines.failures import JobFailed
from xla_bench.engines.hlo_runner.runfiles import with_own_runfiles
from xla_bench.engines.watchdog import Watchdog
from xla_bench.jobs.job import Runtime
from xla_bench.results.enums import ErrorKind
from xla_bench.system.errors import InputError
from xla_bench.toolchain import build_cache

_FLAG_IN_HELP = re.compile(r"^[ \t]*--(\w+)", re.MULTILINE)
_flags_by_file: dict[tuple[object, ...], frozenset[str]] = {}


@dataclasses.dataclass(frozen=True)
class Binary:
    label: str
    versions: dict[str, str]
    backend: str | None  # what it was built for, if we built it


def find_runner(name: str, must_exist: bool = True) -> Path:
    """From a path, a program on PATH or a cached build's id. Inside a launcher's container it need not exist here."""
    path = Path(name).expanduser()
    if found := shutil.which(path.absolute()) or shutil.which(name):
        return Path(found).absolute()
    if build := re.fullmatch(r"[0-9a-f]{12}", name) and build_cache.find_build(name):
        if build.plugin:
            raise InputError(f"--hlo_runner: build {name} is a plugin.", f"Write --pjrt_plugin={name}")
        return build.path
    if not must_exist:
        return path
    raise InputError(
        f"--hlo_runner: {name} {'is not an executable file' if path.exists() else 'does not exist'}.",
        "Name XLA's hlo_runner_main, or an id from: xla-bench build --list",
    )


def identify(path: Path, option: str = "hlo_runner") -> Binary:
    """Also serves for a PJRT plugin. `option` is the one that named the file."""
    if build := build_cache.build_of(path):
        build.mark_used()
        versions = {option: build.id, **({"xla": build.commit} if build.commit else {})}
        return Binary(build.label, versions, build.backend)
    return Binary(str(path), {option: _digest(*_stamp(path))} if path.is_file() else {}, None)


def host_gpu_backend() -> str | None:
    return next((device.backend for device in find_accelerators() if device.backend in ("cuda", "rocm")), None)


def backend_for(binary: Binary, asked: str) -> str:
    """Every runner has the host's platform, and at most one other."""
    if asked == "auto":
        here = None if binary.backend == "cpu" else host_gpu_backend()
        return here if here and binary.backend in (None, here) else "cpu"
    if asked == "tpu":
        raise InputError("hlo_runner_main cannot run on a TPU.", "Use --engine=embedded.")
    if asked != "cpu" and binary.backend not in (None, asked):
        raise InputError(
            f"{binary.label} is for {binary.backend}, so it cannot run on {asked}.",
            f"Run `xla-bench configure --backend={asked.upper()}` and build again, or use --engine=embedded.",
        )
    # The runner knows only "gpu", and the result would bear the wrong backend's name.
    if asked != "cpu" and host_gpu_backend() not in (None, asked):
        raise InputError(f"this host's GPUs are for {host_gpu_backend()}, not {asked}.", "Correct --backend.")
    return asked


def flags_of(path: Path, runtime: Runtime, watchdog: Watchdog) -> frozenset[str]:
    """The runner takes a flag that it lacks for a module's name, so it must be asked first."""
    key = _stamp(path) if path.is_file() else (path, runtime.launcher)
    if key not in _flags_by_file:
        # A profiler would record the question too, so the launcher is used only if the runner cannot do without.
        launchers = [*([()] if path.is_file() else []), *([runtime.launcher] if runtime.launcher else [])]
        text, environment = "", with_own_runfiles(child_environment(runtime), path) | {"XLA_FLAGS": ""}
        for launcher in launchers:
            text = _help_text([*launcher, str(path), "--help"], environment, watchdog)
            if "num_repeats" in (flags := frozenset(_FLAG_IN_HELP.findall(text))):
                _flags_by_file[key] = flags
                break
        else:
            last_line = text.strip().rpartition("\n")[2][:500] or "it printed nothing"
            raise JobFailed(
                ErrorKind.SETUP,
                f"{path} does not answer --help as hlo_runner_main does: {last_line}",
                "Name that program, where Bazel or `xla-bench build` put it: a copy of the file alone may not start.",
            )
    return _flags_by_file[key]


def _help_text(command: list[str], environment: dict[str, str], watchdog: Watchdog) -> str:
    with tempfile.TemporaryDirectory(prefix="xla-bench-") as scratch:
        log, limit = Path(scratch, "help.txt"), Watchdog(max(watchdog.seconds_left(), 1))
        with Child(command, environment, log, limit) as child:
            try:
                child.wait()
            except JobFailed:
                cause = f"the time limit passed before {command[-2]} answered --help."
                raise JobFailed(
                    ErrorKind.TIMEOUT, cause, "Check that it starts, or allow more with --timeout."
                ) from None
        return log.read_text(errors="replace").partition("\n")[2]


def _stamp(path: Path) -> tuple[Path, int, int]:
    status = path.stat()
    return path, status.st_size, status.st_mtime_ns


@functools.cache
def _digest(path: Path, *_stamp: int) -> str:
    try:
        with path.open("rb") as stream:
            return "sha256:" + hashlib.file_digest(stream, "sha256").hexdigest()[:12]
    except OSError:
        return "unreadable"
