"""`--flagfile=FILE`, in Abseil's format: one flag on each line, and comments after # or //."""

from pathlib import Path

from xla_bench.system.errors import InputError
from xla_bench.system.files import decode_text, read_input

MAX_FLAGFILE_BYTES = 1_000_000


def expand_flagfiles(words: list[str]) -> list[str]:
    return _expand(words, seen=set())


def _expand(words: list[str], seen: set[Path]) -> list[str]:
    expanded = []
    remaining = iter(words)
    for word in remaining:
        name, equals, value = word.partition("=")
        if name != "--flagfile":
            expanded.append(word)
            continue
        path = Path(value if equals else next(remaining, ""))
        if path.resolve() in seen:
            raise InputError(f"the flag file {path} is included twice.", "Remove one of the --flagfile lines.")
        seen.add(path.resolve())
        lines = (line.strip() for line in decode_text(read_input(path, MAX_FLAGFILE_BYTES)).splitlines())
        expanded += _expand([line for line in lines if line and not line.startswith(("#", "//"))], seen)
    return expanded
