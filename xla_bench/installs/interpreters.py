"""Finds an installed Python. uv's own search stops at a pyenv shim whose version is not selected."""

import functools
import os
import sys
from pathlib import Path

from xla_bench.system.processes import capture, programs_on_path

# In the order to try them. jax 0.4.30 has wheels up to 3.12, and jax 0.11 from 3.12 on.
PYTHON_VERSIONS = ("3.12", "3.13", "3.14", "3.11", "3.15")


@functools.cache
def installed_python(version: str) -> Path | None:
    if version == "{}.{}".format(*sys.version_info):
        return Path(sys.executable)
    name, pyenv = f"python{version}", Path(os.environ.get("PYENV_ROOT") or "~/.pyenv").expanduser()
    candidates = [*programs_on_path(name), *sorted(pyenv.glob(f"versions/{version}.*/bin/{name}"), reverse=True)]
    return next((each for each in candidates if not capture(each, "-I", "-S", "-c", "", cwd="/").failure), None)
