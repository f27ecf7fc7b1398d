"""The bytes of `jax.export.Exported.serialize()`: a flatbuffer, of which we need a few fields.

jax reads it only with the flatbuffers package, and only if it knows the function's pytree types and effects.
"""

from __future__ import annotations

import dataclasses
import struct

MLIR_BYTECODE = b"ML\xefR"

# Positions in the table `Exported` of jax/_src/export/serialization.fbs. A flatbuffer's fields never move.
_NAME, _IN_AVALS, _PLATFORMS, _MODULE, _KEPT_ARGUMENTS, _IN_AVAL_INDICES = 1, 3, 9, 13, 15, 22


@dataclasses.dataclass(frozen=True)
class Exported:
    name: str
    module: bytes
    platforms: tuple[str, ...]
    kept_arguments: tuple[bool, ...]  # for each of the function's flat arguments, whether the module takes it


def read_exported(data: bytes) -> Exported | None:
    """None if it is something else. A vjp is a table of its own within, and is left there."""
    try:
        start, length = _vector(data, _MODULE)
        if not length or not data.startswith(MLIR_BYTECODE, start):
            return None
        module = data[start : start + length]
        start, length = _vector(data, _PLATFORMS)
        platforms = tuple(_string(data, *_vector_at(data, start + 4 * at)) for at in range(length))
        start, length = _vector(data, _KEPT_ARGUMENTS)
        kept = set(struct.unpack_from(f"<{length}H", data, start))
        count = max(_vector(data, _IN_AVALS)[1], _vector(data, _IN_AVAL_INDICES)[1])
        return Exported(
            _string(data, *_vector(data, _NAME)), module, platforms, tuple(at in kept for at in range(count))
        )
    except (struct.error, UnicodeDecodeError):
        return None


def _vector(data: bytes, field: int) -> tuple[int, int]:
    """The start and the length of a vector or a string in the root table."""
    table = _number(data, "<I", 0)
    offsets = table - _number(data, "<i", table)
    slot = 4 + 2 * field
    offset = _number(data, "<H", offsets + slot) if slot < _number(data, "<H", offsets) else 0
    return _vector_at(data, table + offset) if offset else (0, 0)


def _vector_at(data: bytes, reference: int) -> tuple[int, int]:
    start = reference + _number(data, "<I", reference) + 4
    length = _number(data, "<I", start - 4)
    if start + length > len(data):
        raise struct.error("a vector runs past the end")
    return start, length


def _string(data: bytes, start: int, length: int) -> str:
    return data[start : start + length].decode()


def _number(data: bytes, layout: str, at: int) -> int:
    return int(struct.unpack_from(layout, data, at)[0])
