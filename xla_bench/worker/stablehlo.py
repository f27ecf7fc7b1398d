"""StableHLO, the only form that jaxlib compiles."""

from __future__ import annotations

import io
import re
from collections.abc import Iterable
from typing import Any

from xla_bench.hlo.shapes import Leaf
from xla_bench.hlo.text import HloText

from . import xla
from .failure import Failure
from .xla import ir

_SHARDING_ATTRIBUTES = ("mhlo.sharding", "sdy.sharding")


def from_hlo(parsed: xla.HloModule, structure: HloText) -> xla.MlirModule:
    """XLA's conversion drops the entry's layouts and its buffer donors, and breaks aliases into tuples."""
    module = xla.parse_mlir(xla.hlo_to_mlir(parsed))
    attributes = module.operation.attributes
    for name in _by_name(attributes):
        if name == "mhlo.input_output_alias" or name.startswith("mhlo.xla_entry_computation_"):
            del attributes[name]
    with module.context:
        if any("algorithm=" in dot.after for dot in structure.instructions("dot")):
            _keep_dot_algorithms(module.operation)
        for_arguments = [_placement(leaf) for leaf in structure.arguments]
        for position, output in structure.donations.items():
            if output is None:
                for_arguments[position]["jax.buffer_donor"] = ir.BoolAttr.get(True)
            else:
                for_arguments[position]["tf.aliasing_output"] = _integer(output)
        _add_attributes(main(module), "arg_attrs", for_arguments)
        _add_attributes(main(module), "res_attrs", [_placement(leaf) for leaf in structure.outputs])
    return module


def to_bytes(module: xla.MlirModule) -> bytes:
    stream = io.BytesIO()
    module.operation.write_bytecode(stream)
    return stream.getvalue()


def name_main(module: xla.MlirModule, origin: str) -> None:
    """XLA runs the function named main. A module with one public function needs no such name."""
    by_name = functions(module)
    if "main" in by_name:
        return
    public = [op for op in by_name.values() if "private" not in str(_by_name(op.attributes).get("sym_visibility"))]
    if len(public) != 1:
        raise Failure("input", f"{origin} has no function named main.", "Give that name to the function to run.")
    public[0].attributes["sym_name"] = ir.StringAttr.get("main", module.context)


def declared_counts(module: xla.MlirModule) -> list[int]:
    """Of replicas, and of partitions."""
    counts = (_by_name(module.operation.attributes).get(name) for name in ("mhlo.num_replicas", "mhlo.num_partitions"))
    return [1 if count is None else int(ir.IntegerAttr(count).value) for count in counts]


def declare_counts(module: xla.MlirModule, replicas: int, partitions: int) -> None:
    with module.context:
        module.operation.attributes["mhlo.num_replicas"] = _integer(replicas)
        module.operation.attributes["mhlo.num_partitions"] = _integer(partitions)


def uses_shardy(module: xla.MlirModule) -> bool:
    return any(each.operation.name == "sdy.mesh" for each in module.body.operations)


def free_shardings(module: xla.MlirModule, key: str, count: int) -> list[bool]:
    """As in jax, the partitioner chooses wherever no sharding is given. `key` is arg_attrs or res_attrs."""
    return [
        all("?" in str(each[name]) for name in _SHARDING_ATTRIBUTES if name in each)
        for each in attribute_lists(main(module), key, count)
    ]


def copy_of(module: xla.MlirModule) -> xla.MlirModule:
    return ir.Module.parse(to_bytes(module), module.context)


def operations(parent: Any, name: str) -> list[Any]:
    """Those with this name, at any depth."""
    found = []

    def visit(op: Any) -> Any:
        if op.name == name:
            found.append(op)
        return ir.WalkResult.ADVANCE

    parent.walk(visit)
    return found


def body_of(function: Any) -> Any:
    return function.regions[0].blocks[0]


def update_signature(function: Any) -> None:
    """After its body's arguments or results have changed."""
    body = body_of(function)
    inputs, results = ([each.type for each in values] for values in (body.arguments, [*body.operations][-1].operands))
    function.attributes["function_type"] = ir.TypeAttr.get(ir.FunctionType.get(inputs, results))


def read_note(module: xla.MlirModule, name: str) -> list[str]:
    note = _by_name(module.operation.attributes).get(f"xla_bench.{name}")
    return [] if note is None else ir.StringAttr(note).value.split()


def write_note(module: xla.MlirModule, name: str, words: Iterable[object]) -> None:
    """Keeps what only the file around a module says, so that it lasts when the module is written again."""
    module.operation.attributes[f"xla_bench.{name}"] = ir.StringAttr.get(" ".join(map(str, words)), module.context)


def global_constants(module: xla.MlirModule) -> set[str]:
    """The names of the platform index and the symbolic dimensions, which jax passes to each function."""
    written = " ".join(str(_by_name(each.attributes).get("arg_attrs")) for each in functions(module).values())
    return set(re.findall(r'jax\.global_constant = "(\w+)"', written))


def _keep_dot_algorithms(parent: Any) -> None:
    """The conversion puts a plain product's algorithm on a `dot`, and only a `dot_general` can have one."""
    for op in operations(parent, "stablehlo.dot"):
        if "algorithm" not in op.attributes:
            continue
        attributes = _by_name(op.attributes)
        last = ir.RankedTensorType(op.operands[0].type).rank - 1
        attributes["dot_dimension_numbers"] = ir.Attribute.parse(
            f"#stablehlo.dot<lhs_contracting_dimensions = [{last}], rhs_contracting_dimensions = [0]>"
        )
        general = ir.Operation.create(
            "stablehlo.dot_general",
            [op.result.type],
            [*op.operands],
            attributes,
            loc=op.location,
            ip=ir.InsertionPoint(op),
        )
        op.result.replace_all_uses_with(general.result)
        op.erase()


def functions(module: xla.MlirModule) -> dict[str, Any]:
    found = (each.operation for each in module.body.operations if each.operation.name == "func.func")
    return {ir.StringAttr(function.attributes["sym_name"]).value: function for function in found}


def main(module: xla.MlirModule) -> Any:
    return functions(module)["main"]


def _by_name(attributes: Any) -> dict[str, Any]:
    return {attributes[index].name: attributes[index].attr for index in range(len(attributes))}


def _integer(value: int) -> Any:
    return ir.IntegerAttr.get(ir.IntegerType.get_signless(32), value)


def _placement(leaf: Leaf) -> dict[str, Any]:
    placement = {}
    if not leaf.is_row_major:
        placement["mhlo.layout_mode"] = ir.StringAttr.get("{" + ",".join(map(str, leaf.minor_to_major)) + "}")
    if leaf.on_host:
        placement["mhlo.memory_kind"] = ir.StringAttr.get("pinned_host")
    return placement


def attribute_lists(function: Any, key: str, count: int) -> list[dict[str, Any]]:
    if key not in function.attributes:
        return [{} for _ in range(count)]
    return [_by_name(ir.DictAttr(each)) for each in ir.ArrayAttr(function.attributes[key])]


def _add_attributes(function: Any, key: str, additions: list[dict[str, Any]]) -> None:
    if any(additions):
        pairs = zip(attribute_lists(function, key, len(additions)), additions, strict=True)
        function.attributes[key] = ir.ArrayAttr.get([ir.DictAttr.get({**old, **new}) for old, new in pairs])
