"""A snapshot's recorded arguments, as arrays. Types that numpy lacks stay raw bytes, as they do in any .npz."""

import io
import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from xla_bench.hlo.messages import HLO
from xla_bench.hlo.packing import packed_bytes, unpack
from xla_bench.hlo.proto_shapes import arrays, type_name
from xla_bench.hlo.shapes import array_bytes, bit_width

_NUMPY_KINDS = {"s": "i", "u": "u", "f": "f", "c": "c"}


def from_proto(literal: Any) -> Iterator[np.ndarray]:
    element = _element(literal.shape)
    if element == "tuple":
        for each in literal.tuple_literals:
            yield from from_proto(each)
    elif element != "token":
        values, dtype = getattr(literal, f"{element}s"), _dtype(element)
        if isinstance(values, bytes):
            flat = np.frombuffer(values, dtype)
        elif dtype.kind == "c":  # real and imaginary parts alternate
            flat = np.array(values, f"f{dtype.itemsize // 2}").view(dtype)
        else:
            flat = np.array(values, dtype)
        yield _shaped(flat, literal.shape)


def from_stream(data: memoryview) -> Iterator[np.ndarray]:
    """Reads what `Literal::Serialize` writes: the size of the shape's proto, that proto, and each array's elements."""
    at = 8 + int.from_bytes(data[:8], "little")
    for shape in arrays(HLO.parse("ShapeProto", bytes(data[8:at]))):
        element, count = _element(shape), math.prod(shape.dimensions)
        if element != "token":
            at += 4 * len(shape.dimensions) * any(shape.is_dynamic_dimension)
            yield _shaped(unpack(data[at:], element, count).view(_dtype(element)), shape)
            at += packed_bytes(element, count)


def to_npz(by_device: list[list[np.ndarray]]) -> bytes | None:
    """With several devices, each array gains a first axis for them."""
    if not any(by_device):
        return None
    stacked = by_device[0] if len(by_device) == 1 else [np.stack(each) for each in zip(*by_device, strict=True)]
    archive = io.BytesIO()
    np.savez(archive, *stacked)
    return archive.getvalue()


def _element(shape: Any) -> str:
    if type_name(shape) == "unknown":
        raise ValueError(f"unknown element type {shape.element_type}")
    return type_name(shape)


def _dtype(element: str) -> np.dtype[Any]:
    if element == "pred":
        return np.dtype(bool)
    size = array_bytes(1, bit_width(element))
    is_numpy_type = element[1:].isdigit() and bit_width(element) >= 8
    return np.dtype(f"<{_NUMPY_KINDS[element[0]]}{size}" if is_numpy_type else f"V{size}")


def _shaped(flat: np.ndarray, shape: Any) -> np.ndarray:
    """The elements are stored in the order of the literal's layout."""
    major_to_minor = list(reversed(shape.layout.minor_to_major)) or list(range(len(shape.dimensions)))
    return flat.reshape([shape.dimensions[axis] for axis in major_to_minor]).transpose(np.argsort(major_to_minor))
