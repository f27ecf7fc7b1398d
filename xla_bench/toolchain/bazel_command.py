"""The command that builds the runner or the plugin, fitted to this host."""

import dataclasses
import math
import os
import re
import shutil
from collections.abc import Callable, Sequence
from pathlib import Path

from xla_bench.devices.cpu import usable_cores
from xla_bench.devices.memory import available_memory
from xla_bench.system.errors import InputError, XlaBenchError
from xla_bench.system.paths import cache_folder
from xla_bench.system.redaction import redact_words
from xla_bench.system.units import format_bytes
from xla_bench.toolchain import bazelrc
from xla_bench.toolchain.bazel import Bazel
from xla_bench.toolchain.checks import RUNNER_PACKAGE

# Estimates, not measurements: for Bazel's server, for one of XLA's larger compiles, and for a clean build.
_SERVER_BYTES = 3e9
_JOB_BYTES = 2.5e9
_FIRST_BUILD_BYTES = {"cpu": 25e9, "cuda": 60e9, "rocm": 80e9}
DEFAULT_MIN_FREE_BYTES = 10e9

_STARTUP_FLAG = re.compile(
    r"--(output_base|output_user_root|install_base|host_jvm_args|max_idle_secs|server_javabase|bazelrc"
    r"|(no)?(batch|home_rc|system_rc))(=|$)"
)
# These change how a build is done or shown, never what it makes.
_NO_EFFECT_ON_OUTPUT = re.compile(
    r"(-[jks]|--(no)?(jobs|keep_going|subcommands|verbose_\w+|disk_cache|repository_cache|distdir|remote_\w+|bes_\w+"
    r"|google_\w+|tls_\w+|credential_helper\w*|local_\w*resources|profile|announce_rc|color|curses|show_\w+|sandbox_debug"
    r"|output_base|output_user_root|install_base|host_jvm_args|max_idle_secs|server_javabase|batch))(=|$)"
)


@dataclasses.dataclass(frozen=True, kw_only=True)
class BuildOptions:
    bazel_flags: tuple[str, ...] = ()
    bazel: str | None = None
    min_free_bytes: float = DEFAULT_MIN_FREE_BYTES
    force: bool = False  # build even if the cache has this runner
    plugin: bool = False  # build the PJRT plugin in place of the runner


def output_file(backend: str, plugin: bool) -> Path:
    """Within bazel-bin. Its folder is its target's package."""
    if plugin:
        return Path(f"xla/pjrt/c/pjrt_c_api_{'cpu' if backend == 'cpu' else 'gpu'}_plugin.so")
    return Path(RUNNER_PACKAGE, "hlo_runner_main")


def checked_flags(words: Sequence[str]) -> tuple[str, ...]:
    """The user's Bazel flags, each as one word."""
    flags = bazelrc.joined(words)
    if stray := next((flag for flag in flags if not flag.startswith("-")), None):
        raise InputError(f"{stray!r} is not a Bazel flag.", "Join a flag and its value with =, as in --config=asan.")
    return tuple(re.sub(r"^-c=", "--compilation_mode=", re.sub(r"^-j=", "--jobs=", flag)) for flag in flags)


def output_flags(flags: Sequence[str]) -> list[str]:
    """The flags that can change the runner, with secrets masked."""
    return redact_words(flag for flag in flags if not _NO_EFFECT_ON_OUTPUT.match(flag))


def build_command(bazel: Bazel, output: Path, flags: Sequence[str], rc_lines: Sequence[bazelrc.RcLine]) -> list[str]:
    """Our choices come first, and only where neither the user's flags nor their rc files have made one."""
    startup = [flag for flag in flags if _STARTUP_FLAG.match(flag)]
    extra = [flag for flag in flags if flag not in startup]
    chosen = {flag.partition("=")[0] for flag in bazelrc.build_flags(rc_lines, extra)}
    ours = ["-c", "opt", "--dynamic_mode=off"]
    if not chosen & {"--jobs", "-j", "--remote_executor"}:
        ours.append(f"--jobs={fitting_jobs(usable_cores(), available_memory())}")
    if not chosen & {"--disk_cache", "--remote_cache", "--remote_executor"}:
        ours.append(f"--disk_cache={disk_cache_folder()}")
    # Tag filters drop even a target that is named, the runner needs its runfiles, and bazel-bin is the user's.
    ours += ["--build_tag_filters=", "--build_runfile_links", "--experimental_convenience_symlinks=ignore"]
    return [
        bazel.path,
        *bazel.startup_flags,
        *startup,
        "build",
        *ours,
        *extra,
        "--",
        f"//{output.parent}:{output.name}",
    ]


def fitting_jobs(cores: float, memory_bytes: int) -> int:
    return max(1, min(math.ceil(cores), int((memory_bytes - _SERVER_BYTES) / _JOB_BYTES)))


def disk_cache_folder() -> Path:
    return cache_folder() / "disk-cache"


def output_root(flags: Sequence[str], rc_lines: Sequence[bazelrc.RcLine]) -> Path:
    startup = [*bazelrc.startup_flags(rc_lines), *flags]
    chosen = bazelrc.last_value(startup, "--output_base") or bazelrc.last_value(startup, "--output_user_root")
    return Path(chosen or os.environ.get("XDG_CACHE_HOME") or "~/.cache").expanduser() / ("" if chosen else "bazel")


def check_disk(bazel_output: Path, backend: str, min_free_bytes: float, warn: Callable[[str], None]) -> None:
    remedies = {
        bazel_output: "Free some space (xla-bench build --prune), or move Bazel's output with --output_user_root=DIR.",
        cache_folder(): "Free some space (xla-bench build --prune), or point XDG_CACHE_HOME at a larger disk.",
    }
    free = {folder: _free_bytes(folder) for folder in remedies}
    for folder, remedy in remedies.items():
        if free[folder] < min_free_bytes:
            raise XlaBenchError(
                f"{folder} has {format_bytes(free[folder])} free, and a build needs {format_bytes(min_free_bytes)}.",
                f"{remedy}\nTo try anyway: --min_free_gb=0",
            )
    if min_free_bytes == DEFAULT_MIN_FREE_BYTES and free[bazel_output] < _FIRST_BUILD_BYTES[backend]:
        warn(
            f"{bazel_output} has {format_bytes(free[bazel_output])} free, and a first build of XLA for "
            f"{backend.upper()} may take {format_bytes(_FIRST_BUILD_BYTES[backend])}.\n  {remedies[bazel_output]}"
        )


def _free_bytes(folder: Path) -> int:
    folder = folder.absolute()
    return shutil.disk_usage(next(path for path in (folder, *folder.parents) if os.access(path, os.F_OK))).free
