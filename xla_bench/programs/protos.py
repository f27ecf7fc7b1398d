"""HloModuleProto, HloProto and both kinds of snapshot, as binary or as text."""

import dataclasses
from collections.abc import Iterator
from typing import Any

from google.protobuf import text_format
from google.protobuf.message import DecodeError

from xla_bench.hlo.messages import HLO
from xla_bench.programs import literals
from xla_bench.system.errors import InputError
from xla_bench.system.protos import text_of
from xla_bench.worker.wire import read_varint

# Where two could parse the same bytes, the one that keeps more comes first.
_MESSAGES = ("HloSnapshot", "HloUnoptimizedSnapshot", "HloProto", "HloModuleProto")


@dataclasses.dataclass(frozen=True)
class Unpacked:
    name: str
    module: bytes
    arguments: bytes | None


def from_binary(data: bytes, origin: str) -> Unpacked | None:
    try:
        return next(filter(None, _binary_readings(data)), None)
    except (ValueError, DecodeError) as error:
        raise InputError(f"{origin} is a snapshot with damaged arguments: {error}.", "Copy or dump it again.") from None


def from_text(text: str, origin: str) -> Unpacked:
    errors = []
    for name in _MESSAGES:
        try:
            if unpacked := _unpack(text_format.Parse(text, HLO.message_type(name)())):
                return unpacked
        except text_format.ParseError as error:
            errors.append(error)
        except (ValueError, RecursionError) as error:
            raise InputError(f"{origin} is a damaged text proto: {error}.", "Dump it again.") from None
    furthest = max(errors, key=lambda error: error.GetLine() or 0, default=None)
    cause = f"{origin}:{str(furthest)[:300]}" if furthest else f"{origin} is a text proto that holds no computation."
    raise InputError(cause, "Fix the file. If it comes from a newer XLA, dump it as HLO text or as a binary proto.")


def _binary_readings(data: bytes) -> Iterator[Unpacked | None]:
    for name in _MESSAGES:
        yield _unpack(HLO.parse_or_none(name, data))
    yield _unpack_streamed(data)


def _unpack(message: Any) -> Unpacked | None:
    if message is None:
        return None
    kind = message.DESCRIPTOR.name
    module = message if kind == "HloModuleProto" else (message.hlo if kind == "HloSnapshot" else message).hlo_module
    if not _is_module(module):
        return None
    devices = [message] if kind == "HloSnapshot" else getattr(message, "partitions", [])
    arguments = [[leaf for literal in each.arguments for leaf in literals.from_proto(literal)] for each in devices]
    return _unpacked(module, arguments)


def _unpack_streamed(data: bytes) -> Unpacked | None:
    """XLA dumps an unoptimized snapshot as a size, the proto without its arguments, and then each argument."""
    size, start = read_varint(data)
    at = start + size
    snapshot = HLO.parse_or_none("HloUnoptimizedSnapshot", data[start:at])
    if snapshot is None or not _is_module(snapshot.hlo_module):
        return None
    arguments = []
    for partition in snapshot.partitions:
        leaves: list[Any] = []
        for descriptor in partition.arguments_descriptors:
            leaves += literals.from_stream(memoryview(data)[at : at + descriptor.argument_size_bytes])
            at += descriptor.argument_size_bytes
        arguments.append(leaves)
    return _unpacked(snapshot.hlo_module, arguments)


def _unpacked(module: Any, arguments: list[list[Any]]) -> Unpacked:
    return Unpacked(text_of(module.name), module.SerializeToString(), literals.to_npz(arguments))


def _is_module(module: Any) -> bool:
    return bool(module.computations and module.computations[0].instructions and module.HasField("host_program_shape"))
