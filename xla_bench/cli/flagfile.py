"""`--flagfile=FILE`, which Abseil expands: one flag on each line, and comments after # or //."""

import os
import tempfile
from collections.abc import Iterable, Iterator
from pathlib import Path

from absl.flags import FLAGS

from xla_bench.system.errors import InputError
from xla_bench.system.files import decode_text, read_input

MAX_FLAGFILE_BYTES = 1_000_000


def expand_flagfiles(words: list[str]) -> list[str]:
    with tempfile.TemporaryDirectory() as scratch:
        return list(FLAGS.read_flags_from_files(list(_naming_copies(words, Path(scratch), set()))))


def _naming_copies(words: Iterable[str], scratch: Path, seen: set[str]) -> Iterator[str]:
    """Abseil is given checked copies: it has no size limit, reads one encoding, and only warns of a loop."""
    remaining = iter(words)
    for word in remaining:
        flag, equals, value = word.partition("=")
        if flag not in ("--flagfile", "-flagfile"):
            yield word
            yield from remaining if word == "--" else ()
        elif not equals and not (value := next(remaining, "")):
            raise InputError("--flagfile needs a value.", "Name the file: --flagfile=FILE")
        elif name := os.path.expanduser(value):  # noqa: PTH111 (pathlib's raises for an unknown user)
            if os.path.realpath(name) in seen:
                raise InputError(f"the flag file {name} is included twice.", "Remove one of the --flagfile lines.")
            seen.add(os.path.realpath(name))
            copy = scratch / str(len(seen))
            lines = map(str.strip, decode_text(read_input(Path(name), MAX_FLAGFILE_BYTES)).splitlines())
            copy.write_text("\n".join(_naming_copies(lines, scratch, seen)), errors="replace")
            yield f"--flagfile={copy}"
