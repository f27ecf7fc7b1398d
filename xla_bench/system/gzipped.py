"""Unzips gzip within a limit.

Nothing in a gzip file says reliably how large it is: its trailer holds only the last member's size, modulo 4 GiB, and
can lie. Unzipping gigabytes only to refuse them takes many seconds, so the size is also forecast along the way.
"""

import zlib
from collections.abc import Iterator

from xla_bench.system.errors import InputError
from xla_bench.system.units import format_bytes

GZIP_MAGIC = b"\x1f\x8b"
_GZIP_WINDOW_BITS = 31
_SLICE_BYTES = 1 << 13  # of which deflate makes at most 1,032 times as many
_FORECAST_EVERY_BYTES = 1 << 25
_KEPT_UNMEASURED_BYTES = 1 << 27
_SAMPLES, _SAMPLE_BYTES = 128, 4096


def unzip(data: bytes, label: str, limit_bytes: int) -> bytes:
    """A large file is measured before it is kept, so that one past the limit is refused in little memory."""
    too_large = f"{label}, once unzipped, is larger than the limit of {format_bytes(limit_bytes)}"
    chunks: list[bytes] = []
    ratios: list[float] = []
    size = last_size = last_read = 0
    for chunk, read in _chunks(data, label):
        size += len(chunk)
        if size > limit_bytes:
            raise InputError(f"{too_large}.", "Check that it is the file you meant.")
        if size <= _KEPT_UNMEASURED_BYTES:
            chunks.append(chunk)
        if size - last_size >= _FORECAST_EVERY_BYTES:
            ratios.append((size - last_size) / (read - last_read))
            if forecast := _forecast_past(limit_bytes, data, read, size, ratios):
                raise InputError(
                    f"{too_large}: it is on course for {format_bytes(forecast)}.",
                    "Check that it is the file you meant. If it is in fact smaller, unzip it first.",
                )
            last_size, last_read = size, read
    return b"".join(chunks if size <= _KEPT_UNMEASURED_BYTES else (chunk for chunk, _ in _chunks(data, label)))


def unzip_start(data: bytes, size: int) -> bytes:
    """Up to `size` bytes from the start of a gzip file, or none if it is damaged."""
    try:
        return zlib.decompressobj(_GZIP_WINDOW_BITS).decompress(data, size)
    except zlib.error:
        return b""


def _chunks(data: bytes, label: str) -> Iterator[tuple[bytes, int]]:
    """Each with the number of bytes of `data` read so far, which the gzip module does not tell exactly."""
    damaged = InputError(f"{label} is a damaged or truncated gzip file.", "Copy or download it again.")
    member = zlib.decompressobj(_GZIP_WINDOW_BITS)
    for start in range(0, len(data), _SLICE_BYTES):
        unread, chunks = data[start : start + _SLICE_BYTES], []
        while unread := unread.lstrip(b"\0") if member.eof else unread:  # zeros may pad a member
            member = zlib.decompressobj(_GZIP_WINDOW_BITS) if member.eof else member
            try:
                chunks.append(member.decompress(unread))
            except zlib.error:
                raise damaged from None
            unread = member.unused_data
        yield b"".join(chunks), min(start + _SLICE_BYTES, len(data))
    if not member.eof:
        raise damaged


def _forecast_past(limit_bytes: int, data: bytes, read: int, size: int, ratios: list[float]) -> int | None:
    """The whole size, if it is plainly past the limit. The first `read` bytes have become `size`, by `ratios`."""
    left = len(data) - read
    if len(ratios) < 2 or size + left * ratios[-1] < 0.99 * limit_bytes:
        return None
    # A long run, such as one of zeros, zips to bytes that are themselves repetitive. It says nothing of other bytes.
    if _is_repetitive(data, read - _SAMPLE_BYTES):
        reach = max(left - _SAMPLE_BYTES, 0)
        alike = [_is_repetitive(data, read + reach * part // _SAMPLES) for part in range(_SAMPLES)]
        forecast = int(size + left * ratios[-1] * sum(alike) / _SAMPLES)
        return max(forecast, limit_bytes) if forecast > 0.99 * limit_bytes else None
    # Other content zips unevenly. A forecast needs the trailer's support, or a wide margin if that is no guide.
    forecast = int(size + left * min(ratios))
    stated = int.from_bytes(data[-4:], "little")
    supported = min((stated + wraps * 2**32 for wraps in range(3)), key=lambda whole: abs(whole - forecast))
    if min(supported, forecast) > limit_bytes and abs(supported - forecast) < 0.2 * forecast:
        return supported
    return forecast if forecast > 2 * limit_bytes and not size <= stated <= limit_bytes else None


def _is_repetitive(data: bytes, at: int) -> bool:
    sample = data[max(at, 0) : at + _SAMPLE_BYTES]
    return len(zlib.compress(sample, 1)) < len(sample) // 4
