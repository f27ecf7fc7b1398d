"""One op as a module of its own."""

from __future__ import annotations

import dataclasses
import difflib
from collections.abc import Iterator

from xla_bench.hlo.opcodes import ASYNC_SUFFIXES, COLLECTIVES_AND_STARTS, NO_WORK
from xla_bench.hlo.text import Computation, HloText, Instruction, computation_of

from .failure import Failure


def extract(module: HloText, op: str) -> HloText:
    """`module` is optimized, and so is what comes out: it replays with the same fusion, layouts and backend config."""
    computation, instruction = _find(module, op)
    writes_in_place = instruction.opcode == "call" or _in_place(instruction, module)
    kept: dict[str, Instruction] = {}
    parameters: list[Instruction] = []

    def provide(name: str) -> None:
        if name in kept:
            return
        operand = computation.instructions[name]
        if operand.opcode == "tuple":
            for element in operand.operands:
                provide(element)
            kept[name] = _without_control(operand)
        elif (constant := _constant_behind(operand, computation)) and not writes_in_place:
            kept[name] = dataclasses.replace(constant, name=name)
        elif constant:
            # A loop's counter must start where it did, in a buffer that the loop may write to.
            kept[f"{name}.start"] = dataclasses.replace(constant, name=f"{name}.start")
            kept[name] = Instruction(name, operand.shape, "copy", f"%{name}.start")
        else:
            kept[name] = Instruction(name, operand.shape, "parameter", str(len(parameters)))
            parameters.append(kept[name])

    for name in instruction.operands:
        provide(name)
    entry = computation_of("extracted_entry", [*kept.values(), _without_control(instruction)])
    header = {"is_scheduled": "true"}
    if aliases := ", ".join(_aliases(entry, module)):
        header["input_output_alias"] = f"{{ {aliases} }}"
    extracted = module.rooted_at(entry, instruction.name, header)
    if extracted.has(*COLLECTIVES_AND_STARTS, "partition-id", "replica-id"):
        header.update({key: module.header[key] for key in ("replica_count", "num_partitions") if key in module.header})
    return extracted


def _find(module: HloText, op: str) -> tuple[Computation, Instruction]:
    fusion_of = {callee: each.name for each in module.instructions("fusion") for callee in each.called}
    name = op.lstrip("%")
    for computation in module.computations.values():
        if name not in computation.instructions:
            continue
        if computation.name in fusion_of:
            fusion = fusion_of[computation.name]
            raise Failure("input", f"{name} is part of the fusion {fusion}.", f"Extract that: --extract={fusion}")
        instruction = computation.instructions[name]
        if instruction.opcode in NO_WORK or instruction.opcode.endswith(ASYNC_SUFFIXES):
            raise Failure("input", f"{name} is a {instruction.opcode}, which cannot run alone.", "Name another op.")
        return computation, instruction
    ops = [each for key, body in module.computations.items() if key not in fusion_of for each in body.instructions]
    nearest = difflib.get_close_matches(name, ops, n=3)
    remedy = f"Did you mean {' or '.join(nearest)}?" if nearest else "Take a name from the op table."
    raise Failure("input", f"the optimized module has no op named {name}.", remedy)


def _without_control(instruction: Instruction) -> Instruction:
    kept = (f", {key}={value}" for key, value in instruction.attributes.items() if key != "control-predecessors")
    return dataclasses.replace(instruction, after="".join(kept))


def _constant_behind(operand: Instruction, computation: Computation) -> Instruction | None:
    while operand.opcode == "copy" and computation.instructions[operand.operands[0]].shape == operand.shape:
        operand = computation.instructions[operand.operands[0]]
    return operand if operand.opcode == "constant" else None


def _in_place(instruction: Instruction, module: HloText) -> dict[int, tuple[int, int]]:
    """For each leaf of the result that XLA writes over an operand: that operand's position, and the leaf within it."""
    if instruction.opcode == "while":
        return {leaf: (0, leaf) for leaf in range(len(instruction.leaves))}
    if instruction.opcode in ("dynamic-update-slice", "scatter", "sort"):
        return {leaf: (leaf, 0) for leaf in range(len(instruction.leaves))}
    if instruction.opcode not in ("fusion", "call"):
        return {}
    return _overwritten(module.computations[instruction.called[0]], module)


def _overwritten(body: Computation, module: HloText) -> dict[int, tuple[int, int]]:
    """As `_in_place`, for a computation's root and its parameters."""
    origins = enumerate(_origin(body, body.root, leaf, module) for leaf in range(len(body.root.leaves)))
    return {leaf: (int(parameter.inside), at) for leaf, (parameter, at, written) in origins if parameter and written}


def _origin(
    computation: Computation, value: Instruction, leaf: int, module: HloText
) -> tuple[Instruction | None, int, bool]:
    """The parameter and leaf whose buffer holds a leaf of `value`, if any, and whether it was written on the way."""
    overwritten = False
    while value.opcode != "parameter":
        operands = [computation.instructions[name] for name in value.operands]
        if value.opcode == "tuple":
            value, leaf = [(each, index) for each in operands for index in range(len(each.leaves))][leaf]
        elif value.opcode == "get-tuple-element":
            element = int(value.attributes["index"])
            value, leaf = operands[0], leaf + sum(each.path[0] < element for each in operands[0].leaves)
        elif value.opcode == "bitcast":
            value = operands[0]
        elif leaf in (written := _in_place(value, module)):
            value, leaf, overwritten = operands[written[leaf][0]], written[leaf][1], True
        else:
            return None, 0, False
    return value, leaf, overwritten


def _aliases(entry: Computation, module: HloText) -> Iterator[str]:
    """An op that updates in place must be given its operand, or it would change the argument between runs."""
    for leaf, (number, index) in _overwritten(entry, module).items():
        leaves = entry.root.leaves[leaf], entry.parameters[number].leaves[index]
        output, path = (",".join(map(str, each.path)) for each in leaves)
        yield f"{{{output}}}: ({number}, {{{path}}}, may-alias)"
