"""One op as HLO text, followed by the computations that it calls, such as a fusion's body."""

import re
from typing import Any

from google.protobuf import text_format
from google.protobuf.message import Message

from xla_bench.hlo.graph import HloGraph, Place, ProtoComputation
from xla_bench.hlo.proto_shapes import shape_text
from xla_bench.hlo.text import Computation, HloText, Instruction
from xla_bench.system.protos import text_of

# They are printed in other places of the line, or say nothing of the work.
_NOT_ATTRIBUTES = {
    *("name", "opcode", "shape", "id", "operand_ids", "parameter_number", "called_computation_ids", "literal"),
    *("metadata", "backend_config", "backend_config_payload", "control_predecessor_ids", "original_value"),
    *("statistics_viz", "operand_shapes_with_layout"),
}


class PrintedOps:
    """The ops of a module that XLA printed."""

    def __init__(self, module: HloText) -> None:
        self._computations = module.computations
        self._instructions = {instruction.name: instruction for instruction in module.instructions()}

    def text(self, name: str) -> str | None:
        if not (instruction := self._instructions.get(name)):
            return None
        bodies = (str(self._computations[callee]) for callee in instruction.called if callee in self._computations)
        return "\n".join([f"{instruction}\n", *bodies]).rstrip()


def proto_op_text(graph: HloGraph, place: Place) -> str | None:
    """Attributes keep the proto's field names, and a constant's value is left out: XLA's printer needs jaxlib."""
    try:
        bodies = [_body(graph, computation) for computation in graph.called(place.node)]
        return "\n\n".join([str(_instruction(graph, place)), *bodies])
    except LookupError:  # a module that refers to what it does not hold
        return None


def _body(graph: HloGraph, computation: ProtoComputation) -> str:
    printed = (_instruction(graph, Place(node, computation)) for node in computation.nodes.values())
    name, root_name = text_of(computation.proto.name), text_of(computation.root.name)
    return str(Computation(name, {each.name: each for each in printed}, root_name)).rstrip()


def _instruction(graph: HloGraph, place: Place) -> Instruction:
    node, opcode = place.node, text_of(place.node.opcode)
    operands = ", ".join(f"%{text_of(operand.name)}" for operand in place.computation.operands(node))
    inside = {"parameter": str(node.parameter_number), "constant": "..."}.get(opcode, operands)
    attributes = {field.name: _value(value) for field, value in node.ListFields() if field.name not in _NOT_ATTRIBUTES}
    attributes["calls"] = ", ".join(f"%{text_of(callee.proto.name)}" for callee in graph.called(node))
    attributes["backend_config"] = text_of(graph.backend_config(node))
    after = "".join(f", {name}={value}" for name, value in attributes.items() if value not in ("", "{}"))
    shape = re.sub(r"\]\[([\d, ]*)\]", _layout, shape_text(node.shape, layout=True))
    return Instruction(text_of(node.name), shape, opcode, inside, after)


def _layout(match: re.Match[str]) -> str:
    return f"]{{{match[1].replace(' ', '')}}}" if match[1] else "]"


def _value(value: Any) -> str:
    if isinstance(value, bytes):
        return text_of(value)
    if isinstance(value, int | float):
        return str(value).lower()
    if isinstance(value, Message):
        return f"{{{text_format.MessageToString(value, as_one_line=True, use_short_repeated_primitives=True)}}}"
    return f"{{{','.join(map(_value, value))}}}"
