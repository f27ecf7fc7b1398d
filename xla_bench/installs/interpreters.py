"""Finds an installed Python. uv's own search stops at a pyenv shim whose version is not selected."""

from __future__ import annotations

import functools
import os
import re
import sys
from pathlib import Path

from xla_bench.system.processes import capture, programs_on_path

# In the order to try them. jax 0.4.30 has wheels up to 3.12, and jax 0.11 from 3.12 on.
PYTHON_VERSIONS = ("3.12", "3.13", "3.14", "3.11", "3.15")


@functools.lru_cache
def installed_python(version: str) -> Path | None:
    if version == "{}.{}".format(*sys.version_info):
        return Path(sys.executable)
    name = f"python{version}"
    candidates = [*programs_on_path(name), *(folder / name for folder in _pyenv_folders() if (folder / name).exists())]
    return next((each for each in candidates if not capture(each, "-I", "-S", "-c", "", cwd="/").failure), None)


def path_with_shims_last() -> str:
    """A PATH on which uv finds any Python that pyenv has, before it reaches a shim."""
    shims = [folder for folder in os.get_exec_path() if Path(folder).name == "shims"]
    others = [folder for folder in os.get_exec_path() if folder not in shims]
    return os.pathsep.join([*others, *map(str, _pyenv_folders()), *shims])


def _pyenv_folders() -> list[Path]:
    """The newest version first."""
    folders = Path(os.environ.get("PYENV_ROOT") or "~/.pyenv").expanduser().glob("versions/3.*/bin")
    return sorted(folders, key=lambda folder: [*map(int, re.findall(r"\d+", folder.parent.name))], reverse=True)
