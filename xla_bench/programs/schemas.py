"""XLA's protobuf messages, in a private pool that cannot clash with TensorFlow's.

A text proto can only be read with the complete schema of the XLA that will run it. jaxlib has that schema compiled in,
so it is read from jaxlib's library file, which needs no import of jax.
"""

import functools
import importlib.util
import mmap
from pathlib import Path
from typing import Any

from google.protobuf import descriptor_pb2, descriptor_pool, message_factory

from xla_bench.system.errors import XlaBenchError

_HLO_FILE = "xla/service/hlo.proto"
_LENGTH_DELIMITED = 2
_LAST_FIELD = 14  # of FileDescriptorProto


def message_type(name: str) -> Any:
    return message_factory.GetMessageClass(_pool().FindMessageTypeByName(f"xla.{name}"))


def read_varint(data: bytes | mmap.mmap, at: int) -> tuple[int, int]:
    """The number, and the position after it."""
    number = shift = 0
    while shift < 64:
        byte = data[at]
        number |= (byte & 0x7F) << shift
        at, shift = at + 1, shift + 7
        if byte < 0x80:
            break
    return number, at


@functools.cache
def _pool() -> descriptor_pool.DescriptorPool:
    spec = importlib.util.find_spec("jaxlib")
    libraries = sorted(Path(spec.origin).parent.glob("*jax_common.*")) if spec and spec.origin else []
    if not libraries:
        raise XlaBenchError("reading an HLO proto needs jaxlib, which is missing.", "Install xla-bench again.")
    pool = descriptor_pool.DescriptorPool()
    added: set[str] = set()
    with libraries[0].open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as library:

        def add(name: str) -> None:
            if name not in added:
                added.add(name)
                schema = _embedded_schema(library, name)
                for dependency in schema.dependency:
                    add(dependency)
                pool.Add(schema)

        add(_HLO_FILE)
    return pool


def _embedded_schema(library: mmap.mmap, name: str) -> descriptor_pb2.FileDescriptorProto:
    # A serialized FileDescriptorProto starts with its name (field 1) and its package (field 2).
    start = end = library.find(bytes([0x0A, len(name)]) + name.encode() + b"\x12")
    if start < 0:
        raise XlaBenchError(f"this jaxlib does not hold the schema {name}.", "Give the module as HLO text instead.")
    previous = 0
    while previous <= library[end] >> 3 <= _LAST_FIELD and library[end] >> 3 and previous != 12:
        previous, wire_type = divmod(library[end], 8)
        number, end = read_varint(library, end + 1)
        end += number if wire_type == _LENGTH_DELIMITED else 0
    return descriptor_pb2.FileDescriptorProto.FromString(library[start:end])
