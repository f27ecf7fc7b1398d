"""Protobuf's wire format, by hand, since the worker cannot count on the protobuf package."""

from __future__ import annotations

from collections.abc import Sequence

_VARINT, _LENGTH_DELIMITED = 0, 2
_FIXED_BYTES = {1: 8, 5: 4}


def without_field(message: bytes, path: Sequence[int]) -> bytes:
    """`path` has the numbers of the nested messages that lead to the field, and then the field's own."""
    kept, at = bytearray(), 0
    while at < len(message):
        tag, body = read_varint(message, at)
        if tag & 7 == _LENGTH_DELIMITED:
            length, body = read_varint(message, body)
            end = body + length
        else:
            end = read_varint(message, body)[1] if tag & 7 == _VARINT else body + _FIXED_BYTES[tag & 7]
        if tag >> 3 != path[0]:
            kept += message[at:end]
        elif path[1:]:
            inner = without_field(message[body:end], path[1:])
            kept += varint(tag) + varint(len(inner)) + inner
        at = end
    return bytes(kept)


def read_varint(data: bytes, start: int = 0) -> tuple[int, int]:
    """The number, and the position after it."""
    length = next((at + 1 for at, byte in enumerate(data[start : start + 10]) if byte < 0x80), 10)
    return sum((byte & 0x7F) << 7 * at for at, byte in enumerate(data[start : start + length])), start + length


def varint(number: int) -> bytes:
    return bytes([number]) if number < 0x80 else bytes([number & 0x7F | 0x80]) + varint(number >> 7)
