"""The protos that the runner reads. Real arguments can enter it only inside a snapshot."""

import math
from collections.abc import Iterator
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from xla_bench.hlo.messages import HLO
from xla_bench.hlo.packing import packed_bytes, unpack
from xla_bench.hlo.proto_shapes import arrays, type_name
from xla_bench.worker.wire import varint

_CHUNK_BYTES = 1 << 24
# A proto holds 2 GB, and a pred or a negative integer grows up to eightfold in it.
_LARGEST_PLAIN_BYTES = 128_000_000
_LENGTH_DELIMITED = 2
_VARINT_TYPES = {"s32": "<i4", "s64": "<i8", "u32": "<u4", "u64": "<u8"}


def as_hlo_proto(module: bytes) -> bytes:
    """The runner's proto_binary is an HloProto, whose first field is the module."""
    return b"\x0a" + varint(len(module)) + module


def write_snapshot(path: Path, module: bytes, dims: list[list[int]], device_files: list[Path]) -> str:
    """`dims` has one device's shape for each array, and a device's file their elements. Returns the input format."""
    if len(device_files) == 1 and dims and device_files[0].stat().st_size <= _LARGEST_PLAIN_BYTES:
        write_plain(path, module, dims, device_files[0])
        return "snapshot_proto_binary"
    write_streamed(path, module, dims, device_files)
    return "unoptimized_snapshot_proto_binary"


def write_plain(path: Path, module: bytes, dims: list[list[int]], device_file: Path) -> None:
    """An HloSnapshot, which even old runners read."""
    snapshot = HLO.message_type("HloSnapshot")()
    snapshot.hlo.hlo_module.ParseFromString(module)
    remaining = iter(dims)
    with device_file.open("rb") as elements:
        for declared in snapshot.hlo.hlo_module.host_program_shape.parameters:
            _fill(snapshot.arguments.add(), _row_major(declared, remaining), elements)
    path.write_bytes(snapshot.SerializeToString())


def write_streamed(path: Path, module: bytes, dims: list[list[int]], device_files: list[Path]) -> None:
    """For several devices, and with no limit of 2 GB: the proto without its arguments, and then each argument."""
    snapshot = HLO.message_type("HloUnoptimizedSnapshot")()
    snapshot.hlo_module.ParseFromString(module)
    remaining = iter(dims)
    parameters = []
    for declared in snapshot.hlo_module.host_program_shape.parameters:
        shape = _row_major(declared, remaining)
        head = shape.SerializeToString()
        parts = [(_dynamic_sizes(array), _element_bytes(array)) for array in arrays(shape)]
        parameters.append((len(head).to_bytes(8, "little") + head, parts))
    for _ in device_files:
        partition = snapshot.partitions.add()
        for head, parts in parameters:
            size = len(head) + sum(len(sizes) + count for sizes, count in parts)
            partition.arguments_descriptors.add(argument_size_bytes=size)
    with path.open("wb") as output:
        proto = snapshot.SerializeToString()
        output.write(varint(len(proto)) + proto)
        for file in device_files if parameters else ():
            with file.open("rb") as elements:
                for head, parts in parameters:
                    output.write(head)
                    for sizes, count in parts:
                        output.write(sizes)
                        _copy(elements, output, count)
            file.unlink()


def _fill(literal: Any, shape: Any, elements: BinaryIO) -> None:
    literal.shape.CopyFrom(shape)
    name = type_name(shape)
    if name == "tuple":
        for inner in shape.tuple_shapes:
            _fill(literal.tuple_literals.add(), inner, elements)
        return
    if any(shape.is_dynamic_dimension):
        literal.dynamic_sizes.extend(shape.dimensions)
    data = unpack(elements.read(_element_bytes(shape)), name, math.prod(shape.dimensions)).tobytes()
    if name in _VARINT_TYPES:
        getattr(literal, f"{name}s").extend(np.frombuffer(data, _VARINT_TYPES[name]).tolist())
    else:  # bytes, or packed numbers whose encoding is their own bytes
        tag = literal.DESCRIPTOR.fields_by_name[f"{name}s"].number << 3 | _LENGTH_DELIMITED
        literal.MergeFromString(varint(tag) + varint(len(data)) + data)


def _row_major(declared: Any, dims: Iterator[list[int]]) -> Any:
    shape = type(declared)(element_type=declared.element_type)
    if type_name(declared) == "tuple":
        shape.tuple_shapes.extend([_row_major(inner, dims) for inner in declared.tuple_shapes])
        return shape
    shape.dimensions.extend(next(dims))
    shape.is_dynamic_dimension.extend(declared.is_dynamic_dimension)
    shape.layout.minor_to_major.extend(reversed(range(len(shape.dimensions))))
    shape.layout.tail_padding_alignment_in_elements = 1
    return shape


def _dynamic_sizes(array: Any) -> bytes:
    return b"".join(size.to_bytes(4, "little") for size in array.dimensions if any(array.is_dynamic_dimension))


def _element_bytes(array: Any) -> int:
    return packed_bytes(type_name(array), math.prod(array.dimensions))


def _copy(source: BinaryIO, target: BinaryIO, count: int) -> None:
    for start in range(0, count, _CHUNK_BYTES):
        target.write(source.read(min(_CHUNK_BYTES, count - start)))
