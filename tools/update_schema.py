"""Adds the HLO messages of the installed jaxlib to xla_bench/hlo/messages.txt. What older releases had stays.

jaxlib ships no .proto files, but protoc compiled their descriptors into its library.
"""

import importlib.util
import mmap
import textwrap
from pathlib import Path
from typing import Any

from google.protobuf import descriptor_pb2, descriptor_pool

from xla_bench.system.protos import Schema

SCHEMA_FILE = Path(__file__).resolve().parent.parent / "xla_bench" / "hlo" / "messages.txt"
_HEADER = "# The field names and numbers of XLA's HLO protos. python -m tools.update_schema adds a new jaxlib's.\n"
_ROOTS = ("xla.HloSnapshot", "xla.HloUnoptimizedSnapshot")
_SYNTAX_FIELD = b"\x62\x06proto"  # the last of a FileDescriptorProto, before the digit of its version


def updated_schema() -> str:
    """Members that have the same number are the same, under jaxlib's name."""
    types = {name: _by_number(members) for name, members in Schema(SCHEMA_FILE.read_text()).members.items()}
    for name, members in _jaxlib_types().items():
        types[name] = types.get(name, {}) | _by_number(members)
    lines = (" ".join([name, *(types[name][number] for number in sorted(types[name]))]) for name in sorted(types))
    return _HEADER + "".join(textwrap.fill(line, 120, subsequent_indent="  ") + "\n" for line in lines)


def _by_number(members: list[str]) -> dict[int, str]:
    return {int(member.split(":")[1]): member for member in members}


def _jaxlib_types() -> dict[str, list[str]]:
    pool = _jaxlib_pool()
    types: dict[str, list[str]] = {}
    waiting = [pool.FindMessageTypeByName(root) for root in _ROOTS]
    while waiting:
        if _name(descriptor := waiting.pop()) in types:
            continue
        if hasattr(descriptor, "values"):
            types[_name(descriptor)] = [f"{value.name}:{value.number}" for value in descriptor.values]
        else:
            types[_name(descriptor)] = list(map(_declaration, descriptor.fields))
            waiting += filter(None, (field.message_type or field.enum_type for field in descriptor.fields))
    return types


def _name(descriptor: Any) -> str:
    return str(descriptor.full_name).removeprefix("xla.").replace(".", "_")


def _declaration(field: Any) -> str:
    named = field.message_type or field.enum_type
    scalar = descriptor_pb2.FieldDescriptorProto.Type.Name(field.type).removeprefix("TYPE_").lower()
    kind = _name(named) if named else scalar.replace("string", "bytes")
    oneof = f":{field.containing_oneof.name}" if field.containing_oneof else ""
    return f"{field.name}:{field.number}:{'*' * field.is_repeated}{kind}{oneof}"


def _jaxlib_pool() -> Any:
    spec = importlib.util.find_spec("jaxlib")
    assert spec and spec.origin, "jaxlib is not installed"
    pool, added = descriptor_pool.DescriptorPool(), set()
    path = next(Path(spec.origin).parent.glob("*jax_common.*"))
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as library:

        def add(name: str) -> None:
            if name not in added:
                added.add(name)
                # A serialized FileDescriptorProto starts with its name (field 1) and its package (field 2).
                start = library.find(bytes([0x0A, len(name)]) + name.encode() + b"\x12")
                end = library.find(_SYNTAX_FIELD, start) + len(_SYNTAX_FIELD) + 1
                schema = descriptor_pb2.FileDescriptorProto.FromString(library[start:end])
                for dependency in schema.dependency:
                    add(dependency)
                pool.Add(schema)

        add("xla/service/hlo.proto")
    return pool


if __name__ == "__main__":
    SCHEMA_FILE.write_text(updated_schema())
