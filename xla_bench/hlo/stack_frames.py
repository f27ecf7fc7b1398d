"""The Python call stack that made an instruction, and the line in it that is the user's own.

A frame is "path:line function", or "path:line" where the function was not recorded. A stack is innermost first.
"""

import contextlib
import functools
import re
from collections.abc import Sequence
from typing import Any

from xla_bench.system.protos import text_of

Stack = tuple[str, ...]

MAX_FRAMES = 64
_FRAME = re.compile(r"(.*?):(-?\d+)(?: (.*))?", re.S)
_ENVIRONMENT = re.compile(r".*[/\\](?=(?:site|dist)-packages[/\\])", re.S)
_INSTALLED = re.compile(
    r"(^|[/\\])((site|dist)-packages|lib(64)?/python3\.\d+t?|third_party/py|xla_bench/(api|worker))[/\\]"
    r"|^<(frozen|embedded) "
    r"|/bin/[\w-]+$"  # the script that starts an installed program
)


class StackFrames:
    """The stacks of one module."""

    def __init__(self, module: Any) -> None:
        self._index = module.stack_frame_index
        self._frames: dict[int, tuple[str, int]] = {}
        self._stacks: dict[int, Stack] = {}

    def of(self, metadata: Any) -> Stack:
        if (key := metadata.stack_frame_id) not in self._stacks:
            self._stacks[key] = self._walk(key)
        if self._stacks[key] or not metadata.source_file:
            return self._stacks[key]
        return (f"{text_of(metadata.source_file)}:{metadata.source_line}",)

    def _walk(self, key: int) -> Stack:
        frames: dict[int, str] = {}
        # A damaged table can refer to what it lacks, or run in a circle.
        with contextlib.suppress(IndexError):
            while key > 0 and key not in frames:
                frames[key], key = self._frame(key)
        return bounded(list(frames.values()))

    def _frame(self, key: int) -> tuple[str, int]:
        """The frame, and its caller's id."""
        if key not in self._frames:
            index = self._index
            frame = index.stack_frames[key - 1]
            location = index.file_locations[frame.file_location_id - 1]
            path = _ENVIRONMENT.sub("", text_of(index.file_names[location.file_name_id - 1]))
            function = text_of(index.function_names[location.function_name_id - 1]) if location.function_name_id else ""
            self._frames[key] = f"{path}:{location.line} {function}".rstrip(), frame.parent_frame_id
        return self._frames[key]


def stack_from_stats(source: str | None, source_stack: str | None) -> Stack:
    """From a TPU event's stats. Its stack has a "path:line:column" on each line, in an order that varies by release."""
    frames = [re.sub(r"(:\d+):-?\d+$", r"\1", line) for line in (source_stack or "").splitlines() if line]
    if frames and frames[-1] == source != frames[0]:
        frames.reverse()
    return bounded(frames or ([source] if source else []))


def bounded(frames: Sequence[str]) -> Stack:
    """Of a very deep stack, the outer frames of libraries are dropped first."""
    kept = sorted(range(len(frames)), key=lambda at: at > 0 and not is_user_frame(frames[at]))[:MAX_FRAMES]
    return tuple(frames[at] for at in sorted(kept))


@functools.lru_cache(maxsize=2**14)
def split_frame(frame: str) -> tuple[str, str, str]:
    """Its path, line and function."""
    match = _FRAME.fullmatch(frame)
    return (match[1], match[2], match[3] or "") if match else (frame, "", "")


@functools.lru_cache(maxsize=2**14)
def is_user_frame(frame: str) -> bool:
    return not _INSTALLED.search(split_frame(frame)[0])


def user_source(stack: Stack) -> str | None:
    """The "path:line" of the innermost frame outside installed packages, or else of the innermost frame."""
    if not stack:
        return None
    path, line, _ = split_frame(next(filter(is_user_frame, stack), stack[0]))
    return f"{path}:{line}" if line else path
