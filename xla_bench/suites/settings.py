"""What a suite can say of a job, in [defaults], in a [[benchmark]] or in a cell of a matrix."""

import dataclasses
import os
import re
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from xla_bench.devices.targets import TARGET_NAMES, find_target
from xla_bench.installs.jax_releases import resolve_release
from xla_bench.jobs.choices import ARGUMENT_MODES, BACKENDS, DEFAULT_TIME_BUDGET, DEFAULT_TIMEOUT
from xla_bench.suites import values

DEFAULT_PROCESSES = 5

Layer = Mapping[str, Any]  # some of the fields of Settings


@dataclasses.dataclass(frozen=True)
class Settings:
    backend: str = "auto"
    engine: str | None = None
    python: str | None = None  # a version such as 3.12, or a path
    jax: str | None = None
    plugin: str | None = None
    launcher: tuple[str, ...] = ()
    hlo_runner: str | None = None
    xla_flags: tuple[str, ...] = ()
    environment: Mapping[str, str] = dataclasses.field(default_factory=dict)
    target: str | None = None
    imports: tuple[str, ...] = ()

    devices: int | None = None
    device_kind: str | None = None
    optional: bool = False
    num_replicas: int | None = None
    num_partitions: int | None = None
    run_xla_backend_only: bool | None = None
    inputs: str | None = None
    hlo_argument_mode: str | None = None
    random_seed: int = 0

    timeout: float = DEFAULT_TIMEOUT
    num_repeats: int | None = None
    time_budget: float = DEFAULT_TIME_BUDGET
    processes: int = DEFAULT_PROCESSES
    profile: bool = True

    tags: tuple[str, ...] = ()
    threshold: Mapping[str, float] = dataclasses.field(default_factory=dict)
    budget: Mapping[str, float] = dataclasses.field(default_factory=dict)
    runs_on: tuple[str, ...] = ()
    container: str | None = None

    @property
    def uses_runner(self) -> bool:
        return not self.target and (self.engine == "hlo_runner" if self.engine else bool(self.hlo_runner))


KEYS = tuple(field.name for field in dataclasses.fields(Settings))
# A later layer adds to these, and replaces the others.
ADDED = ("xla_flags", "environment", "imports", "tags", "threshold", "budget")


def stacked(*layers: Layer) -> Settings:
    fields: dict[str, Any] = {}
    for layer in layers:
        for key, value in layer.items():
            if key in ADDED and key in fields:
                value = fields[key] | value if isinstance(value, dict) else fields[key] + value
            fields[key] = value
    return Settings(**fields)


def read_setting(key: str, value: object, folder: Path) -> Any:
    """Paths are relative to `folder`."""
    if key in _WITH_PATHS:
        return _WITH_PATHS[key](value, folder)
    return _READERS[key](value)


def is_python_version(python: str) -> bool:
    return bool(re.fullmatch(r"3\.\d+", python))


def _python(value: object, folder: Path) -> str:
    python = values.word(value)
    if re.fullmatch(r"[\d.]+", python) and not is_python_version(python):
        raise ValueError(f'{python!r} is not a Python version such as "3.12", or the path of an interpreter.')
    return _path_or_name(python, folder)


def _jax(value: object, folder: Path) -> str:
    jax = values.word(value)
    if jax.lower() in ("latest", "nightly"):
        return jax.lower()
    if "/" in jax or (not jax[0].isdigit() and (folder / jax).is_dir()):
        return _path(jax, folder)
    return resolve_release(jax)


def _plugin(value: object) -> str:
    plugin = values.word(value).lower().replace(" ", "")
    if not re.fullmatch(r"(cuda|rocm)\d+(==\d[\w.+]*)?", plugin):
        raise ValueError(f'{plugin!r} is not a plugin such as "cuda12", "cuda13", "rocm7" or "rocm7==0.11.0".')
    return plugin


def _target(value: object, folder: Path) -> str:
    name = values.word(value)
    target = name.lower() if name.lower() in TARGET_NAMES else _path_or_name(name, folder)
    find_target(target)
    return target


def _inputs(value: object, folder: Path) -> str:
    if not Path(path := _path(values.word(value), folder)).is_file():
        raise ValueError(f"{path} is not a file. Paths are relative to the suite file.")
    return path


def _imports(value: object, folder: Path) -> tuple[str, ...]:
    return tuple(_path(name, folder) if name.endswith(".py") else name for name in values.words(value))


def _path_or_name(value: object, folder: Path) -> str:
    name = values.word(value)
    return _path(name, folder) if "/" in name or (folder / name).exists() else name


def _path(name: str, folder: Path) -> str:
    return str((folder / os.path.expanduser(name)).absolute())  # noqa: PTH111 (pathlib's raises for an unknown user)


_WITH_PATHS: dict[str, Callable[[object, Path], object]] = {
    "python": _python,
    "jax": _jax,
    "hlo_runner": _path_or_name,
    "target": _target,
    "inputs": _inputs,
    "imports": _imports,
}
_READERS: dict[str, Callable[[object], object]] = {
    "backend": values.one_of(*BACKENDS),
    "engine": values.one_of("embedded", "hlo_runner"),
    "plugin": _plugin,
    "launcher": values.command,
    "xla_flags": values.flags,
    "environment": values.variables,
    "hlo_argument_mode": values.one_of(*ARGUMENT_MODES),
    "random_seed": values.integer(0),
    "threshold": values.thresholds,
    "budget": values.budgets,
    **dict.fromkeys(("devices", "num_replicas", "num_partitions", "num_repeats", "processes"), values.integer(1)),
    **dict.fromkeys(("optional", "run_xla_backend_only", "profile"), values.boolean),
    **dict.fromkeys(("timeout", "time_budget"), values.seconds),
    **dict.fromkeys(("device_kind", "container"), values.word),
    **dict.fromkeys(("tags", "runs_on"), values.words),
}
