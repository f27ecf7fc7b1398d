"""Lays profiles out as TensorBoard expects them: plugins/profile/RUN/HOST.xplane.pb."""

from collections.abc import Sequence
from pathlib import Path

from xla_bench.results.folder import file_stem
from xla_bench.system.errors import InputError
from xla_bench.system.files import read_input, write_whole, writing
from xla_bench.trace.discovery import Profile, trace_stem
from xla_bench.trace.xspace import SIZE_LIMIT


def lay_out(profiles: Sequence[Profile], folder: Path, link: bool) -> list[list[Path]]:
    """The files of each profile, relative to `folder`. A gzipped one is unzipped, even where others are linked."""
    placed = []
    for profile in profiles:
        run = _unused(folder / "plugins" / "profile", file_stem(profile.name), "")
        files = []
        for source in profile.files:
            target = _unused(run, file_stem(trace_stem(source)), ".xplane.pb")
            if link and _is_plain(source):
                with writing(target):
                    run.mkdir(parents=True, exist_ok=True)
                    target.symlink_to(source.resolve())
            else:
                write_whole(target, read_input(source, SIZE_LIMIT))
            files.append(target.relative_to(folder))
        placed.append(files)
    return placed


def refuse_pipes(profiles: Sequence[Profile]) -> None:
    """Laying a trace out reads it a second time."""
    for path in (path for profile in profiles for path in profile.files):
        if path.exists() and not path.is_file():
            raise InputError(f"{path} must be a file for this, not a pipe.", "Save the trace to a file first.")


def _unused(parent: Path, stem: str, suffix: str) -> Path:
    path, number = parent / f"{stem}{suffix}", 1
    while path.exists():
        path = parent / f"{stem}_{(number := number + 1)}{suffix}"
    return path


def _is_plain(path: Path) -> bool:
    with path.open("rb") as stream:
        return stream.read(2) != b"\x1f\x8b"
