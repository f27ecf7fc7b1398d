"""Tells the user's functions from libraries', though the Python tracer records only a file's base name.

The evidence, strongest first: the stacks of the trace's ops, which have whole paths; the functions that the standard
library, jax and numpy define near that line in a file of that name;
and the convention that a private module starts with "_".
"""

import collections
import contextlib
import enum
import functools
import importlib.util
import os
import re
import sysconfig
from collections.abc import Iterable
from pathlib import Path

from xla_bench.hlo.stack_frames import Stack, is_user_frame, split_frame

_NEVER_TRACED = {"site-packages", "dist-packages", "test", "tests", "idlelib", "lib2to3", "turtledemo", "__pycache__"}
_DEFINITION = re.compile(rb"\s*(?:async )?def (\w+)")
# How far a function moves in its file between releases. Libraries and users both have a utils.py with an __iter__.
_LINE_DRIFT = 0.25
# These only run the code that they are given. std.py is tqdm's.
_WRAPPERS = re.compile(
    r"(contextlib|functools|traceback_util)\.py \w+|profiler\.py wrapper|std\.py __iter__"
    r"|thread(ing)?\.py (run|_worker|_bootstrap\w*)"
)


class Owner(enum.IntEnum):
    UNKNOWN = 0  # belongs to whoever called it
    USER = 1
    LIBRARY = 2
    NOBODY = 3  # a wrapper, a comprehension or a module's body, whose name says nothing


class UserCode:
    def __init__(self, stacks: Iterable[Stack]) -> None:
        self._owners: dict[tuple[str, str], Owner] = {}
        self._user_files: set[str] = set()
        for frame in sorted({frame for stack in set(stacks) for frame in stack}, key=is_user_frame):
            path, _, function = split_frame(frame)
            file = re.split(r"[/\\]", path)[-1]
            self._owners[file, function.rpartition(".")[2]] = Owner.USER if is_user_frame(frame) else Owner.LIBRARY
            if is_user_frame(frame):
                self._user_files.add(file)

    def owner(self, file: str, line: int, function: str) -> Owner:
        if function.startswith("<") or _WRAPPERS.fullmatch(f"{file} {function}"):
            return Owner.NOBODY
        if (file, function) in self._owners:
            return self._owners[file, function]
        lines = _definitions(file).get(function, ())
        if any(abs(own - line) <= _LINE_DRIFT * own + 5 for own in lines):
            return Owner.LIBRARY
        if file in self._user_files:
            return Owner.USER
        # A name of several words is no coincidence, however far another release has moved it.
        if lines and "_" in function.strip("_"):
            return Owner.LIBRARY
        return Owner.LIBRARY if re.match(r"_[^_]|<frozen |<string>", file) else Owner.UNKNOWN


@functools.cache
def _definitions(file: str) -> dict[str, list[int]]:
    """The lines at which installed files of that name define each function."""
    found = collections.defaultdict(list)
    for folder in _installed_folders().get(file, ()):
        with contextlib.suppress(OSError):
            for number, text in enumerate(Path(folder, file).read_bytes().splitlines(), 1):
                if b"def " in text and (match := _DEFINITION.match(text)):
                    found[match[1].decode()].append(number)
    return found


@functools.cache
def _installed_folders() -> dict[str, list[str]]:
    """By the name of a file in them. These copies stand in for the traced program's, whose releases may differ."""
    specs = filter(None, map(importlib.util.find_spec, ("jax", "numpy")))
    roots = [sysconfig.get_path("stdlib"), *(root for spec in specs for root in spec.submodule_search_locations or ())]
    found = collections.defaultdict(list)
    for root in roots:
        for folder, folders, files in os.walk(root):
            folders[:] = set(folders) - _NEVER_TRACED
            for file in files:
                found[file].append(folder)
    return found
