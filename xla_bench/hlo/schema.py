"""The parts of XLA's protobuf schemas that we read, in a private pool so that they never clash with TensorFlow's.

Text fields are declared as bytes: one bad character in a kernel's name must not cost the whole trace.
"""

from typing import Any

from google.protobuf import descriptor_pb2, descriptor_pool, message_factory

# A field is name:number:type. "*" marks a repeated field, and "|" a member of the message's oneof.
_MESSAGES = {
    "XStat": "metadata_id:1:int64 double_value:2:|double uint64_value:3:|uint64 int64_value:4:|int64"
    " str_value:5:|bytes bytes_value:6:|bytes ref_value:7:|uint64",
    "XEvent": "metadata_id:1:int64 offset_ps:2:|int64 num_occurrences:5:|int64 duration_ps:3:int64 stats:4:*XStat",
    "XEventMetadata": "name:2:bytes display_name:4:bytes stats:5:*XStat",
    "XStatMetadata": "name:2:bytes",
    "EventMetadataEntry": "key:1:int64 value:2:XEventMetadata",
    "StatMetadataEntry": "key:1:int64 value:2:XStatMetadata",
    "LineHeader": "name:2:bytes timestamp_ns:3:int64 display_name:11:bytes",
    "PlaneHeader": "name:2:bytes event_metadata:4:*EventMetadataEntry stat_metadata:5:*StatMetadataEntry"
    " stats:6:*XStat",
    "SpaceHeader": "errors:2:*bytes warnings:3:*bytes hostnames:4:*bytes",
    "Layout": "minor_to_major:1:*int64",
    "Shape": "element_type:2:int32 dimensions:3:*int64 tuple_shapes:4:*Shape layout:5:Layout",
    "Literal": "shape:1:Shape",
    "OpMetadata": "op_name:2:bytes source_file:3:bytes source_line:4:int32 stack_frame_id:15:int32",
    "WindowDimension": "size:1:int64 stride:2:int64 padding_low:3:int64 padding_high:4:int64"
    " window_dilation:5:int64 base_dilation:6:int64",
    "Window": "dimensions:1:*WindowDimension",
    "Precision": "operands:1:*int32 algorithm:2:int32",
    "DotDimensions": "lhs_contracting:1:*int64 rhs_contracting:2:*int64",
    "ConvolutionDimensions": "kernel_input_feature:3:int64 kernel_output_feature:4:int64 input_batch:7:int64"
    " input_spatial:11:*int64 output_spatial:12:*int64",
    "ReplicaGroup": "replica_ids:1:*int64",
    "DeviceList": "replica_groups:1:*ReplicaGroup iota:2:IotaGroups",
    "IotaGroups": "devices_per_group:2:int64",
    "MeshAxis": "size:2:int64",
    "Mesh": "axes:1:*MeshAxis",
    "AxisRef": "index:1:int64 sub_axis:2:MeshAxis",
    "MeshGroups": "mesh:1:Mesh axes:2:*AxisRef",
    "Payload": "value:1:|bytes id:2:|int64",
    "Instruction": "name:1:bytes opcode:2:bytes shape:3:Shape metadata:7:OpMetadata literal:8:Literal"
    " parameter_number:9:int64 fusion_kind:11:bytes tuple_index:13:int64 dimensions:14:*int64 window:15:Window"
    " convolution:16:ConvolutionDimensions slices:17:*bytes padding:21:bytes custom_call_target:28:bytes"
    " dot:30:DotDimensions gather:33:bytes id:35:int64 operand_ids:36:*int64 called_ids:38:*int64"
    " backend_config:43:bytes scatter:48:bytes replica_groups:49:*ReplicaGroup precision:51:Precision"
    " batch_group_count:58:int64"
    " comparison_direction:63:bytes device_list:87:DeviceList iota_groups:92:IotaGroups mesh_groups:93:MeshGroups"
    " backend_config_payload:99:Payload",
    "Computation": "name:1:bytes instructions:2:*Instruction id:5:int64 root_id:6:int64",
    "FileLocation": "file_name_id:1:int32 line:3:int32",
    "StackFrame": "file_location_id:1:int32",
    "StackFrames": "file_names:1:*bytes file_locations:3:*FileLocation frames:4:*StackFrame",
    "HloModule": "name:1:bytes computations:3:*Computation id:5:int64 stack_frames:17:StackFrames payloads:22:*bytes",
    "Hlo": "module:1:HloModule",
}


def parse(message: str, data: bytes) -> Any:
    """Raises protobuf's DecodeError."""
    return _CLASSES[message].FromString(data)


def text_of(data: bytes) -> str:
    return data.decode(errors="replace")


def _build_classes() -> dict[str, Any]:
    file = descriptor_pb2.FileDescriptorProto(name="trace.proto", package="trace", syntax="proto3")
    for name, fields in _MESSAGES.items():
        message = file.message_type.add(name=name)
        if "|" in fields:
            message.oneof_decl.add(name="choice")
        for declaration in fields.split():
            field_name, number, marked_type = declaration.split(":")
            field = message.field.add(name=field_name, number=int(number))
            field.label = field.LABEL_REPEATED if marked_type.startswith("*") else field.LABEL_OPTIONAL
            if marked_type.startswith("|"):
                field.oneof_index = 0
            type_name = marked_type.lstrip("*|")
            if type_name in _MESSAGES:
                field.type, field.type_name = field.TYPE_MESSAGE, f".trace.{type_name}"
            else:
                field.type = getattr(field, f"TYPE_{type_name.upper()}")
    pool = descriptor_pool.DescriptorPool()
    pool.Add(file)
    return {name: message_factory.GetMessageClass(pool.FindMessageTypeByName(f"trace.{name}")) for name in _MESSAGES}


_CLASSES = _build_classes()
