"""Builds xspaces, and reads them with a plain protobuf parse. The schema is apart from the product's on purpose."""

from google.protobuf import descriptor_pb2, descriptor_pool, message_factory

US = 1_000_000  # picoseconds

_SCHEMA = {
    "XStat": "metadata_id:1:int64 double_value:2:|double uint64_value:3:|uint64 int64_value:4:|int64"
    " str_value:5:|bytes bytes_value:6:|bytes ref_value:7:|uint64",
    "XEvent": "metadata_id:1:int64 offset_ps:2:|int64 num_occurrences:5:|int64 duration_ps:3:int64 stats:4:*XStat",
    "XLine": "id:1:int64 name:2:bytes timestamp_ns:3:int64 events:4:*XEvent duration_ps:9:int64 display_name:11:bytes",
    "XEventMetadata": "id:1:int64 name:2:bytes display_name:4:bytes stats:5:*XStat",
    "XStatMetadata": "id:1:int64 name:2:bytes",
    "EventEntry": "key:1:int64 value:2:XEventMetadata",
    "StatEntry": "key:1:int64 value:2:XStatMetadata",
    "XPlane": "id:1:int64 name:2:bytes lines:3:*XLine event_metadata:4:*EventEntry stat_metadata:5:*StatEntry"
    " stats:6:*XStat",
    "XSpace": "planes:1:*XPlane errors:2:*bytes warnings:3:*bytes hostnames:4:*bytes",
}


def _message_classes():
    file = descriptor_pb2.FileDescriptorProto(name="plain.proto", syntax="proto3")
    for name, fields in _SCHEMA.items():
        message = file.message_type.add(name=name, oneof_decl=[{"name": "value"}] if "|" in fields else [])
        for field_name, number, kind in (field.split(":") for field in fields.split()):
            bare = kind.lstrip("*|")
            message.field.add(
                name=field_name,
                number=int(number),
                label="LABEL_REPEATED" if kind[0] == "*" else "LABEL_OPTIONAL",
                oneof_index=0 if kind[0] == "|" else None,
                **({"type_name": f".{bare}"} if bare in _SCHEMA else {"type": f"TYPE_{bare.upper()}"}),
            )
    return message_factory.GetMessages([file], descriptor_pool.DescriptorPool())


_CLASSES = _message_classes()
XSpace, XLine, XEvent = _CLASSES["XSpace"], _CLASSES["XLine"], _CLASSES["XEvent"]


class Ref(str):
    """A stat's text, stored once in the plane's stat metadata."""


class Plane:
    def __init__(self, space, name, **stats):
        self.proto = space.planes.add(name=name.encode())
        self._stat_ids, self._event_ids, self._lines = {}, {}, {}
        self.add_stats(self.proto, stats)

    def line(self, name, timestamp_ns=0):
        if name not in self._lines:
            self._lines[name] = self.proto.lines.add(id=len(self._lines), name=name.encode(), timestamp_ns=timestamp_ns)
        return self._lines[name]

    def metadata_id(self, name, display_name="", **stats):
        if name not in self._event_ids:
            key = self._event_ids[name] = len(self._event_ids) + 1
            described = {"id": key, "name": name.encode(), "display_name": display_name.encode()}
            self.add_stats(self.proto.event_metadata.add(key=key, value=described).value, stats)
        return self._event_ids[name]

    def event(self, line, name, start_us, duration_us, /, **stats):
        event = self.line(line).events.add(
            metadata_id=self.metadata_id(name), offset_ps=round(start_us * US), duration_ps=round(duration_us * US)
        )
        self.add_stats(event, stats)
        return event

    def add_stats(self, owner, stats):
        for name, value in stats.items():
            stat = owner.stats.add(metadata_id=self._stat_id(name))
            if isinstance(value, Ref):
                stat.ref_value = self._stat_id(value)
            elif isinstance(value, str):
                stat.str_value = value.encode()
            elif isinstance(value, bytes):
                stat.bytes_value = value
            elif isinstance(value, float):
                stat.double_value = value
            elif value >= 2**63 or name == "correlation_id":
                stat.uint64_value = value
            else:
                stat.int64_value = value

    def _stat_id(self, name):
        if name not in self._stat_ids:
            key = self._stat_ids[name] = len(self._stat_ids) + 1
            self.proto.stat_metadata.add(key=key, value={"id": key, "name": name.encode()})
        return self._stat_ids[name]


class Space:
    def __init__(self, started_ns=None, lasted_ns=10**9):
        self.proto = XSpace()
        if started_ns is not None:
            self.plane("Task Environment", profile_start_time=started_ns, profile_stop_time=started_ns + lasted_ns)

    def plane(self, name, **stats):
        return Plane(self.proto, name, **stats)

    def gpu(self, index=0, name="NVIDIA H100 80GB HBM3"):
        return self.plane(f"/device:GPU:{index}", device_vendor="Nvidia", gpu_device_name=name)

    def add_module(self, name, program, module_proto):
        plane = self.plane("/host:metadata")
        plane.metadata_id(f"{name}({program})", program_id=program, **{"Hlo Proto": field(1, module_proto)})

    def write(self, path):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(self.proto.SerializeToString())
        return path


def of_op(op, program=1, module="m"):
    """The stats that CUPTI's collector gives a kernel of XLA's."""
    return {"hlo_op": Ref(op), "hlo_module": Ref(module), "program_id": program}


def varint(number):
    number %= 2**64
    groups = [number >> shift & 0x7F for shift in range(0, max(number.bit_length(), 1), 7)]
    return bytes([*(group | 0x80 for group in groups[:-1]), groups[-1]])


def field(number, payload):
    return varint(number << 3 | 2) + varint(len(payload)) + payload


def module_proto(hlo_text):
    from jaxlib import xla_client

    try:
        from jaxlib._hlo import hlo_module_from_text
    except ImportError:
        hlo_module_from_text = xla_client._xla.hlo_module_from_text
    return hlo_module_from_text(hlo_text).as_serialized_hlo_module_proto()
