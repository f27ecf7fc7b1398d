"""What the worker imports: jax, and with `--import` the user's own Python modules, which register custom calls."""

from __future__ import annotations

import importlib
import os
import runpy
import sys
import traceback
from pathlib import Path
from types import ModuleType

from .failure import Failure


def import_session() -> ModuleType:
    """It loads jax. Where etils is installed, jax spends a tenth of that time on it, and needs it only for URLs."""
    has_url = any(name.startswith("JAX_") and "://" in value for name, value in os.environ.items())
    if has_url or "etils" in sys.modules:
        return importlib.import_module(".session", __package__)
    sys.modules["etils"] = None  # type: ignore[assignment]
    try:
        return importlib.import_module(".session", __package__)
    finally:
        del sys.modules["etils"]


def import_modules(names: list[str]) -> None:
    if names:
        # These come last, so that nothing in them can stand in for jax.
        sys.path += [str(Path.cwd()), *filter(None, os.environ.get("PYTHONPATH", "").split(os.pathsep))]
    for name in names:
        try:
            if name.endswith(".py"):
                # The module's globals own the handlers that it registers, so they must stay alive.
                _kept_alive.append(runpy.run_path(name))
            else:
                importlib.import_module(name)
        except Exception as error:
            traceback.print_exc()
            raise Failure(
                "input",
                f"--import={name} failed: {type(error).__name__}: {error}",
                f"Name a .py file, or a module that {sys.executable} can import.",
            ) from None


_kept_alive: list[object] = []
