"""A child's log file, which keeps its start and its end however much the child prints."""

import contextlib
import sys
from pathlib import Path

from xla_bench.system.files import write_error
from xla_bench.system.text import printable

MAX_LOG_BYTES = 16_000_000
_TAIL_BYTES = 256_000


class Log:
    def __init__(self, path: Path, echo: bool) -> None:
        self.path = path
        self._echo = echo
        self._tail = bytearray()
        self._overflow = 0
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            self._file = path.open("ab", buffering=0)
        except OSError as error:
            raise write_error(path, error) from None
        self._room = max(MAX_LOG_BYTES - _TAIL_BYTES - self._file.tell(), 0)

    def write(self, data: bytes) -> None:
        kept = data[: self._room]
        self._room -= len(kept)
        self._overflow += len(data) - len(kept)
        self._tail += data
        del self._tail[:-_TAIL_BYTES]
        # A full disk must not end a measurement.
        with contextlib.suppress(OSError):
            self._file.write(kept)
            if self._echo:
                sys.stderr.write(printable(kept.decode(errors="replace")))

    def tail(self) -> str:
        return self._tail.decode(errors="replace")

    def close(self) -> None:
        with contextlib.suppress(OSError), self._file:
            if self._overflow > _TAIL_BYTES:
                self._file.write(f"\n[{self._overflow - _TAIL_BYTES:,} bytes left out]\n".encode())
            if self._overflow:
                self._file.write(self._tail[-self._overflow :])
        self._overflow = 0
