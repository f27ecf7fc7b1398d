"""Texts that change when a file or a job's software is replaced, so that --resume measures again."""

import sys
from pathlib import Path

from xla_bench.jobs.job import Runtime


def software_stamp(runtime: Runtime) -> list[str]:
    if runtime.engine == "hlo_runner":
        return [file_stamp(runtime.hlo_runner or Path())]
    python = runtime.python
    folders = python.parent.parent.glob("lib/python*/*-packages") if python else map(Path, sys.path)
    packages = [each for folder in folders for name in ("jax", "libtpu") for each in folder.glob(f"{name}*.dist-info")]
    return [str(python or sys.version), *sorted({_package_stamp(each) for each in packages})]


def file_stamp(path: Path) -> str:
    try:
        status = path.stat()
    except OSError:
        return str(path)
    return f"{path} {status.st_size} {status.st_mtime_ns}"


def _package_stamp(folder: Path) -> str:
    # A wheel that was built here keeps its version when it is built again.
    return file_stamp(folder / "RECORD") if (folder / "direct_url.json").exists() else folder.name
