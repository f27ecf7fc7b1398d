"""Sizes and spellings of XLA's shapes."""

import math
import re
from collections.abc import Iterator
from typing import Any

_TYPE_NAMES = dict(
    enumerate(
        "invalid pred s8 s16 s32 s64 u8 u16 u32 u64 f16 f32 f64 tuple opaque c64 bf16 token c128 f8e5m2 f8e4m3fn s4 u4"  # noqa: SIM905
        " f8e4m3b11fnuz f8e5m2fnuz f8e4m3fnuz s2 u2 f8e4m3 f8e3m4 s1 u1 f4e2m1fn f8e8m0fnu buffer f6e3m2fn"
        " f6e2m3fn".split()
    )
)
_ARRAY = re.compile(r"\b([a-z]\w*)\[([\d,<=]*)\](\{[^{}]*\})?")


def type_name(shape: Any) -> str:
    return _TYPE_NAMES.get(shape.element_type, "unknown")


def type_bits(name: str) -> int:
    width = re.match(r"[a-z]+(\d{1,3})", name)
    return int(width[1]) if width else 8 if name == "pred" else 0


_BITS = {number: type_bits(name) for number, name in _TYPE_NAMES.items()}


def arrays(shape: Any) -> Iterator[Any]:
    if not shape.tuple_shapes:
        yield shape
    for part in shape.tuple_shapes:
        yield from arrays(part)


def element_count(shape: Any) -> int:
    """Of the array, or of a tuple's first."""
    return int(math.prod(next(arrays(shape)).dimensions))


def byte_size(shape: Any) -> int:
    return sum((math.prod(part.dimensions) * _BITS.get(part.element_type, 0) + 7) // 8 for part in arrays(shape))


def shape_text(shape: Any, layout: bool = False) -> str:
    if type_name(shape) == "tuple":
        return f"({', '.join(shape_text(part, layout) for part in shape.tuple_shapes)})"
    text = f"{type_name(shape)}[{','.join(map(str, shape.dimensions))}]"
    return f"{text}{shape.layout.minor_to_major[:]}" if layout else text


def arrays_in_text(text: str) -> list[tuple[str, int, str]]:
    """The type, bytes and layout of each array that HLO text spells."""
    return [
        (name, (math.prod(map(int, re.findall(r"\d{1,18}", dimensions))) * type_bits(name) + 7) // 8, layout)
        for name, dimensions, layout in _ARRAY.findall(text)
    ]


def without_layouts(text: str) -> str:
    return re.sub(r"/\*index=\d+\*/", "", _ARRAY.sub(r"\1[\2]", text))
