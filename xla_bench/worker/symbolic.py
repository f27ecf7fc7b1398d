"""Gives sizes to the dimensions that a StableHLO module leaves open, as in tensor<?x4xf32>."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping
from typing import Any

from xla_bench.hlo.shapes import split_outside_brackets

from . import stablehlo, xla
from .failure import Failure, Notice, listed, xla_reason
from .xla import ir

Shape = tuple[int, ...]
# For each argument with open dimensions, by position, every dimension as text: 4, b, 2*b + 1.
Specifications = dict[int, list[str]]

# jax keeps the dimensions' names only in the messages of its shape assertions.
_SPECIFICATIONS = re.compile(r"polymorphic shapes specifications: (.*?\))\.(?: |$)")
_SYMBOL = re.compile(r"\b[A-Za-z_]\w*\b(?!\()")
_FAILED_ASSERTION = re.compile(r"Input shapes do not match[^.]*\. (.*?)(?: Using the following|\n|$)")


def has_open_shapes(module: xla.MlirModule) -> bool:
    return any(_is_open(argument.type) for argument in stablehlo.body_of(stablehlo.main(module)).arguments)


def specifications_of(module: xla.MlirModule) -> Specifications:
    """A dimension that has no name is called after its place: arg2_0 is the first of argument 2."""
    main = stablehlo.main(module)
    types = {at: each.type for at, each in enumerate(stablehlo.body_of(main).arguments) if _is_open(each.type)}
    found = {
        at: [str(size) if size >= 0 else f"arg{at}_{axis}" for axis, size in enumerate(each.shape)]
        for at, each in types.items()
    }
    calls = stablehlo.operations(main, "stablehlo.custom_call") if found else []
    messages = (str(call.attributes["error_message"]) for call in calls if "error_message" in call.attributes)
    if stated := next(filter(None, map(_SPECIFICATIONS.search, messages)), None):
        shapes = re.findall(r"\.shape = \((.*?)\)(?=,(?:kw)?args|$)", stated.group(1))
        if len(shapes) == len(found):
            for dims, shape in zip(found.values(), shapes, strict=True):
                # An array of random keys has more dimensions here than jax shows.
                named = split_outside_brackets(shape)
                dims[: len(named)] = named
    return found


def argument_shapes(
    specifications: Specifications, dims: Mapping[str, int], given: Callable[[int], Shape] | None, origin: str
) -> dict[int, Shape]:
    """`dims` has sizes by name. Failing those, `given` has the shape of the real argument at a position."""
    missing = [name for name in _symbols(specifications) if name not in dims]
    if not missing:
        return {at: xla.evaluate_shape(each, dims) for at, each in specifications.items()}
    if given is None or dims:
        shapes = listed([f"[{', '.join(each)}]" for each in specifications.values()])
        example = ",".join(f"{name}={dims.get(name, 8)}" for name in _symbols(specifications))
        raise Failure(
            "input",
            f"{origin} takes the symbolic shapes {shapes}, and {listed(missing)} has no size.",
            f"Give the sizes, as in --dims={example}, or real arguments with --inputs.",
        )
    return {at: given(at) for at in specifications}


def unused_dims(specifications: Specifications, dims: Mapping[str, int]) -> list[Notice]:
    unused = [name for name in dims if name not in _symbols(specifications)]
    message = f"the module has no symbolic dimension named {listed(unused)}, so that size changed nothing."
    return [Notice(code="dims_unused", message=message)] if unused else []


def with_shapes(module: xla.MlirModule, shapes: Mapping[int, Shape], origin: str) -> xla.MlirModule:
    """Sets the arguments' shapes, in place, and returns a module in which all other shapes have followed."""
    main = stablehlo.main(module)
    body = stablehlo.body_of(main)
    with module.context, main.location:
        for at, shape in shapes.items():
            argument = body.arguments[at]
            declared = argument.type
            if len(shape) != declared.rank or any(0 <= a != b for a, b in zip(declared.shape, shape, strict=True)):
                cause = f"an argument has the shape {list(shape)}, but {origin} takes {declared} there."
                raise Failure("input", cause, "Save the arguments in the module's order and shapes.")
            # Its users must see the type that they were written for, until the refinement reaches them.
            at_start = ir.InsertionPoint.at_block_begin(body)
            widened = ir.Operation.create("stablehlo.convert", [declared], [argument], ip=at_start)
            argument.replace_all_uses_with(widened.result)
            widened.operands[0] = argument
            argument.set_type(ir.RankedTensorType.get(list(shape), declared.element_type))
        stablehlo.update_signature(main)
    try:
        return xla.parse_mlir(xla.refine_shapes(stablehlo.to_bytes(module)))
    except RuntimeError as error:
        reason = _failed_assertion(module) or xla_reason(error)
        cause = f"{origin} cannot take the shapes {listed([str(list(each)) for each in shapes.values()])}: {reason}"
        if not shapes:
            cause = f"{origin} has shapes that do not follow from its arguments: {reason}"
        raise Failure("input", cause, "Change --dims or --inputs, or export it with fixed shapes.") from None


def _failed_assertion(module: xla.MlirModule) -> str | None:
    """Cuts the module down to its assertions: XLA checks those last, and may trip over the wrong shapes before."""
    main = stablehlo.main(module)
    body = stablehlo.body_of(main)
    with module.context, main.location:
        for op in reversed([each.operation for each in body.operations]):
            if "error_message" in op.attributes:
                break
            op.erase()
        ir.Operation.create("func.return", ip=ir.InsertionPoint(body))
        main.attributes["res_attrs"] = ir.ArrayAttr.get([])
        stablehlo.update_signature(main)
    try:
        xla.refine_shapes(stablehlo.to_bytes(module))
    except RuntimeError as error:
        return (found := _FAILED_ASSERTION.search(str(error))) and found.group(1)
    return None


def _is_open(type: Any) -> bool:
    """A dimension with a bound is XLA's own kind of dynamic dimension."""
    return isinstance(type, ir.RankedTensorType) and not type.has_static_shape and type.encoding is None


def _symbols(specifications: Specifications) -> list[str]:
    return list(dict.fromkeys(name for dims in specifications.values() for name in _SYMBOL.findall(" ".join(dims))))
