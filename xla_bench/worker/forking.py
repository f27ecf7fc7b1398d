"""A fork server: it imports jax once, and forks a worker for one module after another.

It never starts a backend. So each worker has its own devices, heap and compiler, as one that was started anew has.
"""

from __future__ import annotations

import array
import contextlib
import ctypes
import functools
import importlib.metadata
import mmap
import os
import random
import re
import signal
from pathlib import Path
from typing import NoReturn

from .imports import import_session

_MAKE_WAY = 75  # the exit status of a worker that is done with its module
_READ_ONLY_FILE = re.compile(rb"^(\w+)-(\w+) r-.p .* /", re.MULTILINE)
_MAPPED_AT_ONCE = 64 * 1024  # Linux's fault-around
_PRESENT = 1 << 63  # in an entry of /proc/self/pagemap
_PADDING: list[object] = []


def fork_workers() -> bool:
    """Returns only in a worker: whether another came before it. A worker that ends in any other way ends the server."""
    with contextlib.suppress(Exception):  # the worker reports what matters of it
        _preload()
    pages = _resident_file_pages()
    is_successor = False
    while worker := os.fork():
        status = os.waitstatus_to_exitcode(os.waitpid(worker, 0)[1])
        if status != _MAKE_WAY:
            _end_with(status)
        is_successor = True
    # A fork unmaps the libraries' pages. Were they mapped again later, they would count as the module's peak memory.
    for address in pages:
        ctypes.string_at(address, 1)
    _shift_layout()
    return is_successor


def make_way() -> NoReturn:
    os._exit(_MAKE_WAY)


def _preload() -> None:
    """What every worker would do for itself, as far as that loads no plugin and starts no thread."""
    import_session()
    # jax looks for its plugins in the metadata of every installed package.
    importlib.metadata.entry_points = functools.cache(importlib.metadata.entry_points)  # type: ignore[assignment]
    importlib.metadata.entry_points(group="jax_plugins")
    importlib.import_module("jaxlib.mlir.dialects.mhlo")


def _shift_layout() -> None:
    """Where its buffers and code land changes a module's speed. Each fork must draw its own luck, not its server's."""
    _PADDING.extend(bytearray(random.randrange(1 << random.randint(4, 16))) for _ in range(random.randrange(64)))
    _PADDING.append(mmap.mmap(-1, random.randint(1, 1024) * mmap.PAGESIZE))


def _resident_file_pages() -> list[int]:
    """Addresses to read, so that the read-only pages of files that are mapped now are mapped again."""
    pages: list[int] = []
    with contextlib.suppress(OSError), Path("/proc/self/pagemap").open("rb") as pagemap:
        for found in _READ_ONLY_FILE.findall(Path("/proc/self/maps").read_bytes()):
            first, end = (int(address, 16) // mmap.PAGESIZE for address in found)
            entries = array.array("Q", os.pread(pagemap.fileno(), 8 * (end - first), 8 * first))
            pages += [page * mmap.PAGESIZE for page, entry in enumerate(entries, first) if entry & _PRESENT]
    return list({address // _MAPPED_AT_ONCE: address for address in pages}.values())


def _end_with(status: int) -> NoReturn:
    """The parent explains a crash by how its own child ended."""
    if status < 0:
        with contextlib.suppress(OSError):  # SIGKILL has no handler to reset
            signal.signal(-status, signal.SIG_DFL)
        os.kill(os.getpid(), -status)
    os._exit(status)
