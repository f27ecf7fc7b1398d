"""Edits a serialized protobuf, since the worker cannot count on the protobuf package."""

from __future__ import annotations

from collections.abc import Sequence

_VARINT, _LENGTH_DELIMITED = 0, 2
_FIXED_BYTES = {1: 8, 5: 4}


def without_field(message: bytes, path: Sequence[int]) -> bytes:
    """`path` has the numbers of the nested messages that lead to the field, and then the field's own."""
    kept, at = bytearray(), 0
    while at < len(message):
        tag, body = _read_varint(message, at)
        if tag & 7 == _LENGTH_DELIMITED:
            length, body = _read_varint(message, body)
            end = body + length
        else:
            end = _read_varint(message, body)[1] if tag & 7 == _VARINT else body + _FIXED_BYTES[tag & 7]
        if tag >> 3 != path[0]:
            kept += message[at:end]
        elif path[1:]:
            inner = without_field(message[body:end], path[1:])
            kept += _varint(tag) + _varint(len(inner)) + inner
        at = end
    return bytes(kept)


def _read_varint(data: bytes, at: int) -> tuple[int, int]:
    """The number, and the position after it."""
    if data[at] < 0x80:
        return data[at], at + 1
    rest, end = _read_varint(data, at + 1)
    return data[at] & 0x7F | rest << 7, end


def _varint(number: int) -> bytes:
    return bytes([number]) if number < 0x80 else bytes([number & 0x7F | 0x80]) + _varint(number >> 7)
