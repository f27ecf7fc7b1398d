"""Reading files as people save them, and writing files whole or not at all."""

import contextlib
import json
import os
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

from xla_bench.system.errors import InputError, XlaBenchError
from xla_bench.system.gzipped import GZIP_MAGIC, unzip, unzip_start
from xla_bench.system.units import format_bytes

_LFS_POINTER = b"version https://git-lfs"
_CHUNK_BYTES = 1 << 24
_HEAD_BYTES = 4096


def read_input(path: Path, limit_bytes: int) -> bytes:
    """A user's file, unzipped if it is gzipped. The limit holds before and after unzipping."""
    try:
        with path.open("rb") as stream:
            if os.fstat(stream.fileno()).st_size > limit_bytes:
                raise _too_large(str(path), limit_bytes)
            return read_stream(stream, str(path), limit_bytes)
    except FileNotFoundError:
        raise InputError(f"{path} does not exist.", f"Check the path; it is relative to {Path.cwd()}.") from None
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}.", "Name a file that you may read.") from None


def read_head(path: Path) -> bytes:
    """Enough of a file's start, unzipped, to tell what it is. Empty for what is not a readable regular file."""
    with contextlib.suppress(OSError):
        if path.is_file():
            with path.open("rb") as stream:
                head = stream.read(2 * _HEAD_BYTES)
            return unzip_start(head, _HEAD_BYTES) if head.startswith(GZIP_MAGIC) else head[:_HEAD_BYTES]
    return b""


def read_stream(stream: BinaryIO, label: str, limit_bytes: int) -> bytes:
    chunks: list[bytes] = []
    size = 0
    # A regular file comes in one read, which spares a copy of it.
    wanted = max(_CHUNK_BYTES, os.fstat(stream.fileno()).st_size)
    while chunk := stream.read(min(wanted, limit_bytes + 1)):
        chunks.append(chunk)
        size += len(chunk)
        wanted = _CHUNK_BYTES
        if size > limit_bytes:
            raise _too_large(label, limit_bytes)
    data = b"".join(chunks)
    if data.startswith(GZIP_MAGIC):
        data = unzip(data, label, limit_bytes)
    if data.startswith(_LFS_POINTER):
        raise InputError(f"{label} is a Git LFS pointer, not the file itself.", "Fetch the file: git lfs pull")
    return data


def decode_text(data: bytes) -> str:
    """Decodes UTF-8, UTF-16 or UTF-32, with or without a BOM. Invalid bytes become U+FFFD, and line ends "\\n"."""
    text = data.decode(json.detect_encoding(data), errors="replace")
    return text.replace("\r\r\n", "\n").replace("\r\n", "\n").replace("\r", "\n")


@contextlib.contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yields a scratch path that takes the place of `path` only if the block succeeds."""
    scratch = path.with_name(f".{path.name[:100]}.{os.urandom(4).hex()}.partial")
    try:
        with writing(path):
            path.parent.mkdir(parents=True, exist_ok=True)
            yield scratch
            scratch.replace(path)
    finally:
        with contextlib.suppress(OSError):
            scratch.unlink()


def write_whole(path: Path, content: str | bytes) -> None:
    with replacing(path) as scratch:
        scratch.write_bytes(content.encode(errors="replace") if isinstance(content, str) else content)


@contextlib.contextmanager
def writing(path: Path) -> Iterator[None]:
    """Turns an OSError in the block into an error that names `path` and a remedy."""
    try:
        yield
    except OSError as error:
        raise write_error(path, error) from None


def write_error(path: Path, error: OSError) -> XlaBenchError:
    return XlaBenchError(
        f"cannot write {path}: {error.strerror or error}.", "Free some space, or choose a folder that you may write to."
    )


def _too_large(label: str, limit_bytes: int) -> InputError:
    return InputError(
        f"{label} is larger than the limit of {format_bytes(limit_bytes)}.", "Check that it is the file you meant."
    )
