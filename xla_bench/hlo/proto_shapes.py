"""Sizes and spellings of a ShapeProto."""

import functools
import math
from collections.abc import Iterator
from typing import Any

from xla_bench.hlo.messages import HLO
from xla_bench.hlo.shapes import array_bytes, bit_width


@functools.cache
def _type_names() -> dict[int, str]:
    numbered = HLO.message_type("PrimitiveType").Enum.items()
    return {number: name.lower().removesuffix("_type") for name, number in numbered if number}


def type_name(shape: Any) -> str:
    return _type_names().get(shape.element_type, "unknown")


def arrays(shape: Any) -> Iterator[Any]:
    """Tokens too, in flattened order."""
    if type_name(shape) != "tuple":
        yield shape
    for part in shape.tuple_shapes:
        yield from arrays(part)


def first_array(shape: Any) -> Any:
    return next(arrays(shape), shape)


def element_count(shape: Any) -> int:
    """Of the array, or of a tuple's first."""
    return int(math.prod(first_array(shape).dimensions))


def byte_size(shape: Any) -> int:
    return sum(array_bytes(math.prod(part.dimensions), bit_width(type_name(part))) for part in arrays(shape))


def shape_text(shape: Any, layout: bool = False) -> str:
    if type_name(shape) == "tuple":
        return f"({', '.join(shape_text(part, layout) for part in shape.tuple_shapes)})"
    text = f"{type_name(shape)}[{','.join(map(str, shape.dimensions))}]"
    return f"{text}{shape.layout.minor_to_major[:]}" if layout else text
