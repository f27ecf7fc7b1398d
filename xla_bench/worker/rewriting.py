"""Changes that let jaxlib run a module without changing the work that it does."""

from __future__ import annotations

import dataclasses
import itertools
from collections.abc import Callable, Iterator

from xla_bench.hlo.shapes import Leaf, leaves_of, tuple_elements
from xla_bench.hlo.text import Computation, HloText, Instruction, computation_of

FEED_OPCODES = ("infeed", "outfeed")
# A custom call that takes an array and does nothing.
_SINK = ', custom_call_target="dce_sink", custom_call_has_side_effect=true, api_version=API_VERSION_TYPED_FFI'
_STUB_KEEPS = ("replica_count", "num_partitions")


class Builder:
    """Appends instructions under names that no module uses."""

    def __init__(self, numbers: Iterator[int]) -> None:
        self.instructions: list[Instruction] = []
        self._numbers = numbers

    def add(self, shape: str, opcode: str, inside: str, after: str = "", name: str = "") -> str:
        name = name or f"xla_bench_{opcode}.{next(self._numbers)}"
        self.instructions.append(Instruction(name, shape, opcode, inside, after))
        return f"%{name}"

    def pack(self, shape: str, leaves: Iterator[str], name: str = "") -> str:
        if not shape.startswith("("):
            return next(leaves)
        elements = [self.pack(element, leaves) for element in tuple_elements(shape)]
        return self.add(shape, "tuple", ", ".join(elements), name=name)

    def unpack(self, shape: str, value: str) -> list[str]:
        if not shape.startswith("("):
            return [value]
        return [
            leaf
            for index, element in enumerate(tuple_elements(shape))
            for leaf in self.unpack(element, self.add(element, "get-tuple-element", value, f", index={index}"))
        ]

    def filled(self, leaf: Leaf) -> str:
        if leaf.is_token:
            return self.add("token[]", "after-all", "")
        one = {"p": "true", "c": "(1, 0)"}.get(leaf.element[0], "0" if leaf.element == "s1" else "1")
        scalar = self.add(f"{leaf.element}[]", "constant", one)
        return self.add(leaf.text, "broadcast", scalar, ", dimensions={}")

    def computation(self, like: Computation, root_name: str) -> Computation:
        return Computation(like.name, {each.name: each for each in self.instructions}, root_name, like.after)


def rewritten(module: HloText, first_number: int, add: Callable[[Builder, Instruction, Computation], None]) -> HloText:
    """`add` gives the builder what takes the place of each instruction."""
    numbers = itertools.count(first_number)
    computations = {}
    for name, computation in module.computations.items():
        builder = Builder(numbers)
        for each in computation.instructions.values():
            add(builder, each, computation)
        computations[name] = builder.computation(computation, computation.root_name)
    return dataclasses.replace(module, computations=computations)


def without_feeds(module: HloText) -> HloText:
    """jaxlib has no host side for infeed and outfeed."""
    return rewritten(module, 0, _add_without_feed)


def _add_without_feed(builder: Builder, op: Instruction, computation: Computation) -> None:
    if op.opcode == "infeed":
        data_shape = tuple_elements(op.shape)[0]
        data = builder.pack(data_shape, iter([builder.filled(leaf) for leaf in leaves_of(data_shape)]))
        # The barrier keeps XLA from folding the work that follows into a constant.
        hidden = builder.add(data_shape, "opt-barrier", data)
        builder.add(op.shape, "tuple", f"{hidden}, {op.inside}", name=op.name)
    elif op.opcode == "outfeed":
        data, token = op.operands
        for leaf in builder.unpack(computation.instructions[data].shape, f"%{data}"):
            builder.add("()", "custom-call", leaf, _SINK)
        builder.add("token[]", "after-all", f"%{token}", name=op.name)
    else:
        builder.instructions.append(op)


