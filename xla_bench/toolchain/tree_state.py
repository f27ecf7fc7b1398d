"""The state of a checkout: its commit, and a digest of its local changes."""

import dataclasses
import hashlib
import os
import stat
from collections.abc import Iterable, Iterator
from pathlib import Path

from xla_bench.system.git import GitError, git
from xla_bench.toolchain.bazelrc import CONFIGURED_RC

# What benchmarking and building leave in a checkout. Unless git tracks them, they are no change to the sources.
_OUTPUT_FOLDERS = ("xla-bench-out", ".git", "__pycache__")
_OUTPUT_SUFFIXES = (".hlo", ".pb", ".npz", ".log", CONFIGURED_RC, "MODULE.bazel.lock")
_LARGEST_READ = 16 << 20


@dataclasses.dataclass(frozen=True)
class TreeState:
    commit: str | None  # None outside git
    changes: str | None  # None if there are none


def tree_state(folder: Path) -> TreeState:
    try:
        top, commit = git(folder, "rev-parse", "--show-toplevel", "HEAD").rsplit("\n", 1)
        if Path(top).resolve() == folder.resolve():
            status = git(folder, "status", "--porcelain", "-z", "--no-renames", "--untracked-files=all")
            changed = [entry[3:] for entry in status.split("\0") if entry and not _is_untracked_output(entry)]
            return TreeState(commit, _digest(folder, changed, read_files=True) if changed else None)
    except GitError:
        pass
    return TreeState(None, _digest(folder, _all_files(folder), read_files=False))


def _is_untracked_output(entry: str) -> bool:
    return entry.startswith("??") and _is_output(entry[3:])


def _is_output(name: str) -> bool:
    parts = name.split("/")
    return name.endswith(_OUTPUT_SUFFIXES) or parts[0].startswith("bazel-") or any(p in _OUTPUT_FOLDERS for p in parts)


def _all_files(folder: Path) -> Iterator[str]:
    for parent, folders, files in os.walk(folder):
        prefix = "" if parent == str(folder) else f"{os.path.relpath(parent, folder)}/"
        folders[:] = [name for name in folders if not _is_output(f"{prefix}{name}/")]
        yield from (prefix + name for name in files if not _is_output(prefix + name))


def _digest(folder: Path, names: Iterable[str], read_files: bool) -> str:
    total = hashlib.sha256()
    for name in sorted(set(names)):
        total.update(repr((name, _fingerprint(folder / name, read_files))).encode())
    return total.hexdigest()[:12]


def _fingerprint(path: Path, read_files: bool) -> object:
    try:
        status = path.stat()
        if stat.S_ISDIR(status.st_mode):  # a submodule, a nested repository, or a link to a folder
            return path.readlink() if path.is_symlink() else tree_state(path)
        if read_files and stat.S_ISREG(status.st_mode) and status.st_size <= _LARGEST_READ:
            return status.st_mode & stat.S_IXUSR, hashlib.sha256(path.read_bytes()).digest()
        return status.st_size, status.st_mtime_ns
    except OSError:
        return "deleted"
