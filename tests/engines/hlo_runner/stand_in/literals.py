"""XLA's literals, as a snapshot holds them and as the runner prints them. Field numbers are from xla_data.proto."""

import io
import math

import numpy as np
from google.protobuf.empty_pb2 import Empty
from google.protobuf.unknown_fields import UnknownFieldSet

SHAPE, TUPLE_LITERALS, VARINT_FIELDS = 1, 10, (4, 5, 6, 7)
DIMENSIONS, TUPLE_SHAPES = 3, 4
TYPE_WORDS = {"bool": "pred", "bfloat": "bf", "float": "f", "uint": "u", "int": "s", "complex": "c"}


def fields(message):
    return [(field.field_number, field.data) for field in UnknownFieldSet(Empty.FromString(message))]


def field(message, number):
    return [data for found, data in fields(message) if found == number]


def read_varint(stream):
    octet = stream.read(1)[0]
    return octet if octet < 0x80 else octet & 0x7F | read_varint(stream) << 7


def varints(packed):
    stream = io.BytesIO(packed)
    return [read_varint(stream) for _ in range(sum(octet < 0x80 for octet in packed))]


def dimensions(shape):
    return tuple(varints(b"".join(field(shape, DIMENSIONS))))


def plain_snapshot(data):
    """An HloSnapshot's module, and a function from the arguments' types to each device's arrays."""

    def arrays(literal, types):
        if inner := field(literal, TUPLE_LITERALS):
            return [array for each in inner for array in arrays(each, types)]
        [(number, values)] = [each for each in fields(literal) if each[0] != SHAPE]
        dtype, dims = next(types), dimensions(field(literal, SHAPE)[0])
        if number in VARINT_FIELDS:
            return [np.array(varints(values), np.uint64).astype(dtype).reshape(dims)]
        return [np.frombuffer(values, dtype).reshape(dims)]

    def arguments(dtypes):
        types = iter(dtypes)
        return [[array for literal in field(data, 2) for array in arrays(literal, types)]]

    return field(field(data, 1)[0], 1)[0], arguments


def streamed_snapshot(data):
    """The same of an HloUnoptimizedSnapshot, which its arguments follow, each with its shape in front."""
    stream = io.BytesIO(data)
    snapshot = stream.read(read_varint(stream))

    def arrays(shape, types):
        if inner := field(shape, TUPLE_SHAPES):
            return [array for each in inner for array in arrays(each, types)]
        dtype, dims = next(types), dimensions(shape)
        count = math.prod(dims)
        if dtype == np.bool_:
            bits = np.unpackbits(np.frombuffer(stream.read(-(-count // 8)), np.uint8), count=count, bitorder="little")
            return [bits.astype(bool).reshape(dims)]
        return [np.frombuffer(stream.read(count * dtype.itemsize), dtype).reshape(dims)]

    def one_device(partition, types):
        shapes = (stream.read(int.from_bytes(stream.read(8), "little")) for _ in field(partition, 2))
        return [array for shape in shapes for array in arrays(shape, types)]

    return field(snapshot, 1)[0], lambda dtypes: [one_device(each, iter(dtypes)) for each in field(snapshot, 2)]


def literal_text(array):
    name = array.dtype.name
    for numpy_word, xla_word in TYPE_WORDS.items():
        name = name.replace(numpy_word, xla_word)

    def element(value):
        if name == "pred":
            return str(int(value)) if array.ndim else str(bool(value)).lower()
        if name[0] == "c":
            return f"({value.real:.17g}, {value.imag:.17g})"
        return str(int(value)) if name[0] in "su" else f"{float(value):.{17 if name == 'f64' else 9}g}"

    def nested(part, depth, index):
        if part.ndim <= 1:
            values = ", ".join(map(element, part.reshape(-1)))
            return values if part.ndim == 0 else f"{{{values}}}" if depth == 0 else f"  {{ {values} }}"
        comment = f" /*i{depth - 1}={index}*/" if array.ndim > 3 and depth else ""
        rows = ",\n".join(nested(row, depth + 1, at) for at, row in enumerate(part))
        return f"{{{comment}\n{rows}\n}}"

    return f"{name}[{','.join(map(str, array.shape))}] {nested(array, 0, 0)}"
