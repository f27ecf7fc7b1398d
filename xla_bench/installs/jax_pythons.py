"""The Pythons that this machine has. uv's own search stops at a pyenv shim whose version is not selected."""

import functools
import os
import sys
from collections.abc import Iterator
from pathlib import Path

from xla_bench.system.processes import capture

# In the order to try them. jax 0.4.30 has wheels up to 3.12, and jax 0.11 from 3.12 on.
PYTHON_VERSIONS = ("3.12", "3.13", "3.14", "3.11", "3.15")


@functools.cache
def installed_python(version: str) -> Path | None:
    if version == "{}.{}".format(*sys.version_info):
        return Path(sys.executable)
    return next(filter(_starts, _candidates(version)), None)


def _candidates(version: str) -> Iterator[Path]:
    name = f"python{version}"
    yield from (Path(folder).absolute() / name for folder in os.get_exec_path())
    pyenv = Path(os.environ.get("PYENV_ROOT") or "~/.pyenv").expanduser()
    yield from sorted(pyenv.glob(f"versions/{version}.*/bin/{name}"), reverse=True)


def _starts(python: Path) -> bool:
    return not capture(python, "-I", "-S", "-c", "", cwd="/", timeout=60).failure