def with_flat_signature(module: HloText) -> HloText:
    """jaxlib passes no tuples in, and takes one array or one flat tuple out."""
    builder = Builder(itertools.count(1 << 20))
    entry = module.entry
    first_position = [0, *itertools.accumulate(len(parameter.leaves) for parameter in entry.parameters)]
    for each in entry.instructions.values():
        if each.opcode != "parameter":
            builder.instructions.append(each)
        elif each.shape.startswith("("):
            numbered = enumerate(each.leaves, first_position[int(each.inside)])
            leaves = [builder.add(leaf.text, "parameter", str(number)) for number, leaf in numbered]
            builder.pack(each.shape, iter(leaves), name=each.name)
        else:
            builder.instructions.append(dataclasses.replace(each, inside=str(first_position[int(each.inside)])))
    root = entry.root_name
    if leaves_of(_flat_shape(entry.root.leaves)) != entry.root.leaves:
        root = _return(builder, entry.root.leaves, builder.unpack(entry.root.shape, f"%{root}"))
    computations = {**module.computations, entry.name: builder.computation(entry, root)}
    kept = {
        key: value for key, value in module.header.items() if not key.startswith(("allow_spmd", "input_", "buffer_"))
    }
    return dataclasses.replace(module, header={**kept, **_flat_header(module)}, computations=computations)


def stub_for(module: HloText) -> HloText:
    """A module with the same flat signature and next to no work."""
    builder = Builder(itertools.count())
    for number, leaf in enumerate(module.arguments):
        builder.add(leaf.text, "parameter", str(number))
    root = _return(builder, module.outputs, [builder.filled(leaf) for leaf in module.outputs])
    entry = builder.computation(Computation("xla_bench_stub", {}, ""), root)
    header = {key: module.header[key] for key in _STUB_KEEPS if key in module.header}
    return HloText(module.name, {**header, **_flat_header(module)}, "", {entry.name: entry}, entry.name)


def _return(builder: Builder, leaves: tuple[Leaf, ...] | list[Leaf], values: list[str]) -> str:
    root = values[0] if len(values) == 1 else builder.add(_flat_shape(leaves), "tuple", ", ".join(values))
    return root.lstrip("%")


def _flat_shape(leaves: tuple[Leaf, ...] | list[Leaf]) -> str:
    return leaves[0].text if len(leaves) == 1 else f"({', '.join(leaf.text for leaf in leaves)})"


def _flat_header(module: HloText) -> dict[str, str]:
    arguments = ", ".join(leaf.text for leaf in module.arguments)
    header = {"entry_computation_layout": f"{{({arguments})->{_flat_shape(module.outputs)}}}"}
    aliases = [
        f"{{{output if len(module.outputs) > 1 else ''}}}: ({argument}, {{}}, may-alias)"
        for argument, output in module.donations.items()
        if output is not None
    ]
    donors = [f"({argument}, {{}})" for argument, output in module.donations.items() if output is None]
    for key, entries in (("input_output_alias", aliases), ("buffer_donor", donors)):
        if entries:
            header[key] = f"{{ {', '.join(entries)} }}"
    return header


def relayout_to(leaf: Leaf) -> HloText:
    """Gives a static, row-major array the layout of `leaf`, and its dynamic dimensions at their bounds."""
    builder = Builder(itertools.count())
    dims = [str(size) for size in leaf.dims]
    static = f"{leaf.element}[{','.join(dims)}]"
    value = builder.add(static, "parameter", "0")
    for axis, written in enumerate(str(leaf).partition("[")[2][:-1].split(",")):
        if written.startswith("<="):
            dims[axis] = written
            size = builder.add("s32[]", "opt-barrier", builder.add("s32[]", "constant", written[2:]))
            shape = f"{leaf.element}[{','.join(dims)}]"
            value = builder.add(shape, "set-dimension-size", f"{value}, {size}", f", dimensions={{{axis}}}")
    entry = computation_of("relayout", builder.instructions)
    header = {"entry_computation_layout": f"{{({static})->{leaf.text}}}"}
    return HloText("xla_bench_relayout", header, "", {entry.name: entry}, entry.name)
