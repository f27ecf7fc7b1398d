"""The build cache: each runner or plugin with all that it needs to run, outside Bazel's output."""

import contextlib
import hashlib
import json
import os
import shutil
from collections.abc import Iterable
from pathlib import Path

import msgspec

from xla_bench.results.store import load_cached
from xla_bench.system.files import replacing, write_error, write_whole
from xla_bench.system.paths import cache_folder, cache_lock
from xla_bench.system.redaction import redact
from xla_bench.toolchain.bazel_command import BuildOptions, output_file

_RECORD = "build.json"


class Build(msgspec.Struct, frozen=True, kw_only=True):
    id: str  # a digest of everything that went into it
    backend: str
    commit: str | None
    changes: str | None  # a digest of the local changes, if there were any
    subject: str
    bazel_flags: list[str]  # the user's, of those that can change the runner
    created: float
    plugin: bool = False  # it is the PJRT plugin, and not the runner

    @property
    def folder(self) -> Path:
        return _builds_folder() / self.id

    @property
    def output(self) -> Path:
        return output_file(self.backend, self.plugin)

    @property
    def path(self) -> Path:
        # As deep as in bazel-bin, because the binary finds its libraries at ../../../_solib_*.
        return self.folder / "bin" / self.output

    @property
    def label(self) -> str:
        sources = f"XLA {self.commit[:12]}" if self.commit else "XLA outside git"
        changes = " with local changes" if self.commit and self.changes else ""
        return f"{'plugin ' * self.plugin}build {self.id} of {' '.join([sources + changes, *self.bazel_flags])}"

    def last_used(self) -> float:
        with contextlib.suppress(OSError):
            return (self.folder / _RECORD).stat().st_mtime
        return self.created

    def mark_used(self) -> None:
        with contextlib.suppress(OSError):
            os.utime(self.folder / _RECORD)

    def size(self) -> int:
        """The bytes of its files, including those that it shares with other builds."""
        with contextlib.suppress(OSError):  # it is being pruned
            statuses = (path.stat() for path in self.folder.rglob("*") if path.is_file())
            return sum({status.st_ino: status.st_size for status in statuses}.values())
        return 0


class _Selection(msgspec.Struct):
    """The last build of one configuration, and the options that made it."""

    build: str = ""
    flags: tuple[str, ...] = ()
    bazel: str | None = None
    min_free_bytes: float = BuildOptions.min_free_bytes


def find_build(build_id: str) -> Build | None:
    return _read(_builds_folder() / build_id)


def build_of(binary: Path) -> Build | None:
    """The build that a path belongs to, if it is one of ours."""
    real = binary.resolve()
    builds = filter(None, (_read(folder.parent) for folder in real.parents if folder.name == "bin"))
    return next((build for build in builds if real.match(f"bin/{build.output}")), None)


def cached_builds() -> list[Build]:
    """The most recently used first."""
    builds = filter(None, map(_read, _builds_folder().glob("[!.]*")))
    return sorted(builds, key=Build.last_used, reverse=True)


def store(build: Build, built: Path) -> None:
    """Copies the file `built` out of Bazel's output. The build appears whole or not at all."""
    with cache_lock("builds"):
        scratch = _builds_folder() / ".partial"
        try:
            shutil.rmtree(scratch, ignore_errors=True)
            copier, binary = _Copier(), scratch / "bin" / build.output
            copier.copy(built, binary)
            runfiles = built.with_name(f"{built.name}.runfiles")
            copier.copy(runfiles, Path(f"{binary}.runfiles"))
            # It lists paths inside Bazel's output; without it, a program looks in the folder itself.
            Path(f"{binary}.runfiles/MANIFEST").unlink(missing_ok=True)
            bazel_bin = built.parents[len(build.output.parts) - 1]
            for libraries in bazel_bin.glob("_solib_*"):
                # Bazel's own folder also has the libraries of every other target that was ever built.
                copier.copy(next(runfiles.glob(f"*/{libraries.name}"), libraries), scratch / "bin" / libraries.name)
            (scratch / _RECORD).write_text(json.dumps(msgspec.structs.asdict(build), indent=2) + "\n")
            _discard(build.folder)
            scratch.rename(build.folder)
        except OSError as error:
            raise write_error(build.folder, error) from None
        finally:
            shutil.rmtree(scratch, ignore_errors=True)


def prune(builds: Iterable[Build]) -> int:
    """Removes them, and every file that no other build has. Returns the bytes freed."""
    with cache_lock("builds"):
        leftovers = [folder for folder in _builds_folder().glob("*") if not (folder / _RECORD).exists()]
        for folder in [*(build.folder for build in builds), *leftovers]:
            _discard(folder)
        freed = 0
        for file in _files_folder().glob("*"):
            if (status := file.stat()).st_nlink == 1:
                freed += status.st_size
                file.unlink()
    return freed


def select(configuration_id: str, build: Build, options: BuildOptions) -> None:
    """Makes `build` the one that `run` uses with that configuration. A flag that holds a secret is not stored."""
    flags = tuple(flag for flag in options.bazel_flags if redact(flag) == flag)
    selection = _Selection(build.id, flags, options.bazel, options.min_free_bytes)
    write_whole(cache_folder() / "last" / configuration_id, json.dumps(msgspec.structs.asdict(selection)))
    build.mark_used()


def last_build(configuration_id: str) -> Build | None:
    return find_build(_last(configuration_id).build)


def last_options(configuration_id: str) -> BuildOptions:
    last = _last(configuration_id)
    return BuildOptions(bazel_flags=last.flags, bazel=last.bazel, min_free_bytes=last.min_free_bytes)


def _last(configuration_id: str) -> _Selection:
    return load_cached(cache_folder() / "last" / configuration_id, _Selection) or _Selection()


class _Copier:
    """Follows links. Equal files, such as CUDA's gigabytes of libraries, are stored once and hard-linked."""

    def __init__(self) -> None:
        self._stored: dict[Path, Path] = {}

    def copy(self, source: Path, target: Path, ancestors: tuple[Path, ...] = ()) -> None:
        if source.is_file():
            target.parent.mkdir(parents=True, exist_ok=True)
            stored = self._store(source.resolve())
            try:
                target.hardlink_to(stored)
            except OSError:
                shutil.copy2(stored, target)
        elif source.is_dir() and source.resolve() not in ancestors:
            target.mkdir(parents=True, exist_ok=True)
            for entry in source.iterdir():
                self.copy(entry, target / entry.name, (*ancestors, source.resolve()))

    def _store(self, source: Path) -> Path:
        if source not in self._stored:
            mode = 0o555 if os.access(source, os.X_OK) else 0o444
            with source.open("rb") as stream:
                stored = _files_folder() / f"{hashlib.file_digest(stream, 'sha256').hexdigest()}-{mode:o}"
            if not stored.exists():
                with replacing(stored) as scratch:
                    shutil.copyfile(source, scratch)
                    scratch.chmod(mode)
            self._stored[source] = stored
        return self._stored[source]


def _read(folder: Path) -> Build | None:
    build = load_cached(folder / _RECORD, Build)
    return build if build and (folder / "bin" / build.output).is_file() else None


def _discard(folder: Path) -> None:
    """The record goes first, so that a half-removed build is no build."""
    with contextlib.suppress(OSError):
        (folder / _RECORD).unlink()
    shutil.rmtree(folder, ignore_errors=True)


def _builds_folder() -> Path:
    return cache_folder() / "builds"


def _files_folder() -> Path:
    return cache_folder() / "files"
