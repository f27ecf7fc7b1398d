"""Ops that only HLO has, as ops that StableHLO has too. jaxlib hands a GPU's or a TPU's compiler nothing else."""

from __future__ import annotations

import dataclasses
import functools
import re

from xla_bench.hlo.shapes import Leaf, without_layouts
from xla_bench.hlo.text import Computation, HloText, Instruction

from .rewriting import Builder, rewritten

_RNG_STATE = "rng-get-and-update-state"
_RNG_STAND_IN = re.compile(r'custom-call\(\), custom_call_target="xla_bench_rng_state_(-?\d+)".*')
_PASS_ON = ("copy", "add-dependency", "domain", "copy-done")
# XLA's CPU compiler is given the others as they are, but fails on these unless the module is optimized already.
_FAIL_EVERYWHERE = ("bitcast", "copy-start")
_HLO_ONLY = (*_FAIL_EVERYWHERE, *_PASS_ON, "fusion", "stochastic-convert", _RNG_STATE)


def needs_equivalents(module: HloText, backend: str) -> bool:
    if backend != "cpu":
        return module.has(*_HLO_ONLY)
    return module.has(*_FAIL_EVERYWHERE) or any(each.shape.startswith("(") for each in module.instructions("fusion"))


def with_equivalents(module: HloText, can_restore: bool = True) -> HloText:
    """The same values. XLA chooses the fusions, the copies and the layouts inside anew.

    Without `can_restore`, the generator's state is read through `rng`, which costs a small kernel more.
    """
    return rewritten(module, 1 << 21, functools.partial(_add_equivalent, can_restore=can_restore))


def has_stand_ins(module: HloText) -> bool:
    """Whether `without_stand_ins` must be applied to the optimized form of `with_equivalents(module)`."""
    return module.has(_RNG_STATE)


def without_stand_ins(text: str) -> str:
    return _RNG_STAND_IN.sub(rf"{_RNG_STATE}(), delta=\1", text)


def _add_equivalent(builder: Builder, op: Instruction, computation: Computation, can_restore: bool) -> None:
    operands = [computation.instructions[name] for name in op.operands]
    kept = "".join(f", {key}={op.attributes[key]}" for key in ("sharding", "metadata") if key in op.attributes)
    if op.opcode == "fusion":
        builder.add(op.shape, "call", op.inside, f", to_apply={op.attributes['calls']}{kept}", op.name)
    elif op.opcode == _RNG_STATE and not can_restore:
        bounds = ", ".join(builder.add("u64[]", "constant", str(bound)) for bound in (0, 2**63))
        builder.add(op.shape, "rng", bounds, f", distribution=rng_uniform{kept}", op.name)
    elif op.opcode == _RNG_STATE:
        # Nothing is equivalent, but no pass looks into it either, so it can be put back after them.
        target = f', custom_call_target="xla_bench_rng_state_{op.attributes["delta"]}"'
        builder.add(op.shape, "custom-call", "", f"{target}, custom_call_has_side_effect=true{kept}", op.name)
    elif op.opcode == "copy-start":
        _add_alias(builder, dataclasses.replace(op, shape=operands[0].shape), f"%{operands[0].name}", "")
    elif op.opcode == "bitcast":
        _add_alias(builder, op, _bitcast(builder, operands[0], op.leaves[0]), kept)
    elif op.opcode == "stochastic-convert":
        builder.add(op.shape, "convert", _rounded_at_random(builder, *operands), kept, op.name)
    elif op.opcode in _PASS_ON:
        _add_alias(builder, op, f"%{operands[0].name}", kept)
    else:
        builder.instructions.append(op)


def _add_alias(builder: Builder, op: Instruction, value: str, attributes: str) -> None:
    """Under the name of `op`, for a value of any shape."""
    wrapped = builder.add(f"({op.shape})", "tuple", value)
    builder.add(op.shape, "get-tuple-element", wrapped, f", index=0{attributes}", op.name)


def _bitcast(builder: Builder, operand: Instruction, result: Leaf) -> str:
    """A reshape of the elements in the order in which they lie in memory."""
    source = operand.leaves[0]
    source_order, result_order = source.minor_to_major[::-1], result.minor_to_major[::-1]
    dims = [source.dims[axis] for axis in source_order]
    value = builder.add(_shape(source, dims), "transpose", f"%{operand.name}", _dimensions(source_order))
    if source.element != result.element:
        # bitcast-convert takes a last dimension from a narrower type, and gives one to it.
        count, parts = min(source.size, result.size), [max(source.bits, result.bits) // min(source.bits, result.bits)]
        value = builder.add(_shape(source, [count, *parts * (source.bits < result.bits)]), "reshape", value)
        value = builder.add(_shape(result, [count, *parts * (result.bits < source.bits)]), "bitcast-convert", value)
    value = builder.add(_shape(result, [result.dims[axis] for axis in result_order]), "reshape", value)
    back = tuple(result_order.index(axis) for axis in range(len(result_order)))
    return builder.add(str(result), "transpose", value, _dimensions(back))


def _rounded_at_random(builder: Builder, operand: Instruction, random: Instruction) -> str:
    """Away from zero with the probability of the fraction, which is how XLA itself expands the op."""
    shape, dims = without_layouts(operand.shape), list(operand.leaves[0].dims)
    wide, mask = (f"{element}[{','.join(map(str, dims))}]" for element in ("f64", "pred"))
    size = builder.add(shape, "abs", f"%{operand.name}")
    whole = builder.add(shape, "floor", size)
    fraction = builder.add(wide, "convert", builder.add(shape, "subtract", f"{size}, {whole}"))
    scale = builder.add("f64[]", "constant", str(float(2 ** random.leaves[0].bits)))
    scaled = builder.add(wide, "multiply", f"{fraction}, {builder.add(wide, 'broadcast', scale, _dimensions(()))}")
    threshold = builder.add(without_layouts(random.shape), "convert", scaled)
    goes_up = builder.add(mask, "compare", f"%{random.name}, {threshold}", ", direction=LT")
    rounded = builder.add(shape, "add", f"{whole}, {builder.add(shape, 'convert', goes_up)}")
    return builder.add(shape, "multiply", f"{rounded}, {builder.add(shape, 'sign', f'%{operand.name}')}")


def _shape(like: Leaf, dims: list[int]) -> str:
    return f"{like.element}[{','.join(map(str, dims))}]"


def _dimensions(order: tuple[int, ...]) -> str:
    return f", dimensions={{{','.join(map(str, order))}}}"
