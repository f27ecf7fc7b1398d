"""Finds the host's C++ compilers and their versions."""

import dataclasses
import re
import shutil
from pathlib import Path

from xla_bench.system.processes import capture, programs_on_path
from xla_bench.toolchain.diagnostics import Diagnostics

# The oldest clang that XLA's CUDA rules know, and the oldest gcc with a whole C++17 library.
OLDEST_SUPPORTED = {"clang": 14, "gcc": 9}
_VERSION_MACROS = {"clang": "__clang_major__", "gcc": "__GNUC__"}


@dataclasses.dataclass(frozen=True)
class Compiler:
    kind: str  # clang or gcc
    path: str
    major_version: int | None  # None if it is not a working compiler of that kind

    def __str__(self) -> str:
        return f"{self.kind} {self.major_version or 'of unknown version'} at {self.path}"


def find_compiler(kind: str, path: str | None = None) -> Compiler | None:
    """The one at `path`; or else "clang" or "gcc" on PATH, or the newest numbered one such as clang-18."""
    found = shutil.which(str(Path(path).expanduser())) if path else shutil.which(kind) or _newest_numbered(kind)
    if not found:
        return None
    # A compiler finds its system headers from its real place.
    real = str(Path(found).resolve())
    if Path(real).name == "ccache":
        return _behind_ccache(kind, Path(found))
    done = capture(real, "-E", "-P", "-", stdin=_VERSION_MACROS[kind])
    words = done.stdout.split()
    is_number = not done.failure and words and words[-1].isdecimal()
    return Compiler(kind, real, int(words[-1]) if is_number else None)


def require_compiler(kind: str, path: str | None, checks: Diagnostics) -> Compiler | None:
    """The compiler, if it can build XLA. If not, `checks` says why."""
    compiler = find_compiler(kind, path)
    remedy = f"Install {kind} {OLDEST_SUPPORTED[kind]} or later, or name one with --{kind}_path=PATH."
    if compiler is None:
        checks.error(f"--{kind}_path: {path} is not a program." if path else f"{kind} is not on PATH.", remedy)
    elif compiler.major_version is None:
        checks.error(f"{compiler.path} is not a working {kind}.", remedy)
    elif compiler.major_version < OLDEST_SUPPORTED[kind]:
        checks.error(f"{compiler} is too old for XLA.", remedy)
    elif error := _cannot_compile_cpp17(compiler):
        checks.error(
            f"{compiler} cannot compile C++17: {error}",
            "Install the C++ compiler and its standard library (on Debian and Ubuntu: apt-get install g++).",
        )
    else:
        return compiler
    return None


def _cannot_compile_cpp17(compiler: Compiler) -> str | None:
    done = capture(compiler.path, "-x", "c++", "-std=c++17", "-fsyntax-only", "-", stdin="#include <optional>\n")
    return done.failure and next((line[:300] for line in done.stderr.splitlines() if "error" in line), done.failure)


def _newest_numbered(kind: str) -> Path | None:
    numbered = [path for path in programs_on_path(f"{kind}-*") if re.fullmatch(rf"{kind}-\d+", path.name)]
    return max(numbered, key=lambda path: int(path.name.rpartition("-")[2]), default=None)


def _behind_ccache(kind: str, link: Path) -> Compiler | None:
    real = next((path for path in programs_on_path(link.name) if path.resolve().name != "ccache"), None)
    return find_compiler(kind, str(real)) if real else None
