"""Finds or downloads the Bazel release that a checkout pins."""

import dataclasses
import fnmatch
import os
import platform
import re
import shutil
from collections.abc import Callable, Iterator
from pathlib import Path

from xla_bench.system.errors import InputError, XlaBenchError
from xla_bench.system.files import replacing
from xla_bench.system.paths import cache_folder
from xla_bench.system.processes import capture, programs_on_path
from xla_bench.system.redaction import shown_url
from xla_bench.toolchain.bazelrc import read_text

_RELEASES_URL = "https://github.com/bazelbuild/bazel/releases/download"
_VERSION_SECONDS = 60
_MAX_BYTES = 1_000_000_000
# `bazel run` and its launcher set these for us, and they would mislead the rules of the build that we start.
_LAUNCHER_VARIABLES = re.compile(
    r"PYTHON(PATH|SAFEPATH|HOME)|RUNFILES_\w+|\w+_RUNFILES|BUILD_(WORKSPACE_DIRECTORY|WORKING_DIRECTORY|EXECROOT|ID)"
    r"|BAZEL_REAL|BAZELISK_SKIP_WRAPPER"
)


@dataclasses.dataclass(frozen=True)
class Bazel:
    path: str
    version: str | None  # None for Bazelisk, which becomes whichever release a workspace pins
    startup_flags: tuple[str, ...] = ()
    java_home: str | None = None

    def environment(self) -> dict[str, str]:
        return outside_bazel() | ({"JAVA_HOME": self.java_home} if self.java_home else {})


def outside_bazel() -> dict[str, str]:
    """Our environment, as it would be had Bazel not started us."""
    return {name: value for name, value in os.environ.items() if not _LAUNCHER_VARIABLES.fullmatch(name)}


def pinned_version(checkout: Path) -> str | None:
    lines = (line.strip() for line in read_text(checkout / ".bazelversion").splitlines())
    return os.environ.get("USE_BAZEL_VERSION") or next((line for line in lines if line and line[0] != "#"), None)


def installed_bazels(workspace: Path | None = None) -> Iterator[Bazel]:
    """The working Bazels on PATH, in its order. Uses no network."""
    paths: dict[Path, Path] = {}
    for path in programs_on_path("bazel", "bazelisk", "bazel-[0-9]*"):
        paths.setdefault(path.resolve(), path)
    return filter(None, (_identify(path, workspace) for path in paths.values()))


def named_bazel(path: str, workspace: Path) -> Bazel:
    found = shutil.which(path)
    if bazel := found and _identify(Path(found).absolute(), workspace):
        return bazel
    raise InputError(f"--bazel: {path} is not a working Bazel.", "Name Bazel or Bazelisk, or leave the flag out.")


def find_bazel(version: str | None, workspace: Path | None = None) -> Bazel | None:
    """An installed or downloaded Bazel of that release, or Bazelisk."""
    if version and download_path(version).is_file():
        return Bazel(str(download_path(version)), version)
    return next((bazel for bazel in installed_bazels(workspace) if is_release(bazel, version)), None)


def is_release(bazel: Bazel, version: str | None) -> bool:
    return not version or not bazel.version or fnmatch.fnmatch(bazel.version, re.sub(r"x$|^latest$", "*", version))


def download_path(version: str) -> Path:
    machine = {"aarch64": "arm64", "amd64": "x86_64"}.get(platform.machine(), platform.machine())
    return (
        cache_folder() / "bazel" / f"bazel-{re.sub(r'[^0-9a-z.]', '_', version)}-{platform.system().lower()}-{machine}"
    )


def download_bazel(version: str | None, report: Callable[[str], None]) -> Bazel:
    from xla_bench.system.http import download  # configure.py imports this file, and has no urllib3

    others = ", ".join(f"{bazel.version} at {bazel.path}" for bazel in installed_bazels())
    lack = f"the checkout needs Bazel {version or 'of any release'}, and PATH has {others or 'none'}"
    remedy = "Install Bazelisk (https://github.com/bazelbuild/bazelisk), or name a Bazel with --bazel=PATH."
    if not version or not re.fullmatch(r"\d+\.\d+\.\d+(rc\d+)?", version):
        raise XlaBenchError(f"{lack}.", remedy)
    path = download_path(version)
    url = f"{(os.environ.get('BAZELISK_BASE_URL') or _RELEASES_URL).rstrip('/')}/{version}/{path.name}"
    report(f"downloading Bazel {version}")
    with replacing(path) as scratch:
        try:
            download(f"{url}.sha256", scratch, _MAX_BYTES)
            expected = scratch.read_text(errors="replace")[:64]
            actual = download(url, scratch, _MAX_BYTES)
        except XlaBenchError as error:
            raise XlaBenchError(f"{lack}; {error.cause}", remedy) from None
        if actual != expected:
            raise XlaBenchError(f"{shown_url(url)} does not match its checksum.", f"Try again. Or: {remedy}")
        scratch.chmod(0o755)
    return Bazel(str(path), version)


def _identify(path: Path, workspace: Path | None) -> Bazel | None:
    real, bazel = path.resolve(), Bazel(str(path), None)
    if "bazelisk" in str(real).lower().rpartition("/")[2] or _is_bazelisk_binary(real):
        return bazel
    prefix = real.parent.parent
    if (prefix / "bin/bazel-real").is_file() and (prefix / "share/bazel/install").is_dir():
        # conda's script splits arguments at spaces, and its Bazel runs only from where it was unpacked.
        installs = [f"--install_base={jar.parent}" for jar in prefix.glob("share/bazel/install/*/A-server.jar")]
        java = str(prefix / "lib/jvm") if (prefix / "lib/jvm").is_dir() else None
        bazel = Bazel(str(prefix / "bin/bazel-real"), None, tuple(installs[:1]), java)
    folder = workspace if workspace and workspace.is_dir() else None
    done = capture(bazel.path, "--version", cwd=folder, env=bazel.environment(), timeout=_VERSION_SECONDS)
    version = re.search(r"^bazel (\d+\.\d+\.\d+(?:rc\d+)?)", done.stdout, re.MULTILINE)
    return dataclasses.replace(bazel, version=version[1]) if version else None


def _is_bazelisk_binary(path: Path) -> bool:
    """It is often installed under the name `bazel`, and asking its version would start a download."""
    try:
        return path.stat().st_size < 20 << 20 and b"bazelbuild/bazelisk/core" in path.read_bytes()
    except OSError:
        return False
