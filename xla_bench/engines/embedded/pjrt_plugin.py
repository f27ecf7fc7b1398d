"""The command's side of --pjrt_plugin: finding the library, and recording which build it is."""

import re
from pathlib import Path

import msgspec

from xla_bench.engines.hlo_runner.binary import identify
from xla_bench.results.model import Setup
from xla_bench.system.errors import InputError
from xla_bench.toolchain import build_cache


def find_plugin(name: Path) -> Path:
    """From a path or a cached build's id. Links are followed, since its runfiles lie beside the real file."""
    path = name.expanduser()
    if path.is_file():
        return path.resolve()
    if build := re.fullmatch(r"[0-9a-f]{12}", str(name)) and build_cache.find_build(str(name)):
        if not build.plugin:
            raise InputError(f"--pjrt_plugin: build {name} is a runner.", f"Write --hlo_runner={name}")
        return build.path
    raise InputError(
        f"--pjrt_plugin: {name} {'is not a file' if path.exists() else 'does not exist'}.",
        "Name the library that `xla-bench build --plugin` prints, or an id from: xla-bench build --list",
    )


def with_plugin(setup: Setup, path: Path) -> Setup:
    binary = identify(path, "pjrt_plugin")
    label = binary.label if binary.backend else f"plugin {binary.label}"
    return msgspec.structs.replace(setup, build=label, versions=setup.versions | binary.versions)
