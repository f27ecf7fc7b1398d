"""Finds the profiles that paths name. A profile has one xspace file for each host."""

import dataclasses
import os
import re
from collections.abc import Sequence
from pathlib import Path

from xla_bench.system.errors import InputError
from xla_bench.system.files import read_head
from xla_bench.trace.host import profile_bounds_ns
from xla_bench.trace.xspace import open_xspace

_TRACE_NAME = re.compile(r".*(xplane|xspace).*\.pb(\.gz)?", re.I)
# The first plane's tag and length, its id if it has one, and a name such as profilers give.
_VARINT = rb"[\x80-\xff]{0,9}[\x00-\x7f]"
_TRACE_START = re.compile(rb"\n%b(\x08%b)?\x12%b(/(host|device|custom):|Task Environment|Host )" % ((_VARINT,) * 3))


@dataclasses.dataclass(frozen=True)
class Profile:
    name: str
    files: list[Path]


def find_profiles(paths: Sequence[Path]) -> list[Profile]:
    """With names that differ. A folder is searched to any depth."""
    found = [profile for path in paths for profile in (_in_folder(path) if os.path.isdir(path) else [_alone(path)])]  # noqa: PTH112
    named: dict[str, Profile] = {}
    for profile in found:
        name, number = profile.name, 1
        while name in named:
            name = f"{profile.name}#{(number := number + 1)}"
        named[name] = Profile(name, profile.files)
    return list(named.values())


def holds_traces(folder: Path) -> bool:
    return any(_TRACE_NAME.fullmatch(path.name) or _starts_as_trace(path) for path in folder.rglob("[!.]*"))


def trace_stem(path: Path) -> str:
    return _readable(re.sub(r"(?i)(\.xplane)?(\.pb)?(\.gz)?$", "", path.name) or path.name)


def _readable(name: str) -> str:
    return name.encode(errors="replace").decode()


def _alone(path: Path) -> Profile:
    return Profile(trace_stem(path), [path])


def _in_folder(top: Path) -> list[Profile]:
    profiles = []
    for parent, folders, names in os.walk(top):
        folders.sort()
        folder, present = Path(parent), set(names)
        names = sorted(name for name in names if name[0] != "." and not (name.endswith(".gz") and name[:-3] in present))
        named = [folder / name for name in names if _TRACE_NAME.fullmatch(name)]
        # A name such as a.xplane.pb.bak is that of a copy.
        taken = tuple(path.name for path in named)
        others = [folder / name for name in names if not name.startswith(taken) and _starts_as_trace(folder / name)]
        profiles += [*_grouped(folder, named), *(map(_alone, others) if named else _grouped(folder, others))]
    if not profiles:
        raise InputError(
            f"{top} holds no .xplane.pb file, nor a trace under another name.",
            "Name a trace, or the folder given to jax.profiler.trace, which writes when its block ends.",
        )
    return profiles


def _starts_as_trace(path: Path) -> bool:
    return bool(_TRACE_START.match(read_head(path)))


def _grouped(folder: Path, files: list[Path]) -> list[Profile]:
    resolved = folder.resolve()
    is_session = resolved.parent.parts[-2:] == ("plugins", "profile")
    if files and (is_session or (len(files) > 1 and _recorded_together(files))):
        return [Profile(_readable(resolved.name), files)]
    return list(map(_alone, files))


def _recorded_together(files: list[Path]) -> bool:
    """Whether they are different hosts at the same time, and not unrelated traces that share a folder."""
    bounds = set()
    for path in files:
        with open_xspace(path) as space:
            own = profile_bounds_ns(space)
        if own is None or own in bounds:
            return False
        bounds.add(own)
        if max(start for start, _ in bounds) > min(stop for _, stop in bounds):
            return False
    return True
