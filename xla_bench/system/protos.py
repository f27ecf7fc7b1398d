"""Protobuf messages from short declarations, in private pools that cannot clash with TensorFlow's."""

import functools
from typing import Any

from google.protobuf import descriptor_pb2, descriptor_pool, message_factory
from google.protobuf.message import DecodeError


class Schema:
    """Each type's name, and then its members, with white space between them. A line that starts with # is a comment.

    A field is name:number:type, or name:number:type:oneof, and *type is repeated. An enum's value is NAME:number.
    """

    def __init__(self, declarations: str) -> None:
        self.members: dict[str, list[str]] = {}
        for word in (word for line in declarations.splitlines() if line[:1] != "#" for word in line.split()):
            if ":" not in word:
                members = self.members[word] = []
            else:
                members.append(word)

    def message_type(self, name: str) -> Any:
        return message_factory.GetMessageClass(self._pool.FindMessageTypeByName(name))

    def parse(self, name: str, data: bytes) -> Any:
        """Raises protobuf's DecodeError."""
        return self.message_type(name).FromString(data)

    def parse_or_none(self, name: str, data: bytes) -> Any:
        try:
            return self.parse(name, data)
        except DecodeError:
            return None

    @functools.cached_property
    def _pool(self) -> descriptor_pool.DescriptorPool:
        file = descriptor_pb2.FileDescriptorProto(name="schema.proto", syntax="proto3")
        enums = {name for name, members in self.members.items() if members and members[0].count(":") == 1}
        for name, members in self.members.items():
            message, parts = file.message_type.add(name=name), [member.split(":") for member in members]
            if name in enums:  # inside a message, since the values of all enums in one scope must differ
                message.enum_type.add(name="Enum", value=[{"name": key, "number": int(n)} for key, n in parts])
                continue
            oneofs = list(dict.fromkeys(part[3] for part in parts if part[3:]))
            for oneof in oneofs:
                message.oneof_decl.add(name=oneof)
            for key, number, declared, *group in parts:
                field, kind = message.field.add(name=key, number=int(number)), declared.lstrip("*")
                field.label = field.LABEL_OPTIONAL if kind == declared else field.LABEL_REPEATED
                if group:
                    field.oneof_index = oneofs.index(group[0])
                if kind in enums:
                    field.type, field.type_name = field.TYPE_ENUM, f".{kind}.Enum"
                elif kind in self.members:
                    field.type, field.type_name = field.TYPE_MESSAGE, f".{kind}"
                else:
                    field.type = getattr(field, f"TYPE_{kind.upper()}")
        pool = descriptor_pool.DescriptorPool()
        pool.Add(file)
        return pool


def text_of(data: bytes) -> str:
    """For text that is declared as bytes, so that one bad character does not cost the whole message."""
    return data.decode(errors="replace")
